"""A model's equations, set going at a batch of points."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from gaussframe.models.ode import forcing, schedule
from gaussframe.models.ode.arguments import as_start
from gaussframe.models.ode.forcing import Forcing
from gaussframe.models.ode.integrator import quietly
from gaussframe.models.ode.solver import Solver, checkpoints, first_scales
from gaussframe.models.ode.system import Rule, System
from gaussframe.variables import Array, Indices, Layout, require_memory
from gaussframe.variables.function import Batch


class Run:
    """Solves a model whose times are bound, and keeps what all batches share."""

    def __init__(self, model: Any) -> None:
        self._model = model
        asked = model.times
        self._times = schedule.distinct(
            np.append(asked, checkpoints(model.t0, asked.max())), model.t0
        )
        self._rows = self._times.searchsorted(asked, "right") - 1
        self._forcing: Forcing | None = None
        self._timed = any(
            isinstance(when, str) and when not in model.bound for when, _ in model.events
        )

    def states(self, values: Batch, count: int) -> tuple[Array, Array, Layout]:
        """The states, shaped (points, times, states), those at the start, and their layout."""
        model = self._model
        initial, layout = self._initial(values, count)
        require_memory(4 * initial.size * len(self._times), "the solution")
        system = System(model.rhs, layout, model.bound, values, count)
        with quietly():
            slopes = self._first_slopes(system, initial)
            # A state at zero would hide any pulse that it multiplies.
            scales = first_scales(initial, slopes, self._times[-1] - model.t0)
            held = np.where(initial == 0, scales, initial)
            self._survey(system, held, np.isfinite(initial + slopes).all(axis=1))
            shared = not (self._timed or (self._forcing and self._forcing.moving))

            def course(group: Indices) -> tuple[Sequence[schedule.Stretch], float] | None:
                if shared and self._forcing:
                    return self._shared_course
                return self._own_course(system.take(group), held[group[0]])

            together = shared and system.vectorized and self._forcing is not None
            solver = Solver(
                system, initial, self._times, course, together, model.rtol, model.max_calls
            )
            return solver.solve(slopes)[self._rows].swapaxes(0, 1), initial, layout

    def _initial(self, values: Batch, count: int) -> tuple[Array, Layout]:
        starts, bound = {}, self._model.bound
        for name, given in self._model.initial.items():
            if isinstance(given, str) and given not in bound:
                starts[name] = values[given]
            else:
                value = as_start(bound[given], name) if isinstance(given, str) else given
                starts[name] = np.broadcast_to(value, (count, *value.shape))
        layout = Layout.of({name: start.shape[1:] for name, start in starts.items()})
        return np.concatenate([s.reshape(count, -1) for s in starts.values()], axis=1), layout

    def _first_slopes(self, system: System, initial: Array) -> Array:
        t = np.nextafter(self._model.t0, np.inf)
        if system.vectorized:
            return system.derivatives(t, initial)
        checked = system.take([0]).derivatives(t, initial[0])
        others = [system.take([row]).rates(t, initial[row]) for row in range(1, system.count)]
        return np.vstack([checked, *others])

    def _survey(self, system: System, held: Array, sound: Any) -> None:
        """Find the forcing, once, from the first member that has derivatives."""
        for row in np.flatnonzero(sound):
            if self._forcing is not None:
                return
            self._forcing = forcing.survey(system.take([row]), held[row], *self._times[[0, -1]])

    @cached_property
    def _shared_course(self) -> tuple[Sequence[schedule.Stretch], float]:
        assert self._forcing is not None
        events = self._events(self._model.bound)
        return schedule.plan(self._times, events, self._forcing.marks), self._forcing.max_step

    def _own_course(
        self, member: System, held: Array
    ) -> tuple[Sequence[schedule.Stretch], float] | None:
        """The course of a member whose events or pulses come at times of its own."""
        found = common = self._forcing or forcing.NONE
        if self._forcing is None or common.moving:
            found = forcing.scan(member, held, *self._times[[0, -1]]) or forcing.NONE
        events = self._events({**member.constants, **member.values})
        if not all(time >= self._model.t0 for time, _ in events):
            return None
        marks = np.union1d(common.marks, found.marks)
        return schedule.plan(self._times, events, marks), max(common.max_step, found.max_step)

    def _events(self, values: Mapping[str, Any]) -> list[tuple[float, Rule]]:
        return [
            (time, rule)
            for when, rule in self._model.events
            for time in np.ravel(values[when] if isinstance(when, str) else when).astype(float)
        ]

"""A model whose outputs solve ordinary differential equations."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

from gaussframe.bayes.correlated import Autocorrelated
from gaussframe.bayes.noise import Noise
from gaussframe.bayes.readings import Readings
from gaussframe.bayes.residuals import TIME_NAMES
from gaussframe.distributions import frames
from gaussframe.errors import InvalidValueError, unknown
from gaussframe.inference.term import Term
from gaussframe.models.base import BaseModel, as_noise
from gaussframe.models.ode.arguments import (
    Event,
    as_events,
    as_number,
    as_start,
    as_times,
    as_tolerance,
)
from gaussframe.models.ode.readings import split_mapping, split_table
from gaussframe.models.ode.run import Run
from gaussframe.models.ode.system import Rule
from gaussframe.variables import Array, FrozenMap, Layout, Operand, as_count, as_mapping
from gaussframe.variables.function import Batch

# Two solves of one run differ by less than this many times the error allowed in a step.
SOLVER_SLACK = 100


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class ODEModel(BaseModel):
    """Named states that follow differential equations, read at ``times``.

    :param rhs: a function of ``t``, the states and the inputs, by name, that returns each state's
        derivative by name.
    :param initial: each state's value at ``t0``: a number, an array, or the name of an input.
    :param times: when the outputs are read, in any order. ``bind(times=...)`` or a table's time
        column replaces them. Text names that input and that column.
    :param events: pairs of a time and a function like ``rhs`` that returns the new values of the
        states it changes. The time may be several, or name an input. A reading at an event's
        time is taken before the event.
    :param noise: the noise on each output that is measured, as for :class:`Model`.
    :param outputs: a function like ``rhs`` that returns further outputs, such as concentrations.
    :param vectorized: whether all these functions take a batch; scalars arrive with shape (n, 1).
    :param rtol: the relative error allowed in each step.
    :param max_calls: the calls of ``rhs`` after which a solve fails, and gives NaN.

    >>> def decay(t, y, rate):
    ...     return {"y": -rate * y}
    >>> gf.ODEModel(decay, {"y": "dose"}, times=[1, 2, 4], noise={"y": "sigma"}).inputs
    ('rate', 'dose', 'sigma')
    """

    rhs: Rule
    initial: FrozenMap[Array | str]
    clock: str
    t0: float
    events: tuple[Event, ...]
    outputs: Rule | None
    rtol: float
    max_calls: int
    noise: FrozenMap[Noise]
    bound: FrozenMap[Any]

    def __init__(
        self,
        rhs: Callable[..., Mapping[str, Any]],
        initial: Mapping[str, Any],
        times: Any = None,
        t0: float = 0.0,
        events: Iterable[tuple[Any, Callable[..., Mapping[str, Any]]]] = (),
        noise: Mapping[str, Any] | None = None,
        vectorized: bool = False,
        *,
        outputs: Callable[..., Mapping[str, Any]] | None = None,
        rtol: float = 1e-8,
        max_calls: int = 100_000,
    ) -> None:
        starts = {
            name: value if isinstance(value, str) else as_start(value, name)
            for name, value in as_mapping(initial, "initial").items()
        }
        if not starts:
            raise InvalidValueError("initial is empty; give each state its first value: {'X': 1.0}")
        clock, t0 = times if isinstance(times, str) else "times", as_number(t0, "t0")
        self.__attrs_init__(
            Rule.of(rhs, starts, vectorized),
            FrozenMap(starts),
            clock,
            t0,
            as_events(events, starts, t0, vectorized),
            None if outputs is None else Rule.of(outputs, starts, vectorized),
            as_tolerance(rtol),
            as_count(max_calls, "max_calls"),
            as_noise(noise),
            FrozenMap(),
        )
        if outputs is None and (strangers := self.noise.keys() - starts.keys()):
            raise unknown(min(strangers), starts, "state")
        bound = self.bind(**{} if times is None or isinstance(times, str) else {clock: times})
        self.__dict__.update(bound.__getstate__())

    @property
    def vectorized(self) -> bool:
        return self.rhs.function.vectorized

    @property
    def times(self) -> Array | None:
        """When the outputs are read, or None until that is bound."""
        return self.bound.get(self.clock)

    @property
    def _clock(self) -> str:
        return self.clock

    def bind(self, /, **values: Any) -> Self:
        """This model with some inputs given. ``times`` is one, and may be bound again."""
        if self.clock in values:
            values[self.clock] = as_times(values[self.clock], "times", self.t0)
            if not values[self.clock].size:
                raise InvalidValueError("times is empty; give the time of at least one reading")
        for state, name in self.initial.items():
            if isinstance(name, str) and name in values:
                as_start(values[name], state)
        for name, _ in self.events:
            if isinstance(name, str) and name in values:
                as_times(values[name], f"the event time {name!r}", self.t0)
        model = super().bind(**values)
        noise = {output: model._on_clock(noise) for output, noise in model.noise.items()}
        return model._replace(noise=FrozenMap(noise))

    def _on_clock(self, noise: Noise) -> Noise:
        """Noise that drifts over the model's own times, made to follow them by name."""
        if not isinstance(noise, Autocorrelated):
            return noise
        if isinstance(noise.times, str):
            follows = noise.times in TIME_NAMES and noise.times not in self.bound
        else:
            follows = np.array_equal(noise.times, self.bound.get(self.clock, ()))
        return noise._replace(times=self.clock) if follows else noise

    @property
    def _rules(self) -> list[Rule]:
        return [self.rhs, *(rule for _, rule in self.events), *filter(None, [self.outputs])]

    @property
    def _named(self) -> list[str]:
        """The inputs that no function has to take: initial values and times."""
        given = (*self.initial.values(), *(when for when, _ in self.events), self.clock)
        return [name for name in given if isinstance(name, str)]

    def _arguments(self, outputs: Collection[str] | None) -> tuple[str, ...]:
        names = [name for rule in self._rules for name in rule.function.required] + self._named
        return tuple(name for name in dict.fromkeys(names) if name not in self.bound)

    def _uses(self, available: Collection[str], outputs: Collection[str] | None) -> tuple[str, ...]:
        used = {name for rule in self._rules for name in rule.function.uses(available)}
        used = used.union(self._named).difference(self.bound)
        return tuple(name for name in available if name in used)

    def _names(self) -> Collection[str]:
        sources = (name for rule in self._rules for name in rule.function.sources.values())
        return (*super()._names(), *sources)

    def _require_names(self, names: Collection[str]) -> None:
        self._require_no_state(names)
        if not any(rule.function.open for rule in self._rules):
            super()._require_names(names)

    def _check(self, layout: Layout, readings: Sequence[Readings]) -> None:
        self._require_no_state(layout.names)

    def _require_no_state(self, names: Collection[str]) -> None:
        for name in names:
            if name in self.initial and name not in self._names():
                raise InvalidValueError(
                    f"{name!r} is a state, not an input; to set where it starts, give that value "
                    f"a name of its own: initial={{{name!r}: '{name}0'}}"
                )

    def _renamed(self, names: Mapping[str, str]) -> Self:
        def renamed(given: Any) -> Any:
            return names.get(given, given) if isinstance(given, str) else given

        return self._replace(
            rhs=self.rhs.rename(names),
            initial=FrozenMap({state: renamed(start) for state, start in self.initial.items()}),
            clock=renamed(self.clock),
            events=tuple((renamed(when), rule.rename(names)) for when, rule in self.events),
            outputs=self.outputs and self.outputs.rename(names),
        )

    def _terms(self, data: Any) -> tuple[Term, ...]:
        if isinstance(data, Operand) or not self.noise:
            return super()._terms(data)
        if frames.is_table(data):
            times, readings = split_table(data, self.clock, self.noise, self.times)
        else:
            data = as_mapping(data, "the data")
            times, readings = split_mapping(data, self.clock, self.noise, self.times)
            if quiet := (data.keys() & self.initial.keys()) - self.noise.keys():
                raise self._unobservable(min(quiet))
        advice = "name the data's time column 'time', or give its name as ODEModel(times='day')"
        if times is None:
            raise InvalidValueError(f"the readings have no times; {advice}, or .bind(times=...)")
        model = self.bind(**{self.clock: times})
        terms: Any = BaseModel._terms(model, readings)
        count = np.size(times)
        for part in terms[0].readings:
            if count not in (part.shape or (1,)) and count > 1:
                raise InvalidValueError(
                    f"the data for {part.name!r} has shape {part.shape}, but the model has "
                    f"{count} times; put NaN where nothing was read, or {advice}"
                )
        return terms

    def _retraces(self, fitted: BaseModel, values: Batch) -> bool:
        if not isinstance(fitted, ODEModel) or fitted.bound[fitted.clock].min() < self.t0:
            return False
        count = len(next(iter(values.values())))
        ours, theirs = (
            model._evaluate({n: values[n] for n in model._uses(values, None)}, count, None)
            for model in (self.bind(**{self.clock: fitted.times}), fitted)
        )
        slack = SOLVER_SLACK * max(self.rtol, fitted.rtol)
        return all(
            name in ours
            and ours[name].shape == past.shape
            and np.allclose(ours[name], past, rtol=0, atol=slack * np.abs(past).max())
            for name, past in theirs.items()
            if name in fitted.noise
        )

    @cached_property
    def _run(self) -> Run:
        if self.times is None:
            raise InvalidValueError(f"{self.clock!r} cannot have a prior; give it with .bind")
        return Run(self)

    def _evaluate(
        self, values: Batch, count: int, outputs: Collection[str] | None
    ) -> dict[str, Array]:
        path, initial, layout = self._run.states(values, count)
        found = layout.split(path)
        if self.outputs:
            failed = np.isnan(path[:, 0, 0])
            # The function is spared the NaN of a failed solve.
            states = layout.split(np.where(failed[:, None, None], initial[:, None], path))
            for name, output in self._measure(self.outputs, states, values, count).items():
                found[name] = np.where(failed.reshape(-1, *[1] * (output.ndim - 1)), np.nan, output)
        for name in outputs or ():
            if name not in found:
                raise unknown(name, found, "output")
        return found

    def _measure(self, rule: Rule, states: Batch, values: Batch, count: int) -> dict[str, Array]:
        """The further outputs, from one batch that has a row for each point at each time."""
        times = self.bound[self.clock]
        rows = {
            key: np.repeat(value, len(times), axis=0)
            for key, value in rule.function.keywords(values).items()
        }
        rows |= {name: states[name].reshape(-1, *states[name].shape[2:]) for name in rule.states}
        if rule.clock:
            rows[rule.clock] = np.tile(times, count)
        constants = rule.function.keywords(self.bound)
        keys = FrozenMap({key: key for key in (*rows, *constants)})
        found = rule.function._replace(sources=keys)(rows, count * len(times), constants)
        shapes = {name: () if v[0].size == 1 else v.shape[1:] for name, v in found.items()}
        return {name: v.reshape(count, len(times), *shapes[name]) for name, v in found.items()}

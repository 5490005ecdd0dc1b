"""Solving a batch of points, each to its own tolerance and each failing alone."""

import contextlib
from collections.abc import Callable, Sequence

import attrs
import numpy as np
from numpy.typing import NDArray

from gaussframe.models.ode.integrator import Pass, StuckError
from gaussframe.models.ode.schedule import Stretch
from gaussframe.models.ode.system import System
from gaussframe.variables import Array, Indices

# A state's error is relative down to this share of its scale, and absolute below.
FLOOR = 1e-4
# A scale is too coarse if the state never comes within this share of it.
COARSE = 1e-2
# Under this share of its scale a state has few digits left, which matters if it grows back.
SUNK = 1e-7
# What a scale is multiplied by to follow a state down, and to get a state off an exact zero.
DEEPER, LOOSER = 1e-24, 1e10
MOST_PASSES = 6
# A stack takes the steps that any member needs, at a cost for every member. A large one pays
# only while its members are alike, so it gets few calls; in a small one, a call is all overhead.
LARGE_STACK, SMALL_STACK = 8192, 512
LARGE_CALLS, LARGE_CALLS_A_STRETCH = 4000, 200
# Members within this factor of the fastest are all suspected of holding a stack up.
SUSPECT = 10.0


@attrs.frozen
class Solver:
    """The solution of a system at sorted ``times``, the first of which is the start.

    ``course`` gives the stretches and the longest step for some members, or None if they have
    no run. Only if ``together`` do all members have the same, and so can be stacked.
    """

    system: System
    initial: Array
    times: Array
    course: Callable[[Indices], tuple[Sequence[Stretch], float] | None]
    together: bool
    rtol: float
    max_calls: int

    def solve(self, slopes: Array) -> Array:
        """The states, shaped (times, members, states), from these first derivatives.

        Absolute tolerances need each state's scale, in its own units. That is guessed from the
        start, and the solve is repeated for any member whose solution shows the guess was bad.
        """
        path = np.full((len(self.times), *self.initial.shape), np.nan)
        scales = first_scales(self.initial, slopes, self.times[-1] - self.times[0])
        members = np.flatnonzero(np.isfinite(self.initial + slopes).all(axis=1))
        for group in self._groups(members[(self.initial[members] == 0).any(axis=1)], LARGE_STACK):
            scales[group] = self._below_balance(group, slopes[group], scales[group])
        for _ in range(MOST_PASSES):
            better = scales.copy()
            for group in self._groups(members, LARGE_STACK):
                self._settle(group, path, scales, better)
            peaks = np.abs(path).max(axis=0)
            np.copyto(better, peaks, where=(peaks > 0) & (peaks < COARSE * scales))
            better[self._regrowing(members, path, scales)] *= DEEPER
            members, scales = np.flatnonzero((better != scales).any(axis=1)), better
            path[:, members] = np.nan
            if not len(members):
                break
        path[:, ~np.isfinite(path).all(axis=(0, 2))] = np.nan
        return path

    def _below_balance(self, group: Indices, slopes: Array, scales: Array) -> Array:
        """The scales, less for a state that starts at zero and would turn back before its own."""
        rates, initial = self.system.take(group).rates, self.initial[group]
        rising, t = (initial == 0) & (slopes != 0), np.nextafter(self.times[0], np.inf)
        # Nobody asked for these states, so the function is free to refuse them.
        with contextlib.suppress(Exception):
            for _ in range(MOST_PASSES if rising.any() else 0):
                trial = rates(t, np.where(rising, np.sign(slopes) * scales, initial).ravel())
                rising &= np.reshape(trial, slopes.shape) * slopes < 0
                if not rising.any():
                    break
                scales = np.where(rising, COARSE * scales, scales)
        return scales

    def _groups(self, members: Indices, elements: int) -> list[Indices]:
        if not self.together or not len(members):
            return list(members[:, None])
        most = max(1, elements // self.initial.shape[1])
        return np.array_split(members, -(-len(members) // most))

    def _settle(self, members: Indices, path: Array, scales: Array, better: Array) -> None:
        """Fill in some members' paths, setting apart any that holds the others up.

        A stack that is stuck goes on in parts, from the start of the stretch that it was in.
        """
        if (course := self.course(members)) is None:
            return
        stretches, max_step = course
        path[0, members] = self.initial[members]
        waiting = [(members, self.initial[members], 0)]
        while waiting:
            group, states, done = waiting.pop()
            floors = FLOOR * scales[group]
            attempt = Pass(self.system.take(group), states, self.rtol, self.rtol * floors, max_step)
            large = len(group) > 1 and floors.size > SMALL_STACK
            try:
                for stretch in stretches[done:]:
                    limit = self._limit(stretch, attempt.calls) if large else self.max_calls
                    path[stretch.rows, group] = attempt.advance(stretch, limit)
                    done += 1
            except StuckError as stuck:
                if len(group) > 1:
                    parts = self._parts(attempt, stuck, floors, large)
                    waiting += [(group[p], attempt.states[p], done) for p in parts if len(p)]
                else:
                    attempt.failed[:] = True
                    # A state that is switched on from zero may need a step finer than floats.
                    idle = (self.initial[group] == 0) & (np.abs(stuck.states) < floors)
                    better[group] = np.where(idle & (not stuck.spent), LOOSER, 1) * scales[group]
            path[:, group[attempt.failed]] = np.nan

    def _limit(self, stretch: Stretch, calls: int) -> int:
        """The count of calls at which a large stack gives up on a stretch."""
        share = (stretch.stop - stretch.start) / (self.times[-1] - self.times[0] or 1)
        return min(self.max_calls, calls + LARGE_CALLS_A_STRETCH + int(share * LARGE_CALLS))

    def _parts(self, attempt: Pass, stuck: StuckError, floors: Array, large: bool) -> list[Indices]:
        """How to split what is left of a stack: into small ones, or around its suspects."""
        alive = np.flatnonzero(~attempt.failed)
        if large:
            return self._groups(alive, SMALL_STACK)
        states = stuck.states.reshape(floors.shape)
        suspect = _fastest(attempt.system, stuck.time, states, floors)[alive]
        return [*np.array_split(alive[~suspect], 2), *alive[suspect, None]]

    def _regrowing(self, members: Indices, path: Array, scales: Array) -> NDArray[np.bool_]:
        """The states that multiply, errors and all, while they are too small to be followed."""
        found = np.zeros(scales.shape, bool)
        sunk = (np.abs(path) < SUNK * scales) & (path != 0)
        span = self.times[-1] - self.times[0]
        rows = self.times.searchsorted(checkpoints(self.times[0], self.times[-1]) - 1e-9 * span)
        for group in self._groups(members[sunk.any(axis=(0, 2))[members]], LARGE_STACK):
            rates, nudges = self.system.take(group).rates, SUNK * scales[group]
            for row in rows[sunk[rows][:, group].any(axis=(1, 2))]:
                low, states = sunk[row, group], np.nan_to_num(path[row, group])
                once, twice = (
                    rates(self.times[row], np.where(low, k * nudges, states).ravel())
                    for k in (1, 2)
                )
                growth = np.subtract(twice, once).reshape(nudges.shape) / nudges
                found[group] |= low & (growth * span > 1)
        return found


def checkpoints(start: float, stop: float) -> Array:
    """Times at which the solution is looked at, besides those that were asked for."""
    return np.linspace(start, stop, 9)[1:]


def first_scales(initial: Array, slopes: Array, span: float) -> Array:
    """Each state's size at the start; for one at zero, how far it soon moves; failing that, 1."""
    soon = np.abs(slopes) * span * COARSE
    return np.where(initial != 0, np.abs(initial), np.where(soon > 0, soon, 1.0))


def _fastest(system: System, t: float, states: Array, floors: Array) -> NDArray[np.bool_]:
    """The members whose states change fastest for their size. There is at least one."""
    slopes = system.derivatives(t, states)
    paces = np.nan_to_num(np.abs(slopes) / (np.abs(states) + floors), nan=0).max(axis=1)
    return paces >= paces.max() / SUSPECT

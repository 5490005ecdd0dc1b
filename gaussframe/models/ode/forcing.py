"""Finding the pulses and switches that are written into a right-hand side.

An adaptive integrator sees the equations only where it lands, so it steps over a short pulse and
reports success. With the states held still, the right-hand side is a function of time alone; it is
scanned on a fine grid, and the integrator is made to stop wherever it jumps or bends sharply.
"""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import attrs
import numpy as np

from gaussframe.models.ode.system import System
from gaussframe.variables import Array

# A pulse is found if it lasts this share of the run: one minute in three weeks.
CELLS = 2**15
# Equations that depend on time take at least this many steps, which meet any wide feature.
LEAST_STEPS = 64
# A second difference on the grid, as a share of the range, that only a narrower feature has.
SHARP = (2 * LEAST_STEPS / CELLS) ** 2 / 4
# A sharp bend also stands this far above the usual one; those of a fast oscillation do not.
RARE = 10.0
# The inputs are scaled by each of these to see which marks move with them. The first stays in
# the function's domain; the others bring in a pulse that came after the end of the run.
NUDGES = (0.99, 0.3, 0.03)
# The states are scaled by each of these to bring out a pulse that waits for one to fall or rise.
LEVELS = (1e-3, 1e3)
# A jump has two marks, and so has a smooth step; it takes more to make a pulse.
STEP_MARKS = 2


@attrs.frozen(eq=False)
class Forcing:
    """How a right-hand side depends on time.

    ``marks`` are the times to stop at. If ``moving``, pulses shift with the inputs, so that each
    point needs a scan of its own. ``max_step`` is 0 for no limit.
    """

    marks: Array
    max_step: float
    moving: bool = False


NONE = Forcing(np.empty(0), 0.0)


def survey(member: System, states: Array, start: float, stop: float) -> Forcing | None:
    """The forcing that all points share, judged from one; None if it has no derivatives."""
    own = scan(member, states, start, stop)
    if own is None:
        return None
    nudged = [
        attrs.evolve(
            member, values={k: np.where(v == 0, 1, v) * by for k, v in member.values.items()}
        )
        for by in (NUDGES if member.values else ())
    ]
    found = [own, *_tried([(other, states) for other in nudged], start, stop)]
    marks, seen = np.unique(np.concatenate([f.marks for f in found]), return_counts=True)
    fixed = marks[seen >= min(2, len(found))]
    moving = any(len(np.setdiff1d(f.marks, fixed)) > STEP_MARKS for f in found)
    for gated in _tried([(member, by * states) for by in LEVELS], start, stop):
        fixed = np.union1d(fixed, np.setdiff1d(gated.marks, own.marks))
        found.append(gated)
    return Forcing(fixed, max(f.max_step for f in found), moving)


def _tried(trials: Iterable[tuple[System, Array]], start: float, stop: float) -> Iterator[Forcing]:
    """Scans at points that nobody asked for, so that the function is free to refuse them."""
    for member, states in trials:
        with contextlib.suppress(Exception):
            if found := scan(member, states, start, stop):
                yield found


def scan(member: System, states: Array, start: float, stop: float) -> Forcing | None:
    """One member's forcing, with its states held at these values."""
    if not member.rhs.clock or stop == start:
        return NONE
    # The integrator never asks for either end, where a formula may be singular.
    grid = np.linspace(np.nextafter(start, stop), np.nextafter(stop, start), CELLS + 1)
    profile = _Profile(member, states)
    heights = profile.over(grid)
    finite = np.isfinite(heights)
    if not finite.any(axis=0).all():
        return None
    heights = np.where(finite, heights, heights[finite.argmax(axis=0), range(heights.shape[1])])
    ranges = np.ptp(heights, axis=0)
    if not ranges.any():
        return NONE
    weights = np.where(ranges > 0, 1 / ranges, 0)
    marks = []
    for at in _bends(np.broadcast_to(heights, (len(grid), len(ranges))), weights):
        jumps = [profile.jump(grid[cell], grid[cell + 1], weights) for cell in (at - 1, at)]
        marks += [*jumps[0], *jumps[1]] or [grid[at]]
    return Forcing(np.unique(marks), (stop - start) / LEAST_STEPS)


def _bends(heights: Array, weights: Array) -> Any:
    """The grid points at which the curvature is sharp, and greater than on either side."""
    rounding = 16 * np.finfo(float).eps * np.abs(heights[1:-1])
    bends = np.maximum(np.abs(np.diff(heights, 2, axis=0)) - rounding, 0) * weights
    sharp = bends > np.maximum(SHARP, RARE * np.median(bends, axis=0))
    peaks = (bends[1:-1] > bends[:-2]) & (bends[1:-1] >= bends[2:])
    # At an end, a bend that dies away smoothly is a transient, which the integrator will meet.
    first, last = bends[0] > RARE * bends[2], bends[-1] > RARE * bends[-3]
    return 1 + np.flatnonzero((sharp & np.vstack([first, peaks, last])).any(axis=1))


@attrs.frozen
class _Profile:
    """A member's derivatives as a function of time alone, one number for each named state."""

    member: System
    states: Array

    def at(self, times: Any) -> Array:
        rates, layout = self.member.rates, self.member.layout
        rows = np.array([rates(t, self.states) for t in times], float)
        return np.column_stack([_blend(rows[:, layout.locate(name)[0]]) for name in layout.names])

    def over(self, grid: Array) -> Array:
        """The profile on a grid, in one call if the function takes an array of times.

        A constant profile may come back as one row.
        """
        with contextlib.suppress(Exception):
            returned = self.member.call(self.member.rhs, grid[:, None], self.states)
            columns = [_blend(np.atleast_2d(returned[name])) for name in self.member.layout.names]
            heights = np.column_stack(np.broadcast_arrays(*columns))
            whole = np.broadcast_to(heights, (len(grid), len(columns)))
            trial = [*range(1, CELLS, CELLS // 7), *heights.argmax(0), *heights.argmin(0)]
            if np.allclose(whole[trial], self.at(grid[trial]), 1e-9, 0, equal_nan=True):
                return heights
        return self.at(grid)

    def jump(self, before: float, after: float, weights: Array) -> tuple[float, ...]:
        """The two neighbouring floats between which the profile jumps in a cell, if it does."""
        low, high = self.at([before, after])
        whole = np.abs(high - low) @ weights
        while before < (middle := (before + after) / 2) < after:
            height = self.at([middle])[0]
            left, right = np.abs(height - low) @ weights, np.abs(high - height) @ weights
            if not max(left, right) > whole / 8:
                return ()
            if left > right:
                after, high = middle, height
            else:
                before, low = middle, height
        return before, after


def _blend(rows: Array) -> Array:
    """One number for each row, with uneven weights so that a flow between elements shows."""
    return rows @ np.sqrt(np.arange(1.0, rows.shape[-1] + 1))

"""Cutting a run into the stretches over which its equations are smooth."""

from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from gaussframe.models.ode.system import Rule
from gaussframe.variables import Array

# Times that differ by this share of their size differ only by rounding, as 0.3 and 3 * 0.1 do.
SAME_TIME = 16 * np.finfo(float).eps


@attrs.frozen
class Stretch:
    """A span without a break, and the events that come at its end.

    ``offsets`` are times since ``start``: 0, those of the ``rows`` of the solution that lie in
    the span, and its length if no row is there. A span of no length has the single offset 0.
    """

    start: float
    stop: float
    offsets: Array
    rows: slice
    events: tuple[tuple[float, Rule], ...]


def distinct(times: Array, start: float) -> Array:
    """The times in order from ``start``, less those that differ from the one before by rounding."""
    times = np.unique(np.append(times, start))
    return times[np.diff(times, prepend=-np.inf) > _rounding(times)]


def plan(
    times: Array, events: Sequence[tuple[float, Rule]], marks: Iterable[float]
) -> list[Stretch]:
    """The stretches that cover distinct ``times``. A reading comes before an event at its time."""
    rounding = _rounding(times)
    pending = [event for event in events if event[0] < times[-1] - rounding]
    pending.sort(key=lambda event: event[0])
    cuts = np.sort([*(time for time, _ in pending), *marks, times[0], times[-1]])
    groups = np.split(cuts, np.flatnonzero(np.diff(cuts) > rounding) + 1)
    stretches, start, row, done = [], times[0], 1, 0
    for group in groups:
        # The gap within a group is skipped, so that the equations on each side of it are smooth.
        stop = max(start, group[0])
        end = max(row, int(times.searchsorted(group[-1] + rounding, "right")))
        offsets = np.append(0.0, times[row:end] - start)
        if offsets[-1] < stop - start - rounding:
            offsets = np.append(offsets, stop - start)
        first = done
        while done < len(pending) and pending[done][0] <= group[-1]:
            done += 1
        stretches.append(Stretch(start, stop, offsets, slice(row, end), tuple(pending[first:done])))
        start, row = group[-1], end
    return stretches


def _rounding(times: Array) -> float:
    return SAME_TIME * max(abs(times[0]), abs(times[-1]))

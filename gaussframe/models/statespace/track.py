"""The state in every row of a table."""

import numbers
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from scipy.special import ndtri

from gaussframe.distributions.frames import Columns
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.errors import GaussframeError, WrongTypeError
from gaussframe.linalg.kalman.belief import Belief
from gaussframe.linalg.kalman.series import Series
from gaussframe.linalg.kalman.sweep import Sweep, draw, sweep
from gaussframe.models.statespace.dynamics import Dynamics
from gaussframe.models.statespace.sheet import Sheet
from gaussframe.variables import (
    Array,
    Frozen,
    Layout,
    Seed,
    Values,
    as_central,
    as_count,
    as_fraction,
    as_generator,
    require_memory,
)

# The matrices, of the order of the states or readings, that a smoother holds for each row.
MATRICES_A_ROW = 5


class NoSuchRowError(GaussframeError, IndexError):
    """A position beyond a track's rows."""


@attrs.frozen(slots=False, eq=False, repr=False)
class Track(Frozen):
    """The state in each row: from ``filter``, ``smooth`` or ``forecast``.

    Its tables are of the kind given, with the same index. ``track[row]`` is the state at one
    position, as a ``Gaussian``.
    """

    _dynamics: Dynamics
    _start: Belief
    _columns: Columns
    _series: Series
    _outputs: Layout
    _sweep: Sweep

    @classmethod
    def of(cls, dynamics: Dynamics, start: Belief, sheet: Sheet, smooth: bool) -> "Track":
        """Run through a sheet. One that follows earlier rows is a forecast, and is not read."""
        if sheet.whole:
            series, outputs = dynamics.series(sheet)
        else:
            series, outputs = Series.unread(dynamics.moves(sheet), sheet.rows), Layout.of({})
        _require_room(sheet.rows, series.states, outputs.size)
        with dynamics.named_errors(sheet, outputs):
            found = sweep(series, start, smooth)
        return cls(dynamics, start, sheet.columns, series, outputs, found)

    @property
    def layout(self) -> Layout:
        """The states, with their shapes and units."""
        return self._dynamics.states

    @property
    def log_likelihood(self) -> float:
        """The log density of all the readings, with the states integrated out."""
        return self._sweep.log_likelihood

    @cached_property
    def mean(self) -> Any:
        """A table of the mean of each state."""
        return self._table(self.layout, self._gather("means"))

    @cached_property
    def std(self) -> Any:
        """A table of the standard deviation of each state."""
        return self._table(self.layout, self._gather("stds"))

    @cached_property
    def innovations(self) -> Any:
        """A table of each reading less its forecast from the rows before, in that forecast's stds.

        While the model holds, each column is independent standard normal noise. A cell is empty
        where the reading was.
        """
        width = self._series.readings.shape[1]
        return self._table(self._outputs, self._filtered.gather("innovations", width))

    @property
    def readings(self) -> Any:
        """A table of the readings that were taken in."""
        return self._table(self._outputs, self._series.readings.T.copy())

    def quantile(self, fraction: float) -> Any:
        """A table of the values that the states lie below with probability ``fraction``."""
        score = ndtri(as_fraction(fraction, "the quantile"))
        return self._table(self.layout, self._gather("means") + score * self._gather("stds"))

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Tables of the low and high ends of each state's central interval, row by row."""
        low, high = as_central(level)
        return self.quantile(low), self.quantile(high)

    def sample(self, count: int = 1000, rng: Seed = None) -> Values:
        """Whole paths given all the readings. Each state gets the axes (draws, rows) in front."""
        count, rows = as_count(count, "the number of draws", least=0), len(self)
        require_memory(3 * count * rows * self.layout.size, f"a sample of {count:,} paths")
        parts = self.layout.split(draw(self._series, self._start, count, as_generator(rng)))
        layout = Layout.of(
            {name: part.shape[1:] for name, part in parts.items()}, self.layout.units
        )
        flat = [part.reshape(count, np.prod(part.shape[1:])) for part in parts.values()]
        return Values(layout, np.hstack(flat))

    def forecast(self, future: Any) -> "Track":
        """The rows after the last, with no more readings.

        ``future`` is their number, or a table of their known inputs.
        """
        return forecast(self._dynamics, self._end, future, self._columns)

    @cached_property
    def _filtered(self) -> Sweep:
        """A sweep that went through the rows in order, as a smoother need not."""
        return self._sweep if self._sweep.end else sweep(self._series, self._start, smooth=False)

    @cached_property
    def _end(self) -> Belief:
        """The last state, fit to go on from."""
        end = self._filtered.end or sweep(self._series, self._start, smooth=False, end=True).end
        assert end is not None
        return end

    def _gather(self, name: str) -> Array:
        return self._sweep.gather(name, self.layout.size)

    def _table(self, layout: Layout, columns: Array) -> Any:
        return self._columns.like(dict(zip(layout.labels, columns, strict=False)))

    def _content(self) -> Any:
        return self._dynamics, self._gather("means"), self._gather("stds"), self.log_likelihood

    def __len__(self) -> int:
        return self._series.rows

    def __getitem__(self, row: int) -> Gaussian:
        if not isinstance(row, numbers.Integral):
            raise WrongTypeError(
                f"a track takes the position of one row, as in track[-1], not {row!r}; "
                "for a state in all the rows, use track.mean[name] and track.std[name]"
            )
        if not -len(self) <= row < len(self):
            raise NoSuchRowError(
                f"the track has {len(self):,} rows, so none is at position {row}; rows go by "
                "position from 0, not by their labels"
            )
        return Gaussian._of(self.layout, self._sweep.normal(int(row) % len(self)))

    def __iter__(self) -> Iterator[Gaussian]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        last = f"; the last state:\n{self[-1].summary()!r}" if len(self) else ""
        return f"Track of {len(self):,} rows, log likelihood {self.log_likelihood:.6g}{last}"


def forecast(dynamics: Dynamics, end: Belief, future: Any, past: Columns | None = None) -> Track:
    """The track from ``end`` through a table of known inputs, or through a number of rows."""
    if not isinstance(future, numbers.Number):
        return Track.of(dynamics, end, Sheet(future, end.rows), smooth=False)
    rows = as_count(future, "the number of rows to forecast")
    _require_room(rows, dynamics.states.size, 0)
    return Track.of(dynamics, end, Sheet(_following(past, rows), end.rows), smooth=False)


def _following(past: Columns | None, rows: int) -> Any:
    """A table of so many rows, of the kind of ``past``. An evenly spaced index is continued."""
    ahead = np.arange(1, rows + 1)
    if past is None or (index := getattr(past.like({}), "index", None)) is None:
        return {"": ahead} if past is None else past.like({"": ahead})
    import pandas as pd

    if getattr(index, "freq", None) is not None and len(index):
        span = pd.period_range if isinstance(index, pd.PeriodIndex) else None
        span = span or (pd.date_range if index.dtype.kind == "M" else pd.timedelta_range)
        labels = span(index[-1], periods=rows + 1, freq=index.freq)[1:]
    elif index.dtype.kind in "iufmM" and len(index) > 1 and _even(index[1:] - index[:-1]):
        labels = index[-1] + pd.Index(ahead) * (index[-1] - index[-2])
    else:
        return pd.DataFrame(index=pd.Index(ahead, name="rows ahead"))
    return pd.DataFrame(index=labels.rename(index.name))


def _even(gaps: Any) -> bool:
    """Whether these are equal and positive, to within the rounding of labels typed as decimals."""
    return bool(gaps.min() > 0 * gaps.min() and gaps.max() / gaps.min() < 1 + 1e-6)


def _require_room(rows: int, states: int, readings: int) -> None:
    what = f"a track of {states:,} states and {readings:,} readings through {rows:,} rows"
    require_memory(MATRICES_A_ROW * rows * (states**2 + readings**2 + 1), what)

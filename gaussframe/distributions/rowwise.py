"""What a Gaussian or a fit does with each row of a table: impute, predict and flag."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, stdtrit

from gaussframe.distributions.frames import Columns
from gaussframe.errors import ContradictionError, InvalidValueError, listing
from gaussframe.linalg.completion import Completer
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.patterns import Mask
from gaussframe.variables import Array, Indices, Layout, as_central, as_fraction, as_names

# Tables are worked through this many cells at a time, which bounds the working memory.
CHUNK_CELLS = 2**18

# exp() of more than this would overflow once it is multiplied by a value.
LARGEST_EXPONENT = 300.0

# Below three degrees of freedom, Student's t has no useful standard deviation.
LEAST_DOF = 3.0

RowNamer = Callable[[int], str]


class Tails(NamedTuple):
    """For each variable: its degrees of freedom, whether it is logged, and its usual log spread."""

    dof: Array
    logged: Mask
    spread: Array

    @classmethod
    def normal(cls, size: int) -> "Tails":
        return cls(np.full(size, np.inf), np.zeros(size, bool), np.zeros(size))

    def take(self, variables: Indices) -> "Tails":
        return Tails(self.dof[variables], self.logged[variables], self.spread[variables])


class Forecast(NamedTuple):
    """Each cell, in a (variables, rows) table, is ``median + scale * t``.

    A logged variable is ``median * exp(scale * t)``. t is Student's, with the variable's degrees of
    freedom less those ``spent`` in the row. ``width`` is the standard deviation of ``scale * t``.
    """

    median: Array
    width: Array
    spent: NDArray[np.integer]
    tails: Tails

    @classmethod
    def of_scale(cls, median: Array, scale: Array, spent: Indices, tails: Tails) -> "Forecast":
        """From Student's scale, which is overwritten."""
        forecast = cls(median, scale, spent, tails)
        scale /= forecast._of_dof(_unit_scale)
        return forecast

    def take(self, variables: Indices) -> "Forecast":
        median, width, spent, tails = self
        return Forecast(median[variables], width[variables], spent, tails.take(variables))

    def dof(self, spent: NDArray[np.integer]) -> Array:
        return np.maximum(self.tails.dof[:, None] - spent, LEAST_DOF)

    def _of_dof(self, function: Callable[[Array], Array]) -> Array:
        """A function of each cell's degrees of freedom, which take few values."""
        values = function(self.dof(np.arange(self.spent.max(initial=0) + 1)))
        return values[:, self.spent] if values.shape[1] > 1 else values

    def scales(self) -> Array:
        return self.width * self._of_dof(_unit_scale)

    def moments(self) -> tuple[Array, Array]:
        """The means and stds. A log-t has none, so it gets those of the matching lognormal.

        Ignorance of a far-out row widens its interval, and must not also move its mean.
        """
        logged = self.tails.logged
        if not logged.any():
            return self.median, self.width
        means, stds, widths = self.median.copy(), self.width.copy(), self.width[logged]
        means[logged] *= bounded_exp(np.minimum(widths, self.tails.spread[logged, None]) ** 2 / 2)
        stds[logged] = means[logged] * np.sqrt(np.expm1(np.minimum(widths**2, LARGEST_EXPONENT)))
        return means, stds

    def quantiles(self, fraction: float) -> Array:
        multiples = self._of_dof(lambda dof: stdtrit(dof, fraction) * _unit_scale(dof))
        return self.shifted(self.width * multiples)

    def shifted(self, steps: Array) -> Array:
        """The values that lie these steps from the medians, on the scale that is modelled."""
        values, logged = self.median + steps, self.tails.logged
        values[logged] = self.median[logged] * bounded_exp(steps[logged])
        return values


def _unit_scale(dof: Array) -> Array:
    """The scale at which Student's t has a standard deviation of 1."""
    return np.sqrt(1 - 2 / dof)


def bounded_exp(exponents: Array) -> Array:
    """exp, kept positive and finite."""
    return np.exp(exponents.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))


@attrs.frozen(eq=False, repr=False)
class Imputation:
    """A table with its empty cells filled in, and how uncertain each of them is.

    ``mean`` and ``std`` are tables of the kind given, with the same rows, index and other columns.
    A cell that was given keeps its value, and its ``std`` is 0.
    """

    mean: Any
    std: Any
    # Views of those two, which share the forecast's memory: pandas copies a viewed frame on write.
    _views: tuple[Columns, Columns]
    _labels: tuple[str, ...]
    _forecast: Forecast

    def quantile(self, fraction: float) -> Any:
        """A table of the values that the cells lie below with probability ``fraction``."""
        values = self._forecast.quantiles(as_fraction(fraction, "the quantile"))
        return self._views[0].updated(dict(zip(self._labels, values, strict=True)))

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Tables of the low and high ends of each cell's central interval."""
        low, high = as_central(level)
        return self.quantile(low), self.quantile(high)

    def __repr__(self) -> str:
        return f"Imputation\nmean:\n{self.mean!r}\nstd:\n{self.std!r}"


class RowWise(ABC):
    """The methods on tables. A subclass answers for one (variables, rows) array at a time."""

    layout: Layout

    @abstractmethod
    def _forecast_rows(self, values: Array, row: RowNamer) -> Forecast: ...

    @abstractmethod
    def _judge_rows(self, values: Array, row: RowNamer) -> tuple[Array, Array, Indices]:
        """Each row's squared distance, its p-value, and the position of its culprit."""

    def impute(self, table: Any) -> Imputation:
        """Fill each row's empty cells from the cells that it has.

        The table needs a column for every variable, with an array's elements spelled ``beta[0]``.
        Other columns pass through.
        """
        return self._imputed(Columns(table), np.empty(0, np.intp))

    def predict(self, table: Any, *targets: str | Iterable[str]) -> Imputation:
        """Predict the targets in each row from all the other variables.

        A target's column may be absent; if it is there, its values are not looked at.
        """
        columns, names = Columns(table), [name for some in targets for name in as_names(some)]
        if not names:
            raise InvalidValueError(f"name what to predict, among {listing(self.layout.names)}")
        return self._imputed(columns, self.layout.indices(names))

    def anomalies(self, table: Any) -> Any:
        """How unusual each row is: a table of "distance", "p_value" and "culprit".

        The distance is Mahalanobis's, over the cells that the row has; it is infinite where an
        exact constraint is broken. The culprit is the variable that the others predict worst.
        """
        columns = Columns(table)
        values = columns.read(self.layout.labels).T
        distance, p_value = np.empty((2, columns.rows))
        culprit = np.empty(columns.rows, np.intp)
        for at, row in _chunks(columns, len(values)):
            distance[at], p_value[at], culprit[at] = self._judge_rows(values[:, at], row)
        culprit[np.isnan(values).all(axis=0)] = -1
        names = np.array([*self.layout.labels, None], dtype=object)[culprit]
        return columns.like({"distance": np.sqrt(distance), "p_value": p_value, "culprit": names})

    def _imputed(self, columns: Columns, targets: Indices) -> Imputation:
        labels = self.layout.labels
        given = np.delete(np.arange(len(labels)), targets)
        values = columns.read(labels[at] for at in given).T
        if targets.size:
            values, inputs = np.full((len(labels), columns.rows), np.nan), values
            values[given] = inputs
        forecast = self._forecast_table(values, columns)
        mean, std = (
            columns.updated(dict(zip(labels, part, strict=True))) for part in forecast.moments()
        )
        return Imputation(mean, std, (Columns(mean), Columns(std)), labels, forecast)

    def _forecast_table(self, values: Array, columns: Columns) -> Forecast:
        """The forecast of a whole table, whose values become its medians."""
        width, spent = np.empty(values.shape), np.empty(columns.rows, np.int16)
        tails = Tails.normal(len(values))
        for at, row in _chunks(columns, len(values)):
            values[:, at], width[:, at], spent[at], tails = self._forecast_rows(values[:, at], row)
        return Forecast(values, width, spent, tails)


class ExactRowWise(RowWise):
    """The methods on tables for a normal that is known exactly."""

    _normal: Normal

    @cached_property
    def _completer(self) -> Completer:
        return Completer(self._normal)

    def _forecast_table(self, values: Array, columns: Columns) -> Forecast:
        if not self._completer.regular:
            return super()._forecast_table(values, columns)
        return _exact(values, self._completer.fill(values))

    def _forecast_rows(self, values: Array, row: RowNamer) -> Forecast:
        answer = self._completer.complete(values)
        if (broken := np.flatnonzero(answer.broken >= 0)).size:
            at, variable = broken[0], answer.broken[broken[0]]
            raise ContradictionError(
                f"{self.layout.labels[variable]!r} = {values[variable, at]:.15g} in {row(at)} "
                "contradicts an exact constraint, given the rest of that row. Correct or empty "
                "the cell; .anomalies(table) finds all such rows"
            )
        return _exact(answer.mean, answer.std)

    def _judge_rows(self, values: Array, row: RowNamer) -> tuple[Array, Array, Indices]:
        answer = self._completer.complete(values)
        distance = np.where(answer.broken < 0, answer.distance, np.inf)
        culprits = self._completer.culprits(values, answer.broken, np.arange(len(values)))
        return distance, chdtrc(answer.rank.clip(1), distance), culprits


def _exact(mean: Array, std: Array) -> Forecast:
    return Forecast(mean, std, np.zeros(mean.shape[1], np.int16), Tails.normal(len(mean)))


def _chunks(columns: Columns, size: int) -> Iterator[tuple[slice, RowNamer]]:
    """Slices of the rows, each with a function that names a row by its place in the slice."""
    step = max(256, CHUNK_CELLS // max(size, 1))
    for start in range(0, columns.rows, step):
        yield slice(start, start + step), lambda at, start=start: columns.row(start + at)  # type: ignore[misc]

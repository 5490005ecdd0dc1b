"""A Gaussian that knows it was estimated."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import attrs
import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.gaussian import Gaussian, read_points
from gaussframe.distributions.observations import Measured, read_observations
from gaussframe.distributions.rowwise import Forecast, RowNamer, RowWise
from gaussframe.distributions.tables.joint import Joint
from gaussframe.distributions.tables.predictor import Predictor
from gaussframe.distributions.tables.runs import take_logs
from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.linalg.completion import Completer
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.spread import Factored
from gaussframe.variables import Array, Indices, Layout, Table, as_array, as_mapping


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class FittedGaussian(RowWise, Distribution):
    """The distribution of a new run, as ``gf.fit`` estimates it from past ones.

    It reads like a ``Gaussian``, but its standard deviations and intervals also hold the error of
    the fit: they are Student-t, and widen for runs unlike the past. Values go in and come out in
    each column's own units. ``notes`` says what the fit met in the table.
    """

    layout: Layout
    notes: tuple[str, ...]
    _predictor: Predictor
    # What has been observed, on the scale that is modelled: each fitted variable's exact value or
    # NaN; and for each noisy reading, a column of its variable's position, its value and its std.
    _given: Array
    _readings: Array

    def __init__(self, *_: Any, **__: Any) -> None:
        raise WrongTypeError("a FittedGaussian comes from gf.fit(table)")

    @classmethod
    def of(cls, predictor: Predictor, notes: tuple[str, ...]) -> Self:
        """A fit of which nothing has been observed yet."""
        layout = Layout.of(dict.fromkeys(predictor.gaussian.names, ()))
        given, readings = np.full(layout.size, np.nan), np.empty((3, 0))
        return cls._assemble(
            layout=layout, notes=notes, _predictor=predictor, _given=given, _readings=readings
        )

    @cached_property
    def gaussian(self) -> Gaussian:
        """The point estimate, as if it were known. Columns fitted with ``log`` are logs in it."""
        gaussian = self._predictor.gaussian
        names = gaussian.names
        for at, value, std in self._readings.T:
            gaussian |= {names[int(at)]: Measured(value, std)}
        if (given := np.flatnonzero(~np.isnan(self._given))).size:
            gaussian |= {names[at]: self._given[at] for at in given}
        return gaussian if gaussian.names == self.names else gaussian[self.names]

    def condition(self, observations: Mapping[str, Any]) -> Self:
        """The distribution of a new run with these values: ``fitted | {"VCD": 20}``.

        A variable given a value leaves, and one given as ``Measured`` stays. On the log scale, a
        reading's error is taken as relative.
        """
        indices, values, stds, leaves = read_observations(self.layout, observations)
        at, raw = self._shown[indices], values.copy()
        logged, names = self._predictor.logged[at], [self.names[index] for index in indices]
        take_logs(values[:, None], logged, names, lambda _: "the observations")
        stds[logged] /= raw[logged]

        given = self._given.copy()
        given[at[leaves]] = values[leaves]
        gone = set(indices[leaves].tolist())
        narrowed = self._replace(
            layout=self.layout.select(n for i, n in enumerate(self.names) if i not in gone),
            _given=given,
            _readings=np.hstack([self._readings, np.array([at, values, stds])[:, ~leaves]]),
        )
        if narrowed._forecast_and_breach[1]:
            narrowed.gaussian  # noqa: B018 (raises the ContradictionError, with its causes)
        return narrowed

    def _marginal(self, layout: Layout, indices: Indices) -> Self:
        return self._replace(layout=layout)

    def __or__(self, observations: Mapping[str, Any]) -> Self:
        return self.condition(observations)

    def _needs_gaussian(self, _: Any) -> Any:
        raise WrongTypeError(
            "a fit cannot be joined, pushed through a model or used as a prior, since that would "
            "drop its error of estimation; to accept that, use fitted.gaussian"
        )

    __and__ = __rand__ = __rshift__ = __mul__ = _needs_gaussian

    def logpdf(self, point: Mapping[str, Any]) -> Any:
        """The log density of a new run, in the columns' own units, at one point or a batch."""
        points = read_points(self.layout, point)
        density = self._joint.log_density(points.reshape(-1, self.layout.size), self.names)
        return density.reshape(points.shape[:-1]) if points.ndim > 1 else density.item()

    def explain(
        self,
        target: str,
        variables: Iterable[str] | None = None,
        *,
        noise: Mapping[str, Any] | None = None,
        shapley: bool = False,
    ) -> Table:
        """As ``Gaussian.explain``. The shares are those of the point estimate, on the scale that
        is modelled; ``std`` is that of a typical new run, in the target's own units.
        """
        forecast, errors = self._forecast, dict(as_mapping({} if noise is None else noise, "noise"))
        for name, std in errors.items():
            if forecast.tails.logged[at := self.layout.locate(name)[0].start]:
                errors[name] = as_array(std, f"the noise of {name!r}") / forecast.median[at, 0]
        table = self.gaussian.explain(target, variables, noise=errors, shapley=shapley)

        at, calibration = self.layout.indices([target]), self._predictor.calibration
        rank = np.count_nonzero(~np.isnan(self._given)) + 1 + np.arange(len(table["std"]))
        stds = np.zeros((len(self._given), len(rank)))
        stds[self._shown[at]] = table["std"]
        typical = Forecast.of_scale(
            forecast.median[at].repeat(len(rank), axis=1),
            calibration.scales(stds, rank.astype(float), rank)[self._shown[at]],
            calibration.spent(rank),
            forecast.tails.take(at),
        )
        note = f"Before any of these, the std of {target} is {self.std[target]:.5g}."
        return Table({**table, "std": typical.moments()[1][0]}, [note])

    @cached_property
    def _shown(self) -> Indices:
        """Where these variables lie among all that were fitted."""
        return self._predictor.gaussian.layout.indices(self.names)

    @property
    def _untouched(self) -> bool:
        """Whether this is the whole fit, with nothing observed, so that tables need no copying."""
        return self.names == self._predictor.gaussian.names and not self._readings.size

    @cached_property
    def _completer(self) -> Completer:
        """For all the fitted variables, followed by the noisy readings."""
        gaussian, (at, _, stds) = self._predictor.gaussian, self._readings
        if not at.size:
            return gaussian._completer
        noise = Normal.of(np.zeros(len(at)), Factored.independent(stds))
        read, which = np.unique(at.astype(np.intp), return_inverse=True)
        return Completer(gaussian._normal.extend(np.eye(len(read))[which], read, noise))

    def _with_observations(self, values: Array, row: RowNamer) -> Array:
        """A table for the completer: these rows on the scale modelled, and what was observed."""
        if self._untouched and not self._predictor.logged.any():
            return values
        known = np.concatenate([self._given, self._readings[1]])
        table = np.repeat(known[:, None], values.shape[1], axis=1)
        table[self._shown] = values
        logged = np.zeros(len(known), bool)
        logged[self._shown] = self._predictor.logged[self._shown]
        take_logs(table, logged, self._predictor.gaussian.names, row)
        return table

    def _forecast_with_breaches(self, values: Array, row: RowNamer) -> tuple[Forecast, bool]:
        table = self._with_observations(values, row)
        with np.errstate(over="ignore", invalid="ignore"):
            forecast, breach = self._predictor.forecast(self._completer, table, self._readings)
        if (lost := np.flatnonzero(~np.isfinite(forecast.width.sum(axis=0)))).size:
            at = int(np.nanargmax(abs(table[: len(self._given), lost[0]])))
            raise InvalidValueError(
                f"{self._predictor.gaussian.names[at]!r} is {table[at, lost[0]]:g} in "
                f"{row(lost[0])}, too far out to compute with; correct or empty that value"
            )
        forecast = forecast if self._untouched else forecast.take(self._shown)
        if forecast.tails.logged.any():
            np.copyto(forecast.median, values, where=~np.isnan(values))
        return forecast, breach

    def _forecast_rows(self, values: Array, row: RowNamer) -> Forecast:
        return self._forecast_with_breaches(values, row)[0]

    def _judge_rows(self, values: Array, row: RowNamer) -> tuple[Array, Array, Indices]:
        table, completer = self._with_observations(values, row), self._completer
        answer = completer.complete(table)
        before = completer.complete(self._with_observations(values[:, :1] * np.nan, row))
        distance = np.where(answer.broken < 0, (answer.distance - before.distance).clip(0), np.inf)
        p_values = self._predictor.calibration.p_values(distance, answer.rank - before.rank)
        return distance, p_values, completer.culprits(table, answer.broken, self._shown)

    @cached_property
    def _forecast_and_breach(self) -> tuple[Forecast, bool]:
        unknown = np.full((self.layout.size, 1), np.nan)
        return self._forecast_with_breaches(unknown, lambda _: "the observations")

    @property
    def _forecast(self) -> Forecast:
        return self._forecast_and_breach[0]

    @cached_property
    def _joint(self) -> Joint:
        return Joint(self._forecast, self.gaussian.factor)

    def _means(self) -> Array:
        return self._forecast.moments()[0][:, 0]

    def _stds(self) -> Array:
        return self._forecast.moments()[1][:, 0]

    def _quantiles(self, fraction: float) -> Array:
        return self._forecast.quantiles(fraction)[:, 0]

    def _covariance(self) -> Array:
        return self._joint.covariance()

    def _probability(self, low: Array, high: Array) -> float:
        return self._joint.probability(low, high)

    def _draw(self, count: int, rng: "np.random.Generator") -> Array:
        return self._joint.draw(count, rng)

    def _summary_notes(self) -> tuple[str, ...]:
        return self.notes

"""How readings scatter about a model's outputs: the base class, and independent noise."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self

import attrs
import numpy as np
from scipy import special

from gaussframe.errors import InvalidValueError
from gaussframe.variables import Array, Frozen, Indices, Shape, as_array
from gaussframe.variables.function import Batch

Cells = Indices | slice
"""Which elements of a flattened output were read."""

LOG_ROOT_TAU = np.log(2 * np.pi) / 2


class Noise(ABC):
    """The base of noise classes: give ``log_density``, and ``sample`` for predictions.

    Keep the parameters as attributes. One that is a string names a variable; by the time a
    method runs, it has been replaced by that variable's values. In every method ``predicted``
    has a row for each point and a column for each reading, and the parameters and ``observed``
    broadcast against it.
    """

    @abstractmethod
    def log_density(self, observed: Array, predicted: Array) -> Array:
        """The log density of each reading; NaN where the parameters make no sense."""

    def sample(self, predicted: Array, rng: "np.random.Generator") -> Array:
        """A random reading for each prediction."""
        raise self._lacks("sample(predicted, rng)", "predict readings")

    def log_cdf(self, bound: Array, predicted: Array) -> Array:
        """The log probability of a reading below ``bound``; needed for censored data."""
        raise self._lacks("log_cdf(bound, predicted)", "take censored readings")

    def log_sf(self, bound: Array, predicted: Array) -> Array:
        """The log probability of a reading above ``bound``."""
        return np.log(-np.expm1(self.log_cdf(bound, predicted)))

    def log_between(self, low: Array, high: Array, predicted: Array) -> Array:
        """The log probability of a reading between two bounds, either of which may be infinite."""
        below = _log_difference(self.log_cdf(high, predicted), self.log_cdf(low, predicted))
        above = _log_difference(self.log_sf(low, predicted), self.log_sf(high, predicted))
        # Each difference is accurate in its own tail.
        return np.where(low > predicted, above, below)

    def residuals(self, observed: Array, predicted: Array) -> Array:
        """Deviance residuals: about standard normal, and half their square is the misfit."""
        best = self.log_density(observed, np.broadcast_to(observed, predicted.shape))
        misfit = np.maximum(best - self.log_density(observed, predicted), 0)
        return np.sign(observed - predicted) * np.sqrt(2 * misfit)

    def log_held_out(self, observed: Array, predicted: Array) -> Array:
        """The log density of each reading given all the others."""
        return self.log_density(observed, predicted)

    def check(self, observed: Array, what: str) -> None:  # noqa: B027 - most noise takes any data
        """Raise if these readings could never come from this noise."""

    @property
    def names(self) -> tuple[str, ...]:
        """The variables that the parameters name."""
        return tuple([value for value in vars(self).values() if isinstance(value, str)])

    def given(self, values: Mapping[str, Any]) -> Self:
        """This noise with names replaced by fixed values, or by other names."""
        changes = {
            key: values[name]
            for key, name in self._parameters().items()
            if isinstance(name, str) and name in values
        }
        if changes and isinstance(self, Frozen):
            return attrs.evolve(self, **changes)  # type: ignore[misc]
        return self._with(changes)

    def select(self, shape: Shape, cells: Cells, what: str) -> Self:
        """This noise for some cells of an output of this shape."""
        return self._with(
            {
                key: self._pick(key, value[None], shape, cells, what)[0]
                for key, value in self._parameters().items()
                if isinstance(value, np.ndarray) and value.ndim
            }
        )

    def at(self, values: Batch, shape: Shape, cells: Cells, what: str) -> Self:
        """A selected noise with each name replaced by its values at a batch of points."""
        return self._with(
            {
                key: self._pick(key, values[name], shape, cells, what)
                for key, name in self._parameters().items()
                if isinstance(name, str)
            }
        )

    def _pick(self, key: str, batch: Array, shape: Shape, cells: Cells, what: str) -> Array:
        """A batch of one parameter's values, with one column or a column for each cell."""
        own = batch.shape[1:]
        if not own:
            return batch[:, None]
        if own != shape[len(shape) - len(own) :]:
            raise InvalidValueError(
                f"the noise {key} of {what} has shape {own}, but {what} has shape {shape}"
            )
        padded = batch.reshape(len(batch), *[1] * (len(shape) - len(own)), *own)
        return np.broadcast_to(padded, (len(batch), *shape)).reshape(len(batch), -1)[:, cells]

    def _parameters(self) -> dict[str, Any]:
        return self.__getstate__() if isinstance(self, Frozen) else vars(self)

    def _with(self, changes: Mapping[str, Any]) -> Self:
        if not changes:
            return self
        clone = object.__new__(type(self))
        vars(clone).update(self._parameters(), **changes)
        return clone

    def _lacks(self, method: str, purpose: str) -> InvalidValueError:
        return InvalidValueError(
            f"{type(self).__name__} noise cannot {purpose}: that needs a method {method}"
        )


def _log_difference(larger: Array, smaller: Array) -> Array:
    return np.where(smaller == -np.inf, larger, larger + np.log(-np.expm1(smaller - larger)))


def parameter(what: str, *, zero: bool = False, default: Any = attrs.NOTHING) -> Any:
    """The field for a noise parameter: a name, or numbers above (or from) zero."""

    def convert(value: Any) -> Any:
        if isinstance(value, str):
            return value
        array = as_array(value, f"the noise {what}")
        least = array.min(initial=1) if array.ndim else array.item()
        if least < 0 or (least == 0 and not zero):
            fault = "be negative" if zero else "be zero or negative"
            raise InvalidValueError(f"the noise {what} must not {fault}; got {least:g}")
        return array

    return attrs.field(converter=convert, default=default)


def positive(values: Array) -> Array:
    """Values of a scale, with NaN for the negative ones that a prior may allow."""
    return np.where(values < 0, np.nan, values)


@attrs.frozen(slots=False, eq=False)
class Normal(Noise, Frozen):
    """Gaussian noise: ``std``, and ``relative`` times the output, added in quadrature."""

    std: Any = parameter("std", zero=True, default=0.0)
    relative: Any = parameter("relative", zero=True, default=0.0)

    def scale(self, predicted: Array) -> Array:
        """The standard deviation of each reading."""
        if not self.relative.any():
            return positive(self.std)
        return np.hypot(positive(self.std), positive(self.relative) * predicted)

    def log_density(self, observed: Array, predicted: Array) -> Array:
        scale = self.scale(predicted)
        terms = np.square((observed - predicted) / scale)
        terms *= -0.5
        terms -= np.log(scale) + LOG_ROOT_TAU
        return terms

    def residuals(self, observed: Array, predicted: Array) -> Array:
        return (observed - predicted) / self.scale(predicted)

    def log_cdf(self, bound: Array, predicted: Array) -> Array:
        return special.log_ndtr(self.residuals(bound, predicted))

    def log_sf(self, bound: Array, predicted: Array) -> Array:
        return special.log_ndtr(-self.residuals(bound, predicted))

    def sample(self, predicted: Array, rng: "np.random.Generator") -> Array:
        return predicted + self.scale(predicted) * rng.standard_normal(predicted.shape)


@attrs.frozen(slots=False, eq=False)
class LogNormal(Noise, Frozen):
    """Multiplicative noise: the output is the median, and ``std`` that of the reading's log."""

    std: Any = parameter("std")

    def check(self, observed: Array, what: str) -> None:
        if (observed <= 0).any():
            raise InvalidValueError(
                f"{what} holds {observed.min():g}, but LogNormal noise gives positive readings; "
                "write a reading under a detection limit as gf.Below(limit)"
            )

    def residuals(self, observed: Array, predicted: Array) -> Array:
        return (np.log(observed) - np.log(predicted)) / positive(self.std)

    def log_density(self, observed: Array, predicted: Array) -> Array:
        squares = np.square(self.residuals(observed, predicted))
        return -squares / 2 - np.log(self.std) - (np.log(observed) + LOG_ROOT_TAU)

    def _score(self, bound: Array, predicted: Array) -> Array:
        return np.where(bound > 0, self.residuals(bound, predicted), -np.inf)

    def log_cdf(self, bound: Array, predicted: Array) -> Array:
        return special.log_ndtr(self._score(bound, predicted))

    def log_sf(self, bound: Array, predicted: Array) -> Array:
        return special.log_ndtr(-self._score(bound, predicted))

    def sample(self, predicted: Array, rng: "np.random.Generator") -> Array:
        return predicted * np.exp(positive(self.std) * rng.standard_normal(predicted.shape))


@attrs.frozen(slots=False, eq=False)
class StudentT(Noise, Frozen):
    """Heavy-tailed noise, which a few wild readings do not sway; ``df`` of 3 to 5 is usual."""

    scale: Any = parameter("scale")
    df: Any = parameter("df")

    def _score(self, observed: Array, predicted: Array) -> Array:
        return (observed - predicted) / positive(self.scale)

    def log_density(self, observed: Array, predicted: Array) -> Array:
        misfit = (self.df + 1) / 2 * np.log1p(self._score(observed, predicted) ** 2 / self.df)
        return -misfit - np.log(self.scale * np.sqrt(self.df)) - special.betaln(self.df / 2, 0.5)

    def log_cdf(self, bound: Array, predicted: Array) -> Array:
        return np.log(special.stdtr(self.df, self._score(bound, predicted)))

    def log_sf(self, bound: Array, predicted: Array) -> Array:
        return np.log(special.stdtr(self.df, -self._score(bound, predicted)))

    def sample(self, predicted: Array, rng: "np.random.Generator") -> Array:
        return predicted + positive(self.scale) * rng.standard_t(self.df, predicted.shape)


@attrs.frozen(slots=False, eq=False)
class Poisson(Noise, Frozen):
    """Counts whose mean is the output.

    ``Below(5)`` and ``Above(5)`` leave 5 out, as "<5" does; ``Between(2, 5)`` holds both ends.
    """

    def check(self, observed: Array, what: str) -> None:
        if (wrong := (observed < 0) | (observed != np.round(observed))).any():
            raise InvalidValueError(
                f"{what} holds {observed[wrong][0]:g}, but Poisson noise gives whole counts"
            )

    def log_density(self, observed: Array, predicted: Array) -> Array:
        mean = positive(predicted)
        return special.xlogy(observed, mean) - mean - special.gammaln(observed + 1)

    def log_cdf(self, bound: Array, predicted: Array) -> Array:
        below = special.pdtr(np.clip(np.floor(bound), 0, 1e300), predicted)
        return np.log(np.where(bound < 0, 0, below))

    def log_sf(self, bound: Array, predicted: Array) -> Array:
        above = special.pdtrc(np.clip(np.floor(bound), 0, 1e300), predicted)
        return np.log(np.where(bound < 0, 1, above))

    def log_between(self, low: Array, high: Array, predicted: Array) -> Array:
        # log_cdf counts its bound in and log_sf counts it out; move each end to suit.
        last = np.where(low == -np.inf, np.ceil(high) - 1, high)
        return super().log_between(np.where(high == np.inf, low, np.ceil(low) - 1), last, predicted)

    def sample(self, predicted: Array, rng: "np.random.Generator") -> Array:
        valid = np.isfinite(predicted) & (predicted >= 0)
        return np.where(valid, rng.poisson(np.where(valid, predicted, 0)), np.nan)

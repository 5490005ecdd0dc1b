"""Gaussian noise whose readings err together."""

from abc import abstractmethod
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from scipy import linalg

from gaussframe.bayes.noise import LOG_ROOT_TAU, Cells, Noise, parameter, positive
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.errors import InvalidValueError
from gaussframe.variables import Array, Frozen, Shape, as_array, require_memory


class JointNoise(Noise):
    """Noise whose density is that of each reading given the ones before it."""

    @abstractmethod
    def whiten(self, errors: Array) -> tuple[Array, Array]:
        """Rows of errors as independent standard normals, and the log std taken out of each."""

    @abstractmethod
    def covariance(self) -> Array:
        """The covariance of the errors; a stack of them where parameters vary by point."""

    def log_density(self, observed: Array, predicted: Array) -> Array:
        innovations, log_stds = self.whiten(observed - predicted)
        return -np.square(innovations) / 2 - log_stds - LOG_ROOT_TAU

    def residuals(self, observed: Array, predicted: Array) -> Array:
        return self.whiten(observed - predicted)[0]

    def log_held_out(self, observed: Array, predicted: Array) -> Array:
        # Sundararajan and Keerthi (2001): both conditional moments come from the precision.
        precision = np.linalg.inv(self.covariance())
        diagonal = precision.diagonal(axis1=-2, axis2=-1)
        pull = (precision @ (observed - predicted)[..., None])[..., 0]
        return (np.log(diagonal) - pull**2 / diagonal) / 2 - LOG_ROOT_TAU

    def _lacks(self, method: str, purpose: str) -> InvalidValueError:
        return InvalidValueError(
            f"{type(self).__name__} noise cannot {purpose}; use independent noise, such as Normal"
        )


def _factor(cov: Array) -> Array:
    """A factor of a covariance, which may be singular; an invalid one is refused."""
    return Gaussian({"noise": np.zeros(len(cov))}, cov).factor


def _as_covariance(value: Any) -> Any:
    if isinstance(value, str):
        return value
    cov = as_array(value, "the noise covariance")
    if cov.ndim != 2 or len(cov) != len(cov.T):
        raise InvalidValueError(f"the noise covariance must be square; it has shape {cov.shape}")
    _factor(cov)
    return cov


@attrs.frozen(slots=False, eq=False)
class Correlated(JointNoise, Frozen):
    """Gaussian noise with a covariance matrix over the output's flattened elements."""

    cov: Any = attrs.field(converter=_as_covariance)

    def _pick(self, key: str, batch: Array, shape: Shape, cells: Cells, what: str) -> Array:
        size = int(np.prod(shape))
        if batch.shape[1:] != (size, size):
            raise InvalidValueError(
                f"the noise covariance of {what} has shape {batch.shape[1:]}, "
                f"but {what} has {size} elements"
            )
        return batch[:, cells][:, :, cells]

    def covariance(self) -> Array:
        return self.cov

    @cached_property
    def _triangle(self) -> Array:
        if _factor(self.cov).shape[1] < len(self.cov):
            raise InvalidValueError(
                "the noise covariance is singular, which only a linear model with a Gaussian "
                "prior can take; drop the readings that the others determine"
            )
        return np.linalg.cholesky(self.cov)

    def _triangles(self) -> Array:
        """The Cholesky factor of each point's covariance, or NaN where there is none."""
        triangles = np.full(self.cov.shape, np.nan)
        for index, cov in enumerate(self.cov):
            triangle, failed = linalg.lapack.dpotrf(cov, lower=True, clean=True)
            if not failed and np.allclose(cov, cov.T, atol=0):
                triangles[index] = triangle
        return triangles

    def whiten(self, errors: Array) -> tuple[Array, Array]:
        if self.cov.ndim > 2:
            triangles = self._triangles()
            white: Any = np.linalg.solve(triangles, errors[..., None])
            return white[..., 0], np.log(triangles.diagonal(axis1=1, axis2=2))
        white = linalg.solve_triangular(self._triangle, errors.T, lower=True, check_finite=False)
        return white.T, np.log(self._triangle.diagonal())

    def sample(self, predicted: Array, rng: "np.random.Generator") -> Array:
        if self.cov.ndim > 2:
            shocks = rng.standard_normal((*predicted.shape, 1))
            return predicted + (self._triangles() @ shocks)[..., 0]
        factor = _factor(self.cov)
        return predicted + rng.standard_normal((len(predicted), factor.shape[1])) @ factor.T


def _as_times(value: Any) -> Any:
    if isinstance(value, str):
        return value
    times = as_array(np.atleast_1d(value), "the noise times")
    if times.ndim > 1:
        raise InvalidValueError(f"the noise times must be a vector; they have shape {times.shape}")
    return times


@attrs.frozen(slots=False, eq=False)
class Autocorrelated(JointNoise, Frozen):
    """Gaussian noise that drifts: errors Δt apart have correlation exp(-Δt / timescale).

    ``times`` gives the time of each reading, or names the model's argument that does. This is an
    Ornstein-Uhlenbeck process, so the cost is linear in the readings.
    """

    std: Any = parameter("std")
    timescale: Any = parameter("timescale")
    times: Any = attrs.field(converter=_as_times)  # type: ignore[misc]

    def _pick(self, key: str, batch: Array, shape: Shape, cells: Cells, what: str) -> Array:
        if key == "timescale" and batch.ndim > 1:
            raise InvalidValueError(f"the noise timescale of {what} must be one number")
        if key == "times" and batch[0].size != np.prod(shape):
            raise InvalidValueError(
                f"the noise of {what} has {batch[0].size} times, but {what} has shape {shape}; "
                "to follow the model's own times, give that argument's name: times='t'"
            )
        return batch[:, cells] if key == "times" else super()._pick(key, batch, shape, cells, what)

    def check(self, observed: Array, what: str) -> None:
        if isinstance(self.times, str):
            raise InvalidValueError(f"the noise of {what} needs its times: bind {self.times!r}")
        if len(np.unique(self.times)) < len(self.times):
            raise InvalidValueError(
                f"{what} has two readings at one time, which Autocorrelated noise would make "
                "equal; average the replicates, or use independent noise"
            )

    def _decay(self, gaps: Array) -> tuple[Array, Array]:
        """The correlation over each gap in time, and the std of what is new after it."""
        rate = gaps / positive(self.timescale)
        return np.exp(-rate), np.sqrt(-np.expm1(-2 * rate))

    def covariance(self) -> Array:
        points = max(np.size(self.timescale), len(self.std) if self.std.ndim > 1 else 1)
        require_memory(3 * points * len(self.times) ** 2, "the noise covariance")
        gaps = np.abs(self.times[:, None] - self.times)
        std = self.std * np.ones(len(self.times))
        return std[..., None] * np.exp(-gaps / self.timescale[..., None]) * std[..., None, :]

    def whiten(self, errors: Array) -> tuple[Array, Array]:
        order = np.argsort(self.times)
        back = np.argsort(order)
        kept, fresh = self._decay(np.diff(self.times[order], prepend=-np.inf))
        scaled = (errors / positive(self.std))[..., order]
        innovations = (scaled - kept * np.roll(scaled, 1, axis=-1)) / fresh
        return innovations[..., back], np.log(self.std * fresh[..., back])

    def _path(self, times: Array, count: int, rng: "np.random.Generator") -> Array:
        """Draws of the process, with unit variance, at these times."""
        order = np.argsort(times)
        kept, fresh = self._decay(np.diff(times[order], prepend=-np.inf))
        path = fresh * rng.standard_normal((count, len(times)))
        for step in range(1, len(times)):
            path[:, step] += kept[..., step] * path[:, step - 1]
        return path[:, np.argsort(order)]

    def sample(self, predicted: Array, rng: "np.random.Generator") -> Array:
        return predicted + positive(self.std) * self._path(self.times, len(predicted), rng)

    def sample_given(
        self, predicted: Array, past: "Autocorrelated", errors: Array, rng: "np.random.Generator"
    ) -> Array:
        """Random readings of a run whose ``errors`` at the times of ``past`` are known.

        A free path is drawn and then bent through the known errors (Matheron's rule). The
        process is Markov, so each new time feels only the known ones on either side of it.
        """
        order, count = np.argsort(past.times), len(predicted)
        path = self._path(np.concatenate([past.times[order], self.times]), count, rng)
        known, free = np.split(path, [len(order)], axis=1)
        misses = np.pad((errors / past.std)[:, order] - known, [(0, 0), (1, 1)])
        knots = np.concatenate([[-np.inf], past.times[order], [np.inf]])
        after = knots.searchsorted(self.times)
        left, fresh_left = self._decay(self.times - knots[after - 1])
        right, fresh_right = self._decay(knots[after] - self.times)
        _, fresh_across = self._decay(knots[after] - knots[after - 1])
        bend = (
            left * fresh_right**2 * misses[:, after - 1] + right * fresh_left**2 * misses[:, after]
        )
        return predicted + self.std * (free + bend / fresh_across**2)

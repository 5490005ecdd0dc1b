"""A distribution known through weighted draws."""

from functools import cached_property

import attrs
import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.variables import Array, Indices, Layout


@attrs.frozen(slots=False, eq=False, repr=False)
class Empirical(Distribution):
    """Rows of flat ``points`` with ``weights`` that sum to 1.

    ``chains`` is the number of Markov chains that the rows came from, one after another, or 0.
    """

    layout: Layout
    points: Array
    weights: Array
    chains: int = 0

    @cached_property
    def _mean(self) -> Array:
        # Measured from one of the points, a constant's mean is exact and its std is 0.
        origin = self.points[self.weights.argmax()]
        return origin + self.weights @ (self.points - origin)

    def _deviations(self) -> Array:
        """Rows whose cross products are the covariance."""
        return np.sqrt(self.weights)[:, None] * (self.points - self._mean)

    @cached_property
    def _std(self) -> Array:
        return np.linalg.norm(self._deviations(), axis=0)

    @cached_property
    def _ranked(self) -> tuple[Array, Array]:
        """Each element's sorted values, a row an element, and the mass below each one's middle."""
        order = np.argsort(self.points.T, axis=1)
        weights = self.weights[order]
        return np.take_along_axis(self.points.T, order, 1), weights.cumsum(axis=1) - weights / 2

    def _marginal(self, layout: Layout, indices: Indices) -> "Empirical":
        return self._replace(layout=layout, points=self.points[:, indices])

    def _means(self) -> Array:
        return self._mean

    def _stds(self) -> Array:
        return self._std

    def _covariance(self) -> Array:
        deviations = self._deviations()
        return deviations.T @ deviations

    def _quantiles(self, fraction: float) -> Array:
        return np.array(
            [np.interp(fraction, mass, x) for x, mass in zip(*self._ranked, strict=True)]
        )

    def _probability(self, low: Array, high: Array) -> float:
        inside = ((self.points >= low) & (self.points <= high)).all(axis=1)
        return self.weights[inside].sum() / self.weights.sum()

    def _draw(self, count: int, rng: "np.random.Generator") -> Array:
        return self.points[rng.choice(len(self.points), count, p=self.weights)]

    def _representatives(self, count: int, rng: "np.random.Generator") -> tuple[Array, Array]:
        if len(self.points) <= count:
            return self.points, self.weights
        rows, times = np.unique(self.resampled(count, rng), return_counts=True)
        return self.points[rows], times / count

    def resampled(self, count: int, rng: "np.random.Generator") -> Indices:
        """Rows chosen by their weights, with the least chance in it (Kitagawa 1996)."""
        marks = (rng.random() + np.arange(count)) / count
        cumulative = self.weights.cumsum()
        return cumulative.searchsorted(marks * cumulative[-1])

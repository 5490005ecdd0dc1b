"""Variables that are Gaussian given others, whose density is known on a grid."""

from functools import cached_property

import attrs
import numpy as np
from scipy.special import ndtr, ndtri

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.grids import cells as sparse
from gaussframe.distributions.grids.density import GridDensity
from gaussframe.linalg.boxes import constants_inside
from gaussframe.linalg.sobol import share_out, sobol
from gaussframe.linalg.truncated import log_mass
from gaussframe.variables import Array, Indices, Layout

# The points that are counted in a box of several Gaussian elements, for an error near 1e-4.
BOX_POINTS = 2**19
# Halvings of the interval between the components' quantiles, which holds the mixture's.
BISECTIONS = 45


@attrs.frozen(slots=False, eq=False, repr=False)
class GaussianMixture(Distribution):
    """At each cell of ``grid``, a Gaussian with a row of ``means`` and ``factors``, and a weight.

    The Gaussian's elements lie at ``columns`` of the layout, and the grid's at ``grid_columns``.
    """

    layout: Layout
    grid: GridDensity
    grid_columns: Indices
    columns: Indices
    weights: Array
    means: Array
    factors: Array
    grid_points: Array

    def _joined(self, on_grid: Array, gaussian: Array) -> Array:
        joined = np.empty((*gaussian.shape[:-1], self.layout.size))
        joined[..., self.grid_columns], joined[..., self.columns] = on_grid, gaussian
        return joined

    @cached_property
    def _mean(self) -> Array:
        # Measured from one of the means, a constant's mean is exact and its std is 0.
        origin = self.means[self.weights.argmax()]
        return self._joined(self.grid._means(), origin + self.weights @ (self.means - origin))

    @cached_property
    def _between(self) -> Array:
        """Rows whose cross products are the covariance of the components' means."""
        deviations = self._joined(self.grid_points, self.means) - self._mean
        return np.sqrt(self.weights)[:, None] * deviations

    @cached_property
    def _within(self) -> Array:
        """Each component's standard deviations."""
        return np.sqrt(np.einsum("kij,kij->ki", self.factors, self.factors))

    def _means(self) -> Array:
        return self._mean

    def _stds(self) -> Array:
        within = self._joined(np.zeros(1), self.weights @ self._within**2)
        return np.sqrt(within + np.square(self._between).sum(axis=0))

    def _covariance(self) -> Array:
        covariance = self._between.T @ self._between
        scaled = np.sqrt(self.weights)[:, None, None] * self.factors
        both = 0, 2  # the axes of components and of latent variables
        covariance[np.ix_(self.columns, self.columns)] += np.tensordot(scaled, scaled, (both, both))
        return covariance

    def _quantiles(self, fraction: float) -> Array:
        # Work in the nearer tail, where the distribution function keeps its digits.
        sign, tail = (1, fraction) if fraction < 0.5 else (-1, 1 - fraction)
        means, stds = sign * self.means, np.maximum(self._within, np.finfo(float).tiny)
        own = means + ndtri(tail) * self._within
        low, high = own.min(axis=0), own.max(axis=0)
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            with np.errstate(over="ignore"):
                short = self.weights @ ndtr((middle - means) / stds) < tail
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        return self._joined(self.grid._quantiles(fraction), sign * high)

    def _probability(self, low: Array, high: Array) -> float:
        chances = self._chances(low[self.columns], high[self.columns])
        if not (heights := self.grid.heights * chances).any():
            return 0.0
        given = self.grid._replace(heights=heights / heights.max())
        on_grid = given._probability(low[self.grid_columns], high[self.grid_columns])
        return min(1.0, float(self.weights @ chances) * on_grid)

    def _chances(self, low: Array, high: Array) -> Array:
        """The probability of a box under each component."""
        moves = self._within.any(axis=0)
        inside = constants_inside(*((bound - self.means[0])[~moves] for bound in (low, high)))
        bounded = np.flatnonzero(moves & (np.isfinite(low) | np.isfinite(high)))
        if not inside or not len(bounded):
            return np.full(len(self.weights), float(inside))
        low, high = ((bound - self.means)[:, bounded] for bound in (low, high))
        if len(bounded) == 1:
            stds = self._within[:, bounded]
            return np.exp(log_mass(low / stds, high / stds))[:, 0]
        roots = np.asarray(np.linalg.qr(self.factors[:, bounded].mT, mode="r"))
        counts, chances = share_out(self.weights, BOX_POINTS), np.empty(len(roots))
        z, start = ndtri(sobol(counts.sum(), roots.shape[1], np.random.default_rng(0))), 0
        for k in np.argsort(-counts):
            deviations = z[start : (start := start + counts[k])] @ roots[k]
            chances[k] = ((deviations >= low[k]) & (deviations <= high[k])).all(axis=1).mean()
        return chances

    def _from_cube(self, cube: Array) -> Array:
        """Points from the grid's interpolant, each with a draw of the nearest cell's Gaussian."""
        split = 2 * len(self.grid.nodes)
        rows, coordinates = self.grid._locate(cube[:, :split])
        pairs = zip(self.grid.nodes, coordinates.T, strict=True)
        nearest = np.column_stack([((n[1:] + n[:-1]) / 2).searchsorted(t) for n, t in pairs])
        found = sparse.find(self.grid.cells, nearest)
        rows = np.where(np.append(self.weights, 0)[found] > 0, found, rows)
        gaussian, z, order = self.means[rows], ndtri(cube[:, split:]), np.argsort(rows)
        for group in np.split(order, np.flatnonzero(np.diff(rows[order])) + 1):
            gaussian[group] += z[group] @ self.factors[rows[group[0]]].T
        return self._joined(self.grid.chart.points(coordinates), gaussian)

    @property
    def _axes(self) -> int:
        return 2 * len(self.grid.nodes) + self.factors.shape[2]

    def _draw(self, count: int, rng: "np.random.Generator") -> Array:
        if not count:
            return np.empty((0, self.layout.size))
        return self._from_cube(rng.uniform(np.finfo(float).tiny, 1, (count, self._axes)))

    def _representatives(self, count: int, rng: "np.random.Generator") -> tuple[Array, Array]:
        return self._from_cube(sobol(count, self._axes, rng)), np.full(count, 1 / count)

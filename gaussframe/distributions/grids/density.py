"""A distribution from its density on a grid: moments by the rule, the rest by interpolation."""

from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.grids import cells as sparse
from gaussframe.distributions.grids.chart import Chart
from gaussframe.distributions.grids.splines import Bumps
from gaussframe.linalg.boxes import constants_inside
from gaussframe.linalg.sobol import share_out, sobol
from gaussframe.variables import Array, Indices, Layout

# The points within the bumps at which an integral along one axis is done exactly. With this many,
# the error of a probability is a few times 1e-5.
LINES = 2**15
# Bumps with less than this share of the mass are left out of probabilities.
NEGLIGIBLE = 1e-13


class Lines(NamedTuple):
    """Weighted lines along one axis: the bump of each, and its place on the other axes."""

    bumps: Indices
    places: Array
    weights: Array


@attrs.frozen(slots=False, eq=False, repr=False)
class GridDensity(Distribution):
    """The density's ``heights`` at some ``cells`` of the grid whose axes have these ``nodes``.

    Along the axes in ``on_prior``, heights are relative to the prior. The moments are given, since
    a quadrature rule knows them better than the interpolant does: the covariance is
    ``root.T @ root``.
    """

    layout: Layout
    chart: Chart
    nodes: tuple[Array, ...]
    on_prior: tuple[bool, ...]
    cells: Indices
    heights: Array
    center: Array
    root: Array

    @cached_property
    def _bumps(self) -> list[Bumps]:
        return [
            Bumps(nodes, (lambda t, axis=axis: self.chart.along(axis, t)) if on_prior else None)  # type: ignore[misc]
            for axis, (nodes, on_prior) in enumerate(zip(self.nodes, self.on_prior, strict=True))
        ]

    @cached_property
    def _shares(self) -> Array:
        """The mass of each cell's bump."""
        shares = self.heights
        for axis, (bumps, indices) in enumerate(zip(self._bumps, self.cells.T, strict=True)):
            shares = bumps.coefficients(shares, indices, *sparse.neighbours(self.cells, axis))
        for bumps, indices in zip(self._bumps, self.cells.T, strict=True):
            shares = shares * bumps.areas[indices]
        return shares / shares.sum()

    def _means(self) -> Array:
        return self.center

    def _stds(self) -> Array:
        return np.hypot.reduce(self.root, initial=0)

    def _covariance(self) -> Array:
        return self.root.T @ self.root

    def _quantiles(self, fraction: float) -> Array:
        scores = self.chart.offsets.copy()
        for element in np.flatnonzero(self.chart.loadings.any(axis=1)):
            scores[element] += self._linear_quantile(self.chart.loadings[element], fraction)
        return self.chart.from_scores(scores)

    def _linear_quantile(self, loadings: Array, fraction: float) -> float:
        from scipy.optimize import brentq

        axis, lines = self._lines(loadings[None])
        bumps, slope, rest = self._bumps[axis], loadings[axis], lines.places @ loadings
        ends = rest + slope * np.array([bumps.low[lines.bumps], bumps.high[lines.bumps]])
        shortest = np.abs(slope) * (bumps.high - bumps.low)[lines.bumps].min()

        def excess(value: float) -> float:
            below = bumps.cdf(lines.bumps, (value - rest) / slope)
            mass = float(lines.weights @ (below if slope > 0 else 1 - below))
            # In the tails a distribution function is nearly exponential; its logarithm is straight.
            tails = (mass, fraction) if fraction < 0.5 else (1 - fraction, 1 - mass)
            return np.log(max(tails[0], 1e-300) / max(tails[1], 1e-300))

        low, high = ends.min(), ends.max()
        if excess(high) <= 0 or excess(low) >= 0:  # beyond the mass that rounding leaves
            return float(high if fraction > 0.5 else low)
        return brentq(excess, low, high, xtol=1e-6 * shortest, maxiter=500)

    def _probability(self, low: Array, high: Array) -> float:
        low, high = (self.chart.to_scores(bound) - self.chart.offsets for bound in (low, high))
        moves = self.chart.loadings.any(axis=1)
        if not constants_inside(low[~moves], high[~moves]) or (low >= high)[moves].any():
            return 0.0
        bounded = np.flatnonzero(moves & (np.isfinite(low) | np.isfinite(high)))
        if not len(bounded):
            return 1.0
        axis, lines = self._lines(self.chart.loadings[bounded])
        start, stop = np.full((2, len(lines.weights)), [[-np.inf], [np.inf]])
        for element in bounded:
            loadings = self.chart.loadings[element]
            limits = np.array([[low[element]], [high[element]]]) - lines.places @ loadings
            if loadings[axis] == 0:
                stop[(limits[0] > 0) | (limits[1] < 0)] = -np.inf
            else:
                limits = np.sort(limits / loadings[axis], axis=0)
                start, stop = np.maximum(start, limits[0]), np.minimum(stop, limits[1])
        bumps = self._bumps[axis]
        inside = bumps.cdf(lines.bumps, stop) - bumps.cdf(lines.bumps, start)
        return min(1.0, float(lines.weights @ np.maximum(inside, 0)))

    def _lines(self, loadings: Array) -> tuple[int, Lines]:
        """Lines along the axis that most moves these scores. The axes that move none drop out."""
        effects = np.abs(loadings) * self._widths
        axis = int((effects / effects.max(axis=1, keepdims=True)).sum(axis=0).argmax())
        others = tuple(int(k) for k in np.flatnonzero(loadings.any(axis=0)) if k != axis)
        if (axis, others) not in self._known_lines:
            self._known_lines[axis, others] = self._lay_lines(axis, others)
        return axis, self._known_lines[axis, others]

    @cached_property
    def _known_lines(self) -> dict[tuple[int, tuple[int, ...]], Lines]:
        return {}

    @cached_property
    def _widths(self) -> Array:
        """The mean length of a bump along each axis."""
        pairs = zip(self._bumps, self.cells.T, strict=True)
        return np.array([self._shares @ (b.high - b.low)[indices] for b, indices in pairs])

    def _lay_lines(self, axis: int, others: tuple[int, ...]) -> Lines:
        cells, shares = sparse.sum_over(self.cells, self._shares, np.array([axis, *others]))
        # Heaviest first, each bump's power of 2 starts at a multiple of itself, so is a Sobol net.
        order = np.argsort(-shares)[: np.count_nonzero(shares > NEGLIGIBLE)]
        counts = share_out(shares[order], max(LINES, 2 * len(order)) if others else 1)
        cells, weights = (
            cells[order].repeat(counts, axis=0),
            (shares[order] / counts).repeat(counts),
        )
        places = np.zeros((len(cells), len(self.nodes)))
        if others:
            cube = sobol(len(cells), len(others), np.random.default_rng(0))
            for other, indices, fractions in zip(others, cells.T[1:], cube.T, strict=True):
                places[:, other] = self._bumps[other].quantile(indices, fractions)
        return Lines(cells[:, 0], places, weights / weights.sum())

    def _locate(self, cube: Array) -> tuple[Indices, Array]:
        """A cell, and coordinates within its bump, for each point of a cube of twice the axes."""
        choices, fractions = np.split(cube, 2, axis=1)
        rows = sparse.choose(self.cells, self._shares, choices)
        parts = zip(self._bumps, self.cells[rows].T, fractions.T, strict=True)
        return rows, np.column_stack([bumps.quantile(at, within) for bumps, at, within in parts])

    def _draw(self, count: int, rng: "np.random.Generator") -> Array:
        return self.chart.points(self._locate(rng.random((count, 2 * len(self.nodes))))[1])

    def _representatives(self, count: int, rng: "np.random.Generator") -> tuple[Array, Array]:
        coordinates = self._locate(sobol(count, 2 * len(self.nodes), rng))[1]
        return self.chart.points(coordinates), np.full(count, 1 / count)

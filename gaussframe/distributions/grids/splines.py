"""Interpolating a density along one axis, as a mixture of bumps.

Each node has a cubic B-spline, of the natural spline basis with knots at the nodes (de Boor 1978).
B-splines are never negative, so an interpolant whose coefficients are not is itself a density.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from gaussframe.variables import Array, Indices

# Each bump's distribution function is tabulated in this many steps, and is linear within them.
STEPS = 128
# Rounds of deconvolution. Each cuts the error at least by a third, and far more if it is smooth.
ROUNDS = 12
# A cubic spline's error between two nodes goes as t²(1 - t)², whose mean is this share of its peak.
MEAN_ERROR = 8 / 15
# Where the spline and the logarithm's cubic differ by more than this share, neither is believed.
MOST_CORRECTION = 0.1


class Bumps:
    """The B-splines of an axis, each as a probability distribution.

    If ``variable`` is given, the axis is a normal score: the splines are in ``variable(score)``,
    and multiply the standard normal density.
    """

    def __init__(self, nodes: Array, variable: Callable[[Array], Array] | None = None) -> None:
        count = len(nodes)
        own = np.arange(count)
        self.low, self.high = nodes[np.maximum(own - 2, 0)], nodes[np.minimum(own + 2, count - 1)]
        edges = np.linspace(self.low, self.high, STEPS + 1, axis=1)
        middles = (edges[:, 1:] + edges[:, :-1]) / 2
        knots, sizes = nodes, np.diff(edges)
        if variable is not None:
            knots, middles, sizes = variable(nodes), variable(middles), np.diff(ndtr(edges))
        basis = _basis(knots)
        cumulative = np.pad((np.maximum(basis(middles), 0) * sizes).cumsum(1), [(0, 0), (1, 0)])
        self.areas = cumulative[:, -1]
        self._cdf, self._edges = (cumulative / self.areas[:, None]).ravel(), edges.ravel()
        # Halfway from each node to the next, the four nodes around it are those that count.
        four: Indices = np.clip(own[:, None] + [-1, 0, 1, 2], 0, count - 1)
        halfway = knots[four[:, 1:3]].mean(axis=1)
        self._before, self._own, self._after = basis(knots[four[:, :3]]).T
        self._halfway = basis(halfway[np.maximum(four - 1, 0)])[four, [3, 2, 1, 0]]
        self._lagrange = _lagrange(knots[four] - halfway[:, None])

    def cdf(self, indices: Indices, values: Array) -> Array:
        """The share of each of these bumps that lies below its value."""
        low, high = self.low[indices], self.high[indices]
        position = STEPS * (np.clip(values, low, high) - low) / (high - low)
        step = np.minimum(position.astype(np.intp), STEPS - 1)
        below, above = (self._cdf[indices * (STEPS + 1) + step + k] for k in (0, 1))
        return below + (position - step) * (above - below)

    def quantile(self, indices: Indices, fractions: Array) -> Array:
        ladder = self._cdf + 2 * np.repeat(np.arange(len(self.low)), STEPS + 1)
        return np.interp(2 * indices + fractions, ladder, self._edges)

    def coefficients(
        self, heights: Array, indices: Indices, before: Indices, after: Indices
    ) -> Array:
        """The multiples of the bumps that make up a density with these ``heights``.

        ``before`` and ``after`` are each node's neighbours, with ``len(heights)`` for none. A
        spline through the heights errs to one side all the way between nodes, which would add up in
        a probability. A cubic in the logarithm, exact for a Gaussian, shows by how much.
        """
        four = np.column_stack(
            [before, np.arange(len(heights)), after, np.append(after, len(after))[after]]
        )
        multiples = np.append(self._through(heights, indices, before, after), 0)
        with np.errstate(all="ignore"):
            logs = np.sum(np.log(np.append(heights, 0))[four] * self._lagrange[indices], axis=1)
            errors = logs - np.log(np.sum(multiples[four] * self._halfway[indices], axis=1))
        errors = np.append(np.where(np.abs(errors) < MOST_CORRECTION, errors, 0), 0)
        corrected = heights * np.exp(MEAN_ERROR * (errors[:-1] + errors[before]) / 2)
        return self._through(corrected, indices, before, after)

    def _through(self, heights: Array, indices: Indices, before: Indices, after: Indices) -> Array:
        """Positive multiples that pass through the heights, by Gold's (1964) deconvolution."""
        from_before = self._after[np.maximum(indices - 1, 0)]
        from_after = self._before[np.minimum(indices + 1, len(self.low) - 1)]
        own, found = self._own[indices], np.append(heights, 0.0)
        for _ in range(ROUNDS):
            reached = own * found[:-1] + from_before * found[before] + from_after * found[after]
            found[:-1] *= heights / np.where(reached > 0, reached, np.inf)
        return found[:-1]


def _lagrange(places: Array) -> Array:
    """For each row of places, the weights of values there in their polynomial's value at 0."""
    gaps = places[:, None, :] - places[:, :, None]
    return np.divide(places[:, None, :], gaps, np.ones_like(gaps), where=gaps != 0).prod(axis=2)


def _basis(knots: Array) -> Callable[[Array], Array]:
    """A function that gives each knot's natural B-spline at its own row of values."""
    from scipy.interpolate import BSpline

    # Splines four knots apart never overlap, so four sums of them hold them all.
    colours = np.arange(len(knots)) % 4
    sums, gaps = np.eye(4)[colours], np.diff(knots)
    # The clamped basis has one more at each end: its neighbours share it, leaving no curvature.
    first, last = gaps[0] / (2 * gaps[0] + gaps[1]), gaps[-1] / (2 * gaps[-1] + gaps[-2])
    head, tail = (1 - first) * sums[0] + first * sums[1], (1 - last) * sums[-1] + last * sums[-2]
    spline = BSpline(
        np.pad(knots, 3, "edge"), np.vstack([sums[0], head, sums[1:-1], tail, sums[-1]]), 3
    )
    return lambda rows: spline(rows)[np.arange(len(knots)), :, colours]

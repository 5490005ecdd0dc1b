"""Interpolating a density along one axis, as a mixture of bumps.

Each node has a cubic B-spline, of the natural spline basis with knots at the nodes (de Boor 1978).
B-splines are never negative, so an interpolant whose coefficients are not is itself a density.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtr

from gaussframe.variables import Array, Indices

# Each bump's distribution function is tabulated in this many steps, and is linear within them.
STEPS = 64
# Rounds of deconvolution. Each cuts the error at least by a third, and far more if it is smooth.
ROUNDS = 12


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
        if variable is None:
            basis, sizes = _basis(nodes), np.diff(edges)
        else:
            in_variable, sizes = _basis(variable(nodes)), np.diff(ndtr(edges))
            basis = lambda scores: in_variable(variable(scores))  # noqa: E731
        cumulative = np.pad(
            (np.maximum(basis(middles), 0) * sizes).cumsum(axis=1), [(0, 0), (1, 0)]
        )
        self.areas = cumulative[:, -1]
        self._cdf, self._edges = (cumulative / self.areas[:, None]).ravel(), edges.ravel()
        beside = np.clip(own[:, None] + [-1, 0, 1], 0, count - 1)
        self._before, self._own, self._after = basis(nodes[beside]).T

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
        """The multiples of the bumps that pass through ``heights``, as nearly as positive ones can.

        ``before`` and ``after`` are each node's neighbours, with ``len(heights)`` for none. The
        method is Gold's (1964) ratio deconvolution.
        """
        from_before = self._after[np.maximum(indices - 1, 0)]
        from_after = self._before[np.minimum(indices + 1, len(self.low) - 1)]
        own, found = self._own[indices], np.append(heights, 0.0)
        for _ in range(ROUNDS):
            reached = own * found[:-1] + from_before * found[before] + from_after * found[after]
            found[:-1] *= heights / np.where(reached > 0, reached, np.inf)
        return found[:-1]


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

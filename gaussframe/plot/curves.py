"""Densities to draw: exact where the distribution allows, and smoothed where it is draws."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.empirical import Empirical
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.plot.canvas import position
from gaussframe.variables import Array

# A curve runs over this many standard deviations' worth of probability each way.
REACH = 3.5
MOST_DRAWS = 20_000


class Shape:
    """One distribution as the plots see it. The draws are seeded, so a plot repeats."""

    def __init__(self, distribution: Distribution) -> None:
        self.source: Any = getattr(distribution, "distribution", distribution)
        self.is_gaussian = isinstance(self.source, Gaussian)
        self._ess = getattr(distribution, "ess", np.inf)

    @cached_property
    def draws(self) -> Array:
        """Equally weighted points in random order; of a sampler's, about as many as differ."""
        rng, source = np.random.default_rng(0), self.source
        count = max(1000, min(MOST_DRAWS, 2**24 // source.layout.size))
        if not isinstance(source, Empirical):
            return source._draw(count, rng)
        count = min(count, max(2, int(min(2 * self._ess, 1 / np.square(source.weights).sum()))))
        return source.points[rng.permutation(source.resampled(count, rng))]

    @cached_property
    def _ladder(self) -> tuple[Array, Array]:
        fractions = ndtr(np.linspace(-REACH, REACH, 201))
        return fractions, np.array([self.source._quantiles(fraction) for fraction in fractions])

    def span(self, element: str, reach: float = 3.0) -> tuple[float, float]:
        """The range that holds nearly all of an element, less any long thin tail."""
        fractions = ndtr(np.array([-reach, -1.3, 1.3, reach]))
        at = position(self.source, element)
        low, left, right, high = (self.source._quantiles(fraction)[at] for fraction in fractions)
        return max(low, left - 1.5 * (right - left)), min(high, right + 1.5 * (right - left))

    def curve(self, element: str) -> tuple[Array, Array] | None:
        """Values of an element and the density at each; None if it is a constant."""
        at = position(self.source, element)
        if isinstance(self.source, Empirical):
            return smoothed(self.draws[:, at])
        fractions, ladder = self._ladder
        values, kept = np.unique(ladder[:, at], return_index=True)
        if len(values) < 3:
            return None
        return (values[1:] + values[:-1]) / 2, np.diff(fractions[kept]) / np.diff(values)


def smoothed(draws: Array) -> tuple[Array, Array] | None:
    """A kernel estimate that stops at the draws' own bounds."""
    from arviz_stats.base import array_stats

    left, right = np.quantile(draws, [0.1, 0.9])
    body = draws[np.abs(draws - (left + right) / 2) <= 4 * (right - left)]
    if left == right:
        return None
    with np.errstate(all="ignore"):
        values, heights, _ = array_stats.kde((body - left) / (right - left), bw_fct=1.2)
    return left + values * (right - left), heights / (right - left) * len(body) / len(draws)


def common_span(shapes: list[Shape], element: str) -> tuple[float, float]:
    """A range for several densities, in which the narrowest is still more than a line."""
    spans = np.array([shape.span(element) for shape in shapes])
    widths = spans[:, 1] - spans[:, 0]
    if not widths.any():
        low, high = spans.min(), spans.max()
        margin = (high - low or abs(high) or 1.0) / 2
        return low - margin, high + margin
    narrowest = widths[widths > 0].min()
    narrow = spans[widths <= 4 * narrowest]
    low = max(spans.min(), narrow.min() - 1.5 * narrowest)
    high = min(spans.max(), narrow.max() + 1.5 * narrowest)
    return low - 0.04 * (high - low), high + 0.04 * (high - low)

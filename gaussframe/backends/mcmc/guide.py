"""A density fitted to the chains, and proposals that are reversible with respect to it."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln

import gaussframe as gf
from gaussframe.backends.importance.mixture import (
    HALO_FREEDOM,
    HALO_SCALE,
    HALO_SHARE,
    core_freedom,
)
from gaussframe.backends.importance.natural import natural_coordinates
from gaussframe.backends.importance.proposal import Chart, fit_chart
from gaussframe.backends.importance.weights import effective_size, log_sum

# A fit is given about this many points at most.
MOST_POINTS = 5000
# The time to fit a chart grows with the cube of the dimension, and is seconds at this one.
CHARTED_DIMENSIONS = 50
# Heavy tails keep the ratio of posterior to guide bounded: in a halo about each fitted component,
# and in a defensive patch (Hesterberg 1995) that trusts no chart.
DEFENCE_SHARE = 0.04
# Chains stick where the guide is too narrow, and lose little where it is too wide.
WIDENING = 1.05


@attrs.frozen(eq=False, slots=False)
class Patch:
    """A mixture of Student-t densities, in the coordinates of a chart, or else in the problem's."""

    shares: np.ndarray
    centers: np.ndarray
    factors: np.ndarray
    freedoms: np.ndarray
    chart: Chart | None = None

    @classmethod
    def of(cls, centers: ArrayLike, factors: ArrayLike, shares: ArrayLike, freedom: float) -> Self:
        shares = np.divide(shares, np.sum(shares))
        return cls(shares, np.array(centers), np.array(factors), np.full(len(shares), freedom))

    @classmethod
    def haloed(
        cls,
        centers: np.ndarray,
        factors: np.ndarray,
        shares: np.ndarray,
        chart: Chart | None = None,
    ) -> Self:
        """Each component as a nearly Gaussian core, and a halo that keeps chains from sticking."""
        return cls(
            np.outer([1 - HALO_SHARE, HALO_SHARE], shares / shares.sum()).ravel(),
            np.vstack([centers, centers]),
            np.vstack([WIDENING * factors, HALO_SCALE * factors]),
            np.repeat([core_freedom(centers.shape[1]), HALO_FREEDOM], len(shares)),
            chart,
        )

    @cached_property
    def _whitening(self) -> np.ndarray:
        return np.linalg.inv(self.factors).mT

    @cached_property
    def _log_heights(self) -> np.ndarray:
        half = self.centers.shape[1] / 2
        constants = gammaln(self.freedoms / 2 + half) - gammaln(self.freedoms / 2)
        log_volumes = np.linalg.slogdet(self.factors)[1] + half * np.log(np.pi * self.freedoms)
        return (np.log(self.shares) + constants - log_volumes)[:, None]

    def _forward(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray | float]:
        return self.chart.forward(z) if self.chart else (z, 0.0)

    def _inverse(self, y: np.ndarray) -> np.ndarray:
        return self.chart.inverse(y) if self.chart else y

    def parts(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each component's log density at chart coordinates, and squared distance, both (k, n)."""
        whitened = (y - self.centers[:, None]) @ self._whitening
        squares, freedoms = np.einsum("knd,knd->kn", whitened, whitened), self.freedoms[:, None]
        decay = (freedoms + y.shape[1]) / 2 * np.log1p(squares / freedoms)
        return self._log_heights - decay, squares

    def log_density(self, z: np.ndarray) -> np.ndarray:
        y, log_jacobian = self._forward(z)
        return np.fmax(log_sum(self.parts(y)[0]) + log_jacobian, -np.inf)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        chosen = rng.choice(len(self.shares), count, p=self.shares)
        variances = self.freedoms[chosen] / rng.chisquare(self.freedoms[chosen])
        return self._inverse(self.centers[chosen] + self._noise(chosen, variances, rng))

    def nudge(self, z: np.ndarray, angles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A Crank-Nicolson step (Cotter et al. 2013) within each point's component.

        Drawing the component, and the scale that makes it Gaussian, from their distribution
        given the point keeps the step reversible with respect to the whole mixture.
        """
        y = self._forward(z)[0]
        log_parts, squares = self.parts(y)
        chosen = _choose(log_parts, rng)
        spreads = self.freedoms[chosen] + squares[chosen, np.arange(len(y))]
        variances = spreads / rng.chisquare(self.freedoms[chosen] + y.shape[1])
        centers, noise = self.centers[chosen], self._noise(chosen, variances, rng)
        return self._inverse(centers + np.cos(angles) * (y - centers) + np.sin(angles) * noise)

    def _noise(
        self, chosen: np.ndarray, variances: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        noise = rng.standard_normal((len(chosen), self.centers.shape[1]))
        for k in np.unique(chosen):
            noise[chosen == k] = noise[chosen == k] @ self.factors[k].T
        return np.sqrt(variances)[:, None] * noise


@attrs.frozen(eq=False)
class Guide:
    """Patches in proportion to ``shares``. A draw outside the prior's support is not finite."""

    shares: np.ndarray
    patches: tuple[Patch, ...]

    @classmethod
    def defended(cls, shares: Sequence, patches: Sequence[Patch], defence: Patch) -> "Guide":
        own = (1 - DEFENCE_SHARE) * np.divide(shares, np.sum(shares))
        return cls(np.append(own, DEFENCE_SHARE), (*patches, defence))

    @np.errstate(all="ignore")
    def log_parts(self, z: np.ndarray) -> np.ndarray:
        """Each patch's share of the density at ``z``, as logarithms (patches, n)."""
        densities = np.array([patch.log_density(z) for patch in self.patches])
        return densities + np.log(self.shares)[:, None]

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return log_sum(self.log_parts(z))

    @np.errstate(all="ignore")
    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        pairs = zip(self.patches, rng.multinomial(count, self.shares), strict=True)
        return rng.permutation(np.vstack([patch.draw(n, rng) for patch, n in pairs if n]))

    @np.errstate(all="ignore")
    def nudge(
        self, z: np.ndarray, log_parts: np.ndarray, angles: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Nearby points. An angle of 0 stays put, and a right angle forgets the start."""
        chosen, moved = _choose(log_parts, rng), np.empty_like(z)
        for k in np.unique(chosen):
            moved[chosen == k] = self.patches[k].nudge(z[chosen == k], angles[chosen == k], rng)
        return moved


def _choose(log_parts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each column, a row drawn in proportion to its part."""
    return np.argmax(log_parts + rng.gumbel(size=log_parts.shape), axis=0)


@np.errstate(all="ignore")
def fit_patch(
    problem: gf.Problem, z: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Patch | None:
    """A charted patch for weighted points; None with too few, or in too many dimensions."""
    if problem.dim > CHARTED_DIMENSIONS:
        return None
    # A rejected step repeats a point, which must not count as further evidence of the shape.
    _, firsts, kinds = np.unique(z @ rng.random(z.shape[1]), return_index=True, return_inverse=True)
    z, weights = z[firsts], np.bincount(kinds, weights) / weights.sum()
    if effective_size(weights) < 4 * z.shape[1] + 10 or not np.ptp(z, axis=0).all():
        return None
    kept = rng.random(len(z)) < weights * MOST_POINTS
    z, weights = z[kept], np.maximum(weights[kept], 1 / MOST_POINTS)
    try:
        chart = fit_chart(z, weights / weights.sum(), natural_coordinates(problem, z))
    except np.linalg.LinAlgError:
        return None
    return Patch.haloed(chart.mixture.centers, chart.mixture.factors, chart.mixture.shares, chart)


def plain_patch(z: np.ndarray) -> Patch:
    """One component a little wider than the points, which short chains cannot overfit."""
    return Patch.haloed(z.mean(axis=0)[None], WIDENING * _spread(z)[None], np.ones(1))


def defence(centers: Collection, factors: Collection, z: np.ndarray) -> Patch:
    """Heavy tails about the given components, about the points ``z`` and about the prior."""
    dim, count = z.shape[1], len(centers)
    return Patch.of(
        [*centers, z.mean(axis=0), np.zeros(dim)],
        [*factors, _spread(z), np.eye(dim)],
        [*[2 / max(count, 1)] * count, 2, 1],
        HALO_FREEDOM,
    )


def _spread(z: np.ndarray) -> np.ndarray:
    """A factor of the points' covariance, or of the prior's if they do not span the space."""
    factor = np.transpose(np.linalg.qr((z - z.mean(axis=0)) / np.sqrt(len(z)), mode="r"))
    spans = len(z) > z.shape[1] and (np.abs(factor.diagonal()) > 1e-15).all()
    return factor if spans else np.eye(z.shape[1])

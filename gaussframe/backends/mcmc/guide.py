"""A density fitted to the chains, and proposals that are reversible with respect to it."""

from collections.abc import Sequence
from functools import cached_property

import attrs
import numpy as np
from scipy.special import gammaln

import gaussframe as gf
from gaussframe.backends.importance.mixture import Mixture
from gaussframe.backends.importance.natural import natural_coordinates
from gaussframe.backends.importance.proposal import Chart, fit_chart
from gaussframe.backends.importance.weights import effective_size, log_sum

# A fit is given about this many points at most.
MOST_POINTS = 5000
# A heavy-tailed patch keeps the ratio of posterior to guide bounded, so that no chain sticks.
DEFENCE_SHARE, DEFENCE_FREEDOM = 0.06, 3.0


@attrs.frozen(eq=False, slots=False)
class Patch:
    """A mixture of Student-t densities, in the coordinates of a chart."""

    chart: Chart
    freedom: float

    @classmethod
    def of(cls, centers: Sequence, factors: Sequence, shares: Sequence, freedom: float) -> "Patch":
        """Components in the problem's own coordinates."""
        mixture = Mixture(np.divide(shares, np.sum(shares)), np.array(centers), np.array(factors))
        return cls(Chart((), mixture), freedom)

    @cached_property
    def _whitening(self) -> np.ndarray:
        return np.linalg.inv(self.chart.mixture.factors).mT

    @cached_property
    def _log_heights(self) -> np.ndarray:
        mixture, half = self.chart.mixture, self.chart.mixture.centers.shape[1] / 2
        constant = gammaln(self.freedom / 2 + half) - gammaln(self.freedom / 2)
        log_volumes = np.linalg.slogdet(mixture.factors)[1] + half * np.log(np.pi * self.freedom)
        return (np.log(mixture.shares) + constant - log_volumes)[:, None]

    def parts(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each component's log density at chart coordinates, and squared distance, both (k, n)."""
        whitened = (y - self.chart.mixture.centers[:, None]) @ self._whitening
        squares = np.einsum("knd,knd->kn", whitened, whitened)
        decay = (self.freedom + y.shape[1]) / 2 * np.log1p(squares / self.freedom)
        return self._log_heights - decay, squares

    def log_density(self, z: np.ndarray) -> np.ndarray:
        y, log_jacobian = self.chart.forward(z)
        return np.fmax(log_sum(self.parts(y)[0]) + log_jacobian, -np.inf)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        mixture = self.chart.mixture
        chosen = rng.choice(len(mixture.shares), count, p=mixture.shares)
        scales = np.sqrt(self.freedom / rng.chisquare(self.freedom, (count, 1)))
        return self.chart.inverse(mixture.centers[chosen] + scales * self._noise(chosen, rng))

    def nudge(self, z: np.ndarray, angles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A Crank-Nicolson step (Cotter et al. 2013) within each point's component.

        Drawing the component, and the scale that makes it Gaussian, from their distribution
        given the point keeps the step reversible with respect to the whole mixture.
        """
        y = self.chart.forward(z)[0]
        log_parts, squares = self.parts(y)
        chosen = _choose(log_parts, rng)
        spread = self.freedom + squares[chosen, np.arange(len(y))]
        scales = np.sqrt(spread / rng.chisquare(self.freedom + y.shape[1], len(y)))[:, None]
        centers, noise = self.chart.mixture.centers[chosen], scales * self._noise(chosen, rng)
        return self.chart.inverse(centers + np.cos(angles) * (y - centers) + np.sin(angles) * noise)

    def _noise(self, chosen: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        factors = self.chart.mixture.factors
        noise = rng.standard_normal((len(chosen), factors.shape[1]))
        for k in np.unique(chosen):
            noise[chosen == k] = noise[chosen == k] @ factors[k].T
        return noise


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


def core_freedom(dim: int) -> float:
    """Degrees of freedom that widen a Gaussian's tails at little cost in its bulk."""
    return 2.0 * dim + 10


@np.errstate(all="ignore")
def fit_patch(
    problem: gf.Problem, z: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Patch | None:
    """A patch fitted to weighted points, or None if too few of them differ."""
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
    return Patch(chart, core_freedom(z.shape[1]))


def defence(centers: Sequence, factors: Sequence, z: np.ndarray) -> Patch:
    """Heavy tails about the given components, about the points ``z`` and about the prior."""
    dim, count = z.shape[1], len(centers)
    spread = np.linalg.qr((z - z.mean(axis=0)) / np.sqrt(len(z)), mode="r").T
    if len(z) <= dim or not (np.abs(spread.diagonal()) > 1e-15).all():
        spread = np.eye(dim)
    return Patch.of(
        [*centers, z.mean(axis=0), np.zeros(dim)],
        [*factors, spread, np.eye(dim)],
        [*[2 / max(count, 1)] * count, 2, 1],
        DEFENCE_FREEDOM,
    )

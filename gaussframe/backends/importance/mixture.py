"""Mixtures of Student-t densities, and their fit to weighted points."""

from functools import cached_property

import attrs
import numpy as np
from scipy.special import chdtri, gammaln, ndtri

from gaussframe.backends.importance.weights import PARAMETER_COST, effective_size, log_sum

# Each component is a nearly Gaussian core and a wide halo, which keeps the weights bounded.
HALO_SHARE, HALO_FREEDOM, HALO_SCALE = 0.1, 3.0, 1.5
MOST_COMPONENTS = 64
EM_ITERATIONS = 12


@attrs.frozen(eq=False, slots=False)
class Mixture:
    """Components of ``shares`` (k,), ``centers`` (k, dim) and scale ``factors`` (k, dim, dim)."""

    shares: np.ndarray
    centers: np.ndarray
    factors: np.ndarray

    @cached_property
    def _log_heights(self) -> np.ndarray:
        return np.log(self.shares) - np.linalg.slogdet(self.factors)[1]

    def _squared_distances(self, x: np.ndarray) -> np.ndarray:
        whitened = (x - self.centers[:, None]) @ np.linalg.inv(self.factors).mT
        return np.einsum("knd,knd->kn", whitened, whitened)

    def log_parts(self, x: np.ndarray) -> np.ndarray:
        """Each component's share of the density at ``x``, as logarithms (k, n)."""
        dim, squares = x.shape[1], self._squared_distances(x)
        core = np.log1p(-HALO_SHARE) + _log_student(squares, dim, core_freedom(dim), 1)
        halo = np.log(HALO_SHARE) + _log_student(squares, dim, HALO_FREEDOM, HALO_SCALE)
        return self._log_heights[:, None] + np.logaddexp(core, halo)

    def gaussian_log_parts(self, x: np.ndarray) -> np.ndarray:
        """The same for Gaussian components, which is what the fit assumes."""
        squares = self._squared_distances(x) + x.shape[1] * np.log(2 * np.pi)
        return self._log_heights[:, None] - squares / 2

    def from_unit_cube(self, u: np.ndarray) -> np.ndarray:
        """Draws, from uniform points with two more coordinates than the mixture has."""
        chosen, rest = choose(self.shares, u[:, 0])
        in_halo = rest < HALO_SHARE
        freedom = np.where(in_halo, HALO_FREEDOM, core_freedom(self.centers.shape[1]))
        scale = np.where(in_halo, HALO_SCALE, 1) * np.sqrt(freedom / chdtri(freedom, u[:, -1]))
        x = ndtri(u[:, 1:-1]) * scale[:, None]
        for k in np.unique(chosen):
            x[chosen == k] = self.centers[k] + x[chosen == k] @ self.factors[k].T
        return x


def core_freedom(dim: int) -> float:
    """Degrees of freedom that widen a Gaussian's tails at little cost in its bulk."""
    return 2.0 * dim + 10


def choose(shares: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The option that each uniform number picks, and a uniform number left over from it."""
    starts = np.cumsum(shares) - shares
    chosen = np.searchsorted(starts, u, side="right") - 1
    return chosen, (u - starts[chosen]) / shares[chosen]


def _log_student(squares: np.ndarray, dim: int, freedom: float, scale: float) -> np.ndarray:
    spread = freedom * scale**2
    constant = (
        gammaln((freedom + dim) / 2) - gammaln(freedom / 2) - dim / 2 * np.log(np.pi * spread)
    )
    return constant - (freedom + dim) / 2 * np.log1p(squares / spread)


def fit_mixture(x: np.ndarray, weights: np.ndarray) -> Mixture:
    """Fit roughly white points by weighted EM, splitting components for as long as that pays.

    The weights sum to one.
    """
    dim, size = x.shape[1], effective_size(weights)
    parameters = (dim + 1) * (dim + 2) / 2
    mixture = _maximize(x, weights[None] * size, np.eye(dim)[None])
    best, best_score = mixture, -np.inf
    while True:
        count = len(mixture.shares)
        log_parts = mixture.gaussian_log_parts(x)
        score = weights @ log_sum(log_parts) - PARAMETER_COST * count * parameters / size
        if score < best_score + 0.01:
            return best
        best, best_score = mixture, score
        if count > MOST_COMPONENTS / 2 or size < 4 * count * parameters:
            return best
        mixture = _split(mixture, x, np.exp(log_parts - log_sum(log_parts)) * weights)
        for _ in range(EM_ITERATIONS):
            log_parts = mixture.gaussian_log_parts(x)
            counts = np.exp(log_parts - log_sum(log_parts)) * weights * size
            mixture = _maximize(x, counts, mixture.factors @ mixture.factors.mT)


def _maximize(x: np.ndarray, counts: np.ndarray, previous: np.ndarray) -> Mixture:
    """The M step. Each covariance counts its last value as a few draws, so none can collapse."""
    dim, kept = x.shape[1], counts.sum(axis=1) > 1
    counts, previous = counts[kept], previous[kept]
    totals = counts.sum(axis=1)
    centers = counts @ x / totals[:, None]
    offsets = x - centers[:, None]
    scatter = (offsets * counts[..., None]).mT @ offsets
    covariances = (scatter + (dim + 2) * previous) / (totals[:, None, None] + dim + 1)
    covariances *= 1 + 1e-10 * np.eye(dim)  # a far outlier must not make one singular
    return Mixture(totals / totals.sum(), centers, np.linalg.cholesky(covariances))


def _split(mixture: Mixture, x: np.ndarray, weights: np.ndarray) -> Mixture:
    """Halve each component across the direction in which its points are least Gaussian.

    That is the eigenvector of their fourth moments furthest from a Gaussian's (Cardoso 1989).
    """
    whitened = (x - mixture.centers[:, None]) @ np.linalg.inv(mixture.factors).mT
    emphasis = weights / weights.sum(axis=1, keepdims=True) * np.sum(whitened**2, axis=2)
    moments, directions = np.linalg.eigh((whitened * emphasis[..., None]).mT @ whitened)
    oddest = np.abs(np.log(np.maximum(moments, 1e-9) / (x.shape[1] + 2))).argmax(axis=1)
    direction = directions[np.arange(len(oddest)), :, oddest][..., None]
    offsets = mixture.factors @ direction
    factors = mixture.factors - 0.3 * offsets @ direction.mT
    centers = [mixture.centers + side * 0.7 * offsets[..., 0] for side in (1, -1)]
    return Mixture(np.tile(mixture.shares / 2, 2), np.vstack(centers), np.vstack([factors] * 2))

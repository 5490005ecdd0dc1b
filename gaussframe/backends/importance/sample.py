"""Draws of one frozen proposal, with their weights."""

from collections.abc import Callable

import numpy as np

import gaussframe as gf
from gaussframe.backends.importance.natural import log_prior
from gaussframe.backends.importance.proposal import Proposal
from gaussframe.backends.importance.weights import effective_size, log_sum, normalized

# A draw counts as at most this many standard deviations out, so that a variable whose variance is
# infinite cannot claim all the attention.
FURTHEST = 10.0
# Tails may make a variance this much less sure than a normal's before more draws are asked for, and
# can then ask for at most this many times as many.
TAIL_ALLOWANCE = 2.5
# Draws go unevaluated where the best likelihood yet seen would put exp(-this) of the mass.
BEYOND_REACH = 20.0


def reach(dim: int, log_evidence: float, best_log_likelihood: float) -> float:
    """The length of ``z`` past which the prior is too thin to hold any of the posterior.

    A model may overflow or hang at such absurd values, so it is never asked for them.
    """
    depth = max(best_log_likelihood - log_evidence, 0) + BEYOND_REACH
    # A chi-square passes this with probability below exp(-depth) (Laurent and Massart 2000).
    return float(np.sqrt(dim + 2 * np.sqrt(dim * depth) + 2 * depth))


class Sample:
    """Scrambled Sobol draws of a proposal. It only grows, so its estimates stay unbiased."""

    def __init__(
        self, problem: gf.Problem, proposal: Proposal, reach: float, rng: np.random.Generator
    ) -> None:
        from scipy.stats.qmc import Sobol

        self.problem, self.proposal, self.reach = problem, proposal, reach
        self._sobol = Sobol(problem.dim + 2, rng=rng)
        self.count = 0
        self.z, self.points = np.empty((0, problem.dim)), np.empty((0, problem.size))
        self.log_density, self.log_weights = np.empty(0), np.empty(0)

    def __len__(self) -> int:
        return self.count

    def evaluate(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points in the user's variables, and the log of likelihood times prior in ``z``."""
        inside = np.linalg.norm(z, axis=1) < self.reach
        points = self.problem.from_normal(np.where(inside[:, None], z, 0))
        log_density = np.full(len(z), -np.inf)
        if inside.any():
            log_density[inside] = self.problem.log_likelihood(points[inside]) + log_prior(z[inside])
        return points, log_density

    def extend(self, count: int) -> None:
        """Draw and weigh ``count`` more points. Those of zero density are counted but not kept."""
        # Sobol points can be exactly zero, so take the middle of each cell; and SciPy warns unless
        # the first request is for a power of two.
        u = np.vstack([self._sobol.random(1), self._sobol.random(count - 1)]) + 2.0**-31
        z = self.proposal.from_unit_cube(u)
        points, log_density = self.evaluate(z)
        alive = np.isfinite(log_density)
        z, points, log_density = z[alive], points[alive], log_density[alive]
        self.count += count
        self.z, self.points = np.vstack([self.z, z]), np.vstack([self.points, points])
        self.log_density = np.append(self.log_density, log_density)
        self.log_weights = np.append(self.log_weights, log_density - self.proposal.log_density(z))

    @property
    def weights(self) -> np.ndarray:
        return normalized(self.log_weights)

    @property
    def ess(self) -> float:
        return effective_size(self.weights)

    @property
    def worth(self) -> float:
        """The effective size, discounted if some variance is much less sure than that suggests."""
        weights, ess = self.weights, self.ess
        if ess < 2:
            return ess
        squares = _scores(self.points, weights)(self.points) ** 2
        # How many independent normal draws would give the least sure variance as precisely.
        for_variance = 2 / np.max(weights**2 @ (squares - 1) ** 2, initial=1e-300)
        return float(np.clip(TAIL_ALLOWANCE * for_variance, ess / TAIL_ALLOWANCE, ess))

    @property
    def efficiency(self) -> float:
        return self.worth / len(self)

    @property
    def stds(self) -> np.ndarray:
        """The standard deviations of ``z``, whose tails are never heavy."""
        weights = self.weights
        return np.sqrt(weights @ (self.z - weights @ self.z) ** 2)

    @property
    def log_evidence(self) -> float:
        return float(log_sum(self.log_weights) - np.log(len(self)))

    @property
    def log_evidence_error(self) -> float:
        """The standard error that independent draws would have; Sobol draws do better."""
        return float(np.sqrt(max(self.weights @ self.weights - 1 / len(self), 0)))


def leverage(points: np.ndarray, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function for the log of how much a point matters to these draws' variances.

    It is near zero in the bulk, and grows as the square of the most extreme standard score. The
    posterior times this is about the best proposal for both the means and the variances.
    """
    scores = _scores(points, weights)
    return lambda x: np.log1p(np.sum(scores(x) ** 4, axis=1) / (4 + 3 * x.shape[1])) / 2


def _scores(points: np.ndarray, weights: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A function for how many standard deviations out a point is, in each variable that varies."""
    points, weights = points[weights > 0], weights[weights > 0]
    mean, free = weights @ points, np.ptp(points, axis=0) > 0
    std = np.sqrt(weights @ (points - mean) ** 2)
    return lambda x: np.fmin(np.abs(x - mean)[:, free] / std[free], FURTHEST)

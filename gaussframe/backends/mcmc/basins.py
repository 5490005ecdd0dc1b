"""The modes that the search found: chains start in each, and an answer must lose none."""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

import gaussframe as gf
from gaussframe.backends.importance.mixture import core_freedom
from gaussframe.backends.importance.weights import log_sum
from gaussframe.backends.mcmc.guide import (
    Guide,
    Patch,
    defence,
    fit_patch,
    plain_patch,
)

# A mode whose Laplace mass is below exp(-this) of the best one's is given no chains of its own.
SLIGHT = 14.0
# Draws from each mode's Laplace approximation, which weigh its core and seed its chains.
SURVEY = 96
# A mode's core is the ellipsoid that holds this share of its Laplace approximation.
CORE = 0.8
# A mode is lost if the draws give its core less than this share of the mass that the survey found
# there, unless that mass is too small for draws to show.
LEAST_SHARE, VISIBLE_MASS = 0.5, 0.01
# A guide gives way to a simpler or newer one unless its mean log density is this much higher.
CLEAR_GAIN = 0.05


class Basins:
    """The known modes, each surveyed by draws from its Laplace approximation."""

    def __init__(self, problem: gf.Problem, rng: np.random.Generator) -> None:
        found = problem.modes(rng)
        modes = [mode for mode in found if mode.log_mass > found[0].log_mass - SLIGHT]
        self._problem = problem
        self._centers = np.array([mode.center for mode in modes])
        self._factors = np.array([mode.factor for mode in modes])
        self._laplace = self._patch(range(len(modes)))
        self._core = chdtri(problem.dim, 1 - CORE)

        normals = rng.standard_normal((len(modes), SURVEY, problem.dim))
        self._survey = self._centers[:, None] + normals @ self._factors.mT
        values = problem.log_density(np.vstack(self._survey)).reshape(len(modes), SURVEY)
        squares = np.sum(normals**2, axis=2)
        log_volumes = np.array([[mode.log_mass - mode.log_density] for mode in modes])
        self._log_weights = values + squares / 2 + log_volumes
        # Without its largest weights, the estimate errs low and so raises no false alarm.
        inside = np.sort(np.where(squares < self._core, self._log_weights, -np.inf))
        self._log_core_masses = log_sum(inside[:, :-3], axis=1) - np.log(SURVEY)

    def __len__(self) -> int:
        return len(self._centers)

    def _patch(self, which: Sequence[int]) -> Patch:
        freedom = core_freedom(self._problem.dim)
        return Patch.of(self._centers[which], self._factors[which], np.ones(len(which)), freedom)

    def seeds(self, count: int) -> np.ndarray:
        """Starting points, shared equally among the modes: the better half of each survey."""
        turns, modes = np.divmod(np.arange(count), len(self))
        ranks = turns * (SURVEY // 2) // (turns.max() + 1)
        rows = np.argsort(-self._log_weights)[modes, ranks]
        viable = np.isfinite(self._log_weights[modes, rows])
        return np.where(viable[:, None], self._survey[modes, rows], self._centers[modes])

    def first_guide(self, z: np.ndarray) -> Guide:
        """The Laplace approximations, for chains that start at ``z``."""
        return Guide.defended([1], [self._laplace], defence(self._centers, self._factors, z))

    def fit_guide(
        self, z: np.ndarray, last: Guide, rng: np.random.Generator
    ) -> tuple[Guide, float]:
        """A guide for the draws ``z`` (draws, chains, dim), and its gain in mean log density.

        Chains that were held out of the fit choose among a plain patch, a charted one, one for
        each mode, and the ``last`` guide.
        """
        held = rng.permutation(z.shape[1]) < z.shape[1] // 5
        train, test = np.concatenate(z[:, ~held]), np.concatenate(z[:: len(z) // 16 + 1, held])
        tails = defence(self._centers, self._factors, np.concatenate(z))
        guides = [Guide.defended([1], [plain_patch(train)], tails)]
        if whole := fit_patch(self._problem, train, np.ones(len(train)), rng):
            guides.append(Guide.defended([1], [whole], tails))
        if len(self) > 1:
            guides.append(Guide.defended(*self._fit_apart(train, rng), tails))
        guides.append(last)
        scores = np.array([guide.log_density(test).mean() for guide in guides])
        best = np.argmax(scores - CLEAR_GAIN * np.arange(len(guides)))
        return guides[best], scores[best] - scores[-1]

    def _fit_apart(self, z: np.ndarray, rng: np.random.Generator) -> tuple[list, list[Patch]]:
        """Shares and patches for the points nearest to each mode."""
        nearest = self._laplace.parts(z)[0].argmax(axis=0)
        shares, patches = [], []
        for k in np.unique(nearest):
            own = z[nearest == k]
            shares.append(len(own) / len(z) + 0.1 / len(self))
            patches.append(
                fit_patch(self._problem, own, np.ones(len(own)), rng) or self._patch([k])
            )
        return shares, patches

    def lost(self, z: np.ndarray, log_evidence: float) -> str | None:
        """Why the draws ``z`` (n, dim) cannot be right about the known modes, if they cannot."""
        shares = np.mean(self._laplace.parts(z)[1] < self._core, axis=1)
        masses = np.exp(np.minimum(self._log_core_masses - log_evidence, 0))
        for share, mass in zip(shares, masses, strict=True):
            if mass > VISIBLE_MASS and share < LEAST_SHARE * mass:
                return f"it gave {share:.1%} to a mode that holds at least {mass:.1%} of the mass"
        return None

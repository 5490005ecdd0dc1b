"""Find a posterior's modes: screen the prior, and climb from the points that stand out."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gaussframe.errors import ConvergenceError
from gaussframe.inference.modes.climbing import Climber, Fit, Mode, climb_together

FIRST_SCREEN = 256
# The screen doubles while new modes appear, or while it finds no density at all, up to these sizes.
LARGEST_SCREEN = 4096
LARGEST_EMPTY_SCREEN = 65536
# Values of the noise parameters tried at each screened point; they cost no model evaluation.
NOISE_VARIANTS = 4
# A mode with less than exp(-this) of the best one's mass is dropped.
NEGLIGIBLE = 25.0


class Target(Protocol):
    """What the search uses of a ``Problem``. Under the prior, ``z`` is standard normal."""

    @property
    def dim(self) -> int: ...
    @property
    def noise_axes(self) -> Sequence[int]: ...
    def from_normal(self, z: np.ndarray) -> np.ndarray: ...
    def log_density(self, z: np.ndarray) -> np.ndarray: ...
    def fit(self, points: np.ndarray) -> Fit: ...


def find_modes(problem: Target, rng: np.random.Generator) -> list[Mode]:
    """The modes of ``problem.log_density``, the one with most mass first. There is at least one."""

    def objective(z: np.ndarray) -> Fit:
        log_likelihood, residuals = problem.fit(problem.from_normal(z))
        return log_likelihood - np.sum(z**2 + np.log(2 * np.pi), axis=1) / 2, residuals

    z, values = screen(problem, FIRST_SCREEN, rng)
    climbers = [Climber(z[i], problem.noise_axes) for i in np.argsort(-prominence(z, values))[:6]]
    peaks = climb_together(objective, climbers)
    modes = [Mode(p.point, p.shape.axes * np.minimum(p.shape.widths, 1), p.value) for p in peaks]
    modes.sort(key=lambda mode: -mode.log_mass)
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - NEGLIGIBLE]


def screen(problem: Target, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spread points of the prior that have some density, and their log densities."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    noise = list(problem.noise_axes)
    tried = 0
    while tried < LARGEST_EMPTY_SCREEN:
        z = ndtri(Sobol(problem.dim, rng=rng).random(count) + 2.0**-31)
        z = np.repeat(z[:, None], NOISE_VARIANTS if noise else 1, axis=1)
        z[:, 1:, noise] = 1.5 * rng.standard_normal(z[:, 1:, noise].shape)
        values = problem.log_density(z.reshape(-1, problem.dim)).reshape(count, -1)
        z, values = z[np.arange(count), values.argmax(axis=1)], values.max(axis=1)
        if np.isfinite(values).any():
            return z[np.isfinite(values)], values[np.isfinite(values)]
        tried = count = tried + count
    raise ConvergenceError(
        f"the likelihood is zero, or the model fails, at all {tried:,} points tried across the "
        "prior; check the model at plausible values, and that the prior covers them"
    )


def prominence(z: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each point's distance to the nearest better one (Preuss 2010), on the prior's unit cube."""
    from scipy.special import ndtr

    cube = ndtr(z)
    squares = np.sum(cube**2, axis=1)
    distances = squares[:, None] + squares - 2 * cube @ cube.T
    return np.where(values > values[:, None], distances, np.inf).min(axis=1)

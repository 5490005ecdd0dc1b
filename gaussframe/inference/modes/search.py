"""Find a posterior's modes: screen the prior, and climb from the points that stand out."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gaussframe.errors import ConvergenceError
from gaussframe.inference.modes.climbing import Climber, Fit, Mode, climb_together
from gaussframe.inference.modes.starts import choose_starts

# The search goes in independent waves, each a screen of this many points and then this many climbs.
SCREEN = 1024
CLIMBS = (5, 12, 24, 48, 96, 128)
# No further wave starts once this share of the evaluations that remained is spent.
BUDGET_SHARE = 0.1
# A screen that finds no density at all doubles, up to this size.
LARGEST_EMPTY_SCREEN = 65536
# Values of the noise parameters tried at each screened point; they cost no model evaluation.
NOISE_VARIANTS = 4
# A mode with less than exp(-this) of the best one's mass is dropped.
NEGLIGIBLE = 25.0
# A mode with less than exp(-this) of it is no reason to look for more of its kind.
MINOR = 8.0


class Target(Protocol):
    """What the search uses of a ``Problem``. Under the prior, ``z`` is standard normal."""

    @property
    def dim(self) -> int: ...
    @property
    def remaining(self) -> float: ...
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

    reserve = problem.remaining * (1 - BUDGET_SHARE)
    peaks: list[Climber] = []
    climbs = 0
    for count in CLIMBS:
        z, values = screen(problem, rng)
        starts = choose_starts(z, problem.from_normal(z), values, count)
        peaks = climb_together(objective, [Climber(z[i], problem.noise_axes) for i in starts], peaks)
        climbs += len(starts)
        modes = [Mode(p.point, p.shape.axes * np.minimum(p.shape.widths, 1), p.value) for p in peaks]
        shortfalls = max(mode.log_mass for mode in modes) - np.array([m.log_mass for m in modes])
        heavy = np.flatnonzero(shortfalls < MINOR)
        confirmed = sum(peaks[i].arrivals for i in heavy) >= (3 if count == CLIMBS[0] else 2)
        distinct = count_distinct(problem, [modes[i] for i in heavy])
        if problem.remaining < reserve or (confirmed and climbs >= climbs_to_find(distinct)):
            break
    return [modes[i] for i in np.argsort(shortfalls) if shortfalls[i] < NEGLIGIBLE]


def climbs_to_find(count: int) -> float:
    """Random climbs after which one more mode, as easy to find as ``count`` others, would be too."""
    return 0 if count == 1 else (count + 1) * (np.log(count + 1) + 4)


def count_distinct(problem: Target, modes: Sequence[Mode]) -> int:
    """How many modes there are, if all that lie on curved ridges count as one.

    Climbs end anywhere along such a ridge. It shows itself by a density that falls with the fourth
    power of the distance along the longest axis, where a peak's falls with the square.
    """
    if len(modes) == 1:
        return 1
    multiples = np.array([-2, -1, 1, 2])[:, None]
    z = [m.center + multiples * m.factor[:, np.argmax(np.sum(m.factor**2, axis=0))] for m in modes]
    values = problem.log_density(np.vstack(z)).reshape(-1, 4)
    drops = np.array([[mode.log_density] for mode in modes]) - values
    on_ridge = drops[:, 0] + drops[:, 3] > 8 * (drops[:, 1] + drops[:, 2])
    return int(np.sum(~on_ridge) + on_ridge.any())


def screen(problem: Target, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spread points of the prior that have some density, and their log densities."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    noise = list(problem.noise_axes)
    count, tried = 2 ** int(np.log2(np.clip(problem.remaining / 8, 16, SCREEN))), 0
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

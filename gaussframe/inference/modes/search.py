"""Find a posterior's modes: screen the prior, and climb from the points that stand out."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from gaussframe.errors import ConvergenceError
from gaussframe.inference.modes.climbing import Climber, Fit, Mode, climb_together
from gaussframe.inference.modes.starts import choose_starts

# The search goes in independent waves: each screens this many points and climbs from this many.
WAVES = ((1024, 6), (1024, 12), (2048, 24), (4096, 48), (4096, 96), (8192, 128), (8192, 128))
# The first wave is enough if this many of its climbs agree on one mode.
AGREEMENT = 3
# No further wave starts once this many evaluations, or this share of the budget, is spent.
MOST_EVALUATIONS, BUDGET_SHARE = 40_000, 0.2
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

    reserve = problem.remaining - min(MOST_EVALUATIONS, BUDGET_SHARE * problem.remaining)
    peaks: list[Climber] = []
    leads = np.empty((0, problem.dim))
    for wave, (screened, count) in enumerate(WAVES):
        z, values = screen(problem, screened, rng)
        starts = np.vstack([choose_starts(z, problem.from_normal(z), values, count), leads])
        peaks = climb_together(objective, [Climber(s, problem.noise_axes) for s in starts], peaks)
        modes = [_within_prior(peak) for peak in peaks]
        shortfalls = max(mode.log_mass for mode in modes) - np.array([m.log_mass for m in modes])
        heavy = np.flatnonzero(shortfalls < MINOR)
        arrivals = sum(peaks[i].arrivals for i in heavy)
        distinct = count_distinct(problem, [modes[i] for i in heavy])
        if wave == 0:
            leads = mirror_image(problem, modes[heavy[0]], np.median(values))
        agreed = wave == 0 and distinct == 1 and arrivals >= AGREEMENT and not len(leads)
        if agreed or arrivals >= arrivals_needed(distinct) or problem.remaining < reserve:
            break
    return [modes[i] for i in np.argsort(shortfalls) if shortfalls[i] < NEGLIGIBLE]


def _within_prior(peak: Climber) -> Mode:
    """Where the density is flatter at its top than the prior is, take the prior's width."""
    return Mode(peak.point, peak.shape.axes * np.minimum(peak.shape.widths, 1), peak.value)


def mirror_image(problem: Target, mode: Mode, height: float) -> np.ndarray:
    """The mode's image through the prior's centre, as a row, if it is this high beyond a valley."""
    z = np.array([-mode.center, 0 * mode.center])
    image, halfway = problem.log_density(z)
    return z[:1] if image > max(halfway + 1, height) else z[:0]


def arrivals_needed(count: int) -> float:
    """How many climbs must end at ``count`` modes for a 2% chance to have missed one like them."""
    return (count + 1) * (np.log(count + 1) + 4)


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


def screen(problem: Target, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spread points of the prior that have some density, and their log densities."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Sobol

    noise = list(problem.noise_axes)
    count, tried = 2 ** int(np.log2(np.clip(problem.remaining / 8, 16, count))), 0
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

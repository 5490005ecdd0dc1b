"""Find a posterior's modes: screen the prior, and climb from the points that stand out."""

from collections.abc import Sequence
from itertools import compress
from typing import Protocol

import numpy as np
from scipy.special import ndtri

from gaussframe.errors import ConvergenceError
from gaussframe.inference.modes.climbing import Climber, Fit, Mode, climb_together
from gaussframe.inference.modes.starts import choose_starts
from gaussframe.inference.modes.symmetry import images
from gaussframe.linalg.sobol import sobol

# The search goes in independent waves: each screens this many points and climbs from this many.
WAVES = ((1024, 6), (1024, 12), (2048, 24), (4096, 48), (4096, 96), (8192, 128), (8192, 128))
# The first wave is enough if this many of its climbs agree on one mode, and at most this many end
# elsewhere: on rugged ground, a few can agree on a false peak.
AGREEMENT, MOST_STRAYS = 3, 1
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
# Peaks with less than exp(-this) of the mass that the screen itself met are spikes.
SPIKE = 6.0
# Two peaks are one if the log density between them is nowhere this far below the lower.
VALLEY = 1.0
# A wave climbs from at most this many images of a mode, besides its own starts.
MOST_TWINS = 32


class NoDensityError(ConvergenceError):
    """The search met no likelihood at all, so no other backend need try."""


class Target(Protocol):
    """What the search uses of a ``Problem``. Under the prior, ``z`` is standard normal."""

    @property
    def dim(self) -> int: ...
    @property
    def remaining(self) -> float: ...
    @property
    def noise_axes(self) -> Sequence[int]: ...
    def from_normal(self, z: np.ndarray) -> np.ndarray: ...
    def to_normal(self, points: np.ndarray) -> np.ndarray: ...
    def log_density(self, z: np.ndarray) -> np.ndarray: ...
    def fit(self, points: np.ndarray) -> Fit: ...


def find_modes(problem: Target, rng: np.random.Generator) -> list[Mode]:
    """The modes of ``problem.log_density``, the one with most mass first. There is at least one.

    Where the peaks are spikes that hold no mass, as in the neck of a funnel, the first "mode" is a
    round approximation of the broad region that does.
    """

    def objective(z: np.ndarray) -> Fit:
        log_likelihood, residuals = problem.fit(problem.from_normal(z))
        return log_likelihood - np.sum(z**2 + np.log(2 * np.pi), axis=1) / 2, residuals

    def climb_from(starts: np.ndarray) -> list[Climber]:
        climbers.extend(new := [Climber(start, problem.noise_axes) for start in starts])
        return climb_together(objective, new, peaks)

    reserve = problem.remaining - min(MOST_EVALUATIONS, BUDGET_SHARE * problem.remaining)
    climbers: list[Climber] = []
    peaks: list[Climber] = []
    for wave, (screened, count) in enumerate(WAVES):
        z, values = screen(problem, screened, rng)
        peaks = climb_from(choose_starts(z, problem.from_normal(z), values, count))
        if wave == 0:
            peaks = climb_from(twins(problem, peaks[0].mode, np.median(values)))
        modes, bulk = [_within_prior(peak) for peak in peaks], screened_bulk(z, values, screened)
        if bulk.log_mass > max(mode.log_mass for mode in modes) + SPIKE:
            modes.append(bulk)
            break
        heavy = _heaviest(modes, MINOR)
        arrivals = sum(peaks[i].arrivals for i in heavy)
        distinct = count_distinct(problem, [modes[i] for i in sorted(heavy)])
        strays = sum(climber.value > -np.inf for climber in climbers) - arrivals
        agreed = wave == 0 and distinct == 1 and arrivals >= AGREEMENT and strays <= MOST_STRAYS
        if agreed or arrivals >= arrivals_needed(distinct) or problem.remaining < reserve:
            break
    return [modes[i] for i in _heaviest(modes, NEGLIGIBLE)]


def _heaviest(modes: Sequence[Mode], depth: float) -> list[int]:
    """The indices of the modes within ``depth`` of the largest log mass, in order of mass."""
    masses = np.array([mode.log_mass for mode in modes])
    return [int(i) for i in np.argsort(-masses) if masses[i] > masses.max() - depth]


def _within_prior(peak: Climber) -> Mode:
    """Where the density is flatter at its top than the prior is, take the prior's width."""
    return Mode(peak.point, peak.shape.axes * np.minimum(peak.shape.widths, 1), peak.value)


def screened_bulk(z: np.ndarray, values: np.ndarray, count: int) -> Mode:
    """A round Gaussian at the best of ``count`` prior draws, with the mass that they show.

    The two most likely draws are left out of the mass, since a lucky one can overstate it.
    """
    dim, best = z.shape[1], values.argmax()
    log_likelihood = np.sort(values + np.sum(z**2, axis=1) / 2)[:-2]
    log_volume = np.logaddexp.reduce(log_likelihood) - np.log(count) - values[best]
    return Mode(z[best], np.exp(min(log_volume / dim, 0)) * np.eye(dim), float(values[best]))


def twins(problem: Target, mode: Mode, height: float) -> np.ndarray:
    """Images of a mode that are worth a climb, as rows.

    An image under a change of signs or labels must be about as high as the mode. The one through
    the prior's centre need only pass ``height``. A valley must part each from the mode.
    """
    point = problem.from_normal(mode.center)
    z = np.vstack([-mode.center, images(point, problem.to_normal, problem.dim)])
    values = problem.log_density(z)
    high = np.flatnonzero(np.append(values[0] > height, values[1:] > mode.log_density - MINOR))
    high = high[:MOST_TWINS]
    return z[high[beyond_valley(problem, mode.center, z[high], values[high])]]


def beyond_valley(
    problem: Target, origin: np.ndarray, z: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Whether the log density dips below each row's value, on the way there from ``origin``."""
    if not len(z):
        return np.zeros(0, dtype=bool)
    fractions = np.array([0.21, 0.5, 0.73])[:, None, None]  # uneven, lest they land on more peaks
    between = problem.log_density(np.vstack(origin + fractions * (z - origin)))
    return between.reshape(len(fractions), -1).min(axis=0) < values - VALLEY


def arrivals_needed(count: int) -> int:
    """How many climbs must end at ``count`` modes for a 2% chance to have missed one like them."""
    return round((count + 1) * (np.log(count + 1) + 4))


def count_distinct(problem: Target, modes: Sequence[Mode]) -> int:
    """How many of these modes, highest first, are more than places where climbs came to rest.

    Climbs end anywhere along a plateau, an edge or a curved ridge. On the first two, no valley
    parts a mode from the highest. On a ridge, the density falls with the fourth power of the
    distance along the longest axis, where a peak's falls with the square.
    """
    top, *others = modes
    centers, heights = [m.center for m in others], [m.log_density for m in others]
    apart = beyond_valley(problem, top.center, np.array(centers), np.array(heights))
    modes = [top, *compress(others, apart)]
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
    noise = list(problem.noise_axes)
    # The budget shrinks a screen only when it must, so that a rerun with more asks the same points.
    count, tried = 2 ** int(np.log2(np.clip(problem.remaining / 2, 16, count))), 0
    while tried < LARGEST_EMPTY_SCREEN:
        z = ndtri(sobol(count, problem.dim, rng))
        z = np.repeat(z[:, None], NOISE_VARIANTS if noise else 1, axis=1)
        z[:, 1:, noise] = 1.5 * rng.standard_normal(z[:, 1:, noise].shape)
        values = problem.log_density(z.reshape(-1, problem.dim)).reshape(count, -1)
        z, values = z[np.arange(count), values.argmax(axis=1)], values.max(axis=1)
        if np.isfinite(values).any():
            return z[np.isfinite(values)], values[np.isfinite(values)]
        tried = count = tried + count
    raise NoDensityError(
        f"the likelihood is zero, or the model fails, at all {tried:,} points tried across the "
        "prior; check the model at plausible values, and that the prior covers them"
    )

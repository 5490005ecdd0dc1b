"""Which of the screened points to climb from."""

import numpy as np
from scipy.special import ndtr

# Starts are taken from this many of the best points.
ELITE = 512
# A point stands above the trend if it is this many robust standard deviations over it.
OUTLYING = 8.0
# The trend is fitted only if there are this many points for each of its terms.
POINTS_PER_TERM = 4


def choose_starts(z: np.ndarray, points: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """About ``count`` prominent points and mirror images, and a few that stand above the trend.

    Where a model is unchanged by swapping labels or signs, a point and its image through the
    prior's centre lie under different copies of a mode.
    """
    mirrored = count // 3
    elite = np.argsort(-values)[:ELITE]
    prominent = elite[np.argsort(-prominence(ndtr(z[elite]), values[elite]))[: count - mirrored]]
    surprising = above_trend(points, values + np.sum(z**2, axis=1) / 2)[:mirrored]
    return np.vstack([z[np.union1d(prominent, surprising)], -z[prominent[:mirrored]]])


def prominence(x: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each point's squared distance to the nearest better one (Preuss 2010)."""
    squares = np.sum(x**2, axis=1)
    distances = squares[:, None] + squares - 2 * x @ x.T
    return np.where(values > values[:, None], distances, np.inf).min(axis=1)


def above_trend(points: np.ndarray, log_likelihood: np.ndarray) -> np.ndarray:
    """The indices of points far above a robust quadratic fit, the most surprising first.

    A point on the flank of a narrow mode may be low, and have better neighbours, yet be much higher
    than a broad mode's tail can explain.
    """
    low, middle, high = np.quantile(points, [0.25, 0.5, 0.75], axis=0)
    x = (points - middle)[:, high > low] / (high - low)[high > low]
    first, second = np.triu_indices(x.shape[1] + 1)
    gaps = log_likelihood.max() - log_likelihood
    if len(x) < POINTS_PER_TERM * len(first) or not np.isfinite(x).all() or np.median(gaps) == 0:
        return np.empty(0, dtype=int)
    x = np.column_stack([np.ones(len(x)), np.clip(x, -1e3, 1e3)])
    scales = gaps + np.median(gaps) / 10
    design, y = x[:, first] * x[:, second] / scales[:, None] * np.median(gaps), -gaps / scales
    weights = np.ones(len(x))
    for _ in range(4):
        weighted = design.T * weights
        residuals = y - design @ np.linalg.lstsq(weighted @ design, weighted @ y)[0]
        spread = 1.5 * np.median(np.abs(residuals)) + 1e-4
        weights = 1 / (1 + (residuals / (2 * spread)) ** 2)
    return np.argsort(-residuals)[: np.sum(residuals > OUTLYING * spread)]

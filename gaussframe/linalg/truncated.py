"""The standard normal cut to an interval, accurate however far out the interval lies."""

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from gaussframe.linalg.rounding import LOG_2PI
from gaussframe.variables import Array

# Below this width, in units of the density's own scale, the midpoint rule is exact to rounding.
NARROW = 1e-4


def log_mass(low: Array, high: Array) -> Array:
    """The log probability of each interval; -inf for an empty one."""
    return _lower_half(low, high)[2]


def truncated_mean(low: Array, high: Array) -> Array:
    """The mean within each interval, none of them empty."""
    with np.errstate(all="ignore"):
        log_scale = log_mass(low, high) + LOG_2PI / 2
        mean = np.exp(-(low**2) / 2 - log_scale) - np.exp(-(high**2) / 2 - log_scale)
    return np.clip(np.nan_to_num(mean), low, high)


def truncated_quantile(low: Array, high: Array, fraction: Array) -> tuple[Array, Array]:
    """The quantile within each interval (zero in an empty one), and the interval's log mass."""
    mirrored, log_below, mass = _lower_half(low, high)
    with np.errstate(all="ignore"):
        log_within = np.where(mirrored, np.log1p(-fraction), np.log(fraction)) + mass
        quantile = ndtri_exp(np.minimum(np.logaddexp(log_below, log_within), -1e-300))
    return np.where(mass > -np.inf, np.where(mirrored, -quantile, quantile), 0.0), mass


def _lower_half(low: Array, high: Array) -> tuple["np.ndarray", Array, Array]:
    """Mirror intervals to the side where the CDF is small: which, the log CDF and the log mass."""
    mirrored = low > -high
    low, high = np.where(mirrored, -high, low), np.where(mirrored, -low, high)
    with np.errstate(all="ignore"):
        log_below, log_upto = log_ndtr(low), log_ndtr(high)
        mass = log_upto + np.log(-np.expm1(log_below - log_upto))
        width, middle = high - low, (low + high) / 2
        if (narrow := width * (1 - middle) < NARROW).any():
            density = -(middle**2) / 2 - LOG_2PI / 2 + width**2 * (middle**2 - 1) / 24
            mass = np.where(narrow, np.log(width) + density, mass)
    return mirrored, log_below, np.where((low < high) & (log_upto > -np.inf), mass, -np.inf)

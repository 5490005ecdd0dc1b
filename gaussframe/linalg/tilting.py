"""A box probability as the mean of a nearly constant function on the unit cube.

The variables are separated as by Genz (1992), "Numerical computation of multivariate normal
probabilities", and each is shifted as by Botev (2017), "The normal law under linear restrictions:
simulation and estimation via minimax tilting", which bounds the relative error in far tails.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from gaussframe.linalg.rounding import row_norms
from gaussframe.linalg.truncated import log_mass, truncated_mean, truncated_quantile
from gaussframe.variables import Array

# A variable with less than this share of its standard deviation left is taken as determined.
DETERMINED = 1e-11

# The most bounds that one stage may pass back to earlier ones. They only save wasted points.
IMPLIED_BOUNDS = 64


class Stage(NamedTuple):
    """Bounds on one latent variable: ``low <= z[j] + slopes @ z[:j] <= high`` in every row."""

    slopes: Array
    low: Array
    high: Array

    def interval(self, earlier: Array, scale: "Array | float" = 1.0) -> tuple[Array, Array]:
        """The range of z[j], for earlier variables with a column a point, and bounds scaled."""
        shift = self.slopes @ earlier
        low, high = self.low[:, None] * scale - shift, self.high[:, None] * scale - shift
        return low.max(axis=0), high.min(axis=0)


def separate(factor: Array, low: Array, high: Array) -> list[Stage]:
    """Rotate z so that each bound involves its first few elements, the tightest bound first.

    The rows of ``factor`` have length 1.
    """
    factor, expected = factor.copy(), np.zeros(0)
    while (waiting := row_norms(factor[:, len(expected) :]) > DETERMINED).any():
        done = len(expected)
        rest, shift = factor[waiting, done:], factor[waiting, :done] @ expected
        stds = row_norms(rest)
        lows, highs = (low[waiting] - shift) / stds, (high[waiting] - shift) / stds
        tightest = log_mass(lows, highs).argmin()
        direction = rest[tightest] / stds[tightest]
        sign = np.copysign(1.0, direction[0])
        mirror = direction + sign * np.eye(1, len(direction))[0]
        factor[:, done:] -= np.outer(factor[:, done:] @ mirror, mirror / abs(mirror[0]))
        factor[:, done] *= -sign
        factor[row_norms(factor[:, done + 1 :]) <= DETERMINED, done + 1 :] = 0.0
        expected = np.append(expected, truncated_mean(lows[tightest], highs[tightest]))
    return _stages(factor[:, : len(expected)], low, high)


def _stages(rows: Array, low: Array, high: Array) -> list[Stage]:
    """Give each bound to the last variable that it involves.

    Where a variable has several bounds, earlier ones must leave it room (Fourier-Motzkin).
    """
    stages = []
    for last in reversed(range(rows.shape[1])):
        mine = abs(rows[:, last]) > (DETERMINED / len(rows) if last else 0.0)
        lead = rows[mine, last]
        ends = np.sort([low[mine] / lead, high[mine] / lead], axis=0)
        stage = Stage(rows[mine, :last] / lead[:, None], ends[0], ends[1])
        stages.append(stage)
        rows, low, high = rows[~mine, :last], low[~mine], high[~mine]
        first, second = np.triu_indices(len(lead), 1)
        if len(first) <= IMPLIED_BOUNDS:
            rows = np.vstack([rows, stage.slopes[first] - stage.slopes[second]])
            low = np.append(low, stage.low[first] - stage.high[second])
            high = np.append(high, stage.high[first] - stage.low[second])
    return stages[::-1]


def nearest_point(stages: list[Stage]) -> tuple[Array, Array] | None:
    """The likeliest point of the box, and the pull on each variable from later bounds there.

    None if the box has no room. This is the least-distance programme of Lawson and Hanson.
    """
    from scipy.optimize import nnls

    size = len(stages)
    later = np.vstack([np.pad(s.slopes, ((0, 0), (0, size - j))) for j, s in enumerate(stages)])
    own = np.repeat(np.eye(size), [len(stage.low) for stage in stages], axis=0)
    later, own = np.vstack([later, -later]), np.vstack([own, -own])
    bounds = np.concatenate([*(s.low for s in stages), *(-s.high for s in stages)])
    lengths = row_norms(later + own)
    finite, bounds = np.isfinite(bounds), bounds / lengths
    later, own, bounds = (
        (later / lengths[:, None])[finite],
        (own / lengths[:, None])[finite],
        bounds[finite],
    )
    scale = max(1.0, bounds.max())
    system = np.vstack([(later + own).T, bounds / scale])
    weights, distance = nnls(system, np.eye(1, size + 1, size)[0], maxiter=100 * len(bounds))
    if distance < 1e-9:
        return None
    multipliers = scale * weights / distance**2
    return (later + own).T @ multipliers, later.T @ multipliers


def minimax_tilt(stages: list[Stage], point: Array, pull: Array) -> Array:
    """The shifts that minimise the largest weight, or ``pull``, their limit in far tails."""
    from scipy.optimize import root

    size = len(stages)
    slopes = np.vstack([np.pad(s.slopes, ((0, 0), (0, size - j))) for j, s in enumerate(stages)])
    lows, highs = (np.concatenate(ends) for ends in list(zip(*stages, strict=True))[1:])
    if len(slopes) > size:
        return pull

    def gradient(both: Array) -> Array:
        point, tilt = both[:size], both[size:]
        shift = slopes @ point + tilt
        excess = truncated_mean(lows - shift, highs - shift)
        return np.concatenate([tilt + excess - point, slopes.T @ excess - tilt])

    solution = root(gradient, np.concatenate([point, pull]), options={"xtol": 1e-6})
    return solution.x[size:] if solution.success else pull


def log_weights(stages: list[Stage], tilt: Array, cube: Array, scale: "Array | float") -> Array:
    """The log integrand at points of the cube, a column a point, for the box times ``scale``."""
    z, total = np.empty((len(stages) - 1, cube.shape[1])), np.zeros(cube.shape[1])
    for j, stage in enumerate(stages[:-1]):
        low, high = stage.interval(z[:j], scale)
        shift = tilt[j] * scale
        excess, mass = truncated_quantile(low - shift, high - shift, cube[j])
        z[j] = shift + excess
        total += mass - shift * (shift / 2 + excess)
    return total + log_mass(*stages[-1].interval(z, scale))


def student_scales(fractions: Array, df: float, distance: float) -> tuple[Array, Array]:
    """Draws of the scale that turns a normal's box into a Student-t's, and their log weights.

    A box at this distance is reached mostly at small scales, so those are drawn more often.
    """
    rate = df + distance**2
    squares = np.maximum(2 * gammaincinv(df / 2, fractions) / rate, 1e-300)
    return np.sqrt(squares), squares * distance**2 / 2 - df / 2 * np.log1p(distance**2 / df)

"""The log likelihood of a series at a batch of points."""

import copy

import numpy as np

from gaussframe.linalg.kalman.banded import Banded
from gaussframe.linalg.kalman.belief import Belief
from gaussframe.linalg.kalman.blocked import STACK_FLOATS, Blocked, Moments, shape
from gaussframe.linalg.kalman.series import Contradicted, Overflowed, Series
from gaussframe.linalg.kalman.sweep import as_moments
from gaussframe.variables import Array, Indices

# The floats in the diagonal blocks of the points that are solved together, to stay in the cache.
BAND_FLOATS = 2**15


def log_likelihoods(series: Series, start: Belief, count: int) -> Array:
    """At each of ``count`` points: -inf where readings contradict, and NaN on overflow.

    Each point is solved in the quickest way that proves sound for it.
    """
    totals, left = np.zeros(count), np.full(count, series.rows > 0)
    order = max(series.states, series.readings.shape[1])
    with np.errstate(all="ignore"):
        if Banded.suitable(series, start):
            for points in _batches(left, BAND_FLOATS // (series.rows * order**2)):
                solved = Banded(series.points(points), start, len(points))
                totals[points], left[points] = solved.log_likelihoods, ~solved.sound
        for points in _batches(left, max(STACK_FLOATS // max(order, 2) ** 2, 32)):
            totals[points] = _settle(series.points(points), start, len(points))
    return totals


def _batches(chosen: "np.ndarray", most: int) -> list[Indices]:
    points, most = np.flatnonzero(chosen), max(most, 1)
    return [points[first : first + most] for first in range(0, len(points), most)]


def _settle(series: Series, start: Belief, count: int) -> Array:
    """Try blocks. Unsound points take ever more of the first rows stepwise, and try again."""
    totals, sound = _in_blocks(series, as_moments([start] * count))
    beliefs = {point: copy.copy(start) for point in np.flatnonzero(~sound).tolist()}
    heads, stop = np.zeros(count), 0
    while beliefs:
        stop = min(max(4 * stop, series.states), series.rows)
        for point, belief in list(beliefs.items()):
            heads[point] += _stepwise(series.points(slice(point, point + 1)), belief, stop)
            if stop == series.rows or not np.isfinite(heads[point]):
                totals[point] = heads[point]
                del beliefs[point]
        if beliefs:
            points = np.array(list(beliefs))
            tails, sound = _in_blocks(series.points(points), as_moments(list(beliefs.values())))
            totals[points] = heads[points] + tails
            beliefs = {point: beliefs[point] for point in points[~sound].tolist()}
    return totals


def _in_blocks(series: Series, moments: Moments) -> tuple[Array, "np.ndarray"]:
    """The log density of the rows after ``moments``, and whether each point's is sound."""
    count = moments.mean.shape[3]
    totals, sound = np.zeros(count), np.ones(count, bool)
    while (done := moments.rows) < series.rows and sound.any():
        steps, blocks = shape(series, series.rows - done, count) if done else (1, 1)
        run = Blocked(series.between(done, done + steps * blocks), moments, steps)
        totals, sound, moments = totals + run.log_likelihoods, sound & run.sound, run.end
    return totals, sound


def _stepwise(series: Series, belief: Belief, stop: int) -> float:
    transition, observation, readings = series
    total = 0.0
    try:
        for row in range(belief.rows, stop):
            total += belief.step(transition.at(row), observation.at(row), readings[row])[1]
            if belief.crowded:
                belief.compress()
    except Contradicted:
        return -np.inf
    except Overflowed:
        return np.nan
    return total

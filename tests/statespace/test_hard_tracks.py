"""Vague priors, exact readings and no process noise."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gaussframe as gf
from gaussframe.linalg.kalman.belief import Belief
from gaussframe.linalg.kalman.likelihood import log_likelihoods
from gaussframe.linalg.kalman.online import Step
from gaussframe.linalg.kalman.sweep import sweep
from tests.statespace.exact import exact
from tests.statespace.hard import hard_system
from tests.statespace.systems import local_level, matrix, stepped


def errors(means, stds, expected):
    """Of means, relative to their size or std; of stds, relative to themselves unless zero."""
    mean, std = expected
    # A mean that passes near zero keeps the rounding of its larger values.
    scale = np.maximum(np.maximum(abs(mean), std), 1e-4 * abs(mean).max(axis=0)) + 1e-300
    return (abs(means - mean) / scale).max(), (abs(stds - std) / np.where(std, std, scale)).max()


def worst_error(seed, rows):
    series, mean, factor = hard_system(seed, rows)
    filtered, smoothed, total = exact(series, mean, factor)
    start = Belief(mean, factor, 0, np.zeros(len(mean)))
    found, totals = [], [*log_likelihoods(series, start, 2)]
    for smooth, expected in ((False, filtered), (True, smoothed)):
        track = sweep(series, start, smooth)
        found += errors(*(track.gather(n, len(mean)).T for n in ("means", "stds")), expected)
        totals.append(track.log_likelihood)
    step = Step(series.transition.at(0), series.observation.at(0), len(mean))
    state, means, stds, running = start, [], [], 0.0
    for readings in series.readings:
        state, log_density, _ = step.take(state, readings.tolist())
        means.append(state.mean)
        stds.append(np.linalg.norm(state.factor, axis=1))
        running += log_density
    found += errors(np.array(means), np.array(stds), filtered)
    return np.max(
        [*found, *(abs(each - total) / max(1, abs(total)) for each in [*totals, running])]
    )


@pytest.mark.parametrize("seed", [*range(30), 160])
def test_hard_systems_match_arithmetic_of_120_digits(seed):
    assert worst_error(seed, 40) < 1e-7


def test_a_vague_prior_and_sharp_readings_match_one_batch():
    y = 3 + 1e-5 * np.random.default_rng(0).normal(size=1000)
    system = local_level(step=0.0, error=1e-5, std=1e5)
    counts = np.arange(1, 1001)
    stds, means = (1e-10 + counts * 1e10) ** -0.5, y.cumsum() / counts
    filtered, smoothed = system.filter({"y": y}), system.smooth({"y": y})
    assert_allclose(filtered.std["level"], stds, rtol=1e-10)
    assert_allclose(filtered.mean["level"], means, rtol=1e-13)
    assert_allclose(smoothed.std["level"], stds[-1], rtol=1e-9)
    assert_allclose(smoothed.mean["level"], means[-1], rtol=1e-13)
    assert_allclose([s.std["level"] for s in stepped(system, {"y": y})], stds, rtol=1e-10)


def two_states(cov):
    return gf.StateSpace(
        gf.Gaussian({"a": 0, "b": 0}, cov),
        gf.LinearModel({"a": {"a": 1}, "b": {"b": 1}}),
        gf.LinearModel({"u": {"a": 1}, "v": {"b": 1}}, noise={"u": 1, "v": 1}),
    )


def test_a_row_with_an_empty_cell_is_not_dropped():
    track = two_states(np.eye(2)).filter({"u": [1.0], "v": [None]})
    assert_allclose(matrix(track.mean), [[0.5, 0]])


def test_the_initial_covariance_is_not_taken_for_its_root():
    state = two_states(np.diag([2, 3])).filter({"u": [1.0], "v": [2.0]})[-1]
    assert_allclose(np.asarray(state.mean), [2 / 3, 3 / 2])
    assert_allclose(state.cov, np.diag([2 / 3, 3 / 4]), atol=1e-15)


def test_exact_readings_leave_no_variance_and_a_gap_is_a_bridge():
    y = np.random.default_rng(0).normal(size=3001).cumsum()
    y[1::2] = np.nan
    track = local_level(step=1.0, error=None).smooth({"y": y})
    assert not track.std["level"][::2].any()
    assert_allclose(track.std["level"][1::2], 0.5**0.5)
    assert_allclose(track.mean["level"][1::2], (y[:-1:2] + y[2::2]) / 2, atol=1e-12)
    assert_allclose(track.sample(3, rng=0)["level"][:, ::2] - y[::2], 0, atol=1e-12)


def test_an_exact_reading_that_cannot_be_is_refused_by_row():
    system, y = local_level(step=None, error=None), np.full(500, 0.1)
    assert not system.smooth({"y": y}).std["level"].any()
    y[321] = 0.1001
    for run in (system.filter, system.smooth, lambda table: stepped(system, table)):
        with pytest.raises(gf.ContradictionError, match=r"'y' = 0.1001 in row 321"):
            run({"y": y})


def test_a_state_that_overflows_is_refused():
    system = gf.StateSpace(
        gf.Gaussian({"x": 1}, std={"x": 1}),
        gf.LinearModel({"x": {"x": 10}}, noise={"x": 1}),
        gf.LinearModel({"y": {"x": 1}}, noise={"y": 1}),
    )
    for run in (system.filter, system.smooth, lambda table: stepped(system, table)):
        with pytest.raises(gf.InvalidValueError, match="'x' overflows"):
            run({"y": np.full(400, np.nan)})

"""Every answer against one big joint Gaussian, and against statsmodels on long series."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gaussframe as gf
from tests.statespace.systems import matrix, random_system, statsmodels_smoother, stepped

CLOSE = {"rtol": 1e-8, "atol": 1e-9}


def varying(seed, rows, noisy=0.8):
    """A system in which everything varies by row, its table, and the joint of all its rows."""
    rng = np.random.default_rng(seed)
    size, count = rng.integers(1, 4, 2)
    move = 0.6 * rng.normal(size=(rows, size, size))
    weights = rng.normal(size=(rows, count, size))
    push, feed, drift = rng.normal(size=size), rng.normal(size=rows), rng.normal(size=(rows, size))
    shocks = rng.uniform(0.1, 1, (rows, size)) * (rng.random(size) < noisy)
    errors = rng.uniform(0.1, 1, rows)
    y = np.where(rng.random((rows, count)) < 0.3, np.nan, rng.normal(size=(rows, count)))
    mean, root = rng.normal(size=size), rng.normal(size=(size, size))
    system = gf.StateSpace(
        gf.Gaussian({"x": mean}, root @ root.T),
        gf.LinearModel({"x": {"x": move, "feed": push}}, {"x": drift}, {"x": shocks}),
        gf.LinearModel({"y": {"x": weights, "feed": 0.5}}, {"y": 2.0}, {"y": "error"}),
    )
    joint = gf.Gaussian({"x0": mean}, root @ root.T)
    for t in range(rows):
        x, reading = f"x{t}", f"y{t}"
        if t:
            offset = drift[t] + push * feed[t]
            joint >>= gf.LinearModel({x: {f"x{t - 1}": move[t]}}, {x: offset}, {x: shocks[t]})
        offset = 2 + 0.5 * feed[t]
        joint >>= gf.LinearModel(
            {reading: {x: weights[t]}}, {reading: offset}, {reading: errors[t]}
        )
    return system, {"y": y, "feed": feed, "error": errors}, joint


def seen(table, stop):
    cells = np.ndenumerate(table["y"][:stop])
    return {f"y{t}[{i}]": cell for (t, i), cell in cells if not np.isnan(cell)}


def assert_same(state, expected):
    assert_allclose(np.asarray(state.mean), np.asarray(expected.mean), **CLOSE)
    assert_allclose(state.cov, expected.cov, **CLOSE)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 20))
def test_tracks_and_live_steps_are_conditionals_of_the_joint(seed, rows):
    system, table, joint = varying(seed, rows)
    filtered, smoothed, live = system.filter(table), system.smooth(table), stepped(system, table)
    readings = seen(table, rows)
    whole, before = joint | readings, joint
    for t in range(rows):
        after = joint | seen(table, t + 1)
        assert_same(smoothed[t], whole[f"x{t}"])
        assert_same(filtered[t], after[f"x{t}"])
        assert_same(live[t].gaussian, after[f"x{t}"])
        assert_allclose(matrix(smoothed.mean)[t], whole.mean[f"x{t}"], **CLOSE)
        assert_allclose(matrix(smoothed.std)[t], whole.std[f"x{t}"], **CLOSE)
        scores = (table["y"][t] - before.mean[f"y{t}"]) / before.std[f"y{t}"]
        assert_allclose(matrix(smoothed.innovations)[t], scores, **CLOSE)
        assert_allclose(live[t].innovations["y"], scores, **CLOSE)
        before = after
    density = joint[list(readings)].logpdf(readings) if readings else 0.0
    for answer in (filtered, smoothed, live[-1]):
        assert_allclose(answer.log_likelihood, density, **CLOSE)


@pytest.mark.parametrize("noisy", [0, 1])
def test_paths_have_the_joint_distribution_of_all_the_rows(noisy):
    rows, count = 18, 40_000
    system, table, joint = varying(3, rows, noisy)
    expected = (joint | seen(table, rows))[[f"x{t}" for t in range(rows)]]
    paths = system.smooth(table).sample(count, rng=0)
    assert paths == system.filter(table).sample(count, rng=0)
    flat, stds = paths["x"].reshape(count, -1), np.asarray(expected.std)
    assert abs((flat.mean(axis=0) - np.asarray(expected.mean)) / stds).max() < 4.5 / count**0.5
    assert abs((np.cov(flat.T) - expected.cov) / np.outer(stds, stds)).max() < 6 / count**0.5


@pytest.mark.parametrize(
    ("rows", "states", "readings"), [(20_011, 4, 2), (3001, 1, 3), (700, 12, 17), (300, 30, 9)]
)
def test_long_series_agree_with_statsmodels(rows, states, readings):
    system, matrices, y = random_system(rows, rows, states, readings)
    theirs = statsmodels_smoother(matrices, y).smooth()
    for track, means, covs in (
        (system.filter({"y": y}), theirs.filtered_state, theirs.filtered_state_cov),
        (system.smooth({"y": y}), theirs.smoothed_state, theirs.smoothed_state_cov),
    ):
        assert_allclose(matrix(track.mean), means.T, **CLOSE)
        assert_allclose(matrix(track.std), np.sqrt(covs.diagonal()), **CLOSE)
        assert_allclose(track[rows // 2].cov, covs[..., rows // 2], **CLOSE)
        assert_allclose(track.log_likelihood, theirs.llf, rtol=1e-11)
    scores = (y - theirs.forecasts.T) / np.sqrt(theirs.forecasts_error_cov.diagonal())
    assert_allclose(matrix(track.innovations), scores, **CLOSE)


@pytest.mark.parametrize("shocks", [[0, 0.1], [0.1, 0.1], [1e-3, 1e-2]])
def test_a_trend_that_runs_far_from_zero_agrees_with_statsmodels(shocks):
    rng = np.random.default_rng(0)
    y = (0.1 * rng.normal(size=30_000)).cumsum().cumsum() + rng.normal(size=30_000)
    y[rng.random(len(y)) < 0.1] = np.nan
    move, weights = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([1.0, 0.0])
    track = gf.StateSpace(
        gf.Gaussian({"x": [0, 0]}, np.eye(2)),
        gf.LinearModel({"x": {"x": move}}, noise={"x": shocks}),
        gf.LinearModel({"y": {"x": weights}}, noise={"y": 1}),
    ).smooth({"y": y})
    matrices = move, np.diag(shocks) ** 2, weights[None], np.eye(1)
    peer = statsmodels_smoother(matrices, y[:, None])
    peer.tolerance = 0  # or it stops updating the covariance, which costs it digits
    theirs = peer.smooth()
    assert_allclose(matrix(track.mean), theirs.smoothed_state.T, **CLOSE)
    assert_allclose(matrix(track.std) ** 2, theirs.smoothed_state_cov.diagonal(), rtol=1e-8)
    assert_allclose(track.log_likelihood, theirs.llf, rtol=1e-10)

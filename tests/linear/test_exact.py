"""Linear models through the exact backend, against the textbook formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats

import gaussframe as gf
from tests.linear.textbook import assert_matches, bayes

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((6, 3)), RNG.standard_normal(6)
MEAN, COV = np.array([1.0, -3, 4]), np.array([[4.0, 2, -2], [2, 5, -5], [-2, -5, 8]])
PRIOR = gf.Gaussian({"beta": MEAN}, COV)
TIMES = np.array([0, 3, 1, 1.5, 7, 4])
DRIFT = 0.25 * np.exp(-abs(TIMES[:, None] - TIMES) / 2)
SOME_EXACT = np.array([0.1, 0, 0.3, 0.2, 0, 1])
SINGULAR = (lambda root: root @ root.T)(RNG.standard_normal((6, 4)))
NOISES = [
    (0.3, 0.09 * np.eye(6)),
    (SOME_EXACT, np.diag(SOME_EXACT**2)),
    (gf.noise.Correlated(DRIFT), DRIFT),
    (gf.noise.Correlated(SINGULAR), SINGULAR),
    (gf.noise.Autocorrelated(0.5, 2, TIMES), DRIFT),
]


def test_one_reading_at_a_time():
    belief = prior = gf.Gaussian({"z": 0}, std={"z": 1})
    sensor = gf.LinearModel({"d": {"z": 0.5}}, noise={"d": 0.1**0.5})
    assert_allclose((prior >> sensor).cov, [[1, 0.5], [0.5, 0.35]])
    first = (prior * (sensor | {"d": 1})).infer()
    assert round(first.log_evidence, 6) == -1.822599
    assert (first.backend, first.ess, first.evaluations) == ("exact", np.inf, 0)
    readings, total = [1, 0.8, 1.3, 0.9, 1.1], 0
    for reading in readings:
        result = (belief * (sensor | {"d": reading})).infer()
        belief, total = result.gaussian, total + result.log_evidence
    assert_allclose(belief.cov, [[1 / 13.5]])
    assert_matches((prior * (sensor | {"d": readings})).infer(), (belief.mean, belief.cov, total))


@pytest.mark.parametrize(("noise", "noise_cov"), NOISES)
@pytest.mark.parametrize("missing", [[], [0, 4]])
def test_each_kind_of_noise(noise, noise_cov, missing):
    model = gf.LinearModel({"y": {"beta": X}}, offset={"y": 2.0}, noise={"y": noise})
    data = Y.copy()
    data[missing] = np.nan
    truth = bayes(MEAN, COV, X, noise_cov, data - 2)
    assert_matches((PRIOR * (model | {"y": data})).infer(), truth)
    joint = PRIOR >> model
    assert_allclose(joint["y"].cov, X @ COV @ X.T + noise_cov, atol=1e-12)
    given = joint | {"y": data}
    assert_allclose(given.mean["beta"], truth[0], atol=1e-10)
    assert_allclose(given["beta"].cov, truth[1], atol=1e-10)


@pytest.mark.parametrize(("rows", "width"), [(700, 4), (5, 80), (150, 60)])
def test_tall_and_wide(rows, width):
    rng = np.random.default_rng(1)
    weights, data = rng.standard_normal((rows, width)), rng.standard_normal(rows)
    data[::7], stds = np.nan, rng.uniform(0.5, 2, rows)
    prior = gf.Gaussian({"beta": np.ones(width)}, std={"beta": 2})
    model = gf.LinearModel({"y": {"beta": weights}}, noise={"y": stds})
    truth = bayes(np.ones(width), 4 * np.eye(width), weights, np.diag(stds**2), data)
    assert_matches((prior * (model | {"y": data})).infer(), truth)


def test_no_readings_leave_the_prior():
    model = gf.LinearModel({"y": {"beta": X}}, noise={"y": 1})
    assert_matches((PRIOR * (model | {"y": np.full(6, np.nan)})).infer(), (MEAN, COV, 0))


def test_products_of_likelihoods_and_unused_variables():
    prior = gf.Gaussian(dict(zip("abc", MEAN, strict=True)), COV, units={"c": "g"})
    line = gf.LinearModel({"y": {"c": X[:, 0], "a": 1.0}, "unread": {"b": 1}}, noise={"y": 0.3})
    exact = gf.LinearModel({"total": {"a": 1, "c": 1}})
    weights = np.vstack([np.column_stack([np.ones(6), np.zeros(6), X[:, 0]]), [1, 0, 1]])
    truth = bayes(MEAN, COV, weights, np.diag([0.09] * 6 + [0]), np.append(Y, 2))
    first, second = line | {"y": Y}, exact | {"total": 2}
    for posterior in (prior * (first * second), prior * second * first):
        assert_matches(posterior.infer(), truth)
    assert posterior.infer().units == {"c": "g"}


def test_scipy_normals_and_fixed_noise_are_exact_too():
    prior = gf.Prior({"sigma": 0.3, "beta": stats.norm(MEAN, 2)}, units={"beta": "m"})
    model = gf.LinearModel({"y": {"beta": X}}, noise={"y": "sigma"})
    mean, cov, log_evidence = bayes(MEAN, 4 * np.eye(3), X, 0.09 * np.eye(6), Y)
    result = (prior * (model | pd.DataFrame({"y": Y, "other": "text"}))).infer()
    assert (result.backend, result.units) == ("exact", {"beta": "m"})
    assert_matches(result, (np.append(0.3, mean), linalg.block_diag(0, cov), log_evidence))
    assert_allclose(result.predict(model).cov, X @ cov @ X.T + 0.09 * np.eye(6), atol=1e-12)


def test_shapes():
    g = gf.Gaussian({"v": [1, 2], "W": [[1, 2], [3, 4]], "s": 10}, std={"v": 1, "W": 1, "s": 1})
    model = gf.LinearModel(
        {
            "each": {"v": 2.0, "s": 1.0},
            "dot": {"v": [3, 4]},
            "trace": {"W": np.eye(2)},
            "grid": {"v": np.ones((3, 2, 2)), "s": [0, 1]},
            "copies": {"s": 1},
            "constant": {},
        },
        offset={"each": [0, 100], "constant": 7},
        noise={"copies": [1, 2, 3]},
    )
    truth = {
        "each": [12, 114],
        "dot": 11,
        "trace": 5,
        "grid": [[3, 13]] * 3,
        "copies": [10] * 3,
        "constant": 7,
    }
    assert (g >> model)[model.outputs].mean == truth
    batch = model._evaluate(
        {name: np.array([value] * 2) for name, value in g.mean.items()}, 2, None
    )
    assert {name: values[1].tolist() for name, values in batch.items()} == truth


def test_replicates():
    model = gf.LinearModel({"y": {"beta": X[:2]}}, noise={"y": [0.1, 0.2]})
    truth = bayes(MEAN, COV, np.tile(X[:2], (3, 1)), np.diag([0.01, 0.04] * 3), Y)
    assert_matches((PRIOR * (model | {"y": Y.reshape(3, 2)})).infer(), truth)


def test_bind_and_rename():
    model = gf.LinearModel({"y": {"b": X, "c": X, "shift": 2.0}}, noise={"y": "sigma"})
    ready = model.bind(shift=1.5, sigma=0.3).rename(b="beta", c="beta")
    assert (model.inputs, ready.inputs) == (("b", "c", "shift", "sigma"), ("beta",))
    truth = bayes(MEAN, COV, 2 * X, 0.09 * np.eye(6), Y - 3)
    assert_matches((PRIOR * (ready | {"y": Y})).infer(), truth)


def test_predictions_are_exact_and_need_no_square_matrix():
    result = (PRIOR * (gf.LinearModel({"y": {"beta": X}}, noise={"y": 0.3}) | {"y": Y})).infer()
    grid = np.tile(X, (50_000, 1))
    model = gf.LinearModel({"y": {"beta": grid}}, offset={"y": 1}, noise={"y": 0.3})
    variance = np.einsum("ij,jk,ik->i", grid, result.cov, grid)
    for noise in (False, True):
        forecast = result.predict(model, noise=noise)
        assert_allclose(forecast.mean, grid @ result.mean["beta"] + 1)
        assert_allclose(forecast.std, np.sqrt(variance + 0.09 * noise))
        assert forecast.ess == np.inf


def test_a_forecast_follows_on_from_autocorrelated_residuals():
    model = gf.LinearModel({"y": {"beta": X}}, noise={"y": gf.noise.Autocorrelated(0.5, 2, TIMES)})
    data = {"y": np.where(TIMES < 3.5, Y, np.nan)}
    forecast, truth = (PRIOR * (model | data)).infer().predict(model), (PRIOR >> model) | data
    assert_allclose(forecast.mean, truth.mean["y"])
    assert_allclose(forecast.cov, truth["y"].cov, atol=1e-12)


def test_models_and_results_are_values():
    weights, data = X.copy(), Y.copy()
    model = gf.LinearModel({"y": {"beta": weights}}, noise={"y": 0.3})
    posterior = PRIOR * (model | {"y": data})
    before = posterior.infer()
    weights[:], data[:] = 0, 0
    assert posterior.infer() == before == pickle.loads(pickle.dumps(before))
    assert pickle.loads(pickle.dumps(model)) == model
    assert not model.weights["y"]["beta"].flags.writeable


@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 8), st.booleans())
def test_route_order_and_units_change_nothing(seed, width, rows, singular):
    rng = np.random.default_rng(seed)
    root = rng.standard_normal((width, max(1, width - singular)))
    mean, weights = rng.standard_normal(width), rng.standard_normal((rows, width))
    stds, data = rng.uniform(0.1, 1, rows), rng.standard_normal(rows)
    stds[0] *= rng.integers(2)
    truth = bayes(mean, root @ root.T, weights, np.diag(stds**2), data)

    inner, outer = 10 ** rng.uniform(-9, 9, width), 10 ** rng.uniform(-9, 9, rows)
    prior = gf.Gaussian({"x": mean * inner}, root @ root.T * np.outer(inner, inner))
    names = [f"y{row}" for row in range(rows)]
    model = gf.LinearModel(
        {name: {"x": weights[row] * outer[row] / inner} for row, name in enumerate(names)},
        noise=dict(zip(names, stds * outer, strict=True)),
    )
    readings = dict(zip(names, data * outer, strict=True))
    batch = (prior * (model | readings)).infer()
    belief, joint, total = prior, prior >> model, 0
    for name in rng.permutation(names).tolist():
        result = (belief * (model | {name: readings[name]})).infer()
        belief, joint, total = (
            result.gaussian,
            joint | {name: readings[name]},
            total + result.log_evidence,
        )
    for answer in (batch, belief, joint, (prior >> model) | readings):
        assert_allclose(answer.mean["x"] / inner, truth[0], atol=1e-8)
        assert_allclose(answer.cov / np.outer(inner, inner), truth[1], atol=1e-8)
    assert_allclose([total, batch.log_evidence], truth[2] - np.log(outer).sum(), rtol=1e-8)

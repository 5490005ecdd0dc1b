"""Updates where the Kalman formulas and the normal equations fail."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gaussframe as gf
from tests.gaussian.hard import digits, hard_cases


def regression(prior, weights, stds, data):
    return (
        prior * (gf.LinearModel({"y": {"x": weights}}, noise={"y": stds}) | {"y": data})
    ).infer()


def as_a_batch(prior, weights, stds, data):
    result = regression(prior, weights, stds, data)
    return result, result.log_evidence


def one_at_a_time(prior, *columns):
    total = 0
    for row in zip(*columns, strict=True):
        result = regression(prior, *row)
        prior, total = result.gaussian, total + result.log_evidence
    return prior, total


def backwards(prior, *columns):
    return one_at_a_time(prior, *(column[::-1] for column in columns))


def through_the_joint(prior, weights, stds, data):
    return (prior >> gf.LinearModel({"y": {"x": weights}}, noise={"y": stds})) | {"y": data}, None


def vague(size, std=1e18):
    return gf.Gaussian({"x": np.zeros(size)}, std={"x": std})


ROUTES = [as_a_batch, one_at_a_time, backwards, through_the_joint]


@pytest.mark.parametrize("route", ROUTES)
def test_hard_cases(cases, route):
    for title, case in hard_cases(cases, "update").items():
        prior = gf.Gaussian({"x": case["prior_mean"]}, std={"x": case["prior_sd"]})
        found, log_evidence = route(prior, case["A"], case["noise_sd"], case["y"])
        truth = case["expect"]
        score = digits(found.mean, found.std, truth["mean"], truth["sd"], case["prior_sd"])
        assert score >= case["min_digits"], title
        if log_evidence is not None:
            # Each reading's share can be no better than its prediction, whose terms are rounded.
            terms = np.abs(case["A"]) @ np.abs(truth["mean"])
            rounding = np.spacing(terms) / np.where(case["noise_sd"], case["noise_sd"], np.inf)
            allowed = 10.0 ** -min(case["min_digits"], 9) * abs(log_evidence) + rounding.sum()
            assert abs(log_evidence - truth["log_evidence"]) < allowed, title


@pytest.mark.parametrize("route", ROUTES)
def test_nist_regressions(cases, route):
    paths = sorted((cases / "nist" / "linear").glob("*.json"))
    assert len(paths) == 11
    for path in paths:
        case = json.loads(path.read_text())
        truth, x = case["certified"], np.array(case["x"], float)
        if x.ndim > 1:
            design = np.column_stack([np.ones(len(x)), x])
        else:
            design = x[:, None] ** (np.arange(len(truth["b"])) + path.stem.startswith("NoInt"))
        stds = np.full(len(x), truth["residual_sd"] or 1.0)
        found, _ = route(vague(design.shape[1]), design, stds, case["y"])
        assert_allclose(found.mean, truth["b"], rtol=1e-5, err_msg=path.stem)
        if truth["residual_sd"]:
            assert_allclose(found.std, truth["sd"], rtol=1e-5, err_msg=path.stem)


def test_a_thousand_precise_readings_under_a_vague_prior():
    data = 3 + 1e-5 * np.random.default_rng(0).standard_normal(1000)
    found, _ = one_at_a_time(vague(1, 1e5), np.ones((1000, 1)), np.full(1000, 1e-5), data)
    assert_allclose([found.mean["x"], found.std["x"]], [[data.mean()], [1e-5 / 1000**0.5]], 1e-12)


def test_one_stiff_row_among_thousands():
    rng = np.random.default_rng(0)
    weights, data, stds = rng.standard_normal((3000, 4)), rng.standard_normal(3000), np.ones(3000)
    stds[1500], weights[1500, 0] = 1e-14, 0
    stiff = regression(vague(4, 10), weights, stds, data)
    stds[1500] = 0
    exact = regression(vague(4, 10), weights, stds, data)
    assert_allclose(stiff.mean, exact.mean, rtol=1e-11)
    assert_allclose(stiff.std, exact.std, rtol=1e-11)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("rows", [12, 300])
def test_collinear_columns_under_a_vague_prior(route, rows):
    rng = np.random.default_rng(0)
    groups, slope = np.eye(3)[np.arange(rows) % 3], rng.standard_normal(rows)
    design, data = np.column_stack([slope, groups, np.ones(rows)]), rng.standard_normal(rows)
    found, _ = route(vague(5), design, np.ones(rows), data)
    inverse = np.linalg.pinv(design, rtol=1e-10)
    assert_allclose(design @ found.mean["x"], design @ inverse @ data, atol=1e-10)
    assert_allclose(found.std, [np.linalg.norm(inverse[0])] + [0.5e18] * 4, rtol=1e-9)
    joint = getattr(found, "gaussian", found) >> gf.LinearModel({"fit": {"x": design[0]}})
    mean, std = joint.mean["fit"], np.linalg.norm(design[0] @ inverse)
    assert_allclose(joint.std["fit"], std, rtol=1e-9)
    assert_allclose(joint.probability({"fit": gf.Above(mean + std)}), 0.158655, rtol=1e-5)


@pytest.mark.parametrize("route", ROUTES)
def test_many_exact_readings_that_nearly_coincide(route):
    design = np.linspace(0, 1, 200)[:, None] ** np.arange(9)
    truth = np.random.default_rng(0).standard_normal(9)
    found, _ = route(vague(9, 10), design, np.zeros(200), design @ truth)
    assert_allclose(found.mean, truth, atol=1e-7)


def test_correlated_noise_under_a_vague_prior():
    noise = gf.noise.Correlated(1e-12 * np.array([[1, 0.5], [0.5, 1]]))
    for route in (as_a_batch, through_the_joint):
        found, _ = route(vague(1, 1e12), np.ones((2, 1)), noise, [1, 1 + 2e-6])
        assert_allclose([found.mean["x"], found.std["x"]], [[1 + 1e-6], [0.75**0.5 * 1e-6]], 1e-11)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("std", [1, 1e18])
def test_exact_readings_must_agree_however_vague_the_prior(route, std):
    found, _ = route(vague(1, std), [[1], [3]], [0, 0], [0.1, 0.3])
    assert_allclose([found.mean["x"], found.std["x"]], [[0.1], [0]], rtol=1e-14)
    with pytest.raises(gf.ContradictionError, match="'y"):
        route(vague(1, std), [[1], [3]], [0, 0], [0.1, 0.3001])

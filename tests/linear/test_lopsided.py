"""Vague and sharp variables side by side, with exact and noisy readings, by every route."""

import functools
import operator
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gaussframe as gf
from tests.gaussian.hard import digits
from tests.linear import rational
from tests.linear.test_hard_updates import ROUTES, as_a_batch, regression, vague


def element_by_element(prior, weights, stds, data):
    joint = prior >> gf.LinearModel({"y": {"x": weights}}, noise={"y": stds})
    readings = [{f"y[{i}]": value} for i, value in enumerate(data)]
    return functools.reduce(operator.or_, readings, joint)["x"], None


def joint_by_joint(prior, *columns):
    for weights, std, value in zip(*columns, strict=True):
        prior = (prior >> gf.LinearModel({"y": {"x": weights}}, noise={"y": std})) | {"y": value}
    return prior, None


def as_measured(prior, weights, stds, data):
    joint = prior >> gf.LinearModel({"y": {"x": weights}})
    return (joint | {"y": gf.Measured(data, stds)})["x"], None


def through_exact_outputs(prior, weights, stds, data):
    joint = prior >> gf.LinearModel({"true": {"x": weights}})
    sensor = gf.LinearModel({"y": {"true": 1.0}}, noise={"y": stds})
    result = (joint * (sensor | {"y": data})).infer()
    return result.gaussian["x"], result.log_evidence


def through_two_models(prior, weights, stds, data):
    joint = prior >> gf.LinearModel({"true": {"x": weights}}, offset={"true": 2.0})
    sensor = gf.LinearModel({"y": {"true": 1.0}}, offset={"y": -2.0}, noise={"y": stds})
    return ((joint >> sensor) | {"y": data})["x"], None


EVERY_ROUTE = [
    *ROUTES,
    element_by_element,
    joint_by_joint,
    as_measured,
    through_exact_outputs,
    through_two_models,
]


@functools.cache
def lopsided(seed):
    """A problem whose answer is insensitive to rounding in its input, and that answer."""
    rng = np.random.default_rng(seed)
    size, count = rng.integers(2, 6), rng.integers(2, 7)
    scales, units = 10.0 ** rng.choice([-3, 0, 0, 8, 18], size), 2.0 ** rng.integers(-40, 40, size)
    corr = np.eye(size) + seed % 2 * 0.4 * (1 - np.eye(size))
    weights = rng.standard_normal((count, size)) * (rng.random((count, size)) < 0.8)
    stds = 10.0 ** rng.choice([-6, 0, 0, 3], count)
    exact = rng.integers(min(size, count))
    stds[:exact], weights[:exact] = 0, rng.standard_normal((exact, size))
    data = weights @ (rng.standard_normal(size) * np.minimum(scales, 1))
    data += stds * rng.standard_normal(count)
    cov = corr * np.outer(scales * units, scales * units)
    problem = np.zeros(size), cov, weights / units, stds, data
    return problem, rational.posterior(*problem)


@pytest.mark.parametrize("route", EVERY_ROUTE)
def test_against_rational_arithmetic(route):
    for seed in range(30):
        (mean, cov, *readings), (means, stds, truth) = lopsided(seed)
        prior = gf.Gaussian({"x": mean}, cov)
        found, log_evidence = route(prior, *readings)
        assert digits(found.mean, found.std, means, stds, prior.std) > 7, seed
        assert log_evidence is None or log_evidence == pytest.approx(truth, abs=1e-6), seed


@pytest.mark.parametrize("size", [2, 200])
def test_a_balance_passes_a_sharp_prior_to_a_vague_variable(size):
    stds = np.append(1e18, np.full(size - 1, 0.5))
    prior = gf.Gaussian({"x": np.ones(size)}, std={"x": stds})
    found = regression(prior, np.ones(size), 0.0, size + 3.0)
    assert_allclose(found.mean, np.append(4, np.ones(size - 1)), rtol=1e-12)
    assert_allclose(found.std, np.append(0.5 * (size - 1) ** 0.5, stds[1:]), rtol=1e-12)


def test_a_balanced_variable_can_then_be_observed():
    prior = gf.Gaussian({"a": 0, "b": 0, "c": 1}, std={"a": 1e18, "b": 1e18, "c": 0.5})
    balanced = (prior >> gf.LinearModel({"total": dict.fromkeys("abc", 1.0)})) | {"total": 10}
    found = balanced | {"a": 3}
    assert_allclose([found.mean, found.std], [[6, 1], [0.5, 0.5]], rtol=1e-12)
    with pytest.raises(gf.ContradictionError, match=r"'b' = 6\.1 contradicts"):
        found | {"c": 1} | {"b": 6.1}


@pytest.mark.parametrize("route", ROUTES[:3])
def test_the_evidence_of_redundant_readings_is_a_density_on_their_subspace(route):
    _, log_evidence = route(vague(1, 2.0), [[3], [4]], [0, 0], [0.6, 0.8])
    assert log_evidence == pytest.approx(-0.005 - np.log(10 * np.sqrt(2 * np.pi)))


def test_a_joint_that_is_only_conditioned_is_never_formed():
    rng = np.random.default_rng(0)
    weights, data = rng.standard_normal((600, 3)), rng.standard_normal(600)
    joint = vague(3, 1.0) >> gf.LinearModel({"y": {"x": weights}}, noise={"y": 0.5})
    found = joint | {"y": data}
    assert "formed" not in vars(joint._normal)
    assert found == as_a_batch(vague(3, 1.0), weights, 0.5, data)[0].gaussian
    assert pickle.loads(pickle.dumps(joint)) == joint


def test_a_joint_that_overflows_is_refused():
    with pytest.raises(gf.InvalidValueError, match="overflow"):
        _ = (vague(1, 1.0) >> gf.LinearModel({"y": {"x": 1e300}})).std

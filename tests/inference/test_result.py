import pickle

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf
from tests.bayes.direct import PriorSampling

T = np.array([0.0, 1.0, 2.5, 3.0])
Y = np.array([0.3, 1.9, 2.0, 3.9])
GRID = np.array([-1.0, 1.5, 3.0, 3.5, 20.0])
PRIOR = gf.Gaussian({"a": 1}, std={"a": 0.5})


def slope(a, t):
    return {"y": a * t}


def line(noise):
    return gf.Model(slope, noise={"y": noise}, vectorized=True).bind(t=T)


def textbook(errors):
    """The mean and covariance at GRID given Y, for errors with this covariance at T and GRID."""
    times = np.concatenate([T, GRID])
    cov = 0.25 * np.outer(times, times) + errors
    gain = np.linalg.solve(cov[:4, :4], cov[:4, 4:]).T
    return GRID + gain @ (Y - T), cov[4:, 4:] - gain @ cov[:4, 4:]


def assert_agrees(prediction, mean, cov):
    std = np.sqrt(np.maximum(cov.diagonal(), 0))
    assert np.all(np.abs(prediction.mean["y"] - mean) <= 0.06 * std + 1e-7)
    assert np.all(np.abs(prediction.cov - cov) <= 0.08 * np.outer(std, std) + 1e-7)


@pytest.fixture(scope="module")
def result():
    return (PRIOR * (line(0.7) | {"y": Y})).infer(PriorSampling())


def test_draws_read_like_the_gaussian_that_they_stand_for(result):
    variance = 1 / (4 + T @ T / 0.49)
    law = stats.norm(variance * (4 + T @ Y / 0.49), variance**0.5)
    low, high = result.interval(0.9)
    assert (low["a"], high["a"]) == pytest.approx(law.interval(0.9), abs=0.01)
    assert result.probability({"a": gf.Above(1.2)}) == pytest.approx(law.sf(1.2), abs=0.02)
    assert result.sample(20_000, rng=1)["a"].std() == pytest.approx(law.std(), rel=0.04)
    assert result.gaussian.mean == result.mean


def test_predictions_are_joint_with_and_without_noise(result):
    model = line(0.7).bind(t=GRID)
    assert_agrees(result.predict(model), *textbook(0.49 * np.eye(9)))
    assert_agrees(result.predict(model, noise=False), *textbook(np.diag([0.49] * 4 + [0] * 5)))
    assert result.predict(model) == result.predict(model) != result.predict(model, rng=1)


def test_a_grid_of_one_time_stays_a_vector(result):
    assert result.predict(line(0.7).bind(t=[4.0])).mean["y"].shape == (1,)
    assert isinstance(result.predict(line(0.7).bind(t=4.0)).mean["y"], float)


@pytest.mark.parametrize("times", [T, "t"])
def test_a_forecast_follows_its_own_runs_residuals(times):
    model = line(gf.noise.Autocorrelated(0.7, 2.0, times))
    result = (PRIOR * (model | {"y": Y})).infer(PriorSampling())
    both = np.concatenate([T, GRID])
    errors = 0.49 * np.exp(-np.abs(both[:, None] - both) / 2)
    assert_agrees(result.predict(model.bind(t=GRID)), *textbook(errors))


def test_a_new_run_does_not_follow_another_runs_residuals():
    def scaled(a, dose, t):
        return {"y": a * t + 0 * dose}

    noise = {"y": gf.noise.Autocorrelated(0.7, 2.0, "t")}
    model = gf.Model(scaled, noise=noise, vectorized=True).bind(t=T, dose=1)
    result = (PRIOR * (model | {"y": Y})).infer(PriorSampling())
    both = np.concatenate([T, GRID])
    errors = 0.49 * np.exp(-np.abs(both[:, None] - both) / 2)
    errors[:4, 4:] = errors[4:, :4] = 0
    assert_agrees(result.predict(model.bind(t=GRID, dose=2)), *textbook(errors))


@pytest.mark.parametrize(
    ("noise", "law"),
    [
        (gf.noise.Normal(0.3, 0.1), stats.norm(4, 0.5)),
        (gf.noise.LogNormal(0.4), stats.lognorm(0.4, scale=4)),
        (gf.noise.StudentT(0.5, 3), stats.t(3, 4, 0.5)),
        (gf.noise.Poisson(), stats.poisson(4)),
        (gf.noise.Correlated([[0.25]]), stats.norm(4, 0.5)),
    ],
)
def test_predicted_readings_follow_their_noise(result, noise, law):
    prediction = result.predict(gf.Model(lambda: {"y": 4.0}, noise={"y": noise}))
    for bound in (3.2, 4.5):
        assert prediction.probability({"y": gf.Below(bound)}) == pytest.approx(
            law.cdf(bound), abs=0.015
        )


def test_derive_carries_the_distribution(result):
    derived = result.derive(lambda a: {"double": 2 * a, "pair": [a, 1]})
    assert derived.mean["double"] == pytest.approx(2 * result.mean["a"])
    assert derived.std["pair"] == pytest.approx([result.std["a"], 0])


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda result: result.derive(lambda A: {"x": A}), "did you mean 'a'"),
        (lambda result: result.derive(lambda a: {"x": np.log(a - 1)}), "'x' is NaN"),
        (lambda result: result.derive(lambda a: a), "by name"),
        (lambda result: result.predict(slope), "derive"),
        (lambda result: result.predict(gf.Model(slope)), "bind"),
        (lambda result: result.interval(95), "0.95"),
    ],
)
def test_a_question_that_has_no_answer_is_refused(result, ask, message):
    with pytest.raises(gf.GaussframeError, match=message):
        ask(result)


def test_a_result_pickles_though_its_model_is_a_lambda():
    result = (PRIOR * gf.Likelihood.from_log(lambda a: -a * a)).infer(PriorSampling())
    assert pickle.loads(pickle.dumps(result)) == result

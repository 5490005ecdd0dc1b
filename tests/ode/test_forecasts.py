"""Forecasts and the choice of a sample, on a process that is linear and so has exact answers."""

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf

PAST, FUTURE = np.array([1.0, 2, 3, 4]), np.array([4.5, 6, 9])
SEEN = np.array([1.2, 1.7, 3.4, 5.0])
DRIFT = gf.noise.Autocorrelated(0.5, 3.0, "times")


def ramp(y, slope):
    return {"y": slope}


def line(noise, **options):
    return gf.ODEModel(ramp, {"y": "start"}, noise={"y": noise}, vectorized=True, **options)


def joint(drift=0.5, white=0.0):
    """The slope, and the readings before and after, as a Gaussian given those before."""
    t = np.concatenate([[0], PAST, FUTURE])
    weights = np.append(1, t[1:])
    errors = drift**2 * np.exp(-np.abs(t[:, None] - t) / 3) + white**2 * np.eye(len(t))
    errors[0] = errors[:, 0] = 0
    mean = {"slope": 1.0, "past": PAST, "y": FUTURE}
    return gf.Gaussian(mean, np.outer(weights, weights) + errors) | {"past": SEEN}


def fit(noise):
    prior = gf.Prior({"slope": stats.norm(1, 1), "start": 0.0})
    return (prior * (line(noise) | {"time": PAST, "y": SEEN})).infer()


@pytest.fixture(scope="module")
def drifting():
    return fit(DRIFT)


@pytest.fixture(scope="module")
def white():
    return fit(0.5)


def test_a_forecast_follows_on_from_the_runs_residuals(drifting):
    found, exact = drifting.predict(line(DRIFT).bind(times=FUTURE)), joint()["y"]
    assert found.mean["y"] == pytest.approx(exact.mean["y"], abs=0.02)
    assert found.cov == pytest.approx(exact.cov, rel=0.05)


def test_so_does_one_with_another_feed_in_the_future(drifting):
    fed = line(DRIFT, events=[(5.0, lambda y: {"y": y + 10})]).bind(times=FUTURE)
    expected = joint().mean["y"] + [0, 10, 10]
    assert drifting.predict(fed).mean["y"] == pytest.approx(expected, abs=0.02)


def test_a_run_with_another_past_has_residuals_of_its_own(drifting):
    found = drifting.predict(line(DRIFT).bind(times=FUTURE, start=1.0))
    assert found.mean["y"] == pytest.approx(1 + drifting.mean["slope"] * FUTURE, abs=0.02)
    assert found.std["y"] == pytest.approx(np.hypot(drifting.std["slope"] * FUTURE, 0.5), rel=0.03)


def test_noise_given_the_models_own_times_follows_them():
    model = line(gf.noise.Autocorrelated(0.5, 3.0, PAST), times=PAST).bind(start=0)
    result = (gf.Prior({"slope": stats.norm(1, 1)}) * (model | {"y": SEEN})).infer()
    found = result.predict(model.bind(times=FUTURE))
    assert found.mean["y"] == pytest.approx(joint().mean["y"], abs=0.02)


def test_residuals_show_a_model_of_the_wrong_shape():
    t = np.linspace(0.2, 6, 30)
    prior = gf.Prior({"slope": stats.norm(1, 1), "start": 0.0})
    errors = np.random.default_rng(0).normal(0, 0.1, 30)
    right, wrong = (
        (prior * (line(0.1) | {"time": t, "y": y + errors})).infer().residuals().notes[0]
        for y in (t, t**2 / 4)
    )
    assert "MISFIT" not in right
    assert "larger than the noise" in wrong
    assert "stretches" in wrong


@pytest.mark.parametrize(("target", "at"), [("slope", None), ("y", 20.0)])
def test_readings_are_ranked_by_the_variance_they_remove(white, target, at):
    table = gf.next_sample(white, line(0.5).bind(times=FUTURE), target, at)
    exact = joint(drift=0, white=0.5)
    assert list(table["time"]) == [9, 6, 4.5]
    assert table["variance_reduction"] == pytest.approx(exact.corr[0, :0:-1] ** 2, abs=0.015)
    left = (exact | {"y[2]": 0}).std["slope"] * (at or 1)
    assert table["std"][0] == pytest.approx(left, rel=0.03)


def test_drift_is_part_of_the_target_and_an_assay_adds_to_it(drifting):
    table = gf.next_sample(drifting, line(DRIFT).bind(times=FUTURE[:2]), "y", 9, noise={"y": 0.4})
    exact = [joint().explain("y[2]", [f"y[{i}]"], noise={"y": 0.4})["gain"][0] for i in (1, 0)]
    assert table["variance_reduction"] == pytest.approx(exact, abs=0.015)


def test_a_reading_counts_though_it_is_uncorrelated_with_the_target():
    prior = gf.Prior({"z": stats.norm()})
    result = (prior * gf.Likelihood.from_log(lambda z: 0 * z)).infer()
    model = gf.Model(lambda z: {"y": z, "size": np.abs(z), "idle": 0 * z}, {"y": 0.01, "idle": 1})
    table = gf.next_sample(result, model, "size")
    assert list(table["output"]) == ["y", "idle"]
    assert table["variance_reduction"] == pytest.approx([1, 0], abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"target": "y"}, "give its time with at="),
        ({"target": "slop"}, "did you mean 'slope'"),
        ({"target": "slope", "at": 3}, "unknown output"),
        ({"target": "start"}, "known exactly"),
        ({"target": "y", "at": [3, 4]}, "one time"),
        ({"target": "slope", "noise": {"Y": 1}}, "did you mean 'y'"),
    ],
)
def test_a_bad_question_is_explained(white, arguments, message):
    with pytest.raises(gf.GaussframeError, match=message):
        gf.next_sample(white, line(0.5).bind(times=FUTURE), **arguments)


def test_simulated_readings_have_the_models_noise():
    draws = gf.Prior({"slope": 2.0, "start": 1.0, "sigma": 0.3}).sample(2000)
    found = line("sigma").bind(times=[1, 2]).simulate(draws, noise=True)["y"]
    assert found.mean(axis=0) == pytest.approx([3, 5], abs=0.03)
    assert found.std(axis=0) == pytest.approx([0.3, 0.3], rel=0.06)

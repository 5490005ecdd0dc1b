"""The titer example, priors, detection limits, and a calibration on simulated data."""

import gaussframe_bioprocess as bp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gaussframe as gf


def test_the_titer_example():
    given = bp.cho_titer() | {"VCD": 20, "Glucose": 5, "pH": 7.1, "Temp": 35}
    assert (given.mean["Titer"], given.std["Titer"]) == pytest.approx((5.3731, 0.2726), abs=1e-4)


def test_priors_have_the_stated_intervals_and_units():
    prior = bp.default_prior(bp.culture(kinetics=bp.crowded_monod, times=[1]))
    grounds = bp.prior_grounds().to_frame().set_index("variable")
    low, high = prior.interval(0.95)
    for name in prior.names:
        assert [low[name], high[name]] == pytest.approx(list(grounds.loc[name, ["low", "high"]]))
        assert prior.units.get(name, "") == grounds.unit[name]


def test_renamed_inputs_keep_their_default_and_any_may_be_replaced():
    prior = bp.default_prior(bp.logistic([1]).rename(VCD_0="VCD_0_A"), capacity=20)
    assert prior.quantile(0.025)["VCD_0_A"] == pytest.approx(0.1)
    assert prior.mean["capacity"] == 20


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: bp.default_prior(bp.logistic([1]), mu=1), "'mu' is not an input"),
        (lambda: bp.default_prior(bp.logistic([1]).rename(mu_max="r")), "no default prior"),
        (lambda: bp.detection_limit(["n.d."], 1), "'n.d.'"),
    ],
)
def test_slips_are_explained(slip, message):
    with pytest.raises(gf.GaussframeError, match=message):
        slip()


def test_a_reading_under_the_limit_counts_as_a_probability():
    model = bp.logistic(noise={"VCD": 0.2}).bind(times=[0, 0, 0], mu_max=1, capacity=10)
    readings = bp.detection_limit(pd.Series([0.0, "<0.3", None]), 0.5)
    result = (gf.Prior({"VCD_0": stats.uniform(0.1, 1)}) * (model | {"VCD": readings})).infer()
    level = stats.uniform(0.1, 1)
    exact = level.expect(lambda x: stats.norm.cdf(0.5, x, 0.2) * stats.norm.cdf(0.3, x, 0.2))
    assert result.log_evidence == pytest.approx(np.log(exact), abs=1e-3)


def test_two_simulated_runs_give_back_their_kinetics():
    known = {"K_glucose": 0.5, "K_lactate": 40, "k_death": 0.05, "maintenance": 0.1, "alpha": 3}
    known |= {"Y_lactate": 1.2, "glucose_0": 25}
    truth = {"mu_max": 0.7, "Y_cells": 0.5, "beta": 10, "VCD_0_A": 0.3, "VCD_0_B": 0.5}
    noise = {"VCD": gf.noise.LogNormal(0.05), "glucose": 0.5, "titer": 5}
    likelihoods = []
    for seed, (name, days) in enumerate({"A": [3], "B": [2, 4]}.items()):
        feed = bp.Bolus(days, 0.05, {"glucose": 400})
        run = bp.culture({"VCD": f"VCD_0_{name}", "volume": 2}, feed, noise=noise)
        run = run.bind(times=np.arange(1, 6), **known)
        readings = run.simulate({name: truth[name] for name in run.inputs}, noise=True, rng=seed)
        likelihoods.append(run | {output: readings[output] for output in noise})
    likelihood = likelihoods[0] * likelihoods[1]
    result = (bp.default_prior(likelihood) * likelihood).infer()
    for name, value in truth.items():
        assert abs(result.mean[name] - value) < 3.5 * result.std[name] < 0.3 * value

"""The core's checks of Markov chains, on series whose autocorrelation is known."""

import numpy as np
import pytest
from scipy import signal, stats

import gaussframe as gf

PRIOR = gf.Prior({"x": stats.norm(np.zeros(2))})


def autoregression(chains, draws, memory=0.0):
    """Stationary chains, each worth ``draws * (1 - memory) / (1 + memory)`` independent draws."""
    noise = np.random.default_rng(0).standard_normal((chains, draws, 2))
    noise[:, 1:] *= np.sqrt(1 - memory**2)
    return signal.lfilter([1], [1, -memory], noise, axis=1)


def judge(points, ess=100, prior=PRIOR, **kinds):
    return gf.Chains(points, **kinds).judge(prior, ess)


@pytest.mark.parametrize(("chains", "ensemble"), [(1, False), (4, False), (40, True)])
def test_ess_is_that_of_the_autocorrelation(chains, ensemble):
    points = autoregression(chains, 20_000 // chains, 0.8)
    verdict = judge(points, ensemble=ensemble)
    assert verdict.fault is None
    assert verdict.ess == pytest.approx(20_000 / 9, rel=0.2)
    assert "of the 5,000 wanted" in judge(points, 5000, ensemble=ensemble).fault


def test_units_do_not_matter():
    points = autoregression(4, 500, 0.5)
    assert judge(points * [1e-150, 1e150]) == judge(points)


def test_a_fixed_variable_is_not_stuck():
    points = autoregression(4, 500) * [1, 0]
    assert judge(points, prior=gf.Prior({"a": stats.norm(), "b": 0.0})).fault is None


@pytest.mark.parametrize("ensemble", [False, True])
@pytest.mark.parametrize(("scale", "shift"), [(0, 0), (1, 50)])
def test_one_stuck_or_stranded_chain_fails(ensemble, scale, shift):
    points = autoregression(100, 200)
    points[7, :, 1] = scale * points[7, :, 1] + shift
    assert "1 of its 100 chains were stuck" in judge(points, ensemble=ensemble).fault


@pytest.mark.parametrize("ensemble", [False, True])
@pytest.mark.parametrize("change", [lambda x: x + 1, lambda x: 4 * x])
def test_chains_that_disagree_fail(ensemble, change):
    points = autoregression(8, 1000)
    points[:2] = change(points[:2])
    assert judge(points, 1000, ensemble=ensemble).fault


def test_many_short_walkers_fail_though_their_ess_is_large():
    verdict = judge(autoregression(200, 100, 0.8), ensemble=True)
    assert verdict.ess > 1000
    assert "autocorrelation times long" in verdict.fault


def test_copies_of_one_chain_do_not_add_up():
    assert judge(np.tile(autoregression(1, 200), (40, 1, 1)), 1000, ensemble=True).fault


def test_divergences_fail():
    assert judge(autoregression(4, 500), divergences=3).fault == "3 of its steps diverged"


def test_short_chains_fail():
    assert "too short" in judge(autoregression(1000, 5)).fault


@pytest.mark.parametrize("points", [np.zeros((50, 2)), np.zeros((2, 50, 3)), [[[0, np.nan]]]])
def test_malformed_chains_are_the_plugins_fault(points):
    with pytest.raises(gf.PluginError):
        judge(points)

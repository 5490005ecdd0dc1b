"""Each move leaves its target invariant, and the bridge's error is honest."""

from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from gaussframe.backends import emcee, smc
from gaussframe.backends.mcmc.bridge import bridge
from gaussframe.backends.mcmc.guide import Guide, Patch, defence
from gaussframe.backends.mcmc.kernel import Kernel, State

DIM, CHAINS = 5, 3000


def poor_kernel(precision=1.0, power=1.0):
    """For a round Gaussian, with a lopsided guide that any error in a Hastings ratio would show."""
    rng = np.random.default_rng(0)
    problem = SimpleNamespace(log_density=lambda z: -precision * np.sum(z**2, axis=1) / 2)
    factors = np.eye(DIM) * np.reshape([0.7, 1.2], (2, 1, 1))
    patch = Patch.haloed(np.outer([0.4, -0.2], np.ones(DIM)), factors, np.array([0.7, 0.3]))
    z = rng.standard_normal((CHAINS, DIM)) / np.sqrt(1 + power * (precision - 1))
    kernel = Kernel(problem, Guide.defended([1], [patch], defence([], [], z)), 0.6, rng, power)
    kernel.jump_share = 0.5
    return kernel, State(z, problem.log_density(z))


def require_gaussian(walk, start, variance):
    *_, end = islice(walk, 25)
    assert np.mean((end.z != start.z).all(axis=1)) > 0.8
    assert end.z.var() == pytest.approx(variance, rel=0.04)
    assert stats.kstest(end.z.ravel() / np.sqrt(variance), "norm").pvalue > 1e-3


@pytest.mark.parametrize("which", range(3))
def test_each_of_emcees_moves(which, monkeypatch):
    kernel, start = poor_kernel()
    move = emcee.schedule(kernel)[which][0]
    monkeypatch.setattr(emcee, "schedule", lambda kernel: move)
    require_gaussian(emcee.walk(kernel, start), start, 1)


@pytest.mark.parametrize("jump_share", [0, 0.5, 1])
def test_tempered_steps(jump_share):
    kernel, start = poor_kernel(precision=5, power=0.1)
    kernel.jump_share = jump_share
    require_gaussian(kernel.walk(start), start, 1 / 1.4)


def test_bridge_error_covers_chains_that_jumped_to_its_draws():
    scores = []
    kernel, start = poor_kernel()
    states = list(islice(kernel.walk(start), 20))
    along = np.array([s.values - kernel.guide.log_density(s.z) for s in states])
    for group in np.split(np.arange(CHAINS), 60):
        found, error = bridge(along[:, group], np.array(kernel.log_weights)[:, group].ravel())
        scores.append((found - DIM / 2 * np.log(2 * np.pi)) / error)
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.2


@pytest.mark.parametrize("draws", [-np.inf, -40.0])
def test_bridge_without_overlap_has_no_finite_error(draws):
    assert bridge(np.zeros((10, 10)), np.full(100, draws))[1] == np.inf


@pytest.mark.parametrize("scale", [10.0, 1e8, 1e200])
def test_a_rise_in_power_keeps_its_share_of_the_particles(scale):
    log_likelihood = -scale * np.random.default_rng(0).chisquare(3, 1000)
    weights = np.exp(smc.next_rise(log_likelihood, 1) * log_likelihood)
    assert weights.sum() ** 2 / (weights @ weights) == pytest.approx(1000 * smc.KEPT, rel=0.01)

"""The probe must see what a sample's own weights cannot."""

import numpy as np
import pytest

import gaussframe as gf
from gaussframe.backends.importance.adaptation import reinforce
from gaussframe.backends.importance.mixture import Mixture
from gaussframe.backends.importance.probe import probe
from gaussframe.backends.importance.proposal import Chart, Proposal
from gaussframe.backends.importance.sample import Sample
from gaussframe.inference.execution.evaluator import Evaluator
from tests.problems.case import log_normal, total

WIDTH = 1e-3


def sample_of(log_likelihood, rng):
    """Draws of a round proposal, which fits the posterior near its top."""
    prior = gf.Prior.of(gf.Gaussian({"x": np.zeros(2)}, np.eye(2)))
    terms = gf.Likelihood.from_log(log_likelihood, vectorized=True).terms
    mixture = Mixture(np.ones(1), np.zeros((1, 2)), WIDTH * np.eye(2)[None])
    proposal = Proposal(np.ones(1), (Chart((), mixture),))
    sample = Sample(gf.Problem(prior, terms, Evaluator(10**5)), proposal, np.inf, rng)
    sample.extend(1500)
    return sample


def round_peak(x):
    return total(log_normal(x, 0, WIDTH))


def peak_with_a_ridge(x):
    """A tenth of the mass lies on a ridge, a hundred times as long as the peak is wide."""
    ridge = total(log_normal(x, 0, WIDTH * np.array([100, 0.3])))
    return np.logaddexp(np.log(0.9) + round_peak(x), np.log(0.1) + ridge)


@pytest.mark.parametrize("seed", range(3))
def test_it_passes_a_proposal_that_covers_the_posterior(seed):
    rng = np.random.default_rng(seed)
    sample = sample_of(round_peak, rng)
    assert sample.log_evidence == pytest.approx(-np.log(2 * np.pi), abs=0.01)
    assert probe([sample], 32, 10, rng).missed == 0


@pytest.mark.parametrize("seed", range(3))
def test_it_finds_a_ridge_that_the_draws_missed_and_the_proposal_then_covers_it(seed):
    rng = np.random.default_rng(seed)
    sample = sample_of(peak_with_a_ridge, rng)
    assert sample.log_evidence < -np.log(2 * np.pi) - 0.05
    findings = probe([sample], 32, 10, rng)
    assert findings.missed > 2e-4
    assert np.all(np.abs(findings.places[:, 0]) > 4 * WIDTH)
    before, after = sample.proposal, reinforce(sample.proposal, findings.places)
    assert np.all(after.log_density(findings.places) > before.log_density(findings.places) + 2)

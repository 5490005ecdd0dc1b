"""The whole backend, through ``infer``. The sweep over many seeds is ``bench_default``."""

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf
from tests.benchmarks.bench_default import run
from tests.problems import calibrations, hard, posteriordb, simple
from tests.problems.case import log_normal, total

SLOW = ("centred", "Neal", "20 against")


def posterior(log_likelihood, **priors):
    return gf.Prior(priors) * gf.Likelihood.from_log(log_likelihood, vectorized=True)


@pytest.mark.parametrize("name", [name for name in hard.TUNED if not name.startswith(SLOW)])
def test_it_is_right_on_hard_posteriors(name):
    outcome = run(hard.TUNED[name](), False, 0, "importance")
    assert outcome.verdict == "right", outcome.reason


def test_it_calibrates_an_oscillator_whose_solver_is_rough_and_often_fails():
    case = calibrations.load("predation, 8-D")
    result = case.posterior().infer()
    assert case.faults(result) == []
    assert result.failures > 100


def test_it_is_right_and_thrifty_on_posteriordb_as_bare_densities(cases):
    runs = [run(posteriordb.load(cases, name), True, 0, "auto") for name in posteriordb.MODELS]
    assert [outcome.reason for outcome in runs if outcome.verdict != "right"] == []
    evaluations = [outcome.evaluations for outcome in runs]
    assert stats.gmean(evaluations) < 6000
    assert max(evaluations) < 50_000


def test_it_is_the_default_and_its_batches_keep_sixteen_workers_busy():
    outcome = run(simple.logistic(), False, 0, "auto")
    assert (outcome.verdict, outcome.backend) == ("right", "importance")
    assert outcome.speedup > 13


def test_the_seed_decides_the_answer():
    first, again, other = (
        simple.quartic().posterior().infer("importance", rng=s) for s in (1, 1, 2)
    )
    assert first.mean == again.mean != other.mean


def test_the_error_of_the_evidence_is_not_understated():
    case = simple.quartic()
    results = [case.posterior().infer("importance", rng=seed) for seed in range(8)]
    scores = [(r.log_evidence - case.log_evidence) / r.log_evidence_error for r in results]
    assert np.mean(np.square(scores)) < 1.5


def test_a_larger_ess_is_reached():
    result = simple.quartic().posterior().infer("importance", ess=30_000)
    assert result.ess >= 30_000
    assert result.std["z1"] == pytest.approx(0.950086878194592, rel=0.005)


def test_the_model_never_sees_values_that_the_prior_rules_out():
    def log_likelihood(x, idle):
        assert np.abs(idle).max() < 12
        return total(log_normal(x, 1, 0.1))

    question = posterior(log_likelihood, x=stats.norm(), idle=stats.norm(np.zeros(4)))
    assert question.infer("importance", ess=10_000).std["idle"] == pytest.approx(1, rel=0.03)


@pytest.mark.parametrize("budget", [1, 100, 1500])
def test_a_small_budget_is_kept_and_refused(budget):
    with pytest.raises(gf.ConvergenceError, match="Raise max_evaluations") as caught:
        simple.logistic().posterior().infer("importance", max_evaluations=budget)
    assert caught.value.result is None or caught.value.result.evaluations <= budget


def test_it_gives_up_early_where_no_proposal_can_fit():
    def static(x):
        return total(log_normal(x, 0, 0.3)) + 4 * stats.norm.ppf(total(1e7 * x) % 1)

    with pytest.raises(gf.ConvergenceError, match="draws were worth") as caught:
        posterior(static, x=stats.norm(np.zeros(2))).infer("importance")
    assert caught.value.result.evaluations < 100_000


def test_too_many_parameters_are_refused():
    with pytest.raises(gf.InvalidValueError, match="from 1 to 100 free parameters, not 101"):
        posterior(lambda x: -total(x**4), x=stats.norm(np.zeros(101))).infer("importance")

"""The emcee and smc backends against posteriors with known answers."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf
from tests.problems import hard, simple
from tests.problems.case import Case, log_normal, total

each_sampler = pytest.mark.parametrize("backend", ["emcee", "smc"])
X = np.linspace(0, 1, 12)
Y = 1 + 2 * X + np.random.default_rng(0).normal(0, 0.3, len(X))


def line():
    prior = gf.Gaussian({"slope": 0.0, "intercept": 0.0}, std={"slope": 5.0, "intercept": 5.0})
    model = gf.LinearModel({"y": {"slope": X, "intercept": 1.0}}, noise={"y": 0.3})
    return prior * (model | {"y": Y})


def solve(case, backend, **options):
    result = case.posterior().infer(backend, **options)
    assert case.faults(result) == []
    assert result.backend == backend
    assert result.ess >= options.get("ess", 1000)
    return result


@each_sampler
def test_quartic(backend):
    result = solve(simple.quartic(), backend)
    assert result.probability({"z1": gf.Above(0.5)}) == pytest.approx(0.3365167, abs=0.05)
    assert result.log_evidence == pytest.approx(-1.430219, abs=4 * result.log_evidence_error)


@each_sampler
def test_linear_model_agrees_with_exact_within_the_stated_errors(backend):
    exact = line().infer("exact")
    results = [line().infer(backend, rng=seed) for seed in range(12)]
    evidences = [(r.log_evidence - exact.log_evidence) / r.log_evidence_error for r in results]
    means = [(np.asarray(r.mean) - np.asarray(exact.mean)) * np.sqrt(r.ess) for r in results]
    assert 0.3 < np.sqrt(np.mean(np.square(evidences))) < 1.5
    assert np.sqrt(np.mean(np.square(means / np.asarray(exact.std)))) < 1.5
    assert np.mean([r.cov for r in results], axis=0) == pytest.approx(exact.cov, rel=0.04)


@pytest.mark.parametrize(("variance", "steps"), [(0.1, "in 1 step."), (1e-6, "steps.")])
def test_smc_evidence_with_and_without_steps_between(variance, steps):
    model = gf.LinearModel({"d": {"z": 0.5}}, noise={"d": np.sqrt(variance)})
    reading = 0.3 if variance == 0.1 else 1.0
    posterior = gf.Gaussian({"z": 0.0}, std={"z": 1.0}) * (model | {"d": reading})
    result = posterior.infer("smc")
    expected = stats.norm(0, np.sqrt(0.25 + variance)).logpdf(reading)
    assert result.notes[-1].endswith(steps)
    assert result.log_evidence == pytest.approx(expected, abs=0.03)


def test_smc_evidence_of_one_reading():
    model = gf.LinearModel({"d": {"z": 0.5}}, noise={"d": np.sqrt(0.1)})
    result = (gf.Gaussian({"z": 0.0}, std={"z": 1.0}) * (model | {"d": 1.0})).infer("smc")
    assert result.log_evidence == pytest.approx(-1.822599, abs=0.03)


@each_sampler
def test_standard_normal_has_unit_variance(backend):
    likelihood = gf.Likelihood.from_log(lambda x: total(-(x**2) / 2), vectorized=True)
    result = (gf.Prior({"x": hard.box(np.full(5, -20), 20)}) * likelihood).infer(backend, ess=8000)
    assert result.cov == pytest.approx(np.eye(5), abs=0.06)


@each_sampler
def test_scales_far_apart_and_a_fixed_variable(backend):
    priors = {"small": stats.norm(0, 1e-10), "fixed": 3.0, "large": stats.norm(0, 1e10)}

    def log_likelihood(small, fixed, large):
        return total(log_normal(small * 1e10, fixed, 1) + log_normal(large / 1e10, -fixed, 1))

    moments = {"small": (1.5e-10, 1e-10 / 2**0.5), "large": (-1.5e10, 1e10 / 2**0.5)}
    result = solve(Case(priors, log_likelihood, moments, 2 * log_normal(3, 0, 2**0.5)), backend)
    assert (result.mean["fixed"], result.std["fixed"]) == (3, 0)


@each_sampler
def test_separated_modes_keep_their_weights(backend):
    result = solve(hard.separated([0.2, 0.8], [[-4, -4], [3, 3]], [0.1, 1], 10), backend)
    assert result.probability({"x": gf.Below(-2)}) == pytest.approx(0.2, abs=0.04)


def test_smc_keeps_a_mode_that_the_search_missed(monkeypatch):
    search = gf.Problem.modes
    monkeypatch.setattr(gf.Problem, "modes", lambda self, rng: search(self, rng)[:1])
    result = solve(hard.separated([0.3, 0.7], [[-4] * 3, [3] * 3], [0.2, 0.3], 8), "smc")
    assert result.probability({"x": gf.Below(0)}) == pytest.approx(0.3, abs=0.04)


@each_sampler
def test_no_walker_is_stranded_at_a_wrong_frequency(backend):
    result = solve(hard.sine_frequency(), backend)
    assert result.probability({"omega": gf.Between(7.29, 7.31)}) == 1


@each_sampler
def test_nan_is_zero_likelihood_and_is_tallied(backend):
    model = gf.Model(lambda z: {"y": np.sqrt(z)}, noise={"y": 0.5})
    result = (gf.Prior({"z": stats.norm(1, 1)}) * (model | {"y": 0.7})).infer(backend)
    z = (np.arange(8000) + 0.5) / 1000
    weights = stats.norm.pdf(z, 1) * stats.norm.pdf(0.7, np.sqrt(z), 0.5) / 1000
    assert result.failures > 0
    assert result.probability({"z": gf.Below(0)}) == 0
    assert result.mean["z"] == pytest.approx(np.average(z, weights=weights), abs=0.08)
    assert result.log_evidence == pytest.approx(np.log(weights.sum()), abs=0.1)


@each_sampler
@pytest.mark.parametrize("outside", [-np.inf, -1e300])
def test_flat_likelihood_with_a_cliff(backend, outside):
    def disc(x):
        return np.where(total(x**2) < 1, 0.0, outside)

    case = Case({"x": hard.box(np.full(2, -4), 4)}, disc, {"x": (0, 0.5)}, np.log(np.pi / 64))
    solve(case, backend)


@each_sampler
def test_a_variable_without_a_variance(backend):
    priors = {"a": stats.norm(), "idle": stats.cauchy()}
    quantiles = {"idle": stats.cauchy.ppf(hard.LEVELS)}
    moments = {"a": (0.5, 0.5**0.5)}
    solve(Case(priors, lambda a: total(log_normal(a, 1, 1)), moments, None, quantiles), backend)


@pytest.mark.parametrize(
    "name", ["funnel, 10-D", "five bananas", "centred hierarchy", "edge of failure", "needle"]
)
def test_smc_on_hard_shapes(name):
    solve(hard.TUNED[name](), "smc")


def test_smc_with_mass_against_bounds():
    rates = np.linspace(5, 50, 8)
    solve(hard.separable(hard.box(np.zeros(8), 1), lambda x: -rates * x, 0, 1), "smc")


@each_sampler
@pytest.mark.parametrize("budget", [100, 700, 2000])
def test_a_small_budget_is_refused_with_how_far_it_got(backend, budget):
    with pytest.raises(gf.ConvergenceError, match=rf"budget of {budget:,} .* were made") as caught:
        simple.quartic().posterior().infer(backend, max_evaluations=budget)
    if budget == 2000:
        assert caught.value.result.ess < 1000


@each_sampler
def test_the_seed_alone_decides(backend, monkeypatch):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(np.random, "get_state", None)
        first, other = line().infer(backend, rng=1), line().infer(backend, rng=2)
        shared = line().infer(backend, rng=np.random.default_rng(1), executor=pool)
    assert first.mean == shared.mean != other.mean
    assert first.log_evidence == shared.log_evidence
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_walkers_can_be_chosen():
    assert line().infer("emcee", walkers=20).distribution.chains == 20


@pytest.mark.parametrize("walkers", [0, 3, 20.5, "many", True, 10**9])
def test_unusable_walkers_are_refused(walkers):
    with pytest.raises(gf.InvalidValueError, match="walkers must be a whole number from 16"):
        line().infer("emcee", walkers=walkers)


@each_sampler
def test_too_many_parameters_are_refused(backend):
    likelihood = gf.Likelihood.from_log(lambda x: -x @ x)
    with pytest.raises(gf.InvalidValueError, match="1 to 200 free parameters, not 201"):
        (gf.Prior({"x": stats.norm(np.zeros(201))}) * likelihood).infer(backend)


@each_sampler
def test_an_error_late_in_the_run_reaches_the_user_quietly(backend, capsys):
    calls = iter(range(line().infer(backend).evaluations // 2))

    def log_likelihood(a):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return -(a**2)

    with pytest.raises(KeyboardInterrupt):
        (gf.Prior({"a": stats.norm()}) * gf.Likelihood.from_log(log_likelihood)).infer(
            backend, ess=1e5
        )
    assert capsys.readouterr() == ("", "")

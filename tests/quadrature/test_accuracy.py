"""A grid that settles is right: in its evidence and moments, and in what it interpolates."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gaussframe as gf
from tests.problems import simple
from tests.problems.hard import box
from tests.quadrature.problems import FEATURES, ROUGH, SMOOTH, errors, problem, random_problem

QUARTIC = simple.quartic()


def from_log(function):
    return gf.Likelihood.from_log(function, vectorized=True)


@pytest.mark.parametrize("name", SMOOTH | ROUGH)
def test_against_brute_force(name):
    result = problem(name).posterior.infer("quadrature")
    moments, probabilities, quantiles = errors(problem(name), result)
    assert result.log_evidence_error <= 1e-6
    assert moments <= 1e-6
    assert probabilities <= 1e-3
    # In the banana's long tail, an error of 5e-5 in probability moves a quantile this far.
    assert quantiles <= (5e-3 if name == "banana" else 1e-3)
    assert result.ess == np.inf


@pytest.mark.parametrize("kind", FEATURES)
def test_a_feature_anywhere(kind):
    for seed in range(4):
        truth = random_problem(kind, np.random.default_rng(seed))
        moments, *interpolated = errors(truth, truth.posterior.infer("quadrature", rng=seed))
        # The error is an estimate, which a faint edge can exceed a little.
        assert moments <= 3e-6
        assert max(interpolated) <= 1e-3


@pytest.mark.parametrize("tolerance", [1e-2, 1e-6, 1e-9, 1e-12])
def test_the_quartic_to_a_tolerance(tolerance):
    result = QUARTIC.posterior().infer("quadrature", tolerance=tolerance)
    error = result.log_evidence_error
    assert 0 < error <= tolerance
    for name, (mean, std) in QUARTIC.moments.items():
        assert_allclose([result.mean[name], result.std[name]], [mean, std], 0, error)
    assert_allclose(result.log_evidence, QUARTIC.log_evidence, 0, error)
    assert_allclose(result.probability({"z1": gf.Above(0.5)}), 0.3365167, 0, 1e-4)
    assert f"{error:.1g}" in repr(result)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.5, 0.5), (2, 5), (12, 0.8)])
def test_a_beta_prior_is_the_weight_so_a_polynomial_is_exact(a, b):
    likelihood = from_log(lambda p: np.log(((p - 2) / 4) ** 3 + 0.5))
    result = (gf.Prior({"p": stats.beta(a, b, 2, 4)}) * likelihood).infer(
        "quadrature", tolerance=0.01
    )
    evidence = special.beta(a + 3, b) / special.beta(a, b) + 0.5
    # A tolerance of 1% lets it drop that much of the tails, unless the prior's edges hold mass.
    assert_allclose(np.exp(result.log_evidence), evidence, 1e-11 if max(a, b) <= 1 else 1e-4)


@pytest.mark.parametrize("prior", [stats.beta(0.2, 0.2), stats.gamma(0.05), stats.t(3)])
def test_awkward_priors_come_back_unchanged(prior):
    result = (gf.Prior({"x": prior}) * from_log(lambda x: 0 * x)).infer("quadrature")
    found = [result.log_evidence, result.mean["x"], result.std["x"]]
    assert_allclose(found, [0, prior.mean(), prior.std()], atol=1e-6)
    for level in (0.3, 0.9):
        assert_allclose(prior.cdf(result.quantile(level)["x"]), level, atol=1e-3)


@pytest.mark.parametrize("scale", [1.0, 1e10])
def test_agreement_with_exact(scale):
    """With correlation, a fixed variable, an exact constraint, and scales 1e20 apart."""
    units = np.array([scale, 1, 1 / scale, 1, 1])
    factor = np.array([[1, 0, 0], [0.8, 0.6, 0], [0.2, -1, 2], [0, 0, 0], [1.8, 0.6, 0]])
    factor *= units[:, None]
    prior = gf.Gaussian({"x": np.arange(5) * units}, factor @ factor.T)
    design = np.random.default_rng(0).standard_normal((6, 5)) / units
    posterior = prior * (gf.LinearModel({"y": {"x": design}}, noise={"y": 0.2}) | {"y": np.ones(6)})
    grid, exact = posterior.infer("quadrature"), posterior.infer("exact")
    assert_allclose(grid.log_evidence, exact.log_evidence, 0, 1e-6)
    assert_allclose(grid.mean["x"] / units, exact.mean["x"] / units, 0, 1e-7)
    assert_allclose(grid.std["x"], exact.std["x"], 1e-6)
    assert_allclose(grid.corr, exact.corr, 0, 1e-6)
    for level in (0.01, 0.5, 0.9):
        offsets = grid.quantile(level)["x"] - exact.quantile(level)["x"]
        assert (abs(offsets) <= 1e-3 * exact.std["x"]).all()
    low, high = exact.interval(0.6)
    event = {"x": gf.Between(low["x"] - [0, 0, 0, 1, 9], high["x"] + [0, 0, 0, 1, 9])}
    assert_allclose(grid.probability(event), exact.probability(event), 0, 1e-3)


def test_four_dimensions():
    prior = gf.Prior({"x": box(np.zeros(4), 1)})
    result = (prior * from_log(lambda x: -x.sum(axis=-1))).infer("quadrature")
    assert_allclose(result.log_evidence, 4 * np.log(1 - np.exp(-1)), 0, 1e-6)
    assert_allclose(result.std["x"], stats.truncexpon(1).std(), 1e-6)


@pytest.mark.parametrize("fixed", [{"a": 2.0}, {"a": 2.0, "x": 0.5}])
def test_fixed_variables(fixed):
    prior = gf.Prior({"x": stats.expon()} | fixed)
    result = (prior * from_log(lambda a, x: -a * x)).infer("quadrature")
    expected = [-1, 0.5, 0] if "x" in fixed else [-np.log(3), 1 / 3, 1 / 3]
    assert_allclose([result.log_evidence, result.mean["x"], result.std["x"]], expected, 1e-6)
    assert (result.mean["a"], result.std["a"], result.quantile(0.1)["a"]) == (2, 0, 2)
    assert result.probability({"a": gf.Above(1)}) == 1
    assert result.probability({"a": gf.Above(3)}) == 0


def test_draws_and_derived_values_follow_the_density():
    result = problem("binomial").posterior.infer("quadrature")
    assert stats.kstest(result.sample(20_000, rng=0)["p"], stats.beta(8, 4).cdf).pvalue > 0.01
    odds = result.derive(lambda p: {"odds": p / (1 - p)}, vectorized=True)
    assert_allclose(odds.mean["odds"], 8 / 3, 2e-3)


def test_draws_stay_where_the_model_is_defined():
    result = problem("root").posterior.infer("quadrature")
    assert result.failures > 0
    assert np.mean(result.sample(50_000, rng=0)["x"] < 0) < 1e-4

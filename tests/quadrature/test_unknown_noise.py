"""Linear models with unknown noise, against the textbook formulas on a fine grid of the noise."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import gaussframe as gf

RNG = np.random.default_rng(0)
X, NEW, TIMES = RNG.standard_normal((16, 3)), RNG.standard_normal((2, 3)), np.arange(16.0)
Y = X @ [1, -2, 0.5] + RNG.normal(0, 0.5, len(X))
MEAN, COV = np.array([0.0, -1, 1]), np.array([[4.0, 2, -2], [2, 5, -5], [-2, -5, 8]])
BETA, SPREAD = gf.Gaussian({"beta": MEAN}, COV), stats.lognorm(0.7)


class Mixture:
    """The posterior of beta and the noise, by the trapezoid rule in the noise's logarithm."""

    def __init__(self, noise_cov, count, points):
        logs, step = np.linspace(-4, 4.5, points, retstep=True)
        self.noise = np.exp(list(itertools.product(logs, repeat=count)))
        totals = X @ COV @ X.T + np.array([noise_cov(*row) for row in self.noise])
        inverses, surprise = np.linalg.inv(totals), Y - X @ MEAN
        gains = COV @ X.T @ inverses
        self.means, self.covs = MEAN + gains @ surprise, COV - gains @ X @ COV
        evidences = -(np.linalg.slogdet(2 * np.pi * totals)[1] + inverses @ surprise @ surprise) / 2
        logs = evidences + np.sum(SPREAD.logpdf(self.noise) + np.log(self.noise * step), axis=1)
        self.log_evidence, self.weights = special.logsumexp(logs), special.softmax(logs)
        joint = np.hstack([self.means, self.noise])
        self.mean, self.cov = self.weights @ joint, np.cov(joint.T, aweights=self.weights, ddof=0)
        self.cov[:3, :3] += np.tensordot(self.weights, self.covs, 1)

    def below(self, direction, value, extra=0):
        stds = np.sqrt(direction @ self.covs @ direction + extra**2)
        return self.weights * stats.norm.cdf(value, self.means @ direction, stds)


def regression(noise, design=X):
    return gf.LinearModel({"y": {"beta": design}}, noise={"y": noise})


def halves(first, second):
    weights = {"a": {"beta": X[:8]}, "b": {"beta": X[8:]}}
    return gf.LinearModel(weights, noise={"a": first, "b": second}) | {"a": Y[:8], "b": Y[8:]}


@pytest.fixture(scope="module")
def truth():
    return Mixture(lambda s: s**2 * np.eye(16), 1, 1701)


@pytest.fixture(scope="module")
def result():
    return ((BETA & gf.Prior({"s": SPREAD})) * (regression("s") | {"y": Y})).infer()


@pytest.mark.parametrize(
    ("likelihood", "noise_cov"),
    [
        (regression("s") | {"y": Y}, lambda s: s**2 * np.eye(16)),
        (halves("s", 0.4), lambda s: np.diag(np.repeat([s, 0.4], 8) ** 2)),
        (halves("s", "t"), lambda s, t: np.diag(np.repeat([s, t], 8) ** 2)),
        (
            regression(gf.noise.Autocorrelated("s", "t", TIMES)) | {"y": Y},
            lambda s, t: s**2 * np.exp(-abs(TIMES[:, None] - TIMES) / t),
        ),
    ],
)
def test_the_default_samples_nothing(likelihood, noise_cov):
    names = noise_cov.__code__.co_varnames
    result = ((BETA & gf.Prior(dict.fromkeys(names, SPREAD))) * likelihood).infer()
    truth = Mixture(noise_cov, len(names), 58)
    assert (result.backend, result.ess, result.evaluations) == ("quadrature", np.inf, 0)
    assert_allclose(result.log_evidence, truth.log_evidence, 0, 1e-6)
    assert_allclose(np.asarray(result.mean), truth.mean, 0, 1e-6)
    assert_allclose(result.cov, truth.cov, 1e-5, 1e-7)
    quantile = result.quantile(0.025)["beta"][1]
    assert_allclose(truth.below(np.eye(3)[1], quantile).sum(), 0.025, 0, 1e-6)


def test_probabilities_of_coefficients_and_noise_together(result, truth):
    limit = np.sqrt(truth.noise[690, 0] * truth.noise[691, 0])
    first = gf.Below([1.0, np.inf, np.inf])
    masses = truth.below(np.eye(3)[0], 1.0)
    assert_allclose(result.probability({"beta": first}), masses.sum(), 0, 1e-6)
    assert_allclose(result.probability({"s": gf.Below(limit)}), truth.weights[:691].sum(), 0, 1e-3)
    both = result.probability({"beta": first, "s": gf.Below(limit)})
    assert_allclose(both, masses[:691].sum(), 0, 1e-3)


def test_a_box_of_several_coefficients(result, truth):
    corner, kept = truth.mean[:2] + 0.1, slice(500, 1100, 12)
    chances = [
        stats.multivariate_normal(mean[:2], cov[:2, :2]).cdf(corner)
        for mean, cov in zip(truth.means[kept], truth.covs[kept], strict=True)
    ]
    found = result.probability({"beta": gf.Below([*corner, np.inf])})
    assert_allclose(found, np.average(chances, weights=truth.weights[kept]), 0, 1e-3)


@pytest.mark.parametrize("noise", [False, True])
def test_predictions(result, truth, noise):
    predicted = result.predict(regression("s", NEW), noise=noise)
    for level in (0.025, 0.5, 0.9):
        for row, value in zip(NEW, predicted.quantile(level)["y"], strict=True):
            found = truth.below(row, value, noise * truth.noise[:, 0]).sum()
            assert_allclose(found, level, 0, 6e-3)


def test_draws_and_derived_values(result, truth):
    draws = np.asarray(result.sample(100_000, rng=0))
    stds = np.sqrt(truth.cov.diagonal())
    assert_allclose((draws.mean(axis=0) - truth.mean) / stds, 0, atol=0.015)
    assert_allclose((np.cov(draws.T) - truth.cov) / np.outer(stds, stds), 0, atol=0.025)
    variance = result.derive(lambda s: {"v": s**2}, vectorized=True)
    assert_allclose(variance.mean["v"], truth.weights @ truth.noise[:, 0] ** 2, 1e-3)
    assert np.asarray(result.sample(0)).shape == (0, 4)


def test_the_rest_of_a_result(result, tmp_path):
    assert_allclose(result.gaussian.cov, result.cov, atol=1e-14)
    assert len(result.residuals()["residual"]) == len(result.loo()["elpd"]) == len(Y)
    assert result.to_arviz().posterior["beta"].shape[2:] == (3,)
    gf.save(result, tmp_path / "result")
    for copy in (gf.load(tmp_path / "result"), pickle.loads(pickle.dumps(result))):
        assert copy.interval(0.9) == result.interval(0.9)


def test_fixed_and_constrained_coefficients_in_any_order():
    """b is 2 and c is 1 - a, so this is a regression on a alone."""
    cov = [[1, 0, -1], [0, 0, 0], [-1, 0, 1]]
    prior = gf.Prior({"s": SPREAD}) & gf.Gaussian({"beta": [0, 2, 1]}, cov)
    full = (prior * (regression("s") | {"y": Y})).infer()
    line = gf.LinearModel(
        {"y": {"a": X[:, 0] - X[:, 2]}}, offset={"y": X[:, 1:] @ [2, 1]}, noise={"y": "s"}
    )
    alone = (gf.Prior({"a": stats.norm(), "s": SPREAD}) * (line | {"y": Y})).infer()
    assert_allclose(full.log_evidence, alone.log_evidence, 0, 1e-6)
    assert_allclose(full.std["beta"], np.array([1, 0, 1]) * alone.std["a"], 1e-6)
    low, high = (alone.quantile(level)["a"] for level in (0.1, 0.9))
    assert_allclose(full.quantile(0.1)["beta"], [low, 2, 1 - high], 1e-5)
    assert full.probability({"beta": gf.Above([-np.inf, 3, -np.inf])}) == 0


def test_many_rows_approach_least_squares():
    rng = np.random.default_rng(1)
    design = rng.standard_normal((100_000, 50))
    y = design @ rng.standard_normal(50) + rng.normal(0, 0.5, len(design))
    prior = gf.Prior({"beta": stats.norm(np.zeros(50), 1e3), "s": stats.loguniform(1e-3, 1e3)})
    result = (prior * (regression("s", design) | {"y": y})).infer()
    gram, freedom = design.T @ design, len(y) - 50
    fit = np.linalg.solve(gram, design.T @ y)
    variance = np.sum((y - design @ fit) ** 2) / (freedom - 2)
    assert_allclose(result.mean["beta"], fit, 0, 1e-9)
    assert_allclose(result.std["beta"], np.sqrt(variance * np.linalg.inv(gram).diagonal()), 1e-6)
    assert_allclose(result.mean["s"] ** 2 + result.std["s"] ** 2, variance, 1e-8)


def test_data_that_fit_exactly_pull_the_noise_to_its_bound():
    prior = BETA & gf.Prior({"s": stats.uniform(1e-3, 1)})
    result = (prior * (regression("s") | {"y": X @ MEAN})).infer()
    assert_allclose(result.mean["s"], stats.pareto(12, scale=1e-3).mean(), 1e-5)

"""The linear-Gaussian form, given values of the noise, and linear models under other backends."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gaussframe as gf
from tests.linear.textbook import bayes

RNG = np.random.default_rng(0)
X, Y, TIMES = RNG.standard_normal((300, 3)), RNG.standard_normal(300), np.arange(300.0)
Y[::11] = np.nan
MEAN, COV = np.array([1.0, -3, 4]), np.array([[4.0, 2, -2], [2, 5, -5], [-2, -5, 8]])
BETA = gf.Gaussian({"beta": MEAN}, COV)
POSITIVE = stats.lognorm(0.5)


def problem_of(posterior):
    class Spy:
        name = "spy"

        def refuses(self, problem):
            self.problem = problem
            return "it only looks"

        run = refuses

    spy = Spy()
    with pytest.raises(gf.GaussframeError, match="only looks"):
        posterior.infer(spy)
    return spy.problem


def halves(first, second):
    model = gf.LinearModel(
        {"a": {"beta": X[:200]}, "b": {"beta": X[200:]}}, noise={"a": first, "b": second}
    )
    return model | {"a": Y[:200], "b": Y[200:]}


def drifting(std, timescale):
    noise = gf.noise.Autocorrelated(std, timescale, TIMES)
    return gf.LinearModel({"y": {"beta": X}}, noise={"y": noise}) | {"y": Y}


def two_levels(first, second):
    return np.diag(np.where(TIMES < 200, first, second) ** 2)


def drift(std, timescale):
    return std**2 * np.exp(-abs(TIMES[:, None] - TIMES) / timescale)


@pytest.mark.parametrize(
    ("likelihood", "noise_cov", "cheap"),
    [
        (halves("s", "s"), lambda s, t: two_levels(s, s), True),
        (halves(0.7, "s"), lambda s, t: two_levels(0.7, s), True),
        (halves("t", "s"), lambda s, t: two_levels(t, s), True),
        (drifting("s", 2.0), lambda s, t: drift(s, 2), True),
        (drifting("s", "t"), drift, False),
    ],
)
def test_given_the_noise(likelihood, noise_cov, cheap):
    prior = gf.Prior({"s": POSITIVE}) & BETA & gf.Prior({"t": POSITIVE})
    form = problem_of(prior * likelihood).linear
    assert (form.noise_prior.names, form.cheap) == (("s", "t"), cheap)
    noise = np.array([[0.5, 2.0], [1.3, 0.4]])
    batches = zip(noise, *form.moments(noise), form.log_evidence(noise), strict=True)
    for row, mean, factor, log_evidence in batches:
        truth = bayes(MEAN, COV, X, noise_cov(*row), Y)
        gaussian, alone = form.solve(row)
        assert_allclose([mean, gaussian.mean["beta"]], [truth[0]] * 2, atol=1e-10)
        assert_allclose([factor @ factor.T, gaussian.cov], [truth[1]] * 2, atol=1e-10)
        assert_allclose([log_evidence, alone], truth[2], rtol=1e-10)
    assert (form.log_evidence(np.array([[-1.0, 1], [np.nan, 1], [0, 1]])) == -np.inf).all()


def test_samples_come_as_the_problems_points():
    problem = problem_of((gf.Prior({"s": POSITIVE}) & BETA) * halves("s", "s"))
    points = problem.linear.sample(np.full((20_000, 1), 2.0), np.random.default_rng(0))
    mean, cov, _ = bayes(MEAN, COV, X, 4 * np.eye(300), Y)
    assert_allclose(points.mean(axis=0), [2, *mean], atol=4e-3)
    assert_allclose(np.cov(points[:, 1:].T), cov, atol=6e-4)


def test_what_has_a_form():
    known, level = halves(1, 1), gf.Gaussian({"s": 1}, std={"s": 0.1})
    assert problem_of((BETA & level) * halves("s", 1)).linear.noise_prior.names == ("s",)
    tied = gf.Gaussian({"beta": MEAN, "s": 1}, np.eye(4) + 0.1)
    censored = gf.LinearModel({"y": {"beta": X[:2]}}, noise={"y": 1}) | {"y": [1, gf.Below(0)]}
    for posterior in (
        tied * halves("s", 1),
        gf.Prior({"beta": stats.laplace(MEAN)}) * known,
        BETA * halves(gf.noise.StudentT(1, 4), 1),
        BETA * halves(gf.noise.Normal(1, relative=0.1), 1),
        BETA * censored,
        BETA * known * gf.Likelihood.from_log(lambda beta: 0.0),
    ):
        assert problem_of(posterior).linear is None
        with pytest.raises(gf.InvalidValueError, match="'exact' backend cannot"):
            posterior.infer("exact")


def test_samplers_see_the_same_likelihood():
    problem = problem_of(BETA * halves(0.7, gf.noise.StudentT(2, 4)))
    points = np.random.default_rng(0).standard_normal((4, 3))
    errors = Y - points @ X.T
    terms = np.hstack(
        [stats.norm(0, 0.7).logpdf(errors[:, :200]), stats.t(4, 0, 2).logpdf(errors[:, 200:])]
    )
    assert_allclose(problem.log_likelihood(points), np.nansum(terms, axis=1))

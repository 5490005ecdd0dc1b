import pickle

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf

FROZEN = [
    stats.uniform(-2, 5),
    stats.loguniform(1e-3, 10),
    stats.lognorm(0.5, scale=3),
    stats.lognorm(s=0.5, loc=1),
    stats.expon(scale=2),
    stats.halfnorm(0, 3),
    stats.halfcauchy(scale=5),
    stats.gamma(2.5, scale=1e-10),
    stats.beta(2, 5),
    stats.truncnorm(-1, np.inf, loc=1),
    stats.norm(3, 2),
]


@pytest.mark.parametrize("source", FROZEN, ids=lambda source: source.dist.name)
def test_standard_normals_map_to_scipys_quantiles_and_back(source):
    prior, z = gf.Prior({"x": source}), np.linspace(-4, 4, 9)[:, None]
    x = prior.from_normal(z)
    assert x == pytest.approx(source.ppf(stats.norm.cdf(z)), rel=1e-9, abs=0)
    assert prior.to_normal(x) == pytest.approx(z, abs=1e-8)
    assert prior.log_density(x) == pytest.approx(source.logpdf(x[:, 0]))


@pytest.mark.parametrize("source", [stats.expon(), stats.halfnorm(), stats.gamma(2)])
def test_the_far_upper_tail_is_resolved(source):
    x = gf.Prior({"x": source}).from_normal(np.array([[20.0]]))
    assert source.logsf(x[0, 0]) == pytest.approx(stats.norm.logsf(20))


def test_newer_random_variables_keep_their_parameters_through_pickle():
    gamma = stats.make_distribution(stats.gamma)(a=3)
    assert gf.Prior({"g": gamma}).mean["g"] == pytest.approx(3)
    prior = gf.Prior({"n": stats.Normal(mu=1, sigma=2), "u": stats.Uniform(a=2, b=4)})
    clone = pickle.loads(pickle.dumps(prior))
    assert clone == prior
    assert (clone.mean, clone.std["n"]) == ({"n": 1, "u": 3}, 2)


def test_a_prior_that_scipy_copies_wrongly_is_right_or_refused():
    prior = gf.Prior({"x": stats.truncate(stats.Normal(mu=1, sigma=2), lb=-1, ub=3)})
    try:
        outcome = pickle.loads(pickle.dumps(prior)).quantile(0.5)["x"] == pytest.approx(1)
    except gf.GaussframeError as error:
        outcome = "SciPy lost the parameters" in str(error)
    assert outcome


def test_arrays_fixed_values_and_gaussians_join():
    pair = gf.Gaussian({"a": 0, "b": 1}, [[1, 1], [1, 1]])
    prior = pair & gf.Prior({"v": stats.expon(scale=[1, 2]), "c": 7}, units={"c": "g"})
    assert (prior.names, prior.dim, prior.units) == (("a", "b", "v", "c"), 3, {"c": "g"})
    draws = prior.sample(20_000, rng=0)
    assert draws["b"] - draws["a"] == pytest.approx(1)
    assert draws["v"].mean(axis=0) == pytest.approx([1, 2], rel=0.03)
    events = {"a": gf.Above(0), "v[1]": gf.Above(100)}
    assert prior.probability(events) == pytest.approx(np.exp(-50) / 2, rel=1e-9, abs=0)


def test_changing_a_parameter_array_later_changes_nothing():
    scale = np.array([1.0, 2.0])
    prior = gf.Prior({"v": stats.gamma(2, scale=scale)})
    scale[:] = 9
    assert prior.mean == {"v": [2, 4]}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (stats.poisson(3), "discrete"),
        (stats.norm, "parameters given"),
        (stats.uniform(0, -1), "invalid parameters"),
        (stats.norm(0, -1), "negative"),
        (stats.dirichlet([1, 1]), "univariate"),
        ((0, 1), r"uniform"),
        ("normal", "text"),
    ],
)
def test_what_cannot_be_a_prior_is_refused_by_name(source, message):
    with pytest.raises(gf.GaussframeError, match=message) as caught:
        gf.Prior({"rate": source})
    assert "rate" in str(caught.value)

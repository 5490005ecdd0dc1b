"""``explain`` against conditioning itself."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gaussframe as gf
from gaussframe.__main__ import culture


def std_given(g, target, names, noise):
    readings = {name: gf.Measured(g.mean[name], noise.get(name, 0)) for name in names}
    return (g | readings).std[target]


def test_in_the_order_given():
    table = culture().explain("Titer", ["VCD", "Glucose", "pH", "Temp"])
    assert list(table) == ["variable", "std", "gain", "variance_reduction"]
    assert table["variance_reduction"].round(3).tolist() == [0.640, 0.645, 0.657, 0.948]
    assert table["gain"][-1].round(3) == 0.292
    assert table["std"][-1].round(4) == 0.2726


@pytest.mark.parametrize("noise", [{}, {"b": [0.5, 2], "c": 3}])
@pytest.mark.parametrize("rank", [4, 9])
def test_greedy_and_shapley_by_brute_force(noise, rank):
    factor = np.random.default_rng(rank).standard_normal((6, rank))
    g = gf.Gaussian({"a": 0, "b": [0, 0], "c": 0, "t": [0, 0]}, factor @ factor.T)
    table = g.explain("t[0]", noise=noise, shapley=True)
    order, variance = table["variable"].tolist(), g.std["t[0]"] ** 2
    assert sorted(order) == ["a", "b", "c", "t[1]"]
    for step, std in enumerate(table["std"]):
        options = [std_given(g, "t[0]", [*order[:step], name], noise) for name in order[step:]]
        assert_allclose([options[0], min(options)], std, atol=1e-9)
    shares = dict.fromkeys(order, 0.0)
    for names in itertools.permutations(order):
        left = [std_given(g, "t[0]", names[:count], noise) ** 2 for count in range(5)]
        for name, gain in zip(names, -np.diff(left) / variance, strict=True):
            shares[name] += gain / 24
    assert_allclose(table["shapley"], list(shares.values()), atol=1e-9)


def test_a_duplicate_adds_nothing_and_ties_go_by_name():
    cov = [[1, 1, 0.6], [1, 1, 0.6], [0.6, 0.6, 1]]
    table = gf.Gaussian({"s2": 0, "s1": 0, "t": 0}, cov).explain("t", shapley=True)
    assert table["variable"].tolist() == ["s1", "s2"]
    assert_allclose(table["gain"], [0.36, 0], atol=1e-14)
    assert_allclose(table["shapley"], [0.18, 0.18])


def test_nothing_to_explain_with():
    assert not len(culture().explain("Titer", [], shapley=True)["variable"])


def test_shapley_has_a_limit():
    g = gf.Gaussian({"x": np.zeros(22)}, np.eye(22))
    with pytest.raises(gf.TooLargeError, match="at most 20"):
        g.explain("x[0]", shapley=True)

"""Gaussians against worked examples and the textbook formula."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gaussframe as gf
from gaussframe.__main__ import culture, main
from gaussframe.distributions import shortcuts
from gaussframe.variables import Layout

COV = np.array([[4.0, 2, -2], [2, 5, -5], [-2, -5, 8]])


@pytest.fixture
def three():
    return gf.Gaussian({"x1": 1, "x2": -3, "x3": 4}, COV)


@pytest.fixture
def vector():
    return gf.Gaussian({"a": 1, "b": [-3, 4]}, COV, units={"b": "g/L"})


@pytest.mark.parametrize(
    ("given", "mean", "low", "high", "removed"),
    [
        ({}, 3.50, 1.15, 5.85, 0),
        ({"VCD": 20}, 4.46, 3.05, 5.87, 64.0),
        ({"VCD": 20, "Glucose": 5}, 4.44, 3.04, 5.84, 64.5),
        ({"VCD": 20, "Glucose": 5, "pH": 7.1}, 4.50, 3.13, 5.88, 65.7),
        ({"Temp": 35, "VCD": 20, "Glucose": 5, "pH": 7.1}, 5.37, 4.84, 5.91, 94.8),
        ({"Temp": 33, "pH": 6.9, "Glucose": 2, "VCD": 8}, 3.95, 3.42, 4.49, 94.8),
        ({"Temp": 34, "pH": 7.1, "Glucose": 6, "VCD": 25}, 6.98, 6.44, 7.51, 94.8),
    ],
)
def test_titer_table(given, mean, low, high, removed):
    h = culture() | given
    assert [round(v["Titer"], 2) for v in (h.mean, *h.interval(0.95))] == [mean, low, high]
    assert round(100 * (1 - h.std["Titer"] ** 2 / 1.44), 1) == removed


def test_titer_in_more_digits():
    h = culture() | {"VCD": 20, "Glucose": 5}
    assert_allclose([h.mean["Titer"], h.std["Titer"] ** 2], [4.44043887, 0.51189969], atol=5e-9)
    h = h | {"pH": 7.1} | {"Temp": 35}
    assert_allclose([h.mean["Titer"], h.std["Titer"]], [5.3731, 0.2726], atol=5e-5)
    pair = (culture() | {"Temp": 34})["VCD", "Titer"]
    assert_allclose(pair.mean, [12.5, 3.9])
    assert_allclose(pair.cov, [[22.75, 5.16], [5.16, 1.3824]])
    assert round(pair.corr[0, 1], 3) == 0.920
    assert pair.units == {"VCD": "10⁶ cells/mL", "Titer": "g/L"}


def test_the_demonstration_prints_the_table(capsys):
    main()
    assert "5.37   0.27  4.84 to 5.91  94.8%" in capsys.readouterr().out


def test_either_order(three):
    assert three | {"x3": 0, "x1": 7} == three | {"x1": 7, "x3": 0}
    h = three | {"x3": 0, "x1": 7}
    assert_allclose([h.mean["x2"], h.cov[0, 0]], [4 / 7, 12 / 7])
    assert_allclose((three | {"x1": 7}).cov, [[4, -4], [-4, 7]])


def test_a_remembered_gain_changes_nothing(three):
    first = three | {"x3": 0.5, "x1": 7}
    assert three | {"x3": 0.5, "x1": 7} == first
    assert three | {"x3": np.float32(0.5), "x1": np.array(7)} == first
    assert three | {"x3": None, "x1": 7} == three | {"x3": np.nan, "x1": 7} == three | {"x1": 7}
    assert (three | {"x3": gf.Measured(0.5, 1), "x1": 7}).names == ("x2", "x3")
    for bad in (np.inf, "0.5", [0.5, 1], 1j):
        with pytest.raises(gf.GaussframeError, match="x3"):
            three | {"x3": bad, "x1": 7}
    for value in (1.0, 2.0):
        chained, batch = three | {"x1": value} | {"x3": 0}, three | {"x1": value, "x3": 0}
        assert_allclose(chained.mean, batch.mean)


def test_remembered_gains_stay_within_their_budget(three, monkeypatch):
    monkeypatch.setattr(shortcuts, "BUDGET", 600)
    for name in three.names * 2:
        assert three | {name: 1.0} == copy.copy(three) | {name: 1.0}
        assert len(three._shortcuts._by_place) <= 2


def test_measured_stays_and_narrows(three):
    h = three | {"x1": gf.Measured(7, std=3)}
    gain = COV[0] / (4 + 9)
    assert h.names == three.names
    assert_allclose(h.mean, [1, -3, 4] + 6 * gain)
    assert_allclose(h.cov, COV - np.outer(gain, COV[0]))
    exact = three | {"x1": gf.Measured(7, std=0)}
    assert (exact.mean["x1"], exact.std["x1"]) == (7, 0)


def test_a_vector_observed_in_part_stays(vector, three):
    truth = three | {"x3": 0}
    for given in ({"b": [np.nan, 0]}, {"b": [None, 0]}, {"b[1]": 0}):
        h = vector | given
        assert_allclose(h.mean, [*truth.mean.values(), 0])
        assert_allclose(h.cov, np.pad(truth.cov, (0, 1)))
    assert (h | {"b[0]": 1}).std["b"].tolist() == [0, 0]
    assert_allclose((h | {"b": [1, 0]}).mean, (vector | {"b": [1, 0]}).mean)
    with pytest.raises(gf.ContradictionError, match=r"'b\[1\]' = 2 .* can only be 0"):
        h | {"b": [1, 2]}


def test_everything_observed_leaves_an_empty_gaussian(three):
    h = three | {"x1": 0, "x2": 0, "x3": 0}
    assert h.names == ()
    assert h.cov.shape == (0, 0)
    assert "Gaussian" in repr(h)


def test_marginals_and_joins(vector):
    h = vector["b[1]", "a"]
    assert (h.names, h.units) == (("b[1]", "a"), {"b[1]": "g/L"})
    assert_allclose(h.cov, [[8, -2], [-2, 4]])
    assert vector[["b", "a"]] == vector.marginal("b", "a") == vector["b", "a"]
    for other in (gf.Gaussian({"c": 2}, std={"c": 3}), gf.Gaussian({"c": 2}, [[9]])):
        both = vector & other
        assert_allclose(both.cov, np.pad(COV, (0, 1)) + np.diag([0, 0, 0, 9]))
        assert_allclose((both | {"c": 9, "a": 0}).mean, (vector | {"a": 0}).mean)
    assert "a" in vector
    assert list(vector) == ["a", "b"]


def test_labelled_input_is_aligned(three):
    frame = pd.DataFrame(COV, index=three.names, columns=three.names).iloc[[2, 0, 1], [1, 2, 0]]
    mean = pd.Series(dict(three.mean))
    assert gf.Gaussian(mean, frame) == three
    assert three | pd.Series({"x3": 0, "x1": 7, "x2": None}) == three | {"x1": 7, "x3": 0}
    corr = pd.DataFrame(three.corr, index=three.names, columns=three.names).iloc[::-1, ::-1]
    assert_allclose(gf.Gaussian(mean, std=pd.Series(dict(three.std))[::-1], corr=corr).cov, COV)


def test_logpdf(vector):
    points = vector.sample(5, rng=0)
    truth = stats.multivariate_normal([1, -3, 4], COV).logpdf(np.asarray(points))
    assert_allclose(vector.logpdf(points), truth)
    assert vector.logpdf({"b": points["b"][0], "a": points["a"][0]}) == pytest.approx(truth[0])
    wide = gf.Gaussian({"a": 0, "b": 0}, np.diag([1e12, 1e-4]))
    assert wide.logpdf({"a": 0, "b": 0}) == pytest.approx(-11.048217, abs=1e-6)
    many = gf.Gaussian({"x": np.zeros(200_000)}, std={"x": 2})
    assert many.logpdf({"x": np.ones(200_000)}) == pytest.approx(2e5 * stats.norm(0, 2).logpdf(1))


def test_logpdf_on_a_subspace():
    cov = [[1, 0, 1], [0, 4, 4], [1, 4, 5]]
    g = gf.Gaussian({"a": 1, "b": 2, "sum": 3}, cov)
    points = g.sample(20, rng=0)
    truth = stats.multivariate_normal([1, 2, 3], cov, allow_singular=True)
    assert_allclose(g.logpdf(points), truth.logpdf(np.asarray(points)))
    assert g.logpdf({"a": 1, "b": 2, "sum": 3.001}) == -np.inf
    assert g.factor.shape == (3, 2)
    assert (g | {"a": 0.3, "sum": 1.1}).std["b"] == 0


def test_samples(vector):
    draws = np.asarray((vector & gf.Gaussian({"c": 0}, std={"c": 2})).sample(100_000, rng=0))
    assert_allclose(draws.mean(axis=0), [1, -3, 4, 0], atol=0.04)
    assert_allclose(np.cov(draws.T), np.pad(COV, (0, 1)) + np.diag([0, 0, 0, 4]), atol=0.12)
    assert vector.sample(3, rng=1) == vector.sample(3, rng=1)


@pytest.mark.parametrize("shape", [(4, 2), (4, 4), (4, 9), (4, 0)])
def test_from_any_factor(shape):
    factor = np.random.default_rng(0).standard_normal(shape) * [[1e-9], [1], [1], [1e9]]
    g = gf.Gaussian.from_factor(Layout.of({"x": (4,)}), np.zeros(4), factor)
    assert g.factor.shape == (4, min(shape))
    assert_allclose(g.factor @ g.factor.T, factor @ factor.T, rtol=1e-12)


def test_no_array_can_alter_a_gaussian():
    mean, cov, value = np.array([1.0, -3, 4]), COV.copy(), np.array([np.nan, 1, np.nan])
    g = gf.Gaussian({"x": mean}, cov)
    h = g | {"x": value}
    twins = pickle.loads(pickle.dumps([g, h]))
    mean[:], cov[:], value[:] = 0, 0, 0
    for each in (g, h, *twins):
        returned = [each.cov, each.corr, each.factor, each.mean["x"], each.std["x"]]
        for array in (*returned, np.asarray(each.mean), np.asarray(each.std)):
            with pytest.raises(ValueError, match="read-only"):
                array[...] = 0
            with pytest.raises(ValueError, match="WRITEABLE"):
                array.setflags(write=True)
    assert [g, h] == twins
    assert hash(g) == hash(twins[0])
    with pytest.raises(AttributeError):
        g.layout = None


def test_a_large_gaussian_against_the_textbook():
    rng = np.random.default_rng(0)
    loadings = rng.standard_normal((600, 1200))
    cov, values = loadings @ loadings.T, rng.standard_normal(300)
    gain = np.linalg.solve(cov[:300, :300], cov[:300, 300:]).T
    g = gf.Gaussian({"seen": np.zeros(300), "rest": np.zeros(300)}, cov)
    for prior in (g, gf.Gaussian.from_factor(g.layout, np.zeros(600), loadings)):
        h = prior | {"seen": values}
        assert_allclose(h.mean, gain @ values, atol=1e-12)
        assert_allclose(h.cov, cov[300:, 300:] - gain @ cov[:300, 300:], atol=1e-9)

"""Remembered gains and other short ways give what the long way gives."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gaussframe as gf

MEAN = np.array([1.0, -3.0, 4.0])
COV = np.array([[4.0, 2.0, -2.0], [2.0, 5.0, -5.0], [-2.0, -5.0, 8.0]])


def from_matrix():
    return gf.Gaussian({"a": 1.0, "b": [-3.0, 4.0]}, COV)


def from_model():
    line = gf.LinearModel({"b": {"a": [1, 2]}}, offset={"b": [0, 1]}, noise={"b": 0.5})
    return gf.Gaussian({"a": 1.0}, std={"a": 2.0}) >> line


def independent():
    return gf.Gaussian({"a": 1.0, "b": [-3.0, 4.0]}, std={"a": 2.0, "b": [1.0, 3.0]})


@pytest.mark.parametrize("build", [from_matrix, from_model, independent])
def test_one_gaussian_given_values_in_changing_forms(build):
    g, gap = build(), np.nan
    forms = [
        ({"b": [1.0, 2.0]}, [gap, 1, 2]),
        ({"b": np.array([3, 4])}, [gap, 3, 4]),
        ({"b": [3.0, None]}, [gap, 3, gap]),
        ({"b": np.array([gap, 0.1])}, [gap, gap, 0.1]),
        ({"b[1]": 0.7, "a": 2}, [2, gap, 0.7]),
        ({"b[1]": 0.3, "a": None}, [gap, gap, 0.3]),
        ({"b[1]": None, "a": 5.0}, [5, gap, gap]),
    ]
    for observations, flat in forms * 2:
        seen, flat, mean = ~np.isnan(flat), np.array(flat), np.asarray(g.mean)
        gain = np.linalg.solve(g.cov[np.ix_(seen, seen)], g.cov[seen]).T
        h = g | observations
        kept = [g.layout.labels.index(label) for label in h.layout.labels]
        assert_allclose(h.mean, (mean + gain @ (flat - mean)[seen])[kept], rtol=1e-13)
        assert_allclose(h.cov, (g.cov - gain @ g.cov[seen])[np.ix_(kept, kept)], atol=1e-13)
        assert (np.asarray(h.mean)[seen[kept]] == flat[kept][seen[kept]]).all()
        assert h == build() | observations == pickle.loads(pickle.dumps(h))


@pytest.mark.parametrize("bad", [[1.0], [1.0, np.inf], [1.0, "2"], np.ones((2, 1)), 1.0])
def test_a_remembered_gain_lets_no_bad_value_through(bad):
    g = from_matrix()
    g | {"b": [1.0, 2.0]}
    with pytest.raises(gf.GaussframeError, match="'b'"):
        g | {"b": bad}


def test_many_independent_variables_are_measured_in_linear_memory():
    values = np.linspace(0, 1, 300_000)
    g = gf.Gaussian({"x": np.ones(len(values))}, std={"x": 4.0})
    h = g | {"x": gf.Measured(values, std=3.0)}
    assert_allclose(h.mean, 0.36 + 0.64 * values)
    assert_allclose(h.std, 2.4)


def test_logpdf_of_a_tables_rows():
    table = pd.DataFrame({"b[1]": [3.0, 5.0], "run": ["p", "q"], "a": [0, 1], "b[0]": [-3.0, 0.0]})
    truth = stats.multivariate_normal(MEAN, COV).logpdf(table[["a", "b[0]", "b[1]"]])
    assert_allclose(from_matrix().logpdf(table), truth)

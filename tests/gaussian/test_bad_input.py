"""Each mistake gets an error of the fitting kind that names its cause."""

import numpy as np
import pandas as pd
import pytest

import gaussframe as gf

G = gf.Gaussian({"VCD": 1, "b": [0, 0]}, np.eye(3))
PAIR = {"a": 0, "b": 0}
SUM = gf.Gaussian(
    {"a": 0, "b": 0, "c": 0, "sum": 0}, [[1, 0, 0, 1], [0, 1, 0, 1], [0, 0, 1, 0], [1, 1, 0, 2]]
)
HUGE = gf.Gaussian({"x": np.zeros(10**6)}, std={"x": 1})


def frame(labels):
    return pd.DataFrame(np.eye(2), index=labels, columns=labels)


@pytest.mark.parametrize(
    ("mistake", "kind", "words"),
    [
        (lambda: gf.Gaussian({}, []), ValueError, "at least one variable"),
        (lambda: gf.Gaussian([0, 0], np.eye(2)), TypeError, "map names to values"),
        (lambda: gf.Gaussian(PAIR), ValueError, "either cov, or std"),
        (lambda: gf.Gaussian(PAIR, np.eye(2), std=PAIR), ValueError, "either cov, or std"),
        (lambda: gf.Gaussian({"a": np.inf}, [[1]]), ValueError, "'a' holds an infinite"),
        (lambda: gf.Gaussian({"a": "1"}, [[1]]), TypeError, "'a' holds the text"),
        (lambda: gf.Gaussian(PAIR, np.eye(3)), ValueError, r"shape \(2, 2\)"),
        (lambda: gf.Gaussian(PAIR, [[1, np.nan], [np.nan, 1]]), ValueError, "cov holds NaN"),
        (lambda: gf.Gaussian(PAIR, [[1, 0.9], [0, 1]]), ValueError, "not symmetric: for 'a' and"),
        (lambda: gf.Gaussian(PAIR, [[1, 0], [0, -1]]), ValueError, "'b' a negative variance"),
        (lambda: gf.Gaussian(PAIR, [[0, 1], [1, 1]]), ValueError, "'a' has no variance"),
        (lambda: gf.Gaussian(PAIR, [[1e-20, 2], [2, 1e20]]), ValueError, "semidefinite"),
        (lambda: gf.Gaussian(PAIR, frame(["a", "B"])), KeyError, "did you mean 'b'"),
        (lambda: gf.Gaussian(PAIR, frame(["a", "a"])), ValueError, "duplicate labels"),
        (lambda: gf.Gaussian(PAIR, std={"a": 1}), ValueError, "no value for 'b'"),
        (lambda: gf.Gaussian(PAIR, std={"a": 1, "b": -1}), ValueError, "'b' is negative"),
        (lambda: gf.Gaussian(PAIR, std={"a": 1, "b": 1e200}), ValueError, "change its units"),
        (lambda: gf.Gaussian(PAIR, std=PAIR, corr=2 * np.eye(2)), ValueError, "1 on its diagonal"),
        (lambda: gf.Gaussian(PAIR, std=PAIR, corr=[[1, 2], [2, 1]]), ValueError, "semidefinite"),
        (lambda: gf.Gaussian(PAIR, np.eye(2), units={"c": "g"}), KeyError, "'c'"),
        (lambda: G | {"vcd": 1}, KeyError, "unknown variable 'vcd'; did you mean 'VCD'"),
        (lambda: G | {"VCD": 1} | {"VCD": 2}, KeyError, "'VCD'"),
        (lambda: G | {"b": 1}, ValueError, r"'b' has shape \(\)"),
        (lambda: G | {"b": [1, 2], "b[0]": 1}, ValueError, "observed twice"),
        (lambda: G | {"VCD": gf.Above(1)}, TypeError, "censored likelihood"),
        (lambda: G | {"b": [1, gf.Below(1)]}, TypeError, "censored likelihood"),
        (lambda: G | {"VCD": gf.Measured(1e300, 1e-100)}, ValueError, "overflow"),
        (lambda: G | 3, TypeError, "map names to values"),
        (lambda: G | G, TypeError, r"gaussian \| \{"),
        (lambda: {"VCD": 1} | G, TypeError, r"gaussian \| \{"),
        (lambda: G * G, TypeError, "prior . likelihood"),
        (lambda: G & {"VCD": 1}, TypeError, "joins two"),
        (lambda: G & G, ValueError, "duplicate variable 'VCD'"),
        (lambda: G["VCD", "VCD"], ValueError, "duplicate variable 'VCD'"),
        (lambda: G["b", "b[0]"], ValueError, "twice"),
        (lambda: G[0], TypeError, "by name"),
        (lambda: gf.Measured(1, -1), ValueError, "negative"),
        (lambda: gf.Measured(1, None), ValueError, "NaN or None"),
        (lambda: gf.Measured([1, 2], [1, 2, 3]), ValueError, "one std"),
        (lambda: G.logpdf({"VCD": 1}), ValueError, "no value for 'b'"),
        (lambda: G.logpdf({"VCD": 1, "b": 1}), ValueError, "must end in"),
        (lambda: G.logpdf({"VCD": [1, 2, 3], "b": np.eye(2)}), ValueError, "batches"),
        (lambda: G.explain("b"), ValueError, r"such as 'b\[0\]'"),
        (lambda: G.explain("VCD", ["VCD"]), ValueError, "include the target"),
        (lambda: G.explain("VCD", noise={"b": -1}), ValueError, "negative"),
        (
            lambda: SUM | {"a": 1, "b": 1, "c": 1, "sum": 3},
            ValueError,
            "contradicts an exact constraint",
        ),
        (lambda: SUM | {"a": 1, "b": 1} | {"sum": 3}, ValueError, "'sum' = 3 .* only be 2"),
        (lambda: HUGE.cov, ValueError, "GiB"),
        (lambda: HUGE.factor, ValueError, "GiB"),
        (lambda: gf.Gaussian(HUGE.mean, np.broadcast_to(1, (10**6,) * 2)), ValueError, "GiB"),
    ],
)
def test_mistake(mistake, kind, words):
    with pytest.raises(kind, match=words) as caught:
        mistake()
    assert isinstance(caught.value, gf.GaussframeError)


def test_impossible_correlations_are_blamed_and_can_be_mended():
    corr = np.eye(4)
    corr[1:, 1:] = [[1, 0.9, 0.9], [0.9, 1, 0.61], [0.9, 0.61, 1]]
    mean, std = dict.fromkeys("abcd", 0), dict.fromkeys("abcd", 1)
    with pytest.raises(gf.InvalidValueError, match=r"among 'b', '[cd]', '[cd]'\. .*nearest_valid"):
        gf.Gaussian(mean, std=std, corr=corr)
    mended = gf.Gaussian(mean, std=std, corr=gf.nearest_valid(corr))
    np.testing.assert_allclose(mended.corr, corr, atol=0.005)
    np.testing.assert_array_equal(gf.nearest_valid(mended.corr), mended.corr)

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import gaussframe as gf
from gaussframe import noise
from tests.bayes.direct import log_likelihood

T = np.array([3.0, 0.5, 1.0, 4.5])
CURVE, Y = 2 * T, np.array([5.0, 2.0, 1.0, 11.0])
COV = 0.25 * np.exp(-np.abs(T[:, None] - T) / 2)


def slope(a, t):
    return {"y": a * t}


def line(kind):
    return gf.Model(slope, noise={"y": kind}).bind(t=T)


class Laplace(noise.Noise):
    def __init__(self, scale):
        self.scale = scale

    def log_density(self, observed, predicted):
        return -np.abs(observed - predicted) / self.scale - np.log(2 * self.scale)


INDEPENDENT = [
    (0.5, stats.norm(CURVE, 0.5)),
    ("s", stats.norm(CURVE, 0.5)),
    (T, stats.norm(CURVE, T)),
    (noise.Normal("s", relative=0.1), stats.norm(CURVE, np.hypot(0.5, 0.1 * CURVE))),
    (noise.Normal(0, relative="s"), stats.norm(CURVE, 0.5 * CURVE)),
    (noise.LogNormal("s"), stats.lognorm(0.5, scale=CURVE)),
    (noise.StudentT(2, "s"), stats.t(0.5, CURVE, 2)),
]


@pytest.mark.parametrize(("kind", "law"), [*INDEPENDENT, (Laplace("s"), stats.laplace(CURVE, 0.5))])
def test_densities_match_scipy_and_skip_missing_cells(kind, law):
    assert log_likelihood(line(kind) | {"y": Y}, a=2, s=0.5) == pytest.approx(law.logpdf(Y).sum())
    holed = line(kind) | {"y": [5, None, np.nan, 11]}
    assert log_likelihood(holed, a=2, s=0.5) == pytest.approx(law.logpdf(Y)[[0, 3]].sum())


@pytest.mark.parametrize(("kind", "law"), INDEPENDENT)
def test_censored_readings_count_their_mass(kind, law):
    data = [gf.Below(4), None, gf.Between(1, 3), gf.Above(12)]
    masses = law.cdf(4)[0], (law.cdf(3) - law.cdf(1))[2], law.sf(12)[3]
    found = log_likelihood(line(kind) | {"y": data}, a=2, s=0.5)
    assert found == pytest.approx(np.log(masses).sum())


def test_censoring_holds_far_in_a_tail():
    found = log_likelihood(line(1) | {"y": [gf.Above(56), None, None, gf.Between(-42, -41)]}, a=2)
    assert found == pytest.approx(2 * stats.norm.logsf(50))


def test_counts_and_their_limits():
    law = stats.poisson(CURVE)
    data = [5, gf.Below(2), gf.Between(1, 3), gf.Above(10)]
    masses = law.pmf(5)[0], law.cdf(1)[1], (law.cdf(3) - law.cdf(0))[2], law.sf(10)[3]
    found = log_likelihood(line(noise.Poisson()) | {"y": data}, a=2)
    assert found == pytest.approx(np.log(masses).sum())


@pytest.mark.parametrize(
    ("kind", "extra"),
    [
        (noise.Correlated(COV), {}),
        (noise.Correlated("C"), {"C": COV}),
        (noise.Autocorrelated(0.5, 2, T), {}),
        (noise.Autocorrelated("s", "tau", "t"), {"s": 0.5, "tau": 2}),
    ],
)
@pytest.mark.parametrize("seen", [[0, 1, 2, 3], [0, 1, 3]])
def test_joint_noise_is_a_multivariate_normal(kind, extra, seen):
    data = np.where(np.isin(range(4), seen), Y, np.nan)
    law = stats.multivariate_normal(CURVE[seen], COV[np.ix_(seen, seen)])
    assert log_likelihood(line(kind) | {"y": data}, a=2, **extra) == pytest.approx(
        law.logpdf(Y[seen])
    )


def test_a_noise_level_for_each_element():
    found = log_likelihood(line("s") | {"y": [5, None, 1, 11]}, a=2, s=T)
    assert found == pytest.approx(stats.norm(CURVE, T).logpdf(Y)[[0, 2, 3]].sum())


@pytest.mark.parametrize(
    "kind", ["s", noise.Normal("s", 0.1), noise.LogNormal("s"), noise.StudentT("s", 3)]
)
def test_a_negative_noise_level_has_zero_likelihood(kind):
    assert log_likelihood(line(kind) | {"y": Y}, a=2, s=-0.5) == -np.inf


def test_replicates_stack_on_a_leading_axis():
    twice = log_likelihood(line(T) | {"y": [Y, Y]}, a=2)
    assert twice == pytest.approx(2 * log_likelihood(line(T) | {"y": Y}, a=2))


def test_tables_give_the_same_likelihood():
    expected = line(1) | {"y": [5, None, 1, 11]}
    columns = {"note": list("abcd"), "y": [5, None, 1, 11]}
    assert line(1) | pd.DataFrame(columns) == line(1) | pl.DataFrame(columns) == expected
    censored = [gf.Below(4), 2, 1, 11]
    assert line(1) | pd.DataFrame({"y": censored}) == line(1) | {"y": censored}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: line(-1), "'y'.*negative"),
        (lambda: line(noise.Poisson), "call it"),
        (lambda: line([1, 2]) | {"y": Y}, r"shape \(2,\)"),
        (lambda: log_likelihood(line([1, 0, 1, 1]) | {"y": Y}, a=2), "no noise"),
        (lambda: line(1) | {"Y": Y}, "did you mean 'y'"),
        (lambda: line(1) | pd.DataFrame({"Y": Y}), "'y'"),
        (lambda: line(1) | {"y": [1, "<0.1", 2, 3]}, "gf.Below"),
        (lambda: line(1) | {"y": [1, np.inf, 2, 3]}, "infinite"),
        (lambda: line(noise.LogNormal(1)) | {"y": [0, 1, 2, 3]}, "positive"),
        (lambda: line(noise.Poisson()) | {"y": [0.5, 1, 2, 3]}, "whole counts"),
        (lambda: line(noise.Autocorrelated(1, 1, [1, 1, 2, 3])) | {"y": Y}, "one time"),
        (lambda: noise.Correlated([[1, 2], [2, 1]]), "noise"),
        (lambda: log_likelihood(line(1) | {"y": Y[:3]}, a=2), r"shape \(4,\)"),
        (lambda: log_likelihood(line(1) | {"y": Y[:, None]}, a=2), r"shape \(4, 1\)"),
        (lambda: log_likelihood(line(Laplace(1)) | {"y": [gf.Below(1), 1, 1, 1]}, a=2), "log_cdf"),
        (
            lambda: log_likelihood(
                line(noise.Correlated(COV)) | {"y": [gf.Below(1), 1, 1, 1]}, a=2
            ),
            "censored",
        ),
    ],
)
def test_bad_noise_or_data_is_refused(build, message):
    with pytest.raises(gf.GaussframeError, match=message):
        build()

"""Conditioning where the textbook formula fails."""

import functools
import itertools
import operator

import numpy as np
import pytest

import gaussframe as gf
from tests.gaussian.hard import digits, hard_cases


def conditioned(case, order, chained):
    g = gf.Gaussian(dict(zip(case["names"], case["mean"], strict=True)), case["cov"])
    steps = [{name: case["observed"][name]} for name in order]
    return g, functools.reduce(operator.or_, steps if chained else [case["observed"]], g)


@pytest.mark.parametrize("chained", [False, True])
def test_hard_cases_in_any_order(cases, chained):
    for title, case in hard_cases(cases, "condition").items():
        for order in itertools.islice(itertools.permutations(case["observed"]), 24):
            if case["expect"] == "error":
                with pytest.raises(gf.InvalidValueError, match=r"contradicts|semidefinite"):
                    conditioned(case, order, chained)
                continue
            g, h = conditioned(case, order, chained)
            truth = case["expect"]
            columns = [
                [values[name] for name in truth["mean"]]
                for values in (h.mean, h.std, truth["mean"], truth["sd"], g.std)
            ]
            assert digits(*columns) >= case["min_digits"], (title, order)


def smooth_curve(size=110):
    t = np.linspace(0, 4, size)
    cov = np.exp(-(np.subtract.outer(t, t) ** 2) / 2)
    return gf.Gaussian({f"f{i}": 0.0 for i in range(size)}, cov), np.sin(t) + 0.3 * np.cos(2 * t)


def test_a_chain_of_nearly_dependent_observations_is_as_good_as_a_batch():
    g, truth = smooth_curve()
    hidden = range(5, 110, 11)
    steps = [{f"f{i}": truth[i]} for i in range(110) if i not in hidden]
    chain = functools.reduce(operator.or_, steps, g)
    batch = g | functools.reduce(operator.or_, steps)
    np.testing.assert_allclose(chain.mean, truth[hidden], atol=1e-6)
    np.testing.assert_allclose(chain.mean, batch.mean, atol=1e-6)


def test_a_contradiction_late_in_such_a_chain_names_the_last_observation():
    g, truth = smooth_curve()
    h = functools.reduce(operator.or_, [{f"f{i}": truth[i]} for i in range(0, 110, 3)], g)
    for name in ("f1", "f50", "f109"):
        with pytest.raises(gf.ContradictionError, match=f"'{name}' = 7 contradicts"):
            h | {name: 7.0}

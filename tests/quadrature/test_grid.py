"""``gf.Grid`` as a plugin would use it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gaussframe as gf

PRIOR = gf.Gaussian({"a": 1.0, "b": 0.0}, [[1, 0.6], [0.6, 4]])
POSTERIOR = PRIOR * (gf.LinearModel({"y": {"a": 1, "b": 0.3}}, noise={"y": 1}) | {"y": 2.0})


class EvenGrid:
    name = "even-grid"

    def __init__(self, half_side=6, count=81, **keywords):
        self.nodes, self.keywords = np.linspace(-half_side, half_side, count), keywords

    def refuses(self, problem):
        return "it takes two dimensions" if problem.dim != 2 else None

    def run(self, problem, settings):
        z = np.stack(np.meshgrid(self.nodes, self.nodes, indexing="ij"), axis=-1)
        log_density = problem.log_density(z.reshape(-1, 2)).reshape(z.shape[:2])
        usual = {"axes": [self.nodes] * 2, "log_density": log_density, "error": 0.0}
        yield gf.Grid(**usual | self.keywords)


def test_a_plain_grid_conforms():
    gf.testing.check_backend(EvenGrid())


def test_a_box_is_integrated_to_its_edges():
    grid, exact = POSTERIOR.infer(EvenGrid(count=41)), POSTERIOR.infer("exact")
    for low in np.linspace(0, 2, 7):
        event = {"a": gf.Between(low, low + 0.37), "b": gf.Below(low - 0.5)}
        assert_allclose(grid.probability(event), exact.probability(event), 0, 2e-4)
    assert grid.probability({"a": gf.Above(1e9)}) == 0
    assert_allclose(
        stats.norm.cdf(grid.quantile(1e-4)["a"], exact.mean["a"], exact.std["a"]), 1e-4, 0.02
    )


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        (EvenGrid(count=11), "too coarse"),
        (EvenGrid(half_side=2), "ended before"),
        (EvenGrid(error=0.1), "above the tolerance"),
        (EvenGrid(error=np.nan), "above the tolerance"),
        (EvenGrid(log_density=np.full((81, 81), -np.inf)), "any mass"),
    ],
)
def test_a_poor_grid_does_not_pass(backend, message):
    with pytest.raises(gf.ConvergenceError, match=message):
        POSTERIOR.infer(backend)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"axes": [np.arange(81)[::-1]] * 2}, "increasing"),
        ({"log_density": np.zeros((81, 80))}, "must have shape"),
        ({"log_density": np.full((81, 81), np.nan)}, "not NaN"),
        ({"axes": [np.arange(9)], "log_density": np.zeros(9)}, "2 axes"),
        ({"log_density": np.zeros(2), "cells": [[3, 0], [1, 0]]}, "lexicographic"),
        ({"log_density": np.zeros(2), "cells": [[1, 0], [1, 81]]}, "lexicographic"),
    ],
)
def test_a_malformed_grid_is_the_plugins_error(keywords, message):
    with pytest.raises(gf.PluginError, match=message):
        POSTERIOR.infer(EvenGrid(**keywords))

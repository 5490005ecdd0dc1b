"""What quadrature refuses, where it gives up, and what it costs when ``auto`` picks it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf
from tests.quadrature.problems import problem


def standard(dim, log_likelihood):
    prior = gf.Prior({"x": stats.norm(np.zeros(dim))})
    return prior * gf.Likelihood.from_log(log_likelihood, vectorized=True)


def with_solver_noise(dim):
    return standard(dim, lambda x: -np.sum(x**2, axis=-1) + 1e-3 * np.sin(1e6 * x.sum(axis=-1)))


@pytest.mark.parametrize(
    ("dim", "budget", "message"),
    [(7, 10**9, "at most 6"), (500, 10**9, "not 500"), (5, 10_000, "5 dimensions need at least")],
)
def test_too_many_dimensions_are_refused_before_the_model_runs(dim, budget, message):
    with pytest.raises(gf.InvalidValueError, match=message):
        standard(dim, lambda x: 1 / 0).infer("quadrature", max_evaluations=budget)


@pytest.mark.parametrize("tolerance", [0, -1, 1e-20, 0.5, np.nan, "tight"])
def test_a_bad_tolerance(tolerance):
    with pytest.raises(gf.GaussframeError, match="tolerance must"):
        problem("quartic").posterior.infer("quadrature", tolerance=tolerance)


def test_a_small_budget():
    with pytest.raises(gf.ConvergenceError, match="max_evaluations"):
        problem("ring").posterior.infer("quadrature", max_evaluations=3000)


def test_a_variance_that_does_not_exist():
    posterior = gf.Prior({"x": stats.cauchy()}) * gf.Likelihood.from_log(lambda x: 0.0)
    with pytest.raises(gf.ConvergenceError, match="variance is infinite"):
        posterior.infer("quadrature")


def test_solver_noise_stops_it_early_or_is_reported():
    posterior, truth = with_solver_noise(1), -np.log(3) / 2
    with pytest.raises(gf.ConvergenceError, match="raise tolerance") as caught:
        posterior.infer("quadrature")
    assert caught.value.result.evaluations < 2_000_000 / 10
    for result in (posterior.infer("quadrature", tolerance=1e-3), posterior.infer()):
        assert result.backend == "quadrature"
        assert abs(result.log_evidence - truth) <= result.log_evidence_error <= 1e-3


def test_an_oblique_wall_is_right_or_refused():
    posterior = standard(2, lambda x: np.log(1.0 * (x[..., 0] + 0.7 * x[..., 1] > 0)))
    with pytest.raises(gf.ConvergenceError, match="along no axis"):
        posterior.infer("quadrature", max_evaluations=20_000)
    result = posterior.infer("quadrature", tolerance=2e-3)
    assert abs(result.log_evidence - np.log(0.5)) <= 2e-3


@pytest.mark.parametrize(
    "name", ["quartic", "narrow", "decay, unknown noise", "saturation, unknown noise", "kink"]
)
def test_auto_takes_it_where_it_is_cheap(name):
    result = problem(name).posterior.infer()
    assert result.backend == "quadrature"
    assert result.evaluations < 6000


def test_auto_leaves_three_parameters_to_a_sampler():
    result = standard(3, lambda x: -np.sum(x**2, axis=-1)).infer()
    assert "quadrature" not in repr(result)


@pytest.mark.parametrize("name", ["banana", "ring", "NaN half, 2-D"])
def test_under_auto_it_gives_up_early(name):
    spent = []

    class Meter:
        """Bids just under quadrature, to read what that spent beyond the search for modes."""

        name = "meter"

        @gf.hookimpl
        def gaussframe_backends(self):
            return [self]

        def refuses(self, problem):
            return None

        def bid(self, problem):
            problem.modes(np.random.default_rng(0))
            spent.append(problem.evaluations)
            return 69, "it counts"

        def run(self, problem, settings):
            spent.append(problem.evaluations)
            yield gf.Exact(gf.Gaussian(problem.prior.mean, std=problem.prior.std))

    gf.plugins.register(meter := Meter())
    try:
        problem(name).posterior.infer()
    finally:
        gf.plugins.unregister(meter)
    assert spent[1] - spent[0] < 3000


def test_batches_are_large_and_an_executor_changes_nothing():
    sizes = []

    def log_likelihood(x):
        sizes.append(len(x))
        return -np.sum((x - 1) ** 4, axis=-1)

    alone = standard(2, log_likelihood).infer("quadrature")
    assert sum(size for size in sizes if size >= 64) > 0.8 * alone.evaluations
    with ThreadPoolExecutor(2) as pool:
        shared = standard(2, log_likelihood).infer("quadrature", executor=pool)
    assert (shared.mean, shared.log_evidence) == (alone.mean, alone.log_evidence)

"""The mode search: local quadratics, climbs, the choice of starts, and the whole."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import gaussframe as gf
from gaussframe.inference.execution.evaluator import Evaluator
from gaussframe.inference.modes import climb
from gaussframe.inference.modes.quadratic import Quadratic, differences, stencil
from gaussframe.inference.modes.starts import above_trend, prominence
from gaussframe.inference.modes.symmetry import images
from tests.problems import hard
from tests.problems.case import Case


def search(case, bare=False):
    posterior = case.posterior(bare)
    problem = gf.Problem(posterior.prior, posterior.likelihood.terms, Evaluator(10**6))
    modes = problem.modes(np.random.default_rng(0))
    return problem, modes, problem.from_normal(np.array([mode.center for mode in modes]))


@given(st.integers(1, 6), st.integers(0, 99))
def test_differences_of_a_quadratic_are_exact(dim, seed):
    rng = np.random.default_rng(seed)
    root, gradient = rng.normal(size=(dim + 3, dim)), rng.normal(size=dim)
    steps, hessian = 0.1 * np.linalg.qr(rng.normal(size=(dim, dim)))[0], root.T @ root
    x = stencil(steps, crossed=True)
    rise, curvature = differences(x @ gradient - np.sum(x @ hessian * x, axis=1) / 2, dim)
    shape = Quadratic.from_differences(steps, rise, curvature, np.full(dim, 1e9), [np.arange(dim)])
    assert (shape.axes * shape.widths**-2) @ shape.axes.T == pytest.approx(hessian, abs=1e-8)
    assert shape.moves(np.array([shape.distance]))[0] == pytest.approx(
        np.linalg.solve(hessian, gradient)
    )


@settings(max_examples=15)
@given(st.integers(2, 6), st.integers(0, 99), st.sampled_from([0, 1e-3]))
def test_a_climb_finds_a_gaussian_through_solver_noise(dim, seed, noise):
    factor = hard.rotation(dim, seed) * np.geomspace(1e-5, 0.5, dim)
    center = np.random.default_rng(seed).normal(size=dim)

    def objective(z):
        squares = np.sum(np.linalg.solve(factor, (z - center).T) ** 2, axis=0)
        return -squares / 2 + noise * np.sin(1e9 * z.sum(axis=1)), None

    (mode,) = climb(objective, np.zeros((1, dim)))
    assert np.linalg.norm(np.linalg.solve(factor, mode.center - center)) < 0.3
    widths = np.linalg.svd(np.linalg.solve(factor, mode.factor))[1]
    assert widths == pytest.approx(1, rel=0.1)


def test_precise_climbs_of_rosenbrocks_valley_meet_at_its_top():
    starts = np.array([[-1.2, 1.0], [2.0, -1.0]])
    (mode,) = climb(lambda z: (-optimize.rosen(z.T), None), starts, precise=True)
    assert mode.center == pytest.approx([1, 1], abs=1e-5)


def test_a_start_of_zero_density_is_dropped():
    assert climb(lambda z: (np.full(len(z), np.nan), None), np.zeros((2, 3))) == []


def test_prominence_is_the_squared_distance_to_a_better_point():
    x, values = np.array([[0.0], [1], [5]]), np.array([3.0, 2, 2.5])
    assert prominence(x, values).tolist() == [np.inf, 1, 25]


def test_a_low_point_above_the_trend_stands_out():
    points = np.random.default_rng(0).uniform(-9, 9, (200, 3))
    values = -np.sum(points**2, axis=1)
    values[lowest := values.argmin()] += 20
    assert above_trend(points, values).tolist() == [lowest]


def test_separate_modes_come_with_their_masses_heaviest_first():
    case = hard.TUNED["unequal modes, 2-D"]()
    _, modes, centers = search(case)
    assert centers == pytest.approx(np.array([[3, 3], [-4, -4]]), abs=0.15)
    masses = np.exp([mode.log_mass - case.log_evidence for mode in modes])
    assert masses == pytest.approx([0.7, 0.3], rel=0.05)


def test_every_copy_under_a_symmetry_of_signs_is_found():
    centers = search(hard.TUNED["signs, 8 modes"]())[2]
    assert len({tuple(signs) for signs in np.sign(centers)}) == len(centers) == 8


def test_images_flip_signs_and_swap_labels_where_the_prior_allows():
    def to_normal(points):
        return np.column_stack([points[:, 0] / 9, np.log(points[:, 1:])])

    found = images(np.array([1.0, 2, 3, 4]), to_normal, 4)
    points = {(round(9 * z[0]), *np.exp(z[1:]).round().tolist()) for z in found}
    assert {(-1, 2, 3, 4), (2, 1, 3, 4), (3, 4, 1, 2)} < points
    assert len(points) == 1 + 6 + 3


def test_a_twin_that_the_prior_rarely_leads_to_is_found():
    t = np.linspace(-3, 3, 30)

    def bump(area, width, place):
        return {"y": area / width * np.exp(-(((t - place) / width) ** 2))}

    likelihood = gf.Model(bump, noise={"y": 0.01}, vectorized=True) | bump(0.1, 0.3, 1.0)
    priors = {"area": stats.norm(1, 0.5), "width": stats.norm(1, 0.6), "place": stats.norm(0, 30)}
    centers = search(Case(priors, None, {}, named=lambda: likelihood))[2]
    assert centers[:2] == pytest.approx(np.array([[0.1, 0.3, 1], [-0.1, -0.3, 1]]), abs=0.01)


def test_the_neck_of_a_funnel_is_not_taken_for_its_mass():
    # The evidence is 1, and the Laplace approximation in the neck holds about exp(-25).
    assert search(hard.funnel(6, 3.0))[1][0].log_mass > -8


def test_climbs_that_stop_along_an_edge_do_not_prolong_the_search():
    assert search(hard.TUNED["four hard edges"]())[0].evaluations < 5000


def test_residuals_make_the_search_cheaper():
    case = hard.TUNED["logistic"]()
    assert search(case)[0].evaluations < search(case, bare=True)[0].evaluations


def test_a_likelihood_that_is_zero_everywhere_is_refused():
    nowhere = gf.Likelihood.from_log(lambda x: np.full(len(x), -np.inf), vectorized=True)
    with pytest.raises(gf.ConvergenceError, match="zero, or the model fails, at all"):
        (gf.Prior({"x": stats.norm()}) * nowhere).infer("importance")

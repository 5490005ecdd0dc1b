"""What a backend gets from a Problem: gradients, shared evaluations, and batches."""

import threading

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf
from tests.scale.subjects import Counter, decay

COV = np.array([[4.0, 1.0], [1.0, 1.0]])
PRIOR = gf.Gaussian({"b": [1.0, 2.0]}, COV) & gf.Prior({"s": stats.lognorm(0.5), "fixed": 3.0})
Z = np.random.default_rng(0).normal(size=(5, 3))


def ask(posterior, question):
    """What ``question(problem)`` returns inside a backend."""
    found = []

    class Asker:
        name = "asker"

        def refuses(self, problem):
            return None

        def run(self, problem, settings):
            found.append(question(problem))
            yield gf.Draws(problem.from_normal(settings.rng.normal(size=(10, problem.dim))))

    posterior.infer(Asker(), ess=10)
    return found[0]


def log_likelihood(b, s, fixed):
    return np.sum(-s * fixed * b**2, axis=-1)


def gradient(b, s, fixed):
    squares = np.sum(b**2, axis=-1).reshape(np.shape(s))
    return {"b": -2 * s * fixed * b, "s": -fixed * squares, "fixed": -s * squares}


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("given", [None, gradient])
def test_the_gradient_is_the_closed_form(given, vectorized):
    def question(problem):
        problem.gradient(Z)
        before = problem.evaluations
        values, slopes = problem.gradient(Z)
        cost = (problem.evaluations - before) / len(Z)
        np.testing.assert_allclose(values, problem.log_density(Z))
        return slopes, cost, problem.from_normal(Z), problem.from_normal(np.eye(3))[:2, :2] - [1, 2]

    likelihood = gf.Likelihood.from_log(log_likelihood, vectorized, given)
    slopes, cost, points, columns = ask(PRIOR * likelihood, question)
    b, s = points[:, :2], points[:, 2:3]
    by_z = np.hstack([-6 * s * b @ columns.T, -1.5 * s * np.sum(b**2, axis=1, keepdims=True)])
    np.testing.assert_allclose(slopes, by_z - Z, rtol=1e-4, atol=1e-4)
    assert cost == (2 if given else 4)


@pytest.mark.parametrize(
    ("change", "message"), [({"s": 1.0}, "along 's'"), ({"b": 0.0}, "by 'b' has shape")]
)
def test_a_wrong_gradient_is_refused(change, message):
    likelihood = gf.Likelihood.from_log(
        log_likelihood, gradient=lambda b, s, fixed: gradient(b, s, fixed) | change
    )
    with pytest.raises(gf.InvalidValueError, match=message):
        ask(PRIOR * likelihood, lambda problem: problem.gradient(Z))


@pytest.mark.parametrize("given", [None, lambda s: {"s": 1 / (s - 1)}])
def test_there_is_no_slope_where_the_likelihood_is_zero(given):
    likelihood = gf.Likelihood.from_log(lambda s: np.log(s - 1), gradient=given)
    value, slopes = ask(PRIOR * likelihood, lambda problem: problem.gradient([0, 0, -1.0]))
    assert value == -np.inf
    assert not slopes.any()


def test_a_change_of_noise_alone_needs_no_call_of_the_model():
    counter, z = Counter(), np.column_stack([np.zeros(9), np.linspace(-1, 1, 9)])
    values = ask(
        decay(counter), lambda problem: [problem.log_density(z), problem.log_density(z[0])]
    )
    assert counter.points == 1
    assert len(set(values[0])) == 9


def test_jobs_in_step_share_batches_until_each_ends():
    batches = []

    def double(rows):
        batches.append(rows[:, 0].tolist())
        return 2 * rows

    def job(steps):
        def run(ask):
            row = [steps]
            for _ in range(steps):
                row = ask(row)
            return row[0]

        return run

    assert gf.in_step([job(3), job(0), job(2)], double) == [24, 0, 8]
    assert batches == [[3, 2], [6, 4], [12]]


@pytest.mark.parametrize(
    ("job", "function"), [(lambda ask: 1 / 0, list), (lambda ask: ask([0]), lambda rows: 1 / 0)]
)
def test_an_error_in_step_ends_every_job(job, function):
    def endless(ask):
        while True:
            ask([0])

    before = set(threading.enumerate())
    with pytest.raises(ZeroDivisionError):
        gf.in_step([endless, job], function)
    assert set(threading.enumerate()) <= before

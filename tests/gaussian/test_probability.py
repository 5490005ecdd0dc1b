"""Box probabilities against closed forms and one-dimensional integrals."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import gaussframe as gf
from gaussframe.linalg.boxes import box_probability


def equicorrelated(size, rho):
    return gf.Gaussian({"x": np.zeros(size)}, rho + (1 - rho) * np.eye(size))


def all_above(size, rho, bound):
    """Given their common part, equicorrelated variables are independent."""
    common = np.linspace(-10, 60, 400_001)
    each = special.log_ndtr((np.sqrt(rho) * common - bound) / np.sqrt(1 - rho))
    return np.exp(special.logsumexp(size * each + stats.norm.logpdf(common))) * 70 / 400_000


def close(value, rel):
    return pytest.approx(value, rel=rel, abs=0)


def test_one_variable_far_out():
    z = gf.Gaussian({"z": 0.0}, std={"z": 1.0})
    assert z.probability({"z": gf.Above(30)}) == close(4.9067e-198, 1e-4)
    assert z.probability({"z": gf.Between(-31, -30)}) == close(stats.norm.sf(30), 1e-12)
    assert z.probability({"z": gf.Between(0, 1e-14)}) == close(1e-14 * stats.norm.pdf(0), 1e-12)
    assert z.probability({"z": gf.Above(1e200)}) == 0
    assert z.probability({}) == 1


@pytest.mark.parametrize(
    ("size", "rho", "bound", "rel"),
    [
        (2, 0.5, 0, 1e-9),
        (2, 0.5, 20, 1e-9),
        (2, 0.999999, 6, 1e-8),
        (3, 0.2, 12, 1e-8),
        (4, 0.9, -1, 1e-6),
        (6, 0.5, 10, 2e-4),
        (30, 0.5, 3, 5e-3),
    ],
)
def test_joint_tails(size, rho, bound, rel):
    g = equicorrelated(size, rho)
    assert g.probability({"x": gf.Above(bound)}) == close(all_above(size, rho, bound), rel)


def test_tails_against_the_correlation():
    def density(x):
        return stats.norm.pdf(x) * stats.norm.sf((4 + 0.9 * x) / np.sqrt(0.19))

    truth = integrate.quad(density, 4, 6, epsabs=0, epsrel=1e-12)[0]
    assert equicorrelated(2, -0.9).probability({"x": gf.Above(4)}) == close(truth, 1e-9)


def test_repeatable_and_leaves_global_state_alone():
    g, before = equicorrelated(5, 0.3), np.random.get_state()[1].copy()  # noqa: NPY002
    assert g.probability({"x": gf.Above(2)}) == g.probability({"x": gf.Above(2)})
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


def test_singular_covariances():
    g = gf.Gaussian({"a": 0, "b": 0, "sum": 0}, [[1, 0, 1], [0, 1, 1], [1, 1, 2]])
    for bound, total in [(0, 1), (8, 16.001), (8, 30)]:

        def density(a, bound=bound, total=total):
            return stats.norm.pdf(a) * (stats.norm.sf(bound) - stats.norm.sf(total - a))

        truth = integrate.quad(density, bound, total - bound, epsabs=0, epsrel=1e-10)[0]
        events = {"a": gf.Above(bound), "b": gf.Above(bound), "sum": gf.Below(total)}
        assert g.probability(events) == close(truth, 1e-6)
    assert g.probability({"a": gf.Above(1), "b": gf.Above(1), "sum": gf.Below(1)}) == 0

    twins = gf.Gaussian({"a": 0, "b": 0, "fixed": 2}, [[1, 1, 0], [1, 1, 0], [0, 0, 0]])
    events = {"a": gf.Above(1), "b": gf.Below(2), "fixed": gf.Between(2, 3)}
    assert twins.probability(events) == close(stats.norm.cdf(2) - stats.norm.cdf(1), 1e-12)
    assert twins.probability({"a": gf.Above(2), "b": gf.Below(1)}) == 0
    assert twins.probability({"fixed": gf.Above(2.5)}) == 0


def test_independent_variables_multiply_at_any_size():
    g = gf.Gaussian({"x": np.zeros(100_000)}, std={"x": 1})
    assert g.probability({"x": gf.Below(5)}) == close(stats.norm.cdf(5) ** 100_000, 1e-9)


def test_too_many_dependent_variables_are_refused():
    with pytest.raises(gf.TooLargeError, match="limit is 200"):
        equicorrelated(201, 0.5).probability({"x": gf.Above(0)})
    many = equicorrelated(1, 0) >> gf.LinearModel({"y": {"x": np.ones((9000, 1))}}, noise={"y": 1})
    with pytest.raises(gf.TooLargeError, match="limit is 200"):
        many.probability({"y": gf.Above(0)})


@pytest.mark.parametrize(("df", "bound"), [(1, 0.5), (4, 100), (30, 8)])
def test_student_t(df, bound):
    one = box_probability(np.eye(1), np.array([bound]), np.array([np.inf]), df)
    assert one == close(stats.t.sf(bound, df), 1e-7)

    def density(x):
        scale = np.sqrt((df + x**2) / (df + 1) * 0.64)
        return stats.t.pdf(x, df) * stats.t.sf((bound - 0.6 * x) / scale, df + 1)

    truth = integrate.quad(density, bound, np.inf, epsabs=0, epsrel=1e-10)[0]
    two = box_probability(np.array([[1, 0], [0.6, 0.8]]), np.full(2, bound), np.full(2, np.inf), df)
    assert two == close(truth, 1e-6)

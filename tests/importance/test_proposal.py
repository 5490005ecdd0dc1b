"""The parts of a proposal, each against a known density."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import special, stats

from gaussframe.backends.importance.frames import frames
from gaussframe.backends.importance.mixture import Mixture, fit_mixture
from gaussframe.backends.importance.proposal import Proposal, fit_chart
from gaussframe.backends.importance.regression import evaluate, monomials, select
from gaussframe.backends.importance.sample import reach
from gaussframe.backends.importance.transport import fit_transport
from gaussframe.backends.importance.weights import clipped, effective_size, log_sum

COUNT = 2000
EVEN = np.full(COUNT, 1 / COUNT)
# Maps of standard normals, with the log determinants of their Jacobians.
SHAPES = {
    "banana": lambda a, b, c: ([a, b / 4 + a**2, c], np.log(1 / 4)),
    "funnel": lambda a, b, c: ([b * np.exp(a), c * np.exp(a), a], 2 * a),
    "skew": lambda a, b, c: ([np.exp(a / 2), b + c, c], a / 2 + np.log(1 / 2)),
}


def draws(shape, seed=0):
    """Points of this shape, and their true log density."""
    normals = np.random.default_rng(seed).standard_normal((3, COUNT))
    columns, log_jacobian = SHAPES[shape](*normals)
    return np.column_stack(columns), stats.norm.logpdf(normals).sum(axis=0) - log_jacobian


@given(arrays(float, 20, elements=st.floats(-1e4, 1e4) | st.just(-np.inf)))
def test_log_sum_is_scipys(logs):
    assert log_sum(logs) == pytest.approx(special.logsumexp(logs), abs=1e-9)


@given(arrays(float, 50, elements=st.floats(-300, 300)), st.integers(1, 49))
def test_clipping_reaches_the_size_and_keeps_the_order(log_weights, size):
    weights = clipped(log_weights, size)
    assert effective_size(weights) >= size
    assert weights.sum() == pytest.approx(1)
    assert np.all(np.diff(weights[np.argsort(log_weights)]) >= 0)


@given(st.integers(1, 100), st.floats(0, 500))
def test_no_mass_lies_beyond_the_reach(dim, gain):
    assert stats.chi2.logsf(reach(dim, -gain, 0.0) ** 2, dim) + gain < np.log(1e-8)


def test_regression_finds_the_true_terms_and_no_others():
    x = np.random.default_rng(0).standard_normal((COUNT, 6))
    y = 1 + 2 * x[:, 0] * x[:, 3] - x[:, 2] ** 3 / 2 + x[:, 5] / 10
    terms = monomials(5)
    rows, coefficients = select(evaluate(terms, x[:, :5]), y, EVEN, np.array([0]), COUNT)
    found = dict(zip(map(tuple, terms[rows].tolist()), coefficients, strict=True))
    assert found == pytest.approx({(0, 0, 0): 1, (4, 1, 0): 2, (3, 3, 3): -0.5}, abs=0.01)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_transport_inverts_and_has_the_jacobian_that_it_says(shape):
    transport = fit_transport(draws(shape)[0], EVEN)[0]
    z = 2 * draws(shape, seed=1)[0][:50]  # some lie beyond the points of the fit
    y, log_jacobian = transport.forward(z)
    assert transport.inverse(y) == pytest.approx(z, abs=1e-8)
    slopes = np.stack([(transport.forward(z + h)[0] - y) / 1e-7 for h in 1e-7 * np.eye(3)], axis=1)
    assert np.linalg.slogdet(slopes)[1] == pytest.approx(log_jacobian, abs=1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_chart_is_close_to_the_density_of_its_points(shape):
    chart = fit_chart(draws(shape)[0], EVEN)
    z, log_density = draws(shape, seed=1)
    assert 0 < np.mean(log_density - chart.log_density(z)) < 0.1


@pytest.mark.parametrize("power", [2, 3])
def test_the_direction_that_bends_a_ridge_is_found_at_any_angle(power):
    rng = np.random.default_rng(power)
    x = rng.standard_normal((COUNT, 5))
    bender = x[:, 0] - x[:, 0].mean()
    x[:, 1] = x[:, 0] ** power + 0.05 * x[:, 1]
    x = (x - x.mean(axis=0)) @ rng.standard_normal((5, 5))
    firsts = [x @ np.linalg.inv(frame)[0] for frame in frames(x, EVEN, np.zeros(5))]
    assert max(abs(np.corrcoef(first, bender)[0, 1]) for first in firsts) > 0.999


def test_a_gaussian_has_no_bend():
    x = np.random.default_rng(0).standard_normal((COUNT, 5))
    assert len(frames(x - x.mean(axis=0), EVEN, np.zeros(5))) == 2


def test_a_mixture_recovers_weighted_clusters():
    rng = np.random.default_rng(0)
    side = rng.choice([-1.0, 1.0], COUNT)
    x = rng.standard_normal((COUNT, 2)) * [0.2, 1] + np.outer(side, [1, 0])
    mixture = fit_mixture(x, (2 + side) / np.sum(2 + side))
    order = np.argsort(mixture.centers[:, 0])
    assert mixture.shares[order] == pytest.approx([0.25, 0.75], abs=0.03)
    assert mixture.centers[order] == pytest.approx(np.array([[-1, 0], [1, 0]]), abs=0.1)


@settings(max_examples=10)
@given(st.integers(0, 99))
def test_a_mixture_has_unit_mass(seed):
    rng = np.random.default_rng(seed)
    factors = rng.uniform(0.3, 2, (3, 1, 1))
    mixture = Mixture(rng.dirichlet(np.ones(3)), rng.normal(size=(3, 1)), factors)
    x = np.sinh(np.linspace(-9, 9, 4001))
    density = np.exp(log_sum(mixture.log_parts(x[:, None])))
    assert np.trapezoid(density, x) == pytest.approx(1, abs=1e-4)


def test_a_proposal_draws_from_the_density_that_it_reports():
    charts = tuple(fit_chart(draws(shape)[0], EVEN) for shape in SHAPES)
    proposal = Proposal(np.array([0.2, 0.3, 0.5]), charts)
    z = proposal.from_unit_cube(stats.qmc.Sobol(5, rng=0).random(2**15) + 2.0**-31)
    weights = np.exp(stats.norm.logpdf(z, 0.5, 0.7).sum(axis=1) - proposal.log_density(z))
    assert weights.mean() == pytest.approx(1, abs=0.01)
    assert weights @ z / len(z) == pytest.approx(0.5, abs=0.01)

"""``system | table`` as a likelihood."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gaussframe as gf
from tests.statespace.systems import local_level


@pytest.fixture
def nile(cases):
    table = pd.read_csv(cases / "series/nile.csv").rename(columns={"volume": "y"})
    return table.astype({"y": float}), json.loads((cases / "series/nile.json").read_text())[
        "published"
    ]


def walk(rows, seed=0):
    rng = np.random.default_rng(seed)
    return 0.5 * rng.normal(size=rows).cumsum() + rng.normal(size=rows)


def at(likelihood, **points):
    (term,) = likelihood.terms
    values = {name: np.array(batch, float) for name, batch in points.items()}
    return term.simulate(values, len(next(iter(values.values()))))[:, 0]


def test_the_niles_log_likelihood(nile):
    track = local_level(1469.1**0.5, 15099**0.5).filter(nile[0])
    assert track.log_likelihood == pytest.approx(-641.5856, abs=5e-5)


@pytest.mark.parametrize("gaps", [False, True])
def test_the_niles_published_variances(nile, gaps):
    table, published = nile
    if gaps:
        published = published["with_gaps"]
        for first, last in published["missing_rows_1_based"]:
            table.loc[first - 1 : last - 1, "y"] = np.nan
    best = (local_level(std=1e6) | table).maximize({"step": 10, "error": 500})
    assert best["error"] ** 2 == pytest.approx(published["obs_var"], rel=1e-4)
    assert best["step"] ** 2 == pytest.approx(published["level_var"], rel=1e-4)


def test_the_posterior_of_two_noise_levels_matches_a_dense_grid():
    y, prior = walk(40), stats.lognorm(1.0)
    result = (gf.Prior({"step": prior, "error": prior}) * (local_level(std=3) | {"y": y})).infer()
    # The covariance is step² K + error² I + 9; the 9 enters by the matrix determinant lemma.
    values, vectors = np.linalg.eigh(np.minimum.outer(np.arange(40), np.arange(40)))
    logs = np.linspace(-6, 2, 161)
    step, error = np.meshgrid(np.exp(logs), np.exp(logs))
    variances = step[..., None] ** 2 * values.clip(0) + error[..., None] ** 2
    u, v = y @ vectors, np.full(40, 3) @ vectors
    uu, uv, vv = ((product / variances).sum(axis=-1) for product in (u * u, u * v, v * v))
    log = -(uu - uv**2 / (1 + vv) + np.log1p(vv) + np.log(2 * np.pi * variances).sum(axis=-1)) / 2
    mass = np.exp(log) * prior.pdf(step) * prior.pdf(error) * step * error * 0.05**2
    assert result.log_evidence == pytest.approx(np.log(mass.sum()), abs=0.02)
    for name, grid in (("step", step), ("error", error)):
        assert result.mean[name] == pytest.approx((mass * grid).sum() / mass.sum(), rel=0.02)


@pytest.mark.parametrize("std", [1.0, 1e9])
def test_a_batch_of_points_equals_a_filter_at_each(std):
    system, table = local_level(std=std), {"y": walk(150)}
    steps, errors = [0.5, 0, 1e-7, 30, 1], [1, 2, 1e-6, 0, 1e4]
    each = [system.bind(step=s, error=e).filter(table) for s, e in zip(steps, errors, strict=True)]
    found = at(system | table, step=[*steps, -1, 0], error=[*errors, 1, 0])
    assert_allclose(found[:5], [track.log_likelihood for track in each], rtol=1e-9)
    assert np.isnan(found[5])
    assert found[6] == -np.inf


def test_a_function_gives_unknown_weights_and_noise_for_uneven_steps():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 30, 50))

    def relax(dt, timescale, spread):
        kept = np.exp(-dt / timescale)
        return gf.LinearModel({"x": {"x": kept}}, noise={"x": spread * np.sqrt(1 - kept**2)})

    probe = gf.LinearModel({"y": {"x": 1, "bias": 1}}, noise={"y": 0.2})
    system = gf.StateSpace(gf.Gaussian({"x": 0}, std={"x": 1.5}), relax, probe)
    table = pd.DataFrame({"y": rng.normal(size=50), "dt": pd.Series(times).diff(), "note": "ok"})
    likelihood = system | table
    assert likelihood.inputs == ("timescale", "spread", "bias")
    found = at(likelihood, timescale=[2, -1, 5], spread=[1.5] * 3, bias=[0.3] * 3)
    for value, timescale in zip(found[::2], (2, 5), strict=True):
        cov = 1.5**2 * np.exp(-abs(times - times[:, None]) / timescale) + 0.04 * np.eye(50)
        assert value == pytest.approx(stats.multivariate_normal(cov=cov).logpdf(table.y - 0.3))
    assert np.isnan(found[1])


def test_a_noise_level_whose_best_value_is_zero():
    y = np.tile([1.0, -1.0], 25)
    best = (local_level(std=1e4) | {"y": y}).maximize({"step": 1, "error": 1})
    assert best["step"] < 1e-3
    assert best["error"] == pytest.approx(y.std(ddof=1), rel=1e-3)


def test_a_likelihood_copies_its_table_and_pickles():
    y = walk(20)
    likelihood = local_level() | {"y": y}
    before = at(likelihood, step=[1], error=[1])
    y[:] = 0
    copy = pickle.loads(pickle.dumps(likelihood))
    assert copy == likelihood
    assert at(copy, step=[1], error=[1]) == before

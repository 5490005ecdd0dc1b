from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf

NORMAL = gf.Gaussian({"x": 0.0}, std={"x": 1.0})


def regression(size=100):
    """A simulated regression with correlated columns, and its posterior's means and sds."""
    rng = np.random.default_rng(0)
    design = rng.normal(size=(2 * size, size)) + rng.normal(size=(2 * size, 1))
    design *= np.geomspace(0.1, 10, size)
    y = design @ rng.normal(size=size) + rng.normal(size=2 * size)
    gram, moment = design.T @ design, y @ design
    likelihood = gf.Likelihood.from_log(
        lambda beta: np.sum(beta * (moment - beta @ gram / 2), axis=-1), vectorized=True
    )
    cov = np.linalg.inv(gram + np.eye(size))
    prior = gf.Prior({"beta": stats.norm(np.zeros(size))})
    return prior * likelihood, cov @ moment, np.sqrt(cov.diagonal())


def unequal_scales(size=160):
    """Too many parameters for a mode search, with a gradient; and their means and sds."""
    std = np.geomspace(0.01, 0.5, size)
    precision = std**-2 - 1
    likelihood = gf.Likelihood.from_log(
        lambda beta: -np.sum(precision * (beta - 1) ** 2, axis=-1) / 2,
        vectorized=True,
        gradient=lambda beta: {"beta": precision * (1 - beta)},
    )
    return gf.Prior({"beta": stats.norm(np.zeros(size))}) * likelihood, 1 - std**2, std


def test_it_passes_the_conformance_kit():
    gf.testing.check_backend("nuts", ess=400)


@pytest.mark.parametrize("case", [regression, unequal_scales])
def test_auto_takes_it_for_many_parameters(case):
    posterior, mean, std = case()
    result = posterior.infer()
    assert result.backend == "nuts"
    assert np.abs((result.mean["beta"] - mean) / std).max() < 0.15
    assert np.abs(result.std["beta"] / std - 1).max() < 0.15


def test_its_bid_depends_on_the_dimension():
    bid = gf.plugins.backends()["nuts"].bid
    assert [bid(SimpleNamespace(dim=dim))[0] for dim in (50, 51)] == [25, 60]


def test_a_funnel_diverges_and_is_refused():
    prior = gf.Prior({"v": stats.norm(0, 1.5), "x": stats.norm(np.zeros(2), 10)})
    funnel = gf.Likelihood.from_log(lambda v, x: -2 * v - x @ x / 2 * np.exp(-2 * v))
    with pytest.raises(gf.ConvergenceError, match="diverged"):
        (prior * funnel).infer("nuts", ess=100, max_evaluations=250_000)


def test_separated_modes_are_refused():
    two = gf.Likelihood.from_log(lambda x: -200 * (x**2 - 1) ** 2 + x)
    with pytest.raises(gf.ConvergenceError, match="stranded"):
        (NORMAL * two).infer("nuts", ess=100)


def test_workers_and_a_checkpoint_change_nothing(tmp_path):
    calls = []
    posterior = NORMAL * gf.Likelihood.from_log(
        lambda x: calls.append(x) or -(x**2), gradient=lambda x: {"x": -2 * x}
    )
    with ThreadPoolExecutor(2) as pool:
        shared = posterior.infer("nuts", ess=100, executor=pool, checkpoint=tmp_path / "run")
    calls.clear()
    replayed = posterior.infer("nuts", ess=100, checkpoint=tmp_path / "run")
    assert len(calls) < 10
    assert shared.mean == replayed.mean == posterior.infer("nuts", ess=100).mean


@pytest.mark.parametrize("calls", [0, 6, 100])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_error_in_the_model_arrives_as_it_is(error, calls, capfd):
    left = list(range(calls))

    def gradient(x):
        if not left:
            raise error
        left.pop()
        return {"x": -2 * x}

    with pytest.raises(error):
        (NORMAL * gf.Likelihood.from_log(lambda x: -(x**2), gradient=gradient)).infer("nuts")
    assert capfd.readouterr() == ("", "")


def test_a_bad_option_is_refused():
    with pytest.raises(gf.InvalidValueError, match="target_accept"):
        (NORMAL * gf.Likelihood.from_log(lambda x: -x)).infer("nuts", target_accept=80)

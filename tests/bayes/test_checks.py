import warnings

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf

T = np.linspace(0, 5, 15)
Y = 1 + 0.5 * T + np.random.default_rng(3).normal(0, 0.3, len(T))
PRIOR = gf.Gaussian({"a": 0, "b": 0}, std={"a": 2, "b": 2}, units={"a": "g/L"})


def straight(a, b, t):
    return {"y": a + b * t}


def fitted(noise=0.3, y=Y, t=T, function=straight, prior=PRIOR, **arguments):
    model = gf.Model(function, noise={"y": noise}, vectorized=True).bind(t=t)
    return (prior * (model | {"y": y})).infer(**{"backend": "importance"} | arguments)


def exact_loo(errors, y=Y, t=T):
    """Each reading's density given the rest, from the joint normal of them all."""
    precision = np.linalg.inv(4 + 4 * np.outer(t, t) + errors)
    variances = 1 / precision.diagonal()
    return stats.norm(0, np.sqrt(variances)).logpdf(precision @ y * variances)


@pytest.mark.parametrize(
    ("noise", "errors"),
    [
        (0.3, 0.09 * np.eye(len(T))),
        (gf.noise.Autocorrelated(0.3, 0.5, "t"), 0.09 * np.exp(-np.abs(T[:, None] - T) / 0.5)),
    ],
)
def test_leave_one_out_matches_the_closed_form(noise, errors):
    assert fitted(noise, ess=4000).loo()["elpd"] == pytest.approx(exact_loo(errors), abs=0.08)


@pytest.mark.parametrize("backend", ["importance", "emcee"])
def test_a_reading_that_sways_the_fit_is_refitted(backend):
    t, y = np.append(T, 60), np.append(Y, 31)
    result = fitted(y=y, t=t, backend=backend)
    table = result.loo()
    assert table["pareto_k"][-1] > 0.7
    assert table["elpd"][-1] == pytest.approx(exact_loo(0.09 * np.eye(16), y, t)[-1], abs=0.15)
    with pytest.raises(gf.ConvergenceError, match="max_refits=1"):
        result.loo(max_refits=0)


def test_leaving_a_reading_out_equals_its_being_missing():
    model = gf.Model(straight, noise={"y": np.arange(1.0, 6)}).bind(t=T[:5])
    data = [1, gf.Below(2), None, 3, gf.Above(1)]
    for position, cell in enumerate([0, 1, 3, 4]):
        holed = [None if index == cell else value for index, value in enumerate(data)]
        assert (model | {"y": data}).terms[0].without(position) == (model | {"y": holed}).terms[0]


def test_the_comparison_favours_the_true_model():
    flat = fitted(function=lambda a, t: {"y": a + 0 * t}, prior=PRIOR["a"])
    table = gf.compare({"flat": flat, "line": fitted(y=Y[::-1], t=T[::-1])})
    truth = stats.multivariate_normal(cov=4 + 4 * np.outer(T, T) + 0.09 * np.eye(15)).logpdf(Y)
    assert table["model"].tolist() == ["line", "flat"]
    assert table["log_evidence"][0] == pytest.approx(truth, abs=0.05)
    assert table["probability"] == pytest.approx([1, 0], abs=1e-6)
    losses = exact_loo(0.09 * np.eye(15)) - flat.loo()["elpd"]
    assert table["elpd_loss"] == pytest.approx([0, losses.sum()], abs=0.3)
    assert table["elpd_loss_error"][1] == pytest.approx(15**0.5 * losses.std(ddof=1), rel=0.02)


def test_fits_to_different_data_are_not_compared():
    with pytest.raises(gf.GaussframeError, match="different readings"):
        gf.compare({"raw": fitted(), "logged": fitted(y=np.log(Y))})


def test_residuals_are_standardised_and_quiet_when_the_model_fits():
    result = fitted(y=[None, *Y[1:]])
    table = result.residuals()
    curve = result.mean["a"] + result.mean["b"] * T[1:]
    assert table["time"].tolist() == T[1:].tolist()
    assert table["residual"] == pytest.approx((Y[1:] - curve) / 0.3, abs=0.05)
    assert "MISFIT" not in repr(table)


def test_residuals_show_a_missing_curve():
    t = np.random.default_rng(0).permutation(np.linspace(0, 5, 40))
    (note,) = fitted(y=t**2, t=t).residuals().notes
    assert "larger than the noise allows" in note
    assert "stretches" in note


def test_a_bare_density_has_no_residuals():
    result = (PRIOR["a"] * gf.Likelihood.from_log(lambda a: -a * a)).infer()
    with pytest.raises(gf.GaussframeError, match=r"model \| data"):
        result.residuals()


def test_the_summary_shows_what_the_data_hardly_informed():
    line = gf.LinearModel({"y": {"a": 1, "b": 0.01}}, noise={"y": 2})
    table = (PRIOR * (line | {"y": 1})).infer().summary()
    assert table["informed"] == pytest.approx([0.5, 0], abs=1e-3)
    assert table.notes[-1] == "The data hardly narrowed 'b'."


@pytest.mark.parametrize("backend", ["exact", "importance", "emcee"])
def test_a_vector_goes_to_arviz_as_chain_draw_element(backend):
    prior = gf.Gaussian({"v": [0, 1, 2]}, std={"v": 1}, units={"v": "mM"})
    line = gf.LinearModel({"y": {"v": np.eye(3)}}, noise={"y": 1})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # ArviZ 0.x announces 1.0 on import
        arviz = pytest.importorskip("arviz")
    data = (prior * (line | {"y": [0, 1, 2]})).infer(backend).to_arviz()
    draws = data.posterior["v"]
    assert (draws.dims[:2], draws.shape[2:], draws.attrs["units"]) == (
        ("chain", "draw"),
        (3,),
        "mM",
    )
    assert draws.mean(["chain", "draw"]).values == pytest.approx([0, 1, 2], abs=0.1)
    assert arviz.ess(data)["v"].min() > 500

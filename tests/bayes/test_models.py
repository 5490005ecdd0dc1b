import numpy as np
import pytest
from scipy import stats

import gaussframe as gf
from tests.bayes.direct import PriorSampling, log_likelihood, problem_of

DAYS = np.arange(5.0)
UNIT = gf.Gaussian({"rate": 1, "start": 1, "sigma": 1}, std={"rate": 1, "start": 1, "sigma": 0.1})


def growth(rate, start, t, floor=0.0):
    return {"y": floor + start * np.exp(rate * t)}


MODEL = gf.Model(growth, noise={"y": "sigma"}).bind(t=DAYS)
DATA = {"y": np.exp(0.3 * DAYS)}


def test_inputs_are_the_parameters_with_no_value():
    assert MODEL.inputs == ("rate", "start", "sigma")
    assert MODEL.bind(sigma=0.1, start=2).inputs == ("rate",)
    assert MODEL.rename(start="start_2", sigma="s").inputs == ("rate", "start_2", "s")


def test_binding_renaming_and_defaults_reach_the_function():
    expected = stats.norm(growth(0.2, 2, DAYS, 1)["y"], 0.5).logpdf(DATA["y"]).sum()
    assert log_likelihood(MODEL | DATA, rate=0.2, start=2, sigma=0.5, floor=1) == pytest.approx(
        expected
    )
    changed = MODEL.rename(start="x0", sigma="s", t="time").bind(s=0.5, floor=1, time=DAYS)
    assert log_likelihood(changed | DATA, rate=0.2, x0=2) == pytest.approx(expected)


def test_a_bound_array_is_copied():
    days = DAYS.copy()
    model = MODEL.bind(t=days)
    days[:] = 0
    assert model == MODEL


def test_likelihoods_multiply():
    extra = gf.Likelihood.from_log(lambda **values: -values["rate"])
    point = {"rate": 0.2, "start": 2, "sigma": 0.5}
    both = log_likelihood((MODEL | DATA) * extra, **point)
    assert both == pytest.approx(log_likelihood(MODEL | DATA, **point) - 0.2)
    assert UNIT * (MODEL | DATA) * extra == UNIT * ((MODEL | DATA) * extra)


def test_a_vectorized_model_gives_the_same_numbers():
    fast = gf.Model(growth, noise={"y": "sigma"}, vectorized=True).bind(t=DAYS)
    points = np.asarray(UNIT.sample(50, rng=0))
    plain, batched = (problem_of(UNIT * (m | DATA)).log_likelihood(points) for m in (MODEL, fast))
    assert batched == pytest.approx(plain, rel=1e-12)


@pytest.mark.parametrize(
    "function",
    [
        lambda rate, start: {"y": start * DAYS + np.sum(rate)},
        lambda rate, start: {"y": np.cumsum(start * rate * DAYS, axis=0)},
        lambda rate, start: {"y": np.sum(start * rate) * DAYS},
    ],
)
def test_a_function_that_mixes_its_batch_is_refused(function):
    likelihood = gf.Model(function, noise={"y": 1}, vectorized=True) | DATA
    with pytest.raises(gf.GaussframeError, match="vectorized"):
        (UNIT * likelihood).infer(PriorSampling())


def test_nan_is_zero_likelihood_and_is_tallied():
    model = gf.Model(lambda z: {"y": np.sqrt(z)}, noise={"y": 1})
    result = (gf.Gaussian({"z": 1}, std={"z": 1}) * (model | {"y": 1})).infer(PriorSampling())
    assert result.failures / result.evaluations == pytest.approx(stats.norm.cdf(-1), abs=0.01)
    assert result.probability({"z": gf.Below(0)}) == 0


def test_a_model_may_fail_with_a_lone_nan_and_reuse_its_buffer():
    buffer = np.empty(5)

    def model(a):
        buffer[:] = a
        return {"y": buffer if a > 0 else np.nan}

    prior = gf.Gaussian({"a": 0}, std={"a": 1})
    problem = problem_of(prior * (gf.Model(model, noise={"y": 1}) | {"y": np.zeros(5)}))
    for points in ([-1.0], [-1.0, 1.0, -2.0, 2.0], [2.0, -1.0]):
        expected = [5 * stats.norm.logpdf(a) if a > 0 else -np.inf for a in points]
        assert problem.log_likelihood(np.c_[points]) == pytest.approx(expected)


def test_an_exception_reaches_the_user_with_its_values():
    def model(a):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError) as caught:
        log_likelihood(gf.Likelihood.from_log(model), a=1.25)
    assert "a=1.25" in caught.value.__notes__[0]


def test_a_change_of_noise_alone_calls_no_model():
    calls = []

    def counted(rate, start):
        calls.append(rate)
        return growth(rate, start, DAYS)

    problem = problem_of(UNIT * (gf.Model(counted, noise={"y": "sigma"}) | DATA))
    assert problem.noise_axes == (2,)
    grid = np.array([(r, 1, s) for s in np.linspace(0.1, 2, 40_000) for r in (0.1, 0.2, 0.3)])
    found = problem.log_likelihood(grid)
    problem.log_likelihood(grid[-1:] * [1, 1, 2])
    assert problem.evaluations == len(calls) <= 4
    expected = stats.norm(np.exp(grid[:, :1] * DAYS), grid[:, 2:]).logpdf(DATA["y"]).sum(axis=1)
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(
    "slip",
    [
        lambda: UNIT * MODEL | DATA,
        lambda: MODEL | DATA * UNIT,
        lambda: (MODEL | DATA) * UNIT,
        lambda: (MODEL | DATA) * MODEL | DATA,
        lambda: UNIT * (MODEL | DATA) * MODEL | DATA,
        lambda: gf.Prior({"c": 1}) & UNIT * (MODEL | DATA),
        lambda: DATA | MODEL,
        lambda: MODEL | UNIT,
        lambda: UNIT | (MODEL | DATA),
        lambda: UNIT * UNIT,
    ],
)
def test_a_slip_of_operators_shows_the_parentheses(slip):
    with pytest.raises(gf.GaussframeError, match="parentheses"):
        slip()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: UNIT["rate", "sigma"] * (MODEL | DATA), "no prior for 'start'"),
        (lambda: MODEL.bind(time=1), "unknown input 'time'"),
        (lambda: MODEL.rename(start=2), "use bind"),
        (lambda: MODEL.rename(start="t"), "one is bound"),
        (lambda: gf.Model(lambda *a: {}), "by name"),
        (lambda: gf.Model(3), "function"),
        (lambda: gf.Model(growth) | DATA, "need a noise"),
        (lambda: log_likelihood(gf.Model(lambda a: a, noise={"y": 1}) | DATA, a=1), "by name"),
        (lambda: log_likelihood(gf.Model(lambda a: {"Y": a}, noise={"y": 1}) | DATA, a=1), "'Y'"),
        (lambda: log_likelihood(gf.Likelihood.from_log(lambda a: a * DAYS), a=1), "sum its terms"),
        (lambda: log_likelihood(gf.Likelihood.from_log(lambda a: None), a=1), "None"),
    ],
)
def test_a_mistake_in_a_model_is_named(build, message):
    with pytest.raises(gf.GaussframeError, match=message):
        build()

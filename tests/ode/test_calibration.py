"""ODE models with data, held against the same models in closed form."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import gaussframe as gf


def chain(t, A, B, rate):
    return {"A": -rate * A, "B": rate * A}


def solved(times, rate, A0):
    return {"A": A0 * np.exp(-rate * times), "B": -A0 * np.expm1(-rate * times)}


NOISE = {"A": 0.1, "B": 0.2}
MODEL = gf.ODEModel(chain, {"A": "A0", "B": 0.0}, noise=NOISE, vectorized=True)
EXACT = gf.Model(solved, NOISE, vectorized=True)
TIMES = [3.0, 0.0, 1.0, 2.0, 2.0]
READINGS = {"A": [0.5, 2.1, None, 0.7, 0.8], "B": [None, None, 0.9, 1.1, None]}
START = {"rate": 1, "A0": 1}


@pytest.mark.parametrize(
    "kind",
    [dict, pd.DataFrame, pl.DataFrame, pa.table, lambda t: pd.DataFrame(t).set_index("time")],
)
def test_a_table_gives_the_times_and_may_have_gaps(kind):
    table = kind({"time": TIMES, **READINGS, "operator": list("abcde")})
    best = (MODEL.bind(times=[9.0]) | table).maximize(START)
    exact = (EXACT.bind(times=TIMES) | READINGS).maximize(START)
    assert dict(best) == pytest.approx(dict(exact), rel=1e-5)


def test_runs_share_what_keeps_its_name():
    second = {"A": [4.0, 2.4]}
    found, exact = (
        (
            (model.bind(times=TIMES) | READINGS)
            * (model.rename(A0="A0_2").bind(times=[0, 1.0]) | second)
        ).maximize({**START, "A0_2": 3})
        for model in (MODEL, EXACT)
    )
    assert dict(found) == pytest.approx(dict(exact), rel=1e-5)


def test_each_run_binds_its_own_feeds():
    model = gf.ODEModel(
        chain, {"A": 0, "B": 0}, [2.0], events=[("feeds", lambda A, size: {"A": A + size})]
    )
    once = model.rename(size="size_1").bind(feeds=[1.0], size_1=3).simulate({"rate": 1})
    twice = model.bind(feeds=[0.0, 1.0], size=1).simulate({"rate": 1})
    assert [*once["A"], *twice["A"]] == pytest.approx([3 / np.e, np.exp(-2) + 1 / np.e], rel=1e-6)


def test_the_posterior_and_its_predictions_match_the_closed_form():
    prior = gf.Prior({"rate": stats.lognorm(1), "A0": 2.0})
    found, exact = ((prior * (m.bind(times=TIMES) | READINGS)).infer() for m in (MODEL, EXACT))
    assert found.log_evidence == pytest.approx(exact.log_evidence, abs=1e-5)
    ours = found.predict(MODEL.bind(times=[1, 5]), noise=False)
    theirs = exact.predict(EXACT.bind(times=[1, 5]), noise=False)
    assert ours.cov == pytest.approx(theirs.cov, rel=1e-3)
    assert ours.corr[0, 2] == pytest.approx(-1)
    assert list(found.residuals()["time"]) == [3, 0, 2, 2, 1, 2]


def test_failed_solves_are_tallied_and_count_as_zero_likelihood():
    model = gf.ODEModel(
        lambda y, k: {"y": -np.sqrt(k) * y}, {"y": 1.0}, [1.0], noise={"y": 1e3}, vectorized=True
    )
    result = (gf.Prior({"k": stats.norm(1, 1)}) * (model | {"y": [0.5]})).infer()
    assert result.failures
    assert result.mean["k"] == pytest.approx(stats.truncnorm.mean(-1, np.inf, loc=1), abs=0.05)


def test_threads_and_pickles_give_the_serial_answer():
    prior = gf.Prior({"rate": stats.lognorm(1), "A0": 2.0})
    posterior = prior * (MODEL | {"t": TIMES, **READINGS})
    serial = posterior.infer()
    with ThreadPoolExecutor(3) as pool:
        assert pickle.loads(pickle.dumps(posterior)).infer(executor=pool).mean == serial.mean


def test_a_function_that_mixes_its_batch_is_refused():
    model = gf.ODEModel(
        lambda y, k: {"y": -np.max(k) * y}, {"y": 1.0}, [1.0], noise={"y": 0.1}, vectorized=True
    )
    with pytest.raises(gf.InvalidValueError, match="vectorized"):
        (gf.Prior({"k": stats.lognorm(1)}) * (model | {"y": [0.5]})).infer()


def solve(rhs):
    return gf.ODEModel(rhs, {"A": 1.0, "B": 0.0}, [1.0]).simulate()


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: solve(lambda A: [-A, A]), "by state"),
        (lambda: solve(lambda A: {"A": -A}), "no derivative for 'B'"),
        (lambda: solve(lambda A: {"A": -A, "b": A}), "did you mean 'B'"),
        (lambda: solve(lambda A: {"A": [A, A], "B": A}), "shape"),
        (lambda: solve(lambda A, k: {"A": -k * A, "B": A}), "'k'"),
        (lambda: gf.ODEModel(chain, {"A": 1}, [1], noise={"a": 1}), "did you mean 'A'"),
        (lambda: gf.ODEModel(chain, {"A": 1}, [1], t0=2), "before the start"),
        (lambda: gf.ODEModel(chain, {"A": np.nan}, [1]), "initial value of 'A'"),
        (lambda: gf.ODEModel(chain, {"A": 1}, [1], events=(2.0, chain)), "pairs"),
        (lambda: gf.ODEModel(chain, {"A": 1}, [1], rtol=0.1), "rtol"),
        (lambda: MODEL.bind(A=3), "is a state"),
        (lambda: gf.Prior({**START, "B": 1}) * (MODEL | {"t": [1], "A": [1]}), "is a state"),
        (lambda: MODEL.bind(times=[]), "empty"),
        (lambda: MODEL.simulate(START), "times"),
        (lambda: MODEL.bind(times=[1], rate=2).simulate(START), "'rate' is bound"),
        (lambda: MODEL | READINGS, "no times"),
        (lambda: MODEL.bind(times=[1, 2]) | READINGS, "has 2 times"),
        (lambda: MODEL | {"time": [1, None], "A": [1, 2]}, "NaN"),
        (lambda: MODEL | pd.DataFrame({"time": [1], "a": [1], "B": [1]}), "rename 'a'"),
        (lambda: MODEL | {"time": [1], "a": [1], "B": [1]}, "rename 'a'"),
        (lambda: MODEL | {"time": [1], "t": [2], "A": [1]}, "could each be the time"),
        (lambda: MODEL.bind(times=[1, 2]) | pd.DataFrame({"day": [2, 1], "A": [1, 2]}), "order"),
        (lambda: MODEL.bind(times=[1, 2]) | pd.DataFrame({"day": [3, 4], "A": [1, 2]}), "'day'"),
        (lambda: gf.ODEModel(chain, {"A": 1, "B": 0}, [1]) | {"A": [1]}, "need a noise"),
    ],
)
def test_slips_are_explained(slip, message):
    with pytest.raises(gf.GaussframeError, match=message):
        slip()

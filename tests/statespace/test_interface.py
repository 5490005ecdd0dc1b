"""Tables in and out, forecasts, live use and mistakes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import gaussframe as gf
from tests.statespace.systems import local_level, matrix, random_system, rows_of, stepped

LEVEL = local_level(0.5, 1.0, std=1)
Y = {"y": [1.0, None, 2.0]}
START = gf.Gaussian({"x": 0, "v": 1}, std={"x": 1, "v": 0.5}, units={"x": "m"})
PROBE = gf.LinearModel({"y": {"x": 1}}, noise={"y": 0.3})
FED = gf.LinearModel({"x": {"x": 1, "v": 1, "feed": 2}, "v": {"v": 1}}, noise={"v": 0.1})


def motion(dt):
    return gf.LinearModel({"x": {"x": 1, "v": dt}, "v": {"v": 1}}, noise={"v": 0.1 * dt**0.5})


def history(rows):
    rng = np.random.default_rng(0)
    y = np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows))
    return {"y": y, "feed": rng.normal(size=rows), "dt": rng.uniform(0.1, 2, rows)}


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_tables_come_back_as_the_kind_given(kind):
    table = kind({"note": ["a", "b", "c"], **Y})
    track = LEVEL.filter(table)
    ahead = LEVEL.forecast(table, 2)
    for part in (track.mean, track.std, track.innovations, *track.interval(), ahead.mean):
        assert type(part) is type(table)
    assert_allclose(np.asarray(track.mean["level"]), [0.5, 0.5, 1.25])
    assert_allclose(np.asarray(track.interval(0.95)[1]["level"])[0], 0.5 + 1.959964 * 0.5**0.5)
    assert_allclose(np.asarray(track.innovations["y"]), [0.5**0.5, np.nan, 1.5 * 0.5**0.5])
    assert_allclose(np.asarray(ahead.std["level"]) ** 2, [0.75, 1.0])
    assert pickle.loads(pickle.dumps(track)) == track != LEVEL.smooth(table)


@pytest.mark.parametrize(
    ("index", "following"),
    [
        (pd.Index([1990, 1992, 1994], name="year"), [1996, 1998]),
        (pd.RangeIndex(3), [3, 4]),
        (
            pd.date_range("2024-01-31", periods=3, freq="ME"),
            pd.to_datetime(["2024-04-30", "2024-05-31"]),
        ),
        (
            pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-05"]),
            pd.to_datetime(["2024-01-07", "2024-01-09"]),
        ),
        (
            pd.period_range("2024", periods=3, freq="Y"),
            pd.period_range("2027", periods=2, freq="Y"),
        ),
        (pd.Index([0.0, 1.0, 5.0]), [1, 2]),
        (pd.Index(["a", "a", "b"]), [1, 2]),
        (pd.to_datetime(["2024-01-01"] * 3), [1, 2]),
    ],
)
def test_the_index_is_kept_and_an_even_one_is_continued(index, following):
    track = LEVEL.smooth(pd.DataFrame(Y, index=index))
    assert track.mean.index.equals(index)
    assert list(track.forecast(2).mean.index) == list(following)


def test_an_array_is_one_column_or_one_for_each_element():
    system, _, y = random_system(0, 30)
    spelled = {"y[1]": y[:, 1], "y[0]": y[:, 0]}
    track = system.smooth(spelled)
    assert track == system.smooth({"y": y}) == system.smooth({"y": y.tolist()})
    assert list(track.mean) == ["x[0]", "x[1]", "x[2]", "x[3]"]
    assert track.sample(5, rng=0)["x"].shape == (5, 30, 4)
    for table in (spelled, {"y": y}):
        assert_allclose(stepped(system, table)[-1].mean["x"], track[-1].mean["x"])


def test_a_table_with_no_rows_or_no_readings():
    empty = LEVEL.smooth({"y": []})
    assert (len(empty), empty.log_likelihood, empty.forecast(1)[0].std["level"]) == (0, 0, 1)
    track = LEVEL.smooth({"y": [None] * 50})
    assert_allclose(track.std["level"] ** 2, 1 + 0.25 * np.arange(50))


@pytest.mark.parametrize("transition", [FED, motion])
def test_live_steps_and_forecasts_equal_the_batch(transition):
    system, table = gf.StateSpace(START, transition, PROBE), history(90)
    table["y"][60:] = np.nan
    past, future = ({n: c[at] for n, c in table.items()} for at in (slice(60), slice(60, None)))
    whole, live = system.filter(table), stepped(system, table)
    assert_allclose([np.asarray(s.mean) for s in live], matrix(whole.mean), rtol=1e-9, atol=1e-12)
    assert_allclose([np.asarray(s.std) for s in live], matrix(whole.std), rtol=1e-9)
    assert live[-1].log_likelihood == pytest.approx(whole.log_likelihood, rel=1e-12)
    for source in (system.smooth(past), system.start(past), live[59]):
        ahead = source.forecast(future)
        assert_allclose(matrix(ahead.mean), matrix(whole.mean)[60:])
        assert_allclose(matrix(ahead.std), matrix(whole.std)[60:])
    ends = ahead.sample(4000, rng=0)["x"][:, -1]
    assert ends.std() == pytest.approx(whole[-1].std["x"], rel=0.05)


def test_a_function_of_columns_equals_arrays_by_row():
    table = history(40)
    arrays = gf.StateSpace(START, motion(table["dt"]), PROBE).smooth(table)
    table["dt"][0] = np.nan
    assert_allclose(
        matrix(gf.StateSpace(START, motion, PROBE).smooth(table).std), matrix(arrays.std)
    )
    with pytest.raises(gf.InvalidValueError, match="given for 40 rows"):
        arrays.forecast(40)


def test_what_only_a_reading_uses_may_be_empty_with_it():
    sensor = gf.LinearModel({"y": {"level": 1, "blank": 1}}, noise={"y": "y_std"})
    system = gf.StateSpace(LEVEL.initial, LEVEL.transition, sensor)
    table = Y | {"y_std": [1, None, 1], "blank": [0, None, 0]}
    assert_allclose(system.filter(table).mean["level"], [0.5, 0.5, 1.25])
    assert_allclose([s.mean["level"] for s in stepped(system, table)], [0.5, 0.5, 1.25])
    with pytest.raises(gf.InvalidValueError, match="'y_std' is empty in row 2"):
        system.filter(table | {"y_std": [1, 1, None]})


def test_units_and_the_order_of_names_change_nothing():
    table, scale = history(200), 1e9
    start = gf.Gaussian({"v": scale, "x": 0}, std={"v": 0.5 * scale, "x": 1})
    weights = {"v": {"v": 1}, "x": {"feed": 2, "v": 1 / scale, "x": 1}}
    other = gf.StateSpace(start, gf.LinearModel(weights, noise={"v": 0.1 * scale}), PROBE)
    first, second = gf.StateSpace(START, FED, PROBE).smooth(table), other.smooth(table)
    assert_allclose(matrix(second.mean)[:, ::-1] / [1, scale], matrix(first.mean), atol=1e-10)
    assert_allclose(matrix(second.std)[:, ::-1] / [1, scale], matrix(first.std), rtol=1e-10)


def test_a_covariance_by_row():
    dt = history(30)["dt"]
    covs = np.moveaxis([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]], 2, 0)
    covs[5] = 1  # singular
    move = gf.LinearModel({"x": {"x": 1}}, noise={"x": gf.noise.Correlated("Q")}).bind(Q=covs)
    system = gf.StateSpace(gf.Gaussian({"x": [0, 0]}, covs[0]), move, PROBE)
    assert_allclose(system.filter({"y": np.full((30, 2), np.nan)})[-1].cov, covs.sum(axis=0))


@pytest.mark.parametrize("error", [0.3, None])
def test_a_live_filter_does_not_grow_or_change(error):
    live = local_level(0.5, error).start()
    sizes = []
    for count, row in enumerate(rows_of(history(800)), 1):
        live = live.step(row)
        if count % 400 == 0:
            sizes.append(len(pickle.dumps(live)))
    assert sizes[1] < sizes[0] + 200
    copy = pickle.loads(pickle.dumps(live))
    assert live.step({"y": 1.0}) == copy.step(pd.Series({"y": 1.0})) != live
    assert live == copy
    assert live.step({}) == live.step({"y": None}) == live.step({"y": np.nan})


def test_a_failing_sensor_shows_in_its_innovations():
    rng = np.random.default_rng(0)
    level = 0.1 * rng.normal(size=600).cumsum()
    good, bad = level + 0.2 * rng.normal(size=600), level + rng.normal(size=600)
    bad[400:] += 4
    sensors = gf.LinearModel({n: {"level": 1} for n in "ab"}, noise={"a": 0.2, "b": 1})
    system = gf.StateSpace(LEVEL.initial, local_level(0.1).transition, sensors)
    scores = system.filter({"a": good, "b": bad}).innovations
    assert scores["b"][:400].std() == pytest.approx(1, abs=0.1)
    assert scores["b"][400:].mean() > 3 > 1 > abs(scores["a"][400:].mean())


def test_a_band_shows_a_track_with_its_readings():
    from matplotlib.figure import Figure

    table = pd.DataFrame(history(20), index=pd.Index(np.arange(20) / 2, name="day"))
    track = gf.StateSpace(START, FED, PROBE).smooth(table)
    ax = gf.plot.band(track, "x", data="y", ax=Figure().subplots())
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("day", "x (m)")
    assert_allclose(ax.lines[0].get_xydata(), np.column_stack([table.index, track.mean["x"]]))
    assert_allclose(ax.lines[1].get_ydata(), table["y"])


def moving(weights, **options):
    return gf.StateSpace(LEVEL.initial, gf.LinearModel(weights, **options), LEVEL.observation)


KEPT = {"level": {"level": 1}}
FEEDING = gf.StateSpace(START, FED, PROBE)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: gf.StateSpace(FED, START, PROBE), "initial state must be a gf.Gaussian"),
        (lambda: gf.StateSpace(START, np.eye(2), PROBE), "transition must be a gf.LinearModel"),
        (lambda: gf.StateSpace(START, lambda x: x, PROBE), "takes the state 'x'"),
        (lambda: gf.StateSpace(START, lambda: 1, PROBE).filter(Y), "function that returns one"),
        (lambda: moving({"Level": {"level": 1}}), "did you mean 'level'"),
        (lambda: gf.StateSpace(START, gf.LinearModel({"x": {"x": 1}}), PROBE), "the state 'v'"),
        (lambda: moving({"level": {"levl": 1}}).filter(Y), "did you mean 'level'"),
        (lambda: moving(KEPT, noise={"level": gf.noise.StudentT(1, 4)}), "must be Gaussian"),
        (lambda: moving(KEPT, noise={"level": "level"}), "is a state"),
        (lambda: moving(KEPT, noise={"level": [1, 2]}).filter(Y), "2 entries.*3 rows"),
        (lambda: moving({"level": {"level": np.eye(3)}}).filter(Y), r"has shape \(3, 3\)"),
        (lambda: LEVEL.filter({"Y": [1.0]}), "no column 'y'; did you mean 'Y'"),
        (lambda: LEVEL.filter({"y": [1.0, np.inf]}), "infinite in row 1"),
        (lambda: LEVEL.filter({"y": [1.0, "n.d."]}), "text"),
        (lambda: LEVEL.filter([1.0, 2.0]), "a table is"),
        (lambda: local_level().filter(Y), r"'error'.*system.bind"),
        (lambda: local_level().bind(stp=1), "did you mean 'step'"),
        (lambda: local_level().bind(step=-1, error=1).filter(Y), "must not be negative"),
        (lambda: FEEDING.filter(Y | {"feed": [None, 1, None]}), "'feed' is empty in row 2"),
        (lambda: FEEDING.filter(Y | {"feed": [1, 1, 1]}).forecast(2), "'feed'"),
        (lambda: FEEDING.start().step({"y": 1}).step({"y": 1}), "'feed'"),
        (lambda: LEVEL.start().step({"Y": 1.0}), "did you mean 'y'"),
        (lambda: stepped(LEVEL, {"y": [1.0] * 20 + [np.inf]}), "infinite"),
        (lambda: FEEDING.bind(feed=[1, 2, 3]).filter(Y), "as a column"),
        (lambda: LEVEL.filter(Y)[3], "3 rows"),
        (lambda: LEVEL.filter(Y)["level"], r"track.mean\[name\]"),
        (lambda: LEVEL.filter(Y).forecast(-1), "1 or more"),
        (lambda: LEVEL.filter(Y).forecast(10**13), "GiB"),
        (lambda: LEVEL.filter(Y).sample(10**13), "GiB"),
        (lambda: START * LEVEL | Y, "parentheses"),
        (lambda: START * (local_level() | Y), "no prior for 'step'"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(gf.GaussframeError, match=message):
        mistake()

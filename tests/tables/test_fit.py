import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gaussframe as gf
from tests.tables.simulated import tables


@pytest.fixture(scope="module")
def runs():
    return tables("3 factors", 30, 5, empty=0.1)


@pytest.mark.parametrize("name", ["apple", "cholesterol", "missvals"])
def test_no_shrinkage_gives_the_published_fit(cases, name):
    published = json.loads((cases / f"missing/{name}.json").read_text())["published"]
    ours = gf.fit(pd.read_csv(cases / f"missing/{name}.csv"), shrinkage=0).gaussian
    stds = np.sqrt(np.diag(published["cov"]))
    assert abs((np.asarray(ours.mean) - published["mean"]) / stds).max() < 1e-3
    assert abs((ours.cov - published["cov"]) / np.outer(stds, stds)).max() < 1e-3


def assert_unbounded_but_sound_by_default(table):
    with pytest.raises(gf.GaussframeError, match=r"unbounded.*'auto'"):
        gf.fit(table, shrinkage=0)
    fitted = gf.fit(table)
    assert np.linalg.eigvalsh(fitted.gaussian.corr).min() > 1e-3
    np.testing.assert_allclose(fitted.gaussian.std, table.std(), rtol=0.5)


def test_marijuana_is_unbounded(cases):
    assert_unbounded_but_sound_by_default(pd.read_csv(cases / "missing/marijuana.csv"))


def test_fewer_rows_than_columns_is_unbounded():
    assert_unbounded_but_sound_by_default(tables("5 factors", 12, 20)[0])


def test_pairs_that_no_covariance_fits():
    rows = np.array([[1, 1, np.nan], [np.nan, 1, 1], [1, np.nan, -1]])
    assert_unbounded_but_sound_by_default(pd.DataFrame(np.vstack([rows, -rows])))


def test_no_shrinkage_on_a_whole_table_is_least_squares():
    import statsmodels.api as sm

    past, new = tables("Wishart", 15, 4, new=5)
    fitted = gf.fit(past, shrinkage=0)
    np.testing.assert_allclose(fitted.gaussian.cov, past.cov(ddof=0), rtol=1e-9)
    regression = sm.OLS(past["x3"], sm.add_constant(past.iloc[:, :3])).fit()
    expected = regression.get_prediction(sm.add_constant(new.iloc[:, :3])).conf_int(obs=True)
    low, high = fitted.predict(new, "x3").interval(0.95)
    np.testing.assert_allclose(np.column_stack([low["x3"], high["x3"]]), expected, rtol=1e-9)


def test_a_fixed_shrinkage_scales_the_correlations():
    past, _ = tables("all 0.8", 30, 4)
    expected = 0.75 * past.corr() + 0.25 * np.eye(4)
    np.testing.assert_allclose(gf.fit(past, shrinkage=0.25).gaussian.corr, expected, rtol=1e-9)


def test_a_long_table_recovers_the_truth_when_holes_depend_on_values():
    truth = gf.Gaussian({"x": 1.0, "y": 2.0, "z": 0.0}, [[1, 0.8, 0], [0.8, 1, 0.3], [0, 0.3, 1]])
    table = pd.DataFrame(dict(truth.sample(8000, rng=0)))
    fitted = gf.fit(table.assign(y=table["y"].where(table["x"] < 1.3)))
    np.testing.assert_allclose(fitted.mean, truth.mean, atol=0.04)
    np.testing.assert_allclose(fitted.cov, truth.cov, atol=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_units_and_order_play_no_part(seed):
    past, new = tables("5 factors", 25, 6, empty=0.1, seed=seed, new=5)
    units = np.array([1e-9, 1e12, 3, -1, 1, 1e6])
    moved = (past * units).sample(frac=1, random_state=0).iloc[:, ::-1]
    before, after = gf.fit(past).predict(new, "x5"), gf.fit(moved).predict(new * units, "x5")
    np.testing.assert_allclose(after.mean["x5"], before.mean["x5"] * 1e6, rtol=1e-6)
    np.testing.assert_allclose(after.std["x5"], before.std["x5"] * 1e6, rtol=1e-6)


@pytest.mark.parametrize("log", [(), ("x0", "x4")])
def test_conditioning_predicting_sampling_and_probability_agree(runs, log):
    past, new = (np.exp((part - runs[1].mean()) / runs[1].std() / 3) for part in runs)
    fitted, row = gf.fit(past, log=log), new[:1].assign(x3=np.nan)
    given = fitted | row.iloc[0, :3].to_dict()
    out, (low, high) = fitted.predict(row, "x4"), given.interval(0.9)
    assert given.names == ("x3", "x4")
    assert given.mean["x4"] == pytest.approx(out.mean["x4"].item())
    assert given.std["x4"] == pytest.approx(out.std["x4"].item())
    assert high["x4"] == pytest.approx(out.interval(0.9)[1]["x4"].item())
    assert given.summary(0.9)["5%"][1] == low["x4"]
    assert given.probability({"x4": gf.Between(low["x4"], high["x4"])}) == pytest.approx(0.9)

    draws, middle = given.sample(40_000, rng=0), given.quantile(0.5)
    assert np.mean(draws["x4"] > high["x4"]) == pytest.approx(0.05, abs=0.005)
    both = given.probability({"x3": gf.Above(middle["x3"]), "x4": gf.Below(high["x4"])})
    inside = (draws["x3"] > middle["x3"]) & (draws["x4"] < high["x4"])
    assert both == pytest.approx(inside.mean(), abs=0.01)


def test_readings_in_turn_equal_readings_at_once(runs):
    fitted, row = gf.fit(runs[0]), runs[1].iloc[0]
    at_once = fitted | {"x0": row["x0"], "x1": row["x1"]}
    in_turn = (fitted | {"x1": row["x1"]})["x0", "x4"] | {"x0": row["x0"]}
    assert in_turn.std["x4"] == pytest.approx(at_once.std["x4"])
    assert at_once.std["x4"] > at_once.gaussian.std["x4"]


def test_a_precise_reading_is_nearly_an_exact_one(runs):
    fitted, value = gf.fit(runs[0]), runs[1]["x0"].iloc[0]
    error = 1e-4 * fitted.std["x0"]
    noisy, exact = fitted | {"x0": gf.Measured(value, error)}, fitted | {"x0": value}
    assert noisy.std["x0"] == pytest.approx(error, rel=1e-3)
    assert noisy.std["x4"] == pytest.approx(exact.std["x4"], rel=1e-3)


def test_the_density_of_a_whole_table_is_a_multivariate_t():
    past, new = tables("chain 0.6", 20, 3, new=4)
    fitted = gf.fit(past, shrinkage=0)
    expected = stats.multivariate_t(past.mean(), past.cov() * 21 / 20, df=19).logpdf(new)
    np.testing.assert_allclose(fitted.logpdf(new.to_dict("list")), expected)


def test_explain_finds_the_cause():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(80, 3)), columns=["a", "cause", "b"])
    table["y"] = table["cause"] + rng.normal(0, 0.5, 80)
    explained = gf.fit(table).explain("y")
    assert explained["variable"][0] == "cause"
    assert explained["gain"][0] == pytest.approx(0.8, abs=0.1)
    assert explained["std"][0] == pytest.approx(0.5, abs=0.1)


def test_log_keeps_intervals_positive_and_in_the_columns_units():
    rng = np.random.default_rng(0)
    x = rng.normal(size=2060)
    table = pd.DataFrame({"x": x, "y": np.exp(x + rng.normal(size=2060))})
    past, new = table[:60], table[60:]
    assert gf.fit(past).interval()[0]["y"] < 0
    fitted = gf.fit(past, log=["y"])
    low, high = fitted.predict(new, "y").interval()
    assert 0.92 < new["y"].between(low["y"], high["y"]).mean() < 0.98
    assert (fitted | {"x": -1e6}).interval()[0]["y"] > 0
    assert fitted.sample(1000, rng=0)["y"].min() > 0
    assert fitted.probability({"y": gf.Below(0)}) == 0
    assert fitted.quantile(0.5)["y"] == pytest.approx(stats.gmean(past["y"]))
    pd.testing.assert_frame_equal(fitted.impute(new).mean, new, check_exact=True)
    with pytest.raises(gf.GaussframeError, match=r"'y'.*positive.*-1 in row 60"):
        fitted.impute(new.assign(y=-1.0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": ["x0", "X1"]}, "did you mean 'x1'"),
        ({"log": ["x11"]}, "no column 'x11'"),
        ({"groups": "batch"}, "no column 'batch'"),
        ({"groups": [1, 2]}, "name of one column"),
        ({"columns": ["x0", "x0"]}, "more than once"),
        ({"columns": ["x0"], "log": "x1"}, "not among the columns"),
        ({"shrinkage": 2}, "from 0"),
        ({"shrinkage": None}, "'auto'"),
    ],
)
def test_bad_arguments(runs, options, message):
    with pytest.raises(gf.GaussframeError, match=message):
        gf.fit(runs[0], **options)


def test_too_many_columns_are_refused():
    with pytest.raises(gf.GaussframeError, match=r"at most 1,000 columns.*transpose"):
        gf.fit({f"c{at}": [1.0, 2.0, 4.0] for at in range(1001)})


def test_a_fit_does_not_silently_become_exact(runs):
    with pytest.raises(gf.GaussframeError, match=r"fitted\.gaussian"):
        gf.fit(runs[0]) & gf.Gaussian({"other": 0.0}, std={"other": 1.0})

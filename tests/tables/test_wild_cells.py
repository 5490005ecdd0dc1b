import numpy as np
import pandas as pd
import pytest

import gaussframe as gf
from tests.tables import scoring
from tests.tables.simulated import tables


@pytest.fixture(scope="module")
def runs():
    past, new = tables("3 sharp factors", 60, 8)
    return [(part - new.mean()) / new.std() + 30 for part in (past, new)]


@pytest.mark.parametrize("wild", [0.0, 300.0, -999.0, 1e30])
@pytest.mark.parametrize("column", ["x2", "x7"])
def test_a_wild_cell_is_named_and_does_no_harm(runs, wild, column):
    past, new = runs[0].rename(index="B{}".format), runs[1]
    spoiled = past.copy()
    spoiled.loc["B11", column] = wild
    (note,) = gf.fit(spoiled).notes
    assert f"{column!r}" in note
    assert f"{wild:g} in row 'B11'" in note
    clean, dirty = (scoring.rmse(scoring.ours(t, new, "x7")["error"]) for t in (past, spoiled))
    assert dirty < 1.05 * clean


@pytest.mark.parametrize("code", [-999, -99.9, 9999])
@pytest.mark.parametrize("every", [2, 3, 6])
def test_a_code_for_no_value_is_empty_however_common(runs, code, every):
    empty = runs[0].copy()
    empty.loc[::every, ["x1", "x2"]] = np.nan
    fitted = gf.fit(empty.fillna(code))
    assert [f"{code:g} in row 0" in note for note in fitted.notes] == [True, True]
    np.testing.assert_allclose(fitted.std, gf.fit(empty).std, rtol=1e-6)


def test_a_first_row_that_was_taken_for_the_header_is_noted(runs):
    past = runs[0].round(2)
    assert (
        "header=None"
        in gf.fit(past[1:].set_axis(past.iloc[0].map(str) + list("12345678"), axis=1)).notes[0]
    )
    assert not gf.fit(past.set_axis(range(400, 408), axis=1)).notes


def test_a_cell_that_is_only_wild_for_its_row_is_named(runs):
    past = runs[0].copy()
    row = past["x3"].idxmax()
    past.loc[row, "x3"] = past["x3"].min()
    (note,) = gf.fit(past).notes
    assert "'x3', at odds with its row" in note
    assert f"in row {row}." in note


@pytest.mark.parametrize("options", [{"screen": False}, {"shrinkage": 0}])
def test_a_wild_cell_that_is_kept_is_still_named(runs, options):
    past = runs[0].copy()
    past.loc[5, "x0"] = 0.0
    fitted = gf.fit(past, **options)
    assert fitted.mean["x0"] == pytest.approx(past["x0"].mean())
    assert "0 in row 5. Kept" in fitted.notes[0]


def test_rounding_in_a_total_is_no_slip():
    for seed in range(10):
        past = tables("3 factors", 30, 3, seed=seed)[0]
        past = (past / past.std()).eval("total = x0 + x1").round(2)
        assert not any("Suspect" in note for note in gf.fit(past).notes)


def test_a_row_of_totals_is_left_out_whole(runs):
    past = runs[0].assign(x0=runs[0]["x0"] - runs[0]["x0"].mean() + 0.02)
    fitted = gf.fit(pd.concat([past, past.sum().to_frame("Total").T]))
    np.testing.assert_allclose(fitted.mean, past.mean())
    assert all("row 'Total'" in note for note in fitted.notes)


def test_the_interval_of_a_far_row_says_so(runs):
    fitted, row = gf.fit(runs[0]), runs[1][:1]
    usual = fitted.predict(row, "x7")
    assert fitted.predict(30 + 20 * (row - 30), "x7").std["x7"].item() > 10 * usual.std["x7"].item()
    slip = fitted.predict(row.assign(x1=0.0), "x7")
    assert slip.std["x7"].item() > 10 * usual.std["x7"].item()
    assert abs(slip.mean["x7"] - row["x7"]).item() < 3 * usual.std["x7"].item()


def test_a_value_too_large_to_square_is_refused_or_flagged(runs):
    fitted, row = gf.fit(runs[0]), runs[1][:1].assign(x1=1e300)
    with pytest.raises(gf.GaussframeError, match=r"'x1' is 1e\+300 in row 60"):
        fitted.predict(row, "x7")
    assert fitted.anomalies(row).iloc[0].tolist() == [np.inf, 0, "x1"]


def test_anomalies_name_the_culprit(runs):
    fitted, new = gf.fit(runs[0]), runs[1]
    for column in new:
        found = fitted.anomalies(new.assign(**{column: new[column] + 5}))
        assert (found["p_value"] < 0.01).mean() > 0.95
        assert (found["culprit"] == column).mean() > 0.95

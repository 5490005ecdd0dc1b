"""Tables as people keep them: a sound fit and a note, or an error that names the cause."""

import io

import numpy as np
import pandas as pd
import pytest

import gaussframe as gf
from tests.tables.simulated import tables


@pytest.fixture(scope="module")
def runs():
    return tables("3 factors", 20, 4)[0]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Batch", [f"B-{at}" for at in range(20)]),
        ("Batch ID", np.arange(20) // 2),
        ("lot", [f"{at:04}" for at in range(20)]),
        ("Unnamed: 0", range(20)),
        ("started", pd.date_range("2024-01-01", periods=20, tz="UTC")),
        ("harvested", pd.date_range("2024-01-01", periods=20).date),
        ("typed", pd.date_range("2024-01-01", periods=20).strftime("%d.%m.%Y")),
        ("Start date", 45300 + np.arange(20)),
        ("site", pd.Categorical(["north", "south"] * 10)),
        ("comment", [None] * 19 + ["foamed at 36,5 h"]),
        ("spectrum", [np.ones(3)] * 20),
        ("spare", np.nan),
    ],
)
def test_a_column_that_is_no_measurement_is_left_out_with_a_note(runs, name, cells):
    fitted = gf.fit(runs.assign(**{name: cells}))
    assert fitted.gaussian == gf.fit(runs).gaussian
    (note,) = fitted.notes
    assert repr(name) in note


def test_a_column_asked_for_is_fitted_or_refused(runs):
    table = runs.assign(run=range(20), NO=np.arange(20) % 7, spare=np.nan, site="north")
    assert "NO" in gf.fit(table)
    assert "run" in gf.fit(table, ["x0", "run"])
    for name in ("spare", "site"):
        with pytest.raises(gf.GaussframeError, match=name):
            gf.fit(table, ["x0", name])


def test_empty_rows_change_nothing(runs):
    fitted = gf.fit(runs.reindex(range(-2, 23)))
    np.testing.assert_allclose(fitted.cov, gf.fit(runs).cov)
    assert "5 of the rows" in fitted.notes[0]


def test_a_constant_stays_constant(runs):
    fitted = gf.fit(runs.assign(pH=7.1))
    assert (fitted.mean["pH"], fitted.std["pH"]) == (7.1, 0)
    assert "Constant" in fitted.notes[0]
    same, other = fitted.predict(runs.iloc[[0, 0]].assign(pH=[7.1, 6.5]), "x3").std["x3"]
    assert same == pytest.approx(gf.fit(runs).predict(runs[:1], "x3").std["x3"].item())
    assert other > 3 * same
    with pytest.raises(gf.GaussframeError, match="'pH'"):
        fitted | {"pH": 6.5}


@pytest.mark.parametrize("shrinkage", ["auto", 0, 0.5])
@pytest.mark.parametrize("empty", [0.0, 0.1])
def test_identities_and_duplicates_stay_exact(shrinkage, empty):
    past, new = (
        (part / part.std()).eval("total = x0 + x1 \n fahrenheit = 1.8 * x2 + 32")
        for part in tables("3 factors", 40, 4, new=40)
    )
    holes = np.random.default_rng(0).random(past.shape) < empty
    fitted = gf.fit(past.mask(holes), shrinkage=shrinkage)
    assert sum("kept exact" in note for note in fitted.notes) == 2
    for name in ("total", "x0", "fahrenheit"):
        out = fitted.predict(new, name)
        np.testing.assert_allclose(out.mean[name], new[name], rtol=1e-9)
        assert not out.std[name].any()


def test_an_identity_among_more_columns_than_rows():
    past = tables("5 factors", 12, 20)[0]
    past = (past / past.std()).eval("total = x0 + x1")
    assert (gf.fit(past) | past.loc[0, ["x0", "x1"]].to_dict()).std["total"] == 0


def test_columns_never_seen_together_are_named(runs):
    table = runs.assign(x0=runs["x0"][:10], x1=runs["x1"][10:])
    assert "'x0' and 'x1'" in gf.fit(table).notes[0]


LINES = ["Temp,Titer", "36.5,3.1", "37.2,2.4", "35.9,4.4", "36.8,2.9", "36.1,3.6"]
TEXT = "\n".join(LINES)
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    ("text", "options", "message", "mended"),
    [
        (EUROPEAN, {"sep": ";"}, "'Temp'.*'36,5' in row 0.*decimal=','", {"decimal": ","}),
        (EUROPEAN, {}, "'Temp;Titer'.*sep=';'", {"sep": ";", "decimal": ","}),
        (TEXT.replace(",", "\t"), {}, "sep=", {"sep": "\t"}),
        (TEXT + "\n36.0,<0.1", {}, "'Titer'.*'<0.1' in row 5.*limit", {"na_values": ["<0.1"]}),
        (TEXT + "\n36.0,n.d." * 9, {}, r"'n.d.' in row 5.*na_values", {"na_values": ["n.d."]}),
        (TEXT + "\n36.0, ", {}, "skipinitialspace", {"skipinitialspace": True}),
        (TEXT.replace("Titer", "Titer\n°C,g/L"), {}, "'°C' in row 0.*skiprows", {"skiprows": [1]}),
        ("Runs of May,\n" + TEXT, {}, "skiprows=", {"skiprows": 1}),
    ],
)
def test_numbers_that_arrive_as_text_are_refused_with_advice_that_works(
    text, options, message, mended
):
    with pytest.raises(gf.GaussframeError, match=message):
        gf.fit(pd.read_csv(io.StringIO(text), **options))
    fitted = gf.fit(pd.read_csv(io.StringIO(text), **options | mended), ["Titer"])
    assert fitted.mean["Titer"] == pytest.approx(3.28)


@pytest.mark.parametrize("form", ["{} g/L", "{}%", "−{}", "({})", "{}-", "${}", "<{}", "1 20{}"])
def test_a_whole_column_of_dressed_numbers_is_not_dropped(runs, form):
    cells = [form.format(at / 4) for at in range(20)]
    with pytest.raises(gf.GaussframeError) as error:
        gf.fit(runs.assign(dose=cells))
    assert f"'dose' holds the text {cells[0]!r} in row 0" in str(error.value)


def test_a_workbook_with_two_header_rows(cases):
    path = cases / "process-data/fed-batch-igg.xlsx"
    with pytest.raises(gf.GaussframeError, match="header"):
        gf.fit(pd.read_excel(path, header=[0, 1]))
    with pytest.raises(gf.GaussframeError, match="skiprows"):
        gf.fit(pd.read_excel(path))


def test_the_flaviolin_file_as_it_is(cases):
    notes = " ".join(gf.fit(pd.read_csv(cases / "process-data/flaviolin-media.csv")).notes)
    for words in ("'Line Name'", "'Unnamed: 0'", "'Kan[g/l]'", "replicate"):
        assert words in notes

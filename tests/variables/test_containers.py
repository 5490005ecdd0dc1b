import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import gaussframe as gf
from gaussframe.variables import as_array, as_mapping


@pytest.fixture
def values():
    return gf.Values.of({"a": 1, "W": [[2, 3], [4, 5]]}, "the values")


def test_values_read_by_name_by_label_and_flat(values):
    assert values["a"] == 1
    assert values["W[1,0]"] == 4
    assert np.asarray(values).tolist() == [1, 2, 3, 4, 5]
    assert values == {"W": [[2, 3], [4, 5]], "a": 1}
    assert values.get("b") is None
    assert list(values.to_frame().columns) == ["a", "W[0,0]", "W[0,1]", "W[1,0]", "W[1,1]"]


@pytest.mark.parametrize(
    "clone", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_arrays_cannot_be_unlocked(values, clone):
    for array in (
        clone(values)["W"],
        np.asarray(clone(values)),
        clone(gf.Table({"x": [1.0]}))["x"],
    ):
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.setflags(write=True)


def test_a_misspelt_name_gets_a_correction(values):
    with pytest.raises(KeyError, match="unknown variable 'w'; did you mean 'W'"):
        values["w"]


def test_names_stay_text_in_html():
    page = gf.Table({"<b>": ["<script>", "$x$"]}, notes=["<i>"])._repr_html_()
    assert not any(tag in page for tag in ("<b>", "<script>", "<i>", "$x$"))
    assert "&lt;script&gt;" in page


def test_a_long_table_shows_its_ends():
    lines = repr(gf.Table({"x": np.arange(1000)})).splitlines()
    assert (len(lines), lines[-1].strip()) == (42, "999")


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_table_becomes_a_frame(library):
    frame = gf.Table({"name": ["a", "b"], "x": [1.0, 2.0]}).to_frame(library)
    assert type(frame).__module__.startswith(library)
    assert np.asarray(frame["x"]).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("1.5", "the text '1.5'"),
        ([1, "n.d."], "the text 'n.d.'"),
        ([[1], [1, 2]], "ragged"),
        (1j, "real numbers"),
        (np.inf, "infinite"),
        (None, "NaN or None"),
        (np.datetime64("2020"), "real numbers"),
    ],
)
def test_what_is_not_a_number_is_refused(value, message):
    with pytest.raises(gf.GaussframeError, match=message):
        as_array(value, "x")


def test_every_spelling_of_missing_is_nan():
    assert np.isnan(as_array([None, pd.NA, np.nan], "x", missing=True)).all()
    masked = as_array(np.ma.array([1.0, 2.0], mask=[0, 1]), "x", missing=True)
    assert np.isnan(masked).tolist() == [False, True]


def test_a_series_with_a_repeated_label_is_refused():
    with pytest.raises(gf.GaussframeError, match="duplicate names: 'a'"):
        as_mapping(pd.Series([1, 2], index=["a", "a"]), "x")

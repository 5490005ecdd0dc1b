"""Imputing, predicting and flagging under a known Gaussian, against conditioning row by row."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import gaussframe as gf

PAIR = gf.Gaussian({"VCD": 15, "Titer": 3.5}, [[25, 4.8], [4.8, 1.44]])
CELLS = {"batch": ["a", "b", "c"], "Titer": [None, 3.0, None], "VCD": [20, 10, None]}
KINDS = {
    "dict": dict,
    "pandas": lambda cells: pd.DataFrame(cells, index=[7, 7, 2]),
    "nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "arrow-backed": lambda cells: pd.DataFrame(cells).convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda cells: pd.DataFrame(cells).convert_dtypes().astype(object),
    "polars": pl.DataFrame,
    "pyarrow": pa.table,
}


def listed(table, name):
    return np.asarray(table[name]).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_comes_back_as_it_went(kind):
    table = KINDS[kind](CELLS)
    out, found = PAIR.impute(table), PAIR.anomalies(table)
    low, _ = out.interval(0.95)
    for part in (out.mean, out.std, low):
        assert type(part) is type(table)
        assert list(getattr(part, "column_names", None) or getattr(part, "columns", part)) == [
            *CELLS
        ]
        assert listed(part, "batch") == CELLS["batch"]
    assert type(found) is type(table)
    if isinstance(table, pd.DataFrame):
        assert all(part.index.equals(table.index) for part in (out.mean, low, found))
        assert table["Titer"].isna().sum() == 2
    assert listed(out.mean, "Titer") == pytest.approx([4.46, 3, 3.5])
    assert listed(out.std, "Titer") == pytest.approx([0.72, 0, 1.2])
    assert listed(low, "Titer") == pytest.approx([3.0488259, 3, 1.1480432])
    assert listed(found, "p_value")[::2] == pytest.approx([2 * stats.norm.sf(1), 1])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_the_same_fit(kind):
    cells = {"name": ["a", None, "c"], "x": [1, 2, 4], "y": [2.5, 3.5, 9.0], "z": [None] * 3}
    fitted = gf.fit(KINDS[kind](cells))
    assert fitted.mean == pytest.approx({"x": 7 / 3, "y": 5})
    assert ["'name'" in fitted.notes[0], "'z'" in fitted.notes[1]] == [True, True]


def drawn(rng, size, rank, rows, empty):
    factor = rng.normal(size=(size, rank)) * 10.0 ** rng.integers(-6, 7, (size, 1))
    mean = {f"x{at}": 3 * factor[at, 0] for at in range(size)}
    gaussian = gf.Gaussian(mean, factor @ factor.T)
    table = pd.DataFrame(dict(gaussian.sample(rows, rng=rng)))
    return gaussian, table.mask(rng.random(table.shape) < empty)


def assert_matches_conditioning(gaussian, table, rows):
    out = gaussian.impute(table)
    for row in rows:
        cells, mean, std = table.iloc[row], out.mean.iloc[row], out.std.iloc[row]
        assert mean[cells.notna()].equals(cells.dropna())
        assert not std[cells.notna()].any()
        if cells.isna().any():
            expected = gaussian | cells.dropna().to_dict()
            for name in expected.names:
                near = 1e-7 * gaussian.std[name]
                assert mean[name] == pytest.approx(expected.mean[name], abs=near)
                assert std[name] == pytest.approx(expected.std[name], abs=near)


@given(st.integers(0, 2**32), st.integers(1, 8), st.integers(-3, 2), st.floats(0.1, 0.9))
def test_imputing_is_conditioning(seed, size, spare, empty):
    gaussian, table = drawn(np.random.default_rng(seed), size, max(1, size + spare), 4, empty)
    assert_matches_conditioning(gaussian, table, range(4))


@pytest.mark.parametrize(
    ("size", "rank", "rows"), [(4, 6, 150_000), (4, 3, 40_000), (20, 25, 30_000), (70, 80, 300)]
)
def test_long_and_wide_tables(size, rank, rows):
    rng = np.random.default_rng(0)
    gaussian, table = drawn(rng, size, rank, rows, 0.25)
    assert_matches_conditioning(gaussian, table, [*rng.integers(rows, size=20), rows - 1])


def test_an_ill_conditioned_gaussian():
    names = gf.Gaussian({"a": 0, "b": 0, "c": 0}, np.eye(3)).layout
    gaussian = gf.Gaussian.from_factor(names, np.zeros(3), [[1, 0, 0], [1, 1e-9, 0], [0, 1, 1]])
    out = gaussian.predict({"a": [0.0, 0.0], "b": [2e-9, None]}, "c")
    np.testing.assert_allclose([out.mean["c"], out.std["c"]], [[2, 0], [1, 2**0.5]], atol=1e-6)


def test_predicting_ignores_the_targets_own_column():
    for table in ({"VCD": [20]}, {"VCD": [20], "Titer": [99.0]}):
        assert PAIR.predict(table, "Titer").mean["Titer"] == pytest.approx([4.46])


def test_distances_are_mahalanobis_and_chi_square():
    gaussian, table = drawn(np.random.default_rng(1), 5, 7, 10, 0.3)
    found, z = gaussian.anomalies(table), ((table - gaussian.mean) / gaussian.std).to_numpy()
    for row, seen in enumerate(~np.isnan(z)):
        square = z[row, seen] @ np.linalg.solve(gaussian.corr[np.ix_(seen, seen)], z[row, seen])
        assert found["distance"][row] == pytest.approx(square**0.5)
        assert found["p_value"][row] == pytest.approx(stats.chi2.sf(square, seen.sum()))


def test_a_broken_constraint_is_an_error_or_an_anomaly():
    twins = gf.Gaussian({"a": 0, "b": 0, "c": 0}, [[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    table = pd.DataFrame({"a": [1, 1], "b": [1, 2], "c": [None, 5]}, index=["good", "bad"])
    with pytest.raises(gf.GaussframeError, match="in row 'bad' contradicts"):
        twins.impute(table)
    found = twins.anomalies(table)
    assert found["distance"].tolist() == pytest.approx([1, np.inf])
    assert found["culprit"]["bad"] in ("a", "b")


def test_no_rows():
    table = pd.DataFrame({"VCD": [], "Titer": []})
    assert PAIR.impute(table).interval()[0].shape == (0, 2)
    assert PAIR.anomalies(table).shape == (0, 3)


@pytest.mark.skipif(pd.__version__ < "3", reason="needs copy on write")
def test_editing_the_tables_leaves_the_interval_alone():
    table = pd.DataFrame(CELLS)
    out = PAIR.impute(table)
    before = out.interval()[0]
    for edited in (table, out.mean, out.std):
        edited.loc[0, "Titer"] = 100.0
    pd.testing.assert_frame_equal(out.interval()[0], before)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"vcd": [1], "Titer": [1]}, "no column 'VCD'; did you mean 'vcd'"),
        ({"Titer": [1]}, "no column 'VCD'"),
        ({"VCD": [1, 2], "Titer": [1]}, "same number of rows"),
        ({"VCD": 20, "Titer": None}, "one value a row"),
        ({"VCD": [np.inf], "Titer": [1]}, "'VCD' is infinite in row 0"),
        ({"VCD": ["20"], "Titer": [1]}, "text '20' in row 0"),
        (np.ones((2, 2)), "a table is a pandas"),
        (pl.LazyFrame(CELLS), "collect"),
        (pd.DataFrame([[1, 2, 3]], columns=["VCD", "VCD", "Titer"]), "more than one column"),
    ],
)
def test_bad_tables(table, message):
    for method in (PAIR.impute, PAIR.anomalies):
        with pytest.raises(gf.GaussframeError, match=message):
            method(table)

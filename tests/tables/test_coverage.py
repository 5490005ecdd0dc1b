"""Intervals and p-values hold on new runs. The coverage benchmark is the long version."""

import numpy as np
import pandas as pd
import pytest

import gaussframe as gf
from tests.tables import scoring
from tests.tables.simulated import STRUCTURES, tables


def assert_holds_and_is_sharp(ours, peers):
    ours = pd.concat(ours)
    assert 0.92 <= ours["held"].mean() <= 0.98
    assert scoring.rmse(ours["error"]) <= 1.05 * scoring.rmse(pd.concat(peers)).min()
    return ours


@pytest.mark.parametrize("shape", [(25, 10, 0.1), (12, 20, 0.0)])
def test_small_tables_of_every_structure(shape):
    scores = [
        scoring.simulated(structure, *shape, seed) for structure in STRUCTURES for seed in range(2)
    ]
    ours = assert_holds_and_is_sharp(*zip(*scores, strict=True))
    assert 0.002 < (ours["p"] < 0.01).mean() < 0.02


def test_a_response_to_unrelated_inputs_is_found_despite_holes():
    ours = pd.concat(scoring.simulated("dense response", 25, 10, 0.1, seed)[0] for seed in range(8))
    assert scoring.rmse(ours["error"]) < 0.55  # the noise is 0.29, and the mean scores 1


def test_the_pharmaceutical_table(cases):
    raw, emptied = (scoring.pharmaceutical(cases, raw) for raw in (True, False))
    ours = assert_holds_and_is_sharp(
        [scoring.ours(*fold, "Yield") for fold in scoring.splits(raw)],
        [scoring.peers(*fold, "Yield") for fold in scoring.splits(emptied)],
    )
    assert (ours["p"][scoring.ordinary(raw)] < 0.01).mean() < 0.02
    notes = gf.fit(raw).notes
    for row, at in scoring.FALSE_ZEROS:
        assert any(f"Process{at}'" in note and f" 0 in row {row}" in note for note in notes)


@pytest.mark.parametrize("groups", ["medium", None])
def test_the_flaviolin_table(cases, groups):
    folds = scoring.splits(scoring.flaviolin(cases), "medium")
    columns = list(folds[0][0].columns.drop("medium"))
    assert_holds_and_is_sharp(
        [scoring.ours(*fold, "OD340", columns=columns, groups=groups) for fold in folds],
        [scoring.peers(past[columns], new, "OD340") for past, new in folds],
    )


@pytest.mark.parametrize("empty", [0.3, 0.7, 1.0])
def test_intervals_hold_however_much_of_a_new_row_is_given(empty):
    rng, held = np.random.default_rng(0), []
    for structure in STRUCTURES:
        past, new = tables(structure, 20, 6, new=100)
        holes = rng.random(new.shape) < empty
        low, high = gf.fit(past).impute(new.mask(holes)).interval(0.95)
        held += list(((low <= new) & (new <= high)).to_numpy()[holes])
    assert 0.92 <= np.mean(held) <= 0.98


@pytest.mark.parametrize(("noise", "marked"), [(0.2, True), (0.03, False), (0.0, False)])
def test_replicates_do_not_count_as_new_runs(noise, marked):
    rng, held = np.random.default_rng(0), []
    for seed in range(15):
        past, new = tables("3 factors", 15, 8, seed=seed, new=100)
        past = past.loc[past.index.repeat(4)]
        past += rng.normal(0, noise * new.std(), past.shape)
        options = {"groups": "g"} if marked else {}
        held += list(
            scoring.ours(past.assign(g=past.index.map("run {}".format)), new, "x7", **options)[
                "held"
            ]
        )
    assert 0.92 <= np.mean(held) <= 0.98


def test_intervals_hold_when_a_small_cause_is_not_given():
    rng, held = np.random.default_rng(0), []
    for _ in range(25):
        table = pd.DataFrame(rng.normal(size=(112, 3)), columns=["a", "b", "c"])
        table["y"] = table @ [1, 0.3, 0.1] + rng.normal(0, 0.005, 112)
        low, high = gf.fit(table[:12]).predict(table[12:].assign(c=np.nan), "y").interval(0.95)
        held += list(table["y"][12:].between(low["y"], high["y"]))
    assert 0.92 <= np.mean(held) <= 0.99


def test_independent_rows_are_not_taken_for_replicates():
    for structure in STRUCTURES:
        assert not gf.fit(tables(structure, 20, 4)[0]).notes

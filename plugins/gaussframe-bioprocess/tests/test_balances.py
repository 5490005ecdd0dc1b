"""Mass balances, and cases with closed forms."""

import gaussframe_bioprocess as bp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gaussframe as gf

KINETICS = {
    "mu_max": 0.9, "K_glucose": 0.5, "K_lactate": 40, "k_death": 0.05, "Y_cells": 0.4,
    "maintenance": 0.2, "Y_lactate": 1.2, "alpha": 3, "beta": 10, "VCD_0": 0.3, "glucose_0": 25,
}  # fmt: skip
DAYS = np.arange(13.0)
seeded = settings(derandomize=True, deadline=None, max_examples=15, database=None)


def inert():
    return {"salt": 0.0}


@seeded
@given(
    boluses=st.lists(st.tuples(st.floats(0, 12), st.floats(0, 0.3)), max_size=4),
    rate=st.floats(0, 0.1),
    start=st.floats(0, 11),
    crowded=st.booleans(),
)
def test_all_glucose_that_was_fed_is_accounted_for(boluses, rate, start, crowded):
    operations = [bp.Bolus(time, volume, {"glucose": 400}) for time, volume in boluses]
    operations.append(bp.Feed(rate, {"glucose": 400}, start, start + 2))
    model = bp.culture({"volume": 2}, operations, bp.crowded_monod if crowded else bp.monod)
    values = KINETICS | {"maintenance": 0} | ({"capacity": 9} if crowded else {})
    times = DAYS + 0.123
    run = model.bind(times=times).simulate(values)
    fed = rate * np.clip(times - start, 0, 2) + sum(v * (times > t) for t, v in boluses)
    volume = run["volume"]
    assert volume == pytest.approx(2 + fed, rel=1e-5)
    born = (run["VCD"] + run["dead"]) * volume - 0.3 * 2
    assert born / 0.4 + run["glucose"] * volume == pytest.approx(25 * 2 + 400 * fed, rel=1e-4)
    assert run["lactate"] * volume == pytest.approx(1.2 * born / 0.4, rel=1e-4, abs=1e-4)
    cell_days = run["dead"] * volume / 0.05
    assert run["titer"] * volume == pytest.approx(3 * born + 10 * cell_days, rel=1e-4)


def test_maintenance_burns_glucose_without_growth():
    values = KINETICS | {"mu_max": 0, "k_death": 0, "K_glucose": 1e-9}
    run = bp.culture(times=DAYS).simulate(values)
    assert run["glucose"] == pytest.approx(25 - 0.2 * 0.3 * DAYS, rel=1e-5)
    assert not run["lactate"].any()


def test_a_starved_culture_dies_and_glucose_stays_at_zero():
    run = bp.culture(times=[15, 25]).simulate(KINETICS)
    assert run["glucose"] == pytest.approx([0, 0], abs=1e-6)
    assert run["VCD"][1] / run["VCD"][0] == pytest.approx(np.exp(-0.5), rel=1e-5)


def test_crowding_alone_gives_logistic_growth():
    free = KINETICS | {"K_glucose": 1e-9, "k_death": 0, "Y_lactate": 0, "glucose_0": 1e3}
    found = bp.culture(kinetics=bp.crowded_monod, times=DAYS).simulate(free | {"capacity": 20})
    exact = bp.logistic(DAYS).simulate({"mu_max": 0.9, "capacity": 20, "VCD_0": 0.3})
    assert found["VCD"] == pytest.approx(exact["VCD"], rel=1e-4)


def test_a_reading_comes_first_then_the_sample_then_the_bolus():
    operations = [bp.Bolus(1, 1.0, {"salt": 10}), bp.Sample([1, 2], [1.0, None])]
    run = bp.reactor(inert, {"salt": 2, "volume": 4}, operations, times=[1, 3]).simulate()
    assert run["volume"] == pytest.approx([4, 4])
    assert run["salt"] == pytest.approx([2, (3 * 2 + 10) / 4])


def test_a_feed_of_one_second_equals_a_bolus():
    second = 1 / 86400
    fed, dosed = (
        bp.culture({"volume": 2}, operation, times=DAYS).simulate(KINETICS)
        for operation in (
            bp.Feed(0.2 / second, {"glucose": 400}, 5.3, 5.3 + second),
            bp.Bolus(5.3, 0.2, {"glucose": 400}),
        )
    )
    assert fed["titer"] == pytest.approx(dosed["titer"], rel=1e-4)


def test_a_feed_rate_may_follow_the_time():
    feed = bp.Feed(lambda t: np.sqrt(t - 1), {"salt": 1}, start=1)
    run = bp.reactor(inert, {"salt": 0, "volume": 1}, feed, times=[1, 5]).simulate()
    assert run["salt"] * run["volume"] == pytest.approx([0, 16 / 3], rel=1e-6)


def test_a_vessel_that_may_be_emptied_fails_only_where_it_is():
    model = bp.reactor(inert, {"salt": 1, "volume": "V"}, bp.Sample(1, 2), times=[2])
    assert np.isnan(model.simulate({"V": 1})["salt"]).all()
    assert model.simulate({"V": 3})["volume"] == pytest.approx([1])


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        (lambda: bp.culture(operations=[bp.Bolus(1, 1)]), "need a volume"),
        (lambda: bp.culture({"volume": 0}), "above zero"),
        (lambda: bp.culture({"volume": 2}, [bp.Sample(1, 10)]), "empties the vessel"),
        (lambda: bp.culture({"volume": 2}, [bp.Bolus(1, 1, {"Glucose": 1})]), "'Glucose'"),
        (lambda: bp.culture({"volume": 2}, [(1, 1)]), "Bolus, Feed or Sample"),
        (lambda: bp.culture({"volume": 2}, [bp.Bolus(-1, 1)]), "before the start"),
        (lambda: bp.culture({"vcd": 1}, times=[1]).simulate(KINETICS), "'vcd'"),
        (lambda: bp.Bolus(1, -1), "zero or more"),
        (lambda: bp.Bolus([1, 2], [1, 2, 3]), "one length"),
        (lambda: bp.Bolus(1, 1, 400), "by species"),
        (lambda: bp.Feed(1, start=3, stop=2), "start before"),
    ],
)
def test_slips_are_explained(slip, message):
    with pytest.raises(gf.GaussframeError, match=message):
        slip()

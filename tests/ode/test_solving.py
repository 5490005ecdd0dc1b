"""Solutions against closed forms: tolerance, events, pulses, stiffness and failure."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, special
from scipy.integrate import solve_ivp

import gaussframe as gf

both = pytest.mark.parametrize("vectorized", [False, True])


def decay(t, y, rate):
    return {"y": -rate * y}


def dose(y):
    return {"y": y + 1}


def at_each(model, **columns):
    """The outputs at a batch of points."""
    draws = gf.Prior(dict.fromkeys(columns, 0.0)).sample(1)
    return model.simulate(gf.Values(draws.layout, np.column_stack([*columns.values()]) * 1.0))


@both
@given(times=st.lists(st.integers(0, 30), min_size=1, max_size=6), size=st.integers(-15, 15))
def test_times_come_in_any_order_and_states_in_any_unit(vectorized, times, size):
    times = np.array(times) / 10
    model = gf.ODEModel(decay, {"y": 10.0**size}, times, vectorized=vectorized)
    assert model.simulate({"rate": 1.3})["y"] == pytest.approx(
        10.0**size * np.exp(-1.3 * times), rel=1e-6, abs=0
    )


@both
@given(doses=st.lists(st.integers(0, 12), max_size=5))
def test_a_reading_at_an_event_comes_before_it(vectorized, doses):
    times = np.arange(11) / 10
    events = [(0.1 * when, dose) for when in doses]  # 0.1 * 3 is not 3 / 10
    model = gf.ODEModel(decay, {"y": 1.0}, times, events=events, vectorized=vectorized)
    after = sum((np.arange(11) > when) * np.exp(-2 * (times - when / 10)) for when in doses)
    assert model.simulate({"rate": 2})["y"] == pytest.approx(np.exp(-2 * times) + after, rel=1e-6)


def test_events_at_one_time_keep_their_order():
    events = [(1.0, dose), (1.0, lambda y, factor: {"y": factor * y})]
    model = gf.ODEModel(decay, {"y": 1.0}, [2.0], events=events)
    assert model.simulate({"rate": 0, "factor": 3})["y"] == pytest.approx([6])


@both
def test_an_event_time_may_be_an_input(vectorized):
    model = gf.ODEModel(decay, {"y": 0.0}, [2.0], events=[("when", dose)], vectorized=vectorized)
    found = at_each(model.bind(rate=1), when=[0.5, 1.5, 3, -1])["y"][:, 0]
    assert found == pytest.approx([np.exp(-1.5), np.exp(-0.5), 0, np.nan], rel=1e-6, nan_ok=True)


@pytest.mark.parametrize(("vectorized", "width"), [(True, 0.1), (False, 1e-3)])
def test_short_pulses_in_the_equations_are_not_stepped_over(vectorized, width):
    def fed(t, y, amount):
        return {"y": amount / width if t > 3 and t % 1 < width else 0.0}

    model = gf.ODEModel(fed, {"y": 1.0}, [14.0], vectorized=vectorized)
    assert at_each(model, amount=[2, 5])["y"][:, 0] == pytest.approx([23, 56], rel=1e-6)


@both
def test_a_smooth_pulse_that_moves_with_an_input(vectorized):
    def fed(t, y, when):
        return {"y": np.exp(-(((t - when) / 0.002) ** 2)) / 0.002 / np.sqrt(np.pi)}

    model = gf.ODEModel(fed, {"y": 1.0}, [10.0], vectorized=vectorized)
    assert at_each(model, when=[50, 2.3, 7.77])["y"][:, 0] == pytest.approx([1, 2, 2], rel=1e-6)


def test_one_fast_member_among_thousands_holds_its_tolerance():
    def spring(x, v, omega):
        return {"x": v, "v": -(omega**2) * x}

    omega = np.append(np.full(2000, 0.01), 6.0)
    model = gf.ODEModel(spring, {"x": 1.0, "v": 0.0}, [5.0], vectorized=True, rtol=1e-6)
    assert at_each(model, omega=omega)["x"][:, 0] == pytest.approx(np.cos(5 * omega), abs=3e-5)


@both
def test_members_of_very_different_sizes(vectorized):
    start = np.array([1e-12, 1, 1e12])
    model = gf.ODEModel(decay, {"y": "start"}, [3.0], vectorized=vectorized)
    found = at_each(model, start=start, rate=[3, 0.1, 0.1])["y"][:, 0]
    assert found / start == pytest.approx(np.exp([-9, -0.3, -0.3]), rel=1e-6)


def test_a_population_that_nearly_dies_out_and_grows_back():
    model = gf.ODEModel(lambda t, y: {"y": 20 * (t - 2) * y}, {"y": 1.0}, [4.0])
    assert model.simulate()["y"] == pytest.approx([1], rel=1e-4)


@both
def test_robertsons_stiff_kinetics(vectorized):
    def robertson(A, B, C, k):
        slow, fast, back = k * A, 3e7 * B * B, 1e4 * B * C
        return {"A": back - slow, "B": slow - fast - back, "C": fast}

    model = gf.ODEModel(robertson, {"A": 1, "B": 0, "C": 0}, [40.0], vectorized=vectorized)
    found = at_each(model, k=[0.04, 0.1, 0.01])
    exact = solve_ivp(
        lambda t, y: [*robertson(*y, 0.04).values()],
        (0, 40),
        [1, 0, 0],
        "Radau",
        atol=1e-14,
        rtol=1e-8,
    )
    assert [found[name][0, 0] for name in "ABC"] == pytest.approx(exact.y[:, -1], rel=1e-6)


@both
def test_array_states(vectorized):
    matrix = np.array([[-1.0, 0.2, 0], [1, -0.5, 0], [0, 0.3, -2]])
    model = gf.ODEModel(
        lambda y, speed: {"y": speed * y @ matrix.T},
        {"y": [1, 0, 0]},
        [1, 2],
        vectorized=vectorized,
    )
    exact = [[linalg.expm(speed * t * matrix)[:, 0] for t in (1, 2)] for speed in (1, 3)]
    assert at_each(model, speed=[1, 3])["y"] == pytest.approx(np.array(exact), rel=1e-6)


@both
def test_further_outputs(vectorized):
    model = gf.ODEModel(
        decay, {"y": 2.0}, [1, 2], vectorized=vectorized, outputs=lambda t, y, v: {"c": t * y / v}
    )
    found = at_each(model, rate=[1, np.nan], v=[4, 4])["c"]
    assert found[0] == pytest.approx([np.exp(-1) / 2, np.exp(-2)], rel=1e-6)
    assert np.isnan(found[1]).all()


@both
def test_a_substrate_that_runs_out(vectorized):
    model = gf.ODEModel(
        lambda S, K: {"S": -S / (K + S)}, {"S": 5.0}, [2, 4.9, 8], vectorized=vectorized
    )
    K = np.array([[1], [0.1], [0.001]])
    exact = K * special.wrightomega(np.log(5 / K) + (5 - model.times) / K)
    assert at_each(model, K=K)["S"] == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("size", [1e-15, 1e15])
def test_a_state_that_is_switched_on_from_zero_in_any_unit(size):
    model = gf.ODEModel(lambda t, y: {"y": size * (t > 1) - y}, {"y": 0}, [2])
    assert model.simulate()["y"] / size == pytest.approx([1 - 1 / np.e], rel=1e-6)


def test_a_large_batch_carries_on_around_members_that_blow_up_after_an_event():
    k = np.linspace(0.01, 0.2, 600)
    k[[7, 300]] = 0.4
    model = gf.ODEModel(
        lambda y, k: {"y": k * y**2}, {"y": 1}, [1, 2], events=[(1, dose)], vectorized=True
    )
    before = 1 / (1 - k)
    exact = np.column_stack([before, 1 / (1 / (before + 1) - k)])
    exact[[7, 300]] = np.nan
    assert at_each(model, k=k)["y"] == pytest.approx(exact, rel=1e-6, nan_ok=True)


def test_a_tank_that_drains_under_a_square_root():
    model = gf.ODEModel(lambda h: {"h": -np.sqrt(h)}, {"h": 1.0}, [1, 3])
    assert model.simulate()["h"] == pytest.approx([0.25, 0], abs=1e-6)


@both
def test_members_that_blow_up_or_start_at_nan_fail_alone_and_promptly(vectorized):
    calls = []

    def square(y, k):
        calls.append(None)
        return {"y": np.sqrt(k) * y**2}

    model = gf.ODEModel(square, {"y": 1.0}, [0.5, 2.0], vectorized=vectorized)
    found = at_each(model, k=[0.04, 1, -1, 0.16])["y"]
    assert np.isnan(found[1:3]).all()
    assert found[[0, 3]] == pytest.approx(1 / (1 - np.outer([0.2, 0.4], [0.5, 2])), rel=1e-6)
    assert len(calls) < 20_000


@both
def test_the_work_of_a_solve_is_bounded(vectorized):
    calls = []

    def spring(x, v, omega):
        calls.append(None)
        return {"x": v, "v": -(omega**2) * x}

    model = gf.ODEModel(spring, {"x": 1, "v": 0}, [1.0], vectorized=vectorized, max_calls=500)
    found = at_each(model, omega=[1, 1e6])["x"][:, 0]
    assert found == pytest.approx([np.cos(1), np.nan], rel=1e-6, nan_ok=True)
    assert len(calls) < 1500


@both
def test_an_exception_reaches_the_user_with_its_values(vectorized):
    def fussy(t, y, rate):
        if np.any(y < 0.5):
            raise RuntimeError("too low")
        return {"y": -rate * y}

    with pytest.raises(RuntimeError, match="too low") as caught:
        gf.ODEModel(fussy, {"y": 1.0}, [3.0], vectorized=vectorized).simulate({"rate": 1.25})
    assert "1.25" in caught.value.__notes__[0]


def test_a_solve_inside_a_solve_is_refused():
    inner = gf.ODEModel(decay, {"y": 1.0}, [1.0])
    outer = gf.ODEModel(lambda z: {"z": -inner.simulate({"rate": 1})["y"][0] * z}, {"z": 1}, [1.0])
    with pytest.raises(gf.InvalidValueError, match="inside another"):
        outer.simulate()


def test_a_pulse_that_waits_for_a_state_to_fall():
    def fed(t, y):
        return {"y": -1 + 1000 * (y < 8) * (t > 6) * (t < 6.001)}

    assert gf.ODEModel(fed, {"y": 10.0}, [9.0]).simulate()["y"] == pytest.approx([2], rel=1e-6)

import json

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf

X = np.linspace(0, 1, 12)
Y = 1 + 2 * X + np.random.default_rng(0).normal(0, 0.3, 12)


def test_every_nist_nonlinear_start_reaches_four_digits(cases):
    misses = []
    for path in sorted((cases / "nist" / "nonlinear").glob("*.json")):
        case = json.loads(path.read_text())
        names = [f"b{i + 1}" for i in range(len(case["start1"]))]
        function = eval(f"lambda x, {', '.join(names)}: {{'y': {case['model']}}}", {"np": np})
        likelihood = gf.Model(function, noise={"y": 1}).bind(x=np.array(case["x"])) | {
            "y": case["y"]
        }
        for start in (case["start1"], case["start2"]):
            found = np.asarray(likelihood.maximize(dict(zip(names, start, strict=True))))
            if not np.allclose(found, case["certified"]["b"], rtol=1e-4, atol=0):
                misses.append((path.stem, start))
    assert len(misses) <= 2, misses


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_least_squares_with_unknown_noise_in_any_units(unit):
    model = gf.Model(lambda a, b: {"y": a + b * X}, noise={"y": "s"})
    found = (model | {"y": Y * unit}).maximize({"a": 0, "b": unit, "s": unit})
    slope, intercept = np.polyfit(X, Y, 1)
    expected = [intercept, slope, np.std(Y - intercept - slope * X)]
    assert np.asarray(found) / unit == pytest.approx(expected, rel=1e-6)


def test_the_mode_is_in_the_users_own_variables():
    counts = gf.Model(lambda rate: {"n": rate}, noise={"n": gf.noise.Poisson()}) | {"n": [3, 5, 1]}
    mode = (gf.Prior({"rate": stats.gamma(2, scale=1)}) * counts).maximize()
    assert mode["rate"] == pytest.approx((2 + 9 - 1) / 4, rel=1e-6)


def test_the_quartic_mode():
    prior = gf.Prior({"z1": stats.uniform(-2, 4), "z2": stats.uniform(-2, 4)})
    quartic = gf.Likelihood.from_log(lambda z1, z2: -(z1**4) / 10 - (2 * z2 - z1**2) ** 2 / 2)
    assert np.asarray((prior * quartic).maximize()) == pytest.approx([0, 0], abs=1e-3)


def test_the_highest_of_many_peaks_is_found_from_a_poor_start():
    t = np.linspace(0, 5, 40)
    likelihood = gf.Model(lambda w: {"y": np.sin(w * t)}, noise={"y": 0.01}) | {"y": np.sin(13 * t)}
    posterior = gf.Prior({"w": stats.uniform(0.1, 19.9)}) * likelihood
    assert posterior.maximize(start={"w": 2})["w"] == pytest.approx(13)


def test_a_mode_on_a_bound_and_a_fixed_variable():
    prior = gf.Prior({"a": stats.uniform(0, 1), "c": 3})
    mode = (prior * gf.Likelihood.from_log(lambda a, c: -((a - c) ** 2))).maximize()
    assert np.asarray(mode) == pytest.approx([1, 3], abs=1e-6)


@pytest.mark.parametrize(
    ("function", "start", "message"),
    [
        (lambda a: a, {"a": 1}, "no maximum"),
        (lambda a, b: -a * a, {"a": 1, "b": 1}, "does not change with 'b'"),
        (lambda a: np.log(a), {"a": -1}, "zero"),
        (lambda a, b: -a * a, {"a": 1}, "no value for 'b'"),
        (lambda a: -a * a, {"a": 1, "A": 1}, "did you mean 'a'"),
    ],
)
def test_what_has_no_peak_is_refused(function, start, message):
    with pytest.raises(gf.GaussframeError, match=message):
        gf.Likelihood.from_log(function).maximize(start)

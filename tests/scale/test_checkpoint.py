"""A rerun with a checkpoint gives the same answer for less work, or refuses the file."""

import json
import pickle
import signal
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf
from gaussframe.inference.execution.checkpoint import WITNESSES
from tests.scale.subjects import PRIOR, Counter, child, decay, facts, quick

# Enough readings that the file keeps likelihoods in place of outputs.
MANY = 300


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.checkpoint"


def refused(posterior, path, reason, **settings):
    before = path.read_bytes()
    with pytest.raises(gf.InvalidValueError, match=reason):
        quick(posterior, checkpoint=path, **settings)
    assert path.read_bytes() == before


@pytest.mark.parametrize("readings", [6, MANY])
@pytest.mark.parametrize("backend", ["auto", "quadrature", "importance", "emcee", "smc"])
def test_every_backend_resumes_after_ctrl_c(backend, readings, path):
    whole, counter = Counter(), Counter()
    expected = decay(whole, True, readings).infer(backend, ess=100)
    counter.stop = whole.points // 2
    posterior = decay(counter, True, readings)
    with pytest.raises(KeyboardInterrupt):
        posterior.infer(backend, ess=100, checkpoint=path)
    assert facts(posterior.infer(backend, ess=100, checkpoint=path)) == facts(expected)
    assert counter.points <= whole.points + WITNESSES


@pytest.mark.parametrize("readings", [6, MANY])
@pytest.mark.parametrize("threads", [0, 1])
def test_ctrl_c_inside_a_batch_loses_no_evaluation(threads, readings, path):
    expected, counter = quick(decay(readings=readings), ess=10), Counter(stop=57)
    posterior = decay(counter, readings=readings)
    with ThreadPoolExecutor(1) as pool, pytest.raises(KeyboardInterrupt):
        quick(posterior, ess=10, checkpoint=path, executor=pool if threads else None)
    counter.points = 0
    assert facts(quick(posterior, ess=10, checkpoint=path)) == facts(expected)
    assert counter.points <= expected.evaluations - 57 + WITNESSES
    counter.points = 0
    assert facts(quick(posterior, ess=10, checkpoint=path)) == facts(expected)
    assert counter.points <= WITNESSES


def test_an_exact_answer_has_a_checkpoint_too(path):
    prior = gf.Gaussian({"z": 0.0}, std={"z": 1.0})
    model = gf.LinearModel({"d": {"z": 0.5}}, noise={"d": 0.1**0.5})
    for _ in range(2):
        result = (prior * (model | {"d": 1.0})).infer(checkpoint=path)
        assert result.log_evidence == pytest.approx(-1.822599, abs=1e-6)
    refused(prior * (model | {"d": 2.0}), path, "different data")


def test_a_larger_budget_and_then_a_larger_ess_resume(path):
    counter = Counter()
    with pytest.raises(gf.ConvergenceError, match="budget"):
        quick(decay(counter), checkpoint=path, max_evaluations=250)
    assert facts(quick(decay(counter), checkpoint=path)) == facts(quick(decay()))
    result = quick(decay(counter), checkpoint=path, ess=200)
    assert facts(result) == facts(quick(decay(), ess=200))
    assert counter.points == result.evaluations + 2 * WITNESSES


def test_failed_evaluations_are_replayed_and_tallied(path):
    model = gf.Model(lambda rate: {"y": np.sqrt(rate - 0.3)}, noise={"y": "sigma"})
    first, second = (quick(PRIOR * (model | {"y": 0.5}), checkpoint=path) for _ in range(2))
    assert first.failures > 0
    assert facts(first) == facts(second)


def test_a_run_killed_outright_resumes_and_can_be_read_meanwhile(path):
    script = """
import sys, time
from tests.scale.subjects import Counter, decay, quick

class Stalling(Counter):
    def note(self, rate):
        super().note(rate)
        if self.points == 251:
            print("stalled", flush=True)
            time.sleep(60)

quick(decay(Stalling()), checkpoint=sys.argv[1])
"""
    expected, copy = quick(decay()), path.with_name("copy")
    with child(script, path) as process:
        try:
            assert process.stdout.readline() == "stalled\n"
            copy.write_bytes(path.read_bytes())
        finally:
            process.kill()
    assert process.returncode == -signal.SIGKILL
    for file in (path, copy):
        counter = Counter()
        assert facts(quick(decay(counter), checkpoint=file)) == facts(expected)
        assert counter.points == expected.evaluations - 250 + WITNESSES


@pytest.mark.parametrize("readings", [6, MANY])
def test_two_runs_can_share_a_file(readings, path):
    class Intruder(Counter):
        def note(self, rate):
            super().note(rate)
            if self.points == 50:
                results.append(quick(decay(readings=readings), ess=10, checkpoint=path))

    results, counter = [], Counter()
    for each in (Intruder(), counter):
        results.append(quick(decay(each, readings=readings), ess=10, checkpoint=path))
    assert [*map(facts, results)] == [facts(quick(decay(readings=readings), ess=10))] * 3
    assert counter.points <= WITNESSES


@pytest.mark.parametrize("readings", [6, MANY])
def test_a_write_cut_short_or_a_spoilt_byte_changes_no_answer(readings, path):
    def run(counter=None):
        return facts(quick(decay(counter, readings=readings), ess=10, checkpoint=path))

    expected, whole = run(), path.read_bytes()
    for at in np.random.default_rng(0).integers(whole.index(b"}") + 2, len(whole), 6):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :])
        assert run() == expected
        path.write_bytes(whole[:at])
        assert run() == expected
        assert run(counter := Counter()) == expected
        assert counter.points <= WITNESSES


@pytest.mark.parametrize("readings", [6, MANY])
@pytest.mark.parametrize("vectorized", [False, True])
def test_another_run_is_refused(vectorized, readings, path):
    def posterior(**changes):
        return decay(None, vectorized, readings, **changes)

    quick(posterior(), ess=10, checkpoint=path)
    wider = gf.Prior({"rate": stats.uniform(0.1, 1), "sigma": stats.uniform(0.2, 0.5)})
    refused(posterior(), path, "different seed", rng=1)
    refused(posterior(shift=1e-9), path, "different data")
    refused(posterior(prior=wider), path, "different prior")
    refused(posterior(start=2.0001), path, "different model")


def test_a_change_in_a_corner_of_the_model_is_refused(path):
    def posterior(function, **bound):
        return PRIOR * (gf.Model(function, noise={"y": "sigma"}).bind(**bound) | {"y": 0.5})

    def capped(cap):
        return lambda rate, gain: {"y": min(rate, cap) * gain}

    quick(posterior(capped(0.99), gain=1), checkpoint=path)
    refused(posterior(capped(0.991), gain=1), path, "different model")
    refused(posterior(capped(0.99), gain=1 + 1e-12), path, "different model")
    refused(posterior(lambda rate, gain: {"y": rate}, gain=1), path, "different model")


def test_an_ode_is_known_again_and_a_new_feed_is_not(path):
    def posterior(dose):
        model = gf.ODEModel(
            lambda t, y, rate: {"y": -rate * y},
            initial={"y": 1.0},
            times=[1.0, 2.0],
            events=[(1.5, lambda y: {"y": y + dose})],
            noise={"y": "sigma"},
            vectorized=True,
        )
        return PRIOR * (model | {"y": [0.6, 1.1]})

    first, second = (quick(posterior(1.0), checkpoint=path) for _ in range(2))
    assert facts(first) == facts(second)
    refused(posterior(1.0001), path, "different model")


def test_a_model_that_failed_at_once_can_be_mended(path):
    with pytest.raises(ZeroDivisionError):
        quick(PRIOR * gf.Likelihood.from_log(lambda rate: 1 / 0), checkpoint=path)
    assert facts(quick(decay(), checkpoint=path)) == facts(quick(decay()))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"g", "not a gaussframe checkpoint"),
        (b"day,titer\n1,0.2\n", "not a gaussframe checkpoint"),
        (pickle.dumps({"a": 1}), "not a gaussframe checkpoint"),
        (bytes(10_000), "not a gaussframe checkpoint"),
        (b"gaussframe checkpoint 2\n{}\n", "has format 2"),
        (b"gaussframe checkpoint 1\n{}\n", "damaged"),
        (b'gaussframe checkpoint 1\n{"seed": "a', "damaged"),
    ],
    ids=range(7),
)
def test_a_file_of_another_kind_is_left_untouched(content, reason, path):
    path.write_bytes(content)
    refused(decay(), path, reason)


def test_a_bad_path_is_refused_before_any_evaluation(tmp_path):
    counter = Counter()
    for place in (tmp_path, tmp_path / "absent" / "run"):
        with pytest.raises(gf.InvalidValueError, match="cannot be used"):
            quick(decay(counter), checkpoint=place)
    with pytest.raises(gf.WrongTypeError, match="path of a file"):
        quick(decay(counter), checkpoint=True)
    assert counter.points == 0


def test_the_file_is_as_the_manual_says_and_holds_only_numbers(path):
    result = quick(decay(), checkpoint=path)
    with path.open("rb") as file:
        assert file.readline() == b"gaussframe checkpoint 1\n"
        assert "seed" in json.loads(file.readline())
        rates = []
        while start := file.read(8):
            head = file.read(34)
            _, kind, transient, term, rows, inputs, outputs = struct.unpack("<16sB?iIII", head)
            body = file.read(8 * rows * (inputs + outputs))
            assert start == b"\xf5gf\n" + struct.pack("<I", zlib.crc32(head + body))
            assert (kind, transient, term, rows) == (1, False, 0, 1)
            rate, *y = np.frombuffer(body, "<f8")
            assert y[-1] == pytest.approx(2 * np.exp(-5 * rate))
            rates.append(rate)
    assert len(rates) == result.evaluations


def test_many_readings_do_not_make_a_large_file(path):
    with pytest.raises(gf.ConvergenceError):
        quick(decay(vectorized=True, readings=5000), max_evaluations=1000, checkpoint=path)
    assert path.stat().st_size < 2 * 100 * 5000 * 8  # Two batches' outputs, of the ten made.

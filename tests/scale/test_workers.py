"""An executor changes where the model runs, and nothing else."""

import itertools
import multiprocessing
import os
import pickle
import signal
import tempfile
import threading
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import gaussframe as gf
from gaussframe.inference.execution import remote
from tests.scale.subjects import PRIOR, child, decay, facts, quick

# Other tests leave threads behind, which Python 3.12 warns of at a fork.
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def processes(method, count=2):
    return ProcessPoolExecutor(count, multiprocessing.get_context(method))


@pytest.fixture(scope="module")
def dask():
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_port": 0}
    with Client(n_workers=2, threads_per_worker=1, silence_logs=50, **local) as client:
        yield client


@pytest.fixture(scope="module", params=["threads", "fork", "spawn", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("dask")
        return
    with ThreadPoolExecutor(3) if request.param == "threads" else processes(request.param) as pool:
        yield pool


@pytest.fixture
def elsewhere(monkeypatch):
    """Workers behave as if on other machines: the model's file is not theirs to read."""
    real = remote.File.__new__
    monkeypatch.setattr(remote.File, "__new__", lambda cls, path, _: real(cls, path, b"other"))


class Ballast:
    """A model's large data, which leaves a file in ``folder`` each time that it is unpickled."""

    def __init__(self, folder, megabytes):
        self.folder, self.data = folder, np.ones(megabytes * 2**17)

    def __setstate__(self, state):
        vars(self).update(state)
        os.close(tempfile.mkstemp(prefix=f"{os.getpid()}-", dir=self.folder)[0])

    def posterior(self):
        return PRIOR * gf.Likelihood.from_log(lambda rate: -self.data[-1] * (rate - 0.5) ** 2)

    def loads(self):
        return [file.name.partition("-")[0] for file in self.folder.iterdir()]


class Weighing:
    """An executor that adds up the bytes of its tasks."""

    def __init__(self, pool):
        self.pool, self.sizes, self._max_workers = pool, [], pool._max_workers

    def submit(self, *task):
        self.sizes.append(len(pickle.dumps(task)))
        return self.pool.submit(*task)


@pytest.mark.parametrize("vectorized", [False, True])
def test_the_result_is_the_serial_one_bit_for_bit(executor, vectorized):
    posterior = decay(vectorized=vectorized)
    serial, shared = (quick(posterior, 600, ess=50, executor=each) for each in (None, executor))
    assert facts(shared) == facts(serial)


@pytest.mark.parametrize("backend", ["auto", "importance", "emcee", "smc"])
def test_every_backend_gives_its_serial_result(backend):
    posterior = decay(vectorized=True)
    with ThreadPoolExecutor(3) as pool:
        serial, shared = (posterior.infer(backend, ess=100, executor=e) for e in (None, pool))
    assert facts(shared) == facts(serial)


def test_lambdas_several_terms_and_failures(executor):
    root = gf.Model(
        lambda rate: {"y": np.sqrt([rate - 0.3] * 2) if rate < 0.9 else np.nan}, {"y": 1}
    )
    posterior = decay() * (root | {"y": [0.4, 0.5]}) * gf.Likelihood.from_log(lambda sigma: -sigma)
    serial, shared = (quick(posterior, 300, ess=30, executor=each) for each in (None, executor))
    assert serial.failures > 0
    assert facts(shared) == facts(serial)


def test_functions_of_a_notebook_reach_spawned_workers():
    script = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from tests.scale.subjects import *

CENTER = 0.5
def misfit(rate):
    return (rate - CENTER) ** 2
def log_likelihood(rate):
    return -10 * misfit(rate)

posterior = PRIOR * gf.Likelihood.from_log(log_likelihood)
with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
    for CENTER in (0.5, 0.6):
        print(facts(quick(posterior, executor=pool)) == facts(quick(posterior)))
"""
    assert child(script).communicate(timeout=120)[0].split() == ["True", "True"]


def test_an_exception_arrives_with_its_values(executor):
    class SolverError(Exception):
        def __init__(self, code, detail):
            super().__init__(f"{detail} ({code})")
            self.code = code

    def fragile(rate):
        if rate > 0.9:
            raise SolverError(7, "too stiff")
        return -rate

    with pytest.raises(SolverError, match="too stiff") as caught:
        quick(PRIOR * gf.Likelihood.from_log(fragile), executor=executor)
    assert caught.value.code == 7
    assert "rate=0.9" in caught.value.__notes__[0]
    assert executor.submit(abs, -1).result() == 1


def test_an_exception_that_cannot_be_pickled_arrives_as_text(executor):
    def fragile(rate):
        raise ValueError("jammed", threading.Lock())

    with pytest.raises(ValueError, match="jammed") as caught:
        quick(PRIOR * gf.Likelihood.from_log(fragile), executor=executor)
    assert "rate=" in caught.value.__notes__[0]


def test_a_model_of_50_mb_is_sent_once_to_each_worker(tmp_path, monkeypatch):
    (loads := tmp_path / "loads").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ballast = Ballast(loads, 50)
    with processes("fork") as pool:
        result = quick(ballast.posterior(), ess=500, executor=(scale := Weighing(pool)))
    assert facts(result) == facts(quick(ballast.posterior(), ess=500))
    assert 1 <= len(ballast.loads()) == len(set(ballast.loads())) <= 2
    assert sum(scale.sizes) < 2**20
    assert list(tmp_path.iterdir()) == [loads]


def test_workers_on_other_machines_stop_being_sent_the_model(tmp_path, elsewhere):
    ballast = Ballast(tmp_path, 1)
    with processes("fork", 1) as pool:
        result = quick(ballast.posterior(), ess=500, executor=(scale := Weighing(pool)))
    assert facts(result) == facts(quick(ballast.posterior(), ess=500))
    assert len(ballast.loads()) == 1
    assert 1 <= sum(size > 2**20 for size in scale.sizes) <= 4


@pytest.mark.parametrize("far", [False, True])
def test_a_dask_worker_killed_mid_run(dask, far, tmp_path, request):
    if far:
        request.getfixturevalue("elsewhere")
    (loads := tmp_path / "loads").mkdir()
    ballast, home, calls, grave = Ballast(loads, 1), os.getpid(), [], tmp_path / "killed"

    def mortal(rate):
        calls.append(rate)
        if len(calls) == 60 and os.getpid() != home:
            with suppress(FileExistsError):
                grave.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return -ballast.data[0] * (rate - 0.5) ** 2

    dask.wait_for_workers(2)
    posterior = PRIOR * gf.Likelihood.from_log(mortal)
    assert facts(quick(posterior, 200, executor=dask)) == facts(quick(posterior, 200))
    assert grave.exists()
    assert len(ballast.loads()) == len(set(ballast.loads()))


def test_a_pool_that_breaks_leaves_its_work_in_the_checkpoint(tmp_path):
    home, calls = os.getpid(), []

    def mortal(rate):
        calls.append(rate)
        if len(calls) > 100 and os.getpid() != home:
            os._exit(1)
        return -rate

    posterior = PRIOR * gf.Likelihood.from_log(mortal)
    with processes("fork", 1) as pool, pytest.raises(BrokenExecutor):
        quick(posterior, ess=300, executor=pool, checkpoint=tmp_path / "run")
    result = quick(posterior, ess=300, checkpoint=tmp_path / "run")
    assert len(calls) < result.evaluations - 90
    assert facts(result) == facts(quick(posterior, ess=300))


def test_all_the_workers_are_used_at_once():
    meeting, calls = threading.Barrier(16, timeout=60), itertools.count()

    def sociable(rate):
        if next(calls) < 16:
            meeting.wait()
        return -rate

    with ThreadPoolExecutor(16) as pool:
        quick(PRIOR * gf.Likelihood.from_log(sociable), executor=pool)
    assert not meeting.broken


def test_a_model_that_cannot_be_pickled_runs_on_threads_only():
    lock = threading.Lock()
    posterior = PRIOR * gf.Likelihood.from_log(lambda rate: -rate - lock.locked())
    with ThreadPoolExecutor(2) as pool:
        assert facts(quick(posterior, executor=pool)) == facts(quick(posterior))
    with processes("fork") as pool, pytest.raises(gf.WrongTypeError, match="ThreadPoolExecutor"):
        quick(posterior, executor=pool)


@pytest.mark.parametrize("wrong", [4, "threads", ThreadPoolExecutor])
def test_what_is_not_an_executor_is_refused(wrong):
    with pytest.raises(gf.WrongTypeError, match="executor must be"):
        quick(decay(), executor=wrong)

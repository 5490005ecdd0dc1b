"""The progress bar, and Ctrl-C."""

import io
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import gaussframe as gf
from gaussframe.inference.execution import progress
from tests.scale.subjects import PRIOR, decay, quick


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize(
    ("screen", "choice", "long", "shown"),
    [
        (Terminal, None, True, True),
        (Notebook, None, True, True),
        (Terminal, None, False, False),
        (Terminal, False, True, False),
        (io.StringIO, None, True, False),
        (io.StringIO, True, False, True),
    ],
)
def test_the_bar_shows_for_long_runs_that_someone_watches(screen, choice, long, shown, monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen())
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0 if long else 1e6)
    monkeypatch.setattr("tqdm.tqdm.monitor_interval", 0)
    quick(decay(), progress=choice)
    text = sys.stderr.getvalue()
    assert ("batches" in text and "evaluations" in text) if shown else not text


def test_ctrl_c_does_not_wait_for_workers_and_cancels_their_queue():
    release, calls = threading.Event(), []

    def stuck(rate):
        calls.append(rate)
        if len(calls) == 1:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        assert release.wait(60)
        return -rate

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with pytest.raises(KeyboardInterrupt):
            quick(PRIOR * gf.Likelihood.from_log(stuck), executor=pool)
        release.set()
    signal.signal(signal.SIGINT, before)
    assert len(calls) <= 2

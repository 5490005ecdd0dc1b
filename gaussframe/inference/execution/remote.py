"""What runs on a worker: finding the model, making calls, and sending back what happened."""

import contextlib
import hashlib
import os
import pickle
import threading
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gaussframe.errors import WrongTypeError
from gaussframe.inference.execution.simulator import Simulator
from gaussframe.variables import Array

# A worker is not told when a run ends, so it keeps the models of this many, the latest.
KEPT_MODELS = 2

HOME: dict[tuple[int, str], Sequence[Simulator]] = {}
"""The simulators of the runs going on, by process and token. Threads use them as they are."""

_received: dict[str, Sequence[Simulator]] = {}
_receiving = threading.Lock()


class File(NamedTuple):
    """A pickled model's file. On another machine, the path may be absent or someone else's."""

    path: str
    digest: bytes

    def read(self) -> bytes | None:
        try:
            packed = Path(self.path).read_bytes()
        except OSError:
            return None
        return packed if hashlib.sha256(packed).digest() == self.digest else None


class Failure:
    """An exception on its way home. One that does not unpickle would break the user's executor."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        error = self.error
        frames = "".join(traceback.format_tb(error.__traceback__))
        error.add_note(f"On the worker (most recent call last):\n{frames.rstrip()}")
        notes = {"__notes__": error.__notes__}
        # As it pickles itself; past a constructor that takes other arguments; or as its text.
        for form in (error, (type(error), error.args, vars(error))):
            with contextlib.suppress(Exception):
                packed = cloudpickle.dumps(form)
                if _unpack(packed).error.args == error.args:
                    return _unpack, (packed,)
        return _unpack, (cloudpickle.dumps((type(error), (str(error),), notes)),)


def _unpack(packed: bytes) -> Failure:
    error = pickle.loads(packed)
    if isinstance(error, tuple):
        kind, arguments, attributes = error
        error = kind.__new__(kind, *arguments)
        vars(error).update(attributes)
    return Failure(error)


class Report(NamedTuple):
    """The outputs of a task's calls up to the first that failed, and the time that they took."""

    outputs: list[Array]
    seconds: float
    failure: Failure | None = None


def work(token: str, calls: list[tuple[int, Array]], parcel: File | bytes | None) -> Report | None:
    """Make calls, each a simulator's index and its rows. None asks for the model to be sent."""
    outputs: list[Array] = []
    try:
        simulators = HOME.get((os.getpid(), token)) or _receive(token, parcel)
        if simulators is None:
            return None
        started = time.monotonic()
        for index, rows in calls:
            outputs.append(simulators[index](rows))
    except BaseException as error:
        return Report(outputs, 0.0, Failure(error))
    return Report(outputs, time.monotonic() - started)


def _receive(token: str, parcel: File | bytes | None) -> Sequence[Simulator] | None:
    """A run's simulators, unpickled once in each process."""
    with _receiving:
        if token not in _received:
            packed = parcel.read() if isinstance(parcel, File) else parcel
            if packed is None:
                return None
            while len(_received) >= KEPT_MODELS:
                del _received[next(iter(_received))]
            try:
                _received[token] = pickle.loads(packed)
            except Exception as error:
                raise WrongTypeError(
                    f"a worker could not load the model ({type(error).__name__}: {error}); install "
                    "the modules that it uses on the workers, or use a ThreadPoolExecutor"
                ) from error
        return _received[token]

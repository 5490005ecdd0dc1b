"""Sharing calls out over a user's executor, whose workers each receive the model once."""

import hashlib
import math
import os
import queue
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gaussframe.errors import WrongTypeError
from gaussframe.inference.execution import remote
from gaussframe.inference.execution.simulator import Call, Simulator

# A task holds enough calls to outweigh its sending, and few enough that Ctrl-C loses little.
TASK_SECONDS = (0.005, 0.2)
# How many workers to allow for where an executor does not say, or may grow.
UNKNOWN_WORKERS = 64
# How long to wait for a task between looks at the progress bar.
WAIT_SECONDS = 0.1


class Task(NamedTuple):
    """Calls that were submitted together, and the form of the model that went with them."""

    calls: list[Call]
    parcel: Any


class Workers:
    """A ``concurrent.futures.Executor`` or Dask client, for the length of one run.

    An executor has no way to address a worker, so the model is offered in ever costlier forms
    until no worker lacks it: by a token, which serves threads; as the path of a temporary file,
    which serves other processes on this machine; and in full, for other machines. Dask holds the
    last form for all tasks; other executors get it only with a task that came back for want of it.
    """

    def __init__(self, executor: Any) -> None:
        if isinstance(executor, type) or not callable(getattr(executor, "submit", None)):
            raise WrongTypeError(
                "executor must be a concurrent.futures executor, such as ProcessPoolExecutor(4), "
                f"or a Dask Client; got {executor!r}"
            )
        self._executor, self._dask = executor, hasattr(executor, "scatter")
        self._count = getattr(executor, "_max_workers", None) or UNKNOWN_WORKERS
        if self._dask:
            self._count = sum(executor.nthreads().values()) or UNKNOWN_WORKERS
        self._token = os.urandom(16).hex()
        self._parcel: Any = None
        self._file: remote.File | None = None
        self._packed = b""
        self._seconds: dict[int, float] = {}

    def serve(self, simulators: Sequence[Simulator]) -> None:
        """Name the simulators that calls will be of."""
        self._simulators = remote.HOME[os.getpid(), self._token] = simulators

    def run(
        self, calls: Sequence[Call], finish: Callable[[Call], None], wait: Callable[[], None]
    ) -> None:
        """Fill in the calls' outputs, passing each call to ``finish``; ``wait`` while idle."""
        waiting, done = deque(calls), queue.SimpleQueue[Any]()
        tasks: dict[Any, Task] = {}

        def submit(task: Task) -> None:
            tasks[future := self._submit(task)] = task
            future.add_done_callback(done.put)

        try:
            while waiting or tasks:
                while waiting and len(tasks) < max(2 * self._count, UNKNOWN_WORKERS):
                    submit(Task(self._take(waiting, len(calls)), self._parcel))
                try:
                    future = done.get(timeout=WAIT_SECONDS)
                except queue.Empty:
                    wait()
                    continue
                if not self._collect(future, task := tasks.pop(future), finish):
                    submit(Task(task.calls, self._after(task.parcel)))
        finally:
            self._abandon(tasks, finish)

    def _take(self, waiting: deque[Call], total: int) -> list[Call]:
        """The calls of the next task: few enough that the batch gives each worker several."""
        index, seconds = waiting[0].simulator.index, math.inf
        if index in self._seconds:
            seconds = self._seconds[index] * len(waiting[0].rows)
        least, most = (limit / seconds for limit in TASK_SECONDS)
        share = min(total, 2 * len(waiting)) / (4 * self._count)
        taken = [waiting.popleft()]
        while len(taken) + 1 <= min(max(share, least), most):
            if not waiting or waiting[0].simulator.index != index:
                break
            taken.append(waiting.popleft())
        return taken

    def _submit(self, task: Task) -> Any:
        calls = [(call.simulator.index, call.rows) for call in task.calls]
        options = {"pure": False} if self._dask else {}
        return self._executor.submit(remote.work, self._token, task.parcel, calls, **options)

    def _collect(self, future: Any, task: Task, finish: Callable[[Call], None]) -> bool:
        """Take in a task that has ended. False if it must be sent again, with the model."""
        # Dask cancels the tasks that need a model which died with the only worker to hold it.
        lost = self._dask and future.cancelled() and hasattr(task.parcel, "key")
        report = None if lost else future.result()
        if report is None:
            return False
        _deliver(task, report, finish)
        if report.failure:
            raise report.failure.error
        rows = sum(len(call.rows) for call in task.calls)
        self._seconds[task.calls[0].simulator.index] = max(report.seconds / rows, 1e-9)
        return True

    def _abandon(self, tasks: dict[Any, Task], finish: Callable[[Call], None]) -> None:
        """Cancel the tasks that have not ended, and keep the work of those that have."""
        ended = {future: task for future, task in tasks.items() if future.done()}
        for future in tasks.keys() - ended.keys():
            future.cancel()
        for future, task in ended.items():
            if not future.cancelled() and not future.exception() and (report := future.result()):
                _deliver(task, report, finish)

    def _after(self, parcel: Any) -> Any:
        """The form of the model to offer where this one did not serve."""
        if parcel is not self._parcel:
            return self._parcel
        if self._file is None:
            self._parcel = self._write()
            return self._parcel
        self._packed = self._packed or Path(self._file.path).read_bytes()
        if not self._dask:
            return self._packed
        self._parcel = self._executor.scatter(self._packed, hash=False)
        return self._parcel

    def _write(self) -> remote.File:
        import tempfile

        import cloudpickle

        try:
            packed = cloudpickle.dumps(self._simulators)
        except Exception as error:
            raise WrongTypeError(
                f"the model cannot be sent to another process ({error}); open files, locks and "
                "connections inside the function, or use a ThreadPoolExecutor"
            ) from error
        with tempfile.NamedTemporaryFile(prefix="gaussframe-model-", delete=False) as file:
            self._file = remote.File(file.name, hashlib.sha256(packed).digest())
            file.write(packed)
        return self._file

    def close(self) -> None:
        """Withdraw the model."""
        remote.HOME.pop((os.getpid(), self._token), None)
        self._parcel = None
        if self._file is not None:
            Path(self._file.path).unlink(missing_ok=True)


def _deliver(task: Task, report: remote.Report, finish: Callable[[Call], None]) -> None:
    for call, outputs in zip(task.calls, report.outputs, strict=False):
        call.outputs = outputs
        finish(call)

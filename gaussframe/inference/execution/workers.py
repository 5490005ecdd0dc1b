"""Sharing calls out over a user's executor, whose workers each receive the model once."""

import hashlib
import math
import os
import queue
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gaussframe.errors import WrongTypeError
from gaussframe.inference.execution import remote
from gaussframe.inference.execution.simulator import Call, Simulator

# A task holds enough calls to outweigh its sending, and few enough that Ctrl-C loses little.
# Dask's sending costs many times that of a local pool.
TASK_SECONDS, DASK_TASK_SECONDS = (0.05, 0.2), (0.25, 1.0)
# How many workers to allow for where an executor does not say, or may grow.
UNKNOWN_WORKERS = 64
# Tasks out at once: two for each worker, and at least this many in case a cluster grows.
LEAST_IN_FLIGHT = 32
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
                while waiting and len(tasks) < max(2 * self._count, LEAST_IN_FLIGHT):
                    submit(Task(self._take(waiting, len(calls)), self._parcel))
                try:
                    ended = [done.get(timeout=WAIT_SECONDS)]
                except queue.Empty:
                    wait()
                    continue
                ended += [done.get() for _ in range(done.qsize())]
                reports = self._reports(ended)
                for future in ended:
                    task = tasks.pop(future)
                    if report := reports.get(future):
                        self._deliver(task, report, finish)
                        if report.failure:
                            raise report.failure.error
                    # Dask cancels tasks whose model died with the only worker to hold it.
                    elif future in reports or (future.cancelled() and hasattr(task.parcel, "key")):
                        submit(Task(task.calls, self._after(task.parcel, tasks.values())))
                    else:
                        future.result()  # Raises what befell the task.
        finally:
            self._abandon(tasks, finish)

    def _take(self, waiting: deque[Call], total: int) -> list[Call]:
        """The calls of the next task. Tasks shrink as a batch ends, so workers finish together."""
        index, size = waiting[0].simulator.index, 1.0
        if index in self._seconds:
            seconds = self._seconds[index] * len(waiting[0].rows)
            limits = DASK_TASK_SECONDS if self._dask else TASK_SECONDS
            least, most = (limit / seconds for limit in limits)
            # The smallest tasks still divide each worker's share of the batch evenly.
            share = math.ceil(total / self._count)
            smallest = math.ceil(share / max(share // least, 1))
            size = min(max(len(waiting) / (2 * self._count), smallest), most)
        taken = [waiting.popleft()]
        while len(taken) + 1 <= size:
            if not waiting or waiting[0].simulator.index != index:
                break
            taken.append(waiting.popleft())
        return taken

    def _submit(self, task: Task) -> Any:
        calls = [(call.simulator.index, call.rows) for call in task.calls]
        # Dask searches and hashes a task's arguments, but not its function.
        work = partial(remote.work, self._token, calls)
        options = {"key": f"gaussframe-{os.urandom(16).hex()}"} if self._dask else {}
        return self._executor.submit(work, task.parcel, **options)

    def _reports(self, futures: list[Any]) -> dict[Any, remote.Report | None]:
        """What those tasks returned that ran to their end: None for want of the model."""
        if not self._dask:
            return {f: f.result() for f in futures if not f.cancelled() and not f.exception()}
        # One round trip for them all. A report that has been lost since comes back as None.
        sound = [future for future in futures if future.status not in ("error", "cancelled")]
        reports = self._executor.gather(dict(enumerate(sound)), errors="skip")
        return {sound[place]: report for place, report in reports.items()}

    def _deliver(self, task: Task, report: remote.Report, finish: Callable[[Call], None]) -> None:
        for call, outputs in zip(task.calls, report.outputs, strict=False):
            call.outputs = outputs
            finish(call)
        rows = sum(len(call.rows) for call in task.calls)
        self._seconds[task.calls[0].simulator.index] = max(report.seconds / rows, 1e-9)

    def _abandon(self, tasks: dict[Any, Task], finish: Callable[[Call], None]) -> None:
        """Cancel the tasks that have not ended, and keep the work of those that have."""
        if not tasks:
            return
        ended = [future for future in tasks if future.done()]
        for future in tasks.keys() - ended:
            future.cancel()
        for future, report in self._reports(ended).items():
            if report:
                self._deliver(tasks[future], report, finish)

    def _after(self, parcel: Any, out: Iterable[Task]) -> Any:
        """The form of the model to offer where this one did not serve."""
        if parcel is not self._parcel:
            return self._parcel
        if self._file is None:
            self._parcel = self._write()
            return self._parcel
        self._packed = self._packed or Path(self._file.path).read_bytes()
        if not self._dask:
            carriers = sum(task.parcel is self._packed for task in out)
            return self._packed if carriers < self._count else self._file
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

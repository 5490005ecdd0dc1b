"""Batches from code that asks for one point at a time, by running several copies of it in step."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from gaussframe.variables import Array

T = TypeVar("T")
Ask = Callable[[Array], Any]


class _Job:
    """A job on its own thread, which at each turn either asks for a point or ends."""

    def __init__(self, job: Callable[[Ask], Any]) -> None:
        self.questions, self.answers = SimpleQueue[Array | None](), SimpleQueue[Any]()
        self.result: Any = None
        self.error: BaseException | None = None
        self.thread = threading.Thread(target=self._run, args=[job], daemon=True)

    def _run(self, job: Callable[[Ask], Any]) -> None:
        try:
            self.result = job(self._ask)
        except BaseException as error:
            self.error = error
        self.questions.put(None)

    def _ask(self, row: Array) -> Any:
        self.questions.put(np.array(row, dtype=float))
        if (answer := self.answers.get()) is CancelledError:
            self.answers.put(CancelledError)
            raise CancelledError
        return answer


def in_step(jobs: Sequence[Callable[[Ask], T]], function: Callable[[Array], Any]) -> list[T]:
    """Run ``job(ask)`` for each job, where ``ask(row)`` gives that row's part of ``function``.

    For a backend whose library wants a function of one point. Each job has a thread, and waits in
    ``ask`` until all have asked or ended. ``function`` then gets their rows as one batch, on the
    calling thread, and returns an item for each. So the batches are the same in every run, and an
    error or Ctrl-C reaches the caller as it is, once ``ask`` has ended the jobs by raising
    ``concurrent.futures.CancelledError``. Returns what the jobs return.

    >>> jobs = [lambda ask: ask([1.0]) + ask([2.0]), lambda ask: ask([5.0])]
    >>> gf.in_step(jobs, lambda rows: (rows[:, 0] * len(rows)).tolist())
    [4.0, 10.0]
    """
    active = everyone = [_Job(job) for job in jobs]
    try:
        for job in everyone:
            job.thread.start()
        while True:
            asked = {job: row for job in active if (row := job.questions.get()) is not None}
            for job in active:
                if job.error:
                    raise job.error
            if not (active := list(asked)):
                return [job.result for job in everyone]
            for job, answer in zip(active, function(np.array([*asked.values()])), strict=True):
                job.answers.put(answer)
    finally:
        for job in everyone:
            job.answers.put(CancelledError)
        for job in everyone:
            if job.thread.is_alive():
                job.thread.join()

"""Running the user's models, within a budget: here, on an executor, or from a checkpoint."""

import time
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, Self

from gaussframe.errors import ConvergenceError
from gaussframe.inference.execution.checkpoint import Checkpoint
from gaussframe.inference.execution.progress import Progress
from gaussframe.inference.execution.simulator import Call, Simulator
from gaussframe.inference.execution.workers import Workers
from gaussframe.variables import Array

# How long a plain model runs between looks at the progress bar.
SLICE_SECONDS = 0.1

Requests = Sequence[tuple[Simulator, Array]]


class BudgetError(ConvergenceError):
    """The next evaluations would pass ``max_evaluations``."""


class Evaluator:
    """Runs simulators and counts. A point is one evaluation, however many terms there are."""

    def __init__(
        self,
        budget: int,
        progress: bool | None = False,
        workers: Workers | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self.budget, self.evaluations = budget, 0
        self.progress, self.checkpoint = Progress(progress), checkpoint
        self._workers = workers
        self._slices: dict[int, int] = {}

    def prepare(self, simulators: Sequence[Simulator]) -> None:
        """Learn all the simulators, before any runs, and hold them against the checkpoint."""
        if self._workers:
            self._workers.serve(simulators)
        if self.checkpoint:
            self.checkpoint.verify(simulators, lambda calls: self._make(calls, lambda call: None))

    def spend(self, count: int) -> None:
        """Count evaluations that are about to be made, unless they pass the budget."""
        if self.evaluations + count > self.budget:
            raise BudgetError(
                f"the budget of {self.budget:,} evaluations ran out: {self.evaluations:,} were "
                f"made, and the next step needed {count:,} more"
            )
        self.evaluations += count

    def run(self, requests: Requests, count: int | None = None) -> list[Array]:
        """Each simulator's outputs at its rows: ``count`` evaluations, or the longest's length."""
        count = max(len(rows) for _, rows in requests) if count is None else count
        self.spend(count)
        self.progress.expect(self.evaluations, count, sum(len(rows) for _, rows in requests))
        if self._workers or self.checkpoint:
            return self._run_by_call(requests)
        return [self._run_directly(simulator, rows) for simulator, rows in requests]

    def _run_directly(self, simulator: Simulator, rows: Array) -> Array:
        """With nothing to share out or record, a plain model's calls need no handling each."""
        outputs = []
        if simulator.term.vectorized:
            for part in simulator.cut(rows):
                outputs.append(simulator(part))
                self.progress.advance(len(part))
            return simulator.join(outputs)
        while len(rows):
            size, started = self._slices.get(simulator.index, 1), time.monotonic()
            part, rows = rows[:size], rows[size:]
            outputs.append(simulator(part))
            each = (time.monotonic() - started) / len(part)
            self._slices[simulator.index] = max(1, int(SLICE_SECONDS / max(each, 1e-6)))
            self.progress.advance(len(part))
        return simulator.join(outputs)

    def _run_by_call(self, requests: Requests) -> list[Array]:
        groups = [[Call(s, part) for part in s.cut(rows)] for s, rows in requests]
        calls = [call for group in groups for call in group]
        if self.checkpoint:
            self.progress.advance(self.checkpoint.replay(calls))
        self._make([call for call in calls if call.outputs is None], self._finish)
        outputs: Any = ([call.outputs for call in group] for group in groups)
        return [s.join(parts) for (s, _), parts in zip(requests, outputs, strict=True)]

    def _make(self, calls: Sequence[Call], finish: Callable[[Call], None]) -> None:
        """Fill in the calls' outputs, and pass each call to ``finish`` as soon as it has them."""
        if self._workers:
            self._workers.run(calls, finish, lambda: self.progress.advance(0))
            return
        for call in calls:
            call.outputs = call.simulator(call.rows)
            finish(call)

    def _finish(self, call: Call) -> None:
        if self.checkpoint:
            self.checkpoint.record(call)
        self.progress.advance(len(call.rows))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        """Leave nothing behind but the checkpoint. The executor is the user's, and stays open."""
        self.progress.close()
        if self._workers:
            self._workers.close()
        if self.checkpoint:
            with closing(self.checkpoint):
                if error is None:
                    self.checkpoint.claim()

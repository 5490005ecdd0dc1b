"""Running the user's models, within a budget."""

import time
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from gaussframe.errors import ConvergenceError
from gaussframe.inference.progress import Progress
from gaussframe.inference.term import Term
from gaussframe.variables import Array, Layout

# The most points that a vectorized model gets in one call.
VECTOR_ROWS = 2048
# How long a plain model runs between looks at the progress bar.
SLICE_SECONDS = 0.1


class BudgetError(ConvergenceError):
    """The next evaluations would pass ``max_evaluations``."""


@attrs.frozen
class Simulator:
    """One term's costly half, as a function of rows of the flat variables that it uses."""

    term: Term
    layout: Layout

    def __call__(self, rows: Array) -> Array:
        return self.term.simulate(self.layout.split(rows), len(rows))


class Evaluator:
    """Runs simulators and counts. A point is one evaluation, however many terms there are."""

    def __init__(
        self,
        budget: int,
        progress: bool | None = False,
        executor: Any = None,
        checkpoint: Any = None,
    ) -> None:
        self.budget, self.evaluations = budget, 0
        self.progress = Progress(progress)
        self._slice = 1

    def spend(self, count: int) -> None:
        """Count evaluations that are about to be made, unless they pass the budget."""
        if self.evaluations + count > self.budget:
            raise BudgetError(
                f"the budget of {self.budget:,} evaluations ran out: {self.evaluations:,} were "
                f"made, and the next step needed {count:,} more"
            )
        self.evaluations += count

    def run(self, requests: Sequence[tuple[Simulator, Array]]) -> list[Array]:
        """Each simulator's outputs at its rows."""
        before = self.evaluations
        self.spend(max(len(rows) for _, rows in requests))
        return [self._run_here(simulator, rows, before) for simulator, rows in requests]

    def _run_here(self, simulator: Simulator, rows: Array, before: int) -> Array:
        parts, done = [], 0
        while done < len(rows):
            started = time.monotonic()
            size = VECTOR_ROWS if simulator.term.vectorized else self._slice
            parts.append(simulator(rows[done : done + size]))
            done += len(parts[-1])
            each = (time.monotonic() - started) / len(parts[-1])
            self._slice = max(1, int(SLICE_SECONDS / max(each, 1e-6)))
            self.progress.update(before + done)
        if len(parts) == 1:
            return parts[0]
        return np.concatenate([np.empty((0, simulator.term.width)), *parts])

    def close(self) -> None:
        self.progress.close()

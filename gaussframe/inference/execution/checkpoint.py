"""Recording a run's evaluations, so that a rerun replays them in place of calling the model.

A backend with the same seed asks for the same points, so it resumes with no state of its own.
Evaluations are found by their inputs: one that is replayed is right for whoever asks.
"""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, Protocol

import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.prior import Prior
from gaussframe.inference.execution.identity import identify
from gaussframe.inference.execution.journal import Entry, Journal, Kind, as_bytes
from gaussframe.inference.execution.reuse import Reuse
from gaussframe.inference.execution.simulator import Call, Simulator
from gaussframe.inference.term import Term
from gaussframe.variables import Array, Seed
from gaussframe.variables.function import BATCH_TOLERANCE

NO_TERM = -1
# With more readings than this, the file keeps likelihoods and drops the outputs behind them.
MOST_READINGS = 256
# How many recorded points each model is run at again: usually, and where it may have changed.
WITNESSES, WITNESSES_IN_DOUBT = 4, 48
# They are chosen among at most this many of its records.
CANDIDATES = 4096
# What another machine's rounding may change in an output.
ROUNDING = 1e-9

Scores = tuple[Array, Array | None]


class Budget(Protocol):
    """The count of evaluations, in which those replayed are included."""

    evaluations: int

    def spend(self, count: int) -> None: ...


class Checkpoint:
    """One run's view of a checkpoint file. A file from a different run is refused."""

    def __init__(self, path: Any, prior: Distribution, terms: Sequence[Term], rng: Seed) -> None:
        self.condensed = sum(term.width for term in terms) > MOST_READINGS
        self._identity = identify(Prior.of(prior), terms, rng)
        self._journal = Journal(path, self._identity)
        self.claim, self.close = self._journal.claim, self._journal.close
        self._history, self._blocks = b"", 0
        self._in_block = False
        self._samples: dict[int, Entry] = {}

    def verify(self, simulators: Sequence[Simulator], make: Callable[[list[Call]], None]) -> None:
        """Have ``make`` repeat some recorded calls, and refuse the file if an output differs."""
        found = self._journal.found
        if not found:
            return
        count = WITNESSES if found == self._identity else WITNESSES_IN_DOUBT
        groups = [list(self._witnesses(simulator, count)) for simulator in simulators]
        make([call for group in groups for call, _, _ in group])
        if not all(_agree(group) for group in groups if group):
            raise self._journal.refusal(
                "is the checkpoint of a different model: at points that it recorded, this one "
                "gives other outputs (as a model that draws random numbers always does)"
            )

    def _witnesses(self, simulator: Simulator, count: int) -> Iterator[tuple[Call, Array, float]]:
        """Recorded points as calls to be made, each with its outputs and their tolerance."""
        keys = self._journal.keys.get(simulator.index, [])
        keys = keys[:: 1 + len(keys) // CANDIDATES]
        saved = [(key, entry.inputs.copy()) for key in keys if (entry := self._journal.get(key))]
        if not saved:
            return
        starts = np.cumsum([0, *(len(rows) for _, rows in saved)])
        smallest_call = starts[np.diff(starts).argmin()]
        spread = _spread(np.concatenate([rows for _, rows in saved]), count)
        for position in list(dict.fromkeys([smallest_call, *spread]))[:count]:
            which = starts.searchsorted(position, side="right") - 1
            if entry := self._journal.get(saved[which][0]):
                row = position - starts[which]
                # A point of a vectorized batch may have shared its solver's steps with the others.
                alone = entry.kind == Kind.CALL and len(entry.inputs) == 1
                tolerance = BATCH_TOLERANCE if simulator.term.vectorized and not alone else ROUNDING
                yield Call(simulator, entry.inputs[row, None]), entry.outputs[row], tolerance

    def replay(self, calls: Sequence[Call]) -> int:
        """Fill in the outputs of the calls that were recorded, and count their rows."""
        replayed = 0
        for call in calls if self._journal.found else ():
            if entry := self._journal.get(_key("call", call.simulator.index, call.rows)):
                call.outputs = entry.outputs
                replayed += len(call.rows)
        return replayed

    def record(self, call: Call) -> None:
        assert call.outputs is not None
        index, rows, outputs = call.simulator.index, call.rows, call.outputs
        entry = Entry(Kind.CALL, index, rows, outputs, self._in_block)
        self._journal.put(_key("call", index, rows), entry)
        if self._in_block and index not in self._samples:
            self._samples[index] = Entry(Kind.ROWS, index, rows[:1], outputs[:1].copy())

    def score(
        self,
        points: Array,
        residuals: bool,
        compute: Callable[[], Scores],
        budget: Budget,
        memories: Sequence[tuple[int, Reuse]],
    ) -> Scores:
        """A block's likelihoods and residuals, from the file or from ``compute``.

        For a condensed checkpoint. A block's outputs are kept only until it is scored, bar a few
        as witnesses, and the latest ``memories``, which the next block may draw on.
        """
        # What a block costs depends on those before it, so they are all in its key.
        key = self._history = _key(f"scores {residuals} {self._history.hex()}", NO_TERM, points)
        self._blocks += 1
        if self._journal.found and (entry := self._journal.get(key)):
            budget.spend(int(entry.inputs[0, 0]))
            for index, reuse in memories:
                memory = self._journal.get(_key(key.hex(), index, points[:0]))
                reuse.restore(memory and (memory.inputs, memory.outputs))
            misfits = entry.outputs[:, 1:].copy() if entry.inputs[0, 1] else None
            return entry.outputs[:, 0].copy(), misfits
        before, self._in_block = budget.evaluations, True
        total, misfits = compute()
        self._in_block = False
        facts = np.zeros((len(points), 2))
        facts[0] = budget.evaluations - before, misfits is not None
        outputs = total[:, None].copy() if misfits is None else np.column_stack([total, misfits])
        self._journal.sweep()
        self._journal.put(key, Entry(Kind.SCORES, NO_TERM, facts, outputs))
        if math.sqrt(self._blocks).is_integer():
            for index, sample in self._samples.items():
                self._journal.put(_key("sample", index, sample.inputs), sample)
        self._samples = {}
        for index, reuse in memories:
            self._journal.put(
                _key(key.hex(), index, points[:0]), Entry(Kind.ROWS, index, *reuse.memory, True)
            )
        return total, misfits


def _key(kind: str, term: int, rows: Array) -> bytes:
    return hashlib.sha256(f"{kind} {term} {len(rows)} ".encode() + as_bytes(rows)).digest()[:16]


def _spread(rows: Array, count: int) -> list[int]:
    """Positions of rows that show a model best: the last, then by turns an extreme and a sample."""
    extremes = np.column_stack([rows.argmax(axis=0), rows.argmin(axis=0)]).ravel().tolist()
    samples = np.linspace(len(rows) - 1, 0, count).astype(int).tolist()
    return [at for pair in zip_longest(samples, extremes) for at in pair if at is not None]


def _agree(witnesses: list[tuple[Call, Array, float]]) -> bool:
    """Whether one model's outputs are those recorded. One near zero is judged by a typical one."""
    made, recorded, tolerances = map(
        np.array, zip(*((call.outputs, *rest) for call, *rest in witnesses), strict=True)
    )
    sizes = np.abs(np.where(np.isfinite(recorded), recorded, 0))
    allowed = tolerances[:, None] * np.maximum(sizes, np.median(sizes, axis=0))
    return bool(np.isclose(made[:, 0], recorded, rtol=0, atol=allowed, equal_nan=True).all())

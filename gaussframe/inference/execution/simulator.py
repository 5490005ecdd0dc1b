"""The unit of model work: one call of one term's costly half."""

import math
from itertools import pairwise

import attrs
import numpy as np

from gaussframe.inference.term import Costly
from gaussframe.variables import Array, Layout

# A vectorized batch is cut into sqrt(points / this) calls. Each call has a fixed cost, which a lone
# process wants to pay seldom, and each can go to a worker of its own: both grow with the batch.
CUT_ROWS = 128
# The most points that a vectorized model gets in one call.
VECTOR_ROWS = 2048


@attrs.frozen(eq=False)
class Simulator:
    """A term's costly half, as a function of rows of the flat variables that it uses.

    ``index`` is its place among a problem's simulators, by which workers and checkpoints know it.
    """

    term: Costly
    layout: Layout
    index: int

    def __call__(self, rows: Array) -> Array:
        # Sums round by memory order, so arrays have the same one wherever they have been.
        values = self.layout.split(np.ascontiguousarray(rows))
        return np.ascontiguousarray(self.term.simulate(values, len(rows)))

    def cut(self, rows: Array) -> list[Array]:
        """The rows of each call. The cut depends on their number alone, as rounding may on it."""
        total = len(rows)
        if not self.term.vectorized or not total:
            return list(rows[:, None])
        count = max(math.isqrt(total // CUT_ROWS), math.ceil(total / VECTOR_ROWS))
        return [
            rows[a * total // count : b * total // count] for a, b in pairwise(range(count + 1))
        ]

    def join(self, outputs: list[Array]) -> Array:
        """The outputs of several calls, as those of one."""
        if len(outputs) == 1:
            return outputs[0]
        return np.concatenate([np.empty((0, self.term.width)), *outputs])


@attrs.define(eq=False)
class Call:
    """A simulator at some rows, and its outputs once they are known."""

    simulator: Simulator
    rows: Array
    outputs: Array | None = None

"""One row at a time, in as few calls as can be trusted.

While no variable is nearly determined by the others, a step is one QR factorisation of the
readings and the next state, written in terms of independent sources of noise (Morf and Kailath,
1975, "Square-root algorithms for least-squares estimation"). Otherwise it is a ``Belief``'s.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gaussframe.linalg.kalman.belief import RESIDUE, Belief
from gaussframe.linalg.kalman.series import Map
from gaussframe.linalg.rounding import LOG_2PI, row_norms
from gaussframe.variables import Array

# A variable's std given those before it, as a share of its std, that leaves twelve digits.
LEAST_PIVOT = 1e-4

# The most patterns of empty cells whose steps are kept, which bounds the memory of a long run.
MOST_KEPT = 32


class Root(NamedTuple):
    """A state after ``rows`` rows, whose square factor is far from singular."""

    mean: Array
    factor: Array
    rows: int

    @classmethod
    def of(cls, belief: Belief) -> "Root | None":
        """From a belief that has just been compressed, if it is far from singular."""
        stds = row_norms(belief.factor)
        if belief.factor.shape[1] < belief.size or not stds.all():
            return None
        least = np.linalg.svd(belief.factor / stds[:, None], compute_uv=False)[-1]
        return cls(belief.mean, belief.factor, belief.rows) if least > LEAST_PIVOT else None

    @property
    def belief(self) -> Belief:
        return Belief(self.mean, self.factor, self.rows, RESIDUE * abs(self.mean))


class Outcome(NamedTuple):
    """How far a row's readings missed their forecasts, and those forecasts' stds."""

    misses: Array
    stds: Array | float

    @property
    def innovations(self) -> Array:
        return self.misses / self.stds


class Step:
    """A row's two maps, whose inputs are the ``size`` states and then the known inputs.

    The first row has no transition.
    """

    def __init__(self, transition: Map | None, observation: Map, size: int) -> None:
        count, width = observation.weights.shape
        transition = transition or Map(np.eye(size, width), np.zeros(size), np.zeros((size, size)))
        self._maps, self._size, self._count = (transition, observation), size, count
        # The readings less their errors, and then the next state, from the next state.
        both = np.vstack([observation.weights[:, :size], np.eye(size)])
        # The forecasts less the readings, and the next state: from the state, the cells, and 1.
        self._forecasts = np.column_stack(
            [both @ transition.weights, -np.eye(count + size, count), both @ transition.offset]
        )
        self._forecasts[:count, size:width] += observation.weights[:, size:]
        self._forecasts[:count, -1] += observation.offset
        self._weights = self._forecasts[:, :size].copy()
        self._sources = np.zeros((count + size, 2 * size + observation.noise.shape[1]))
        self._sources[:, size : 2 * size] = both @ transition.noise
        self._sources[:count, 2 * size :] = observation.noise
        self._lower = np.tri(count + size)
        self._parts: dict[tuple[int, ...], Step] = {}

    def take(
        self, state: Belief | Root, cells: list[float]
    ) -> tuple[Belief | Root, float, Outcome]:
        """The next state and the readings' log density. ``cells`` are inputs, then readings."""
        if isinstance(state, Root):
            quick = self._in_part if math.isnan(sum(cells)) else self._quick
            if found := quick(state, cells):
                return found
        return self._careful(state, cells)

    def _in_part(self, state: Root, cells: list[float]) -> tuple[Root, float, Outcome] | None:
        """A quick step with the readings that are not NaN."""
        seen = tuple([at for at, cell in enumerate(cells[-self._count :]) if cell == cell])
        if not (part := self._parts.get(seen)):
            transition, (weights, offset, noise) = self._maps
            chosen = list(seen)
            part = Step(transition, Map(weights[chosen], offset[chosen], noise[chosen]), self._size)
            self._parts = {**self._parts, seen: part} if len(self._parts) < MOST_KEPT else {}
        found = part._quick(state, [cell for cell in cells if cell == cell])
        if not found:
            return None
        innovations = np.full(self._count, np.nan)
        innovations.put(seen, found[2].innovations)
        return found[0], found[1], Outcome(innovations, 1.0)

    def _quick(self, state: Root, cells: list[float]) -> tuple[Root, float, Outcome] | None:
        size, count, sources = self._size, self._count, self._sources.copy()
        sources[:, :size] = self._weights.dot(state.factor)
        lower = lapack.dgeqrf(sources.T, overwrite_a=1)[0][: count + size].T * self._lower
        stds, pivots = np.hypot.reduce(lower, axis=1), lower.diagonal().tolist()
        for pivot, std in zip(pivots, stds.tolist(), strict=True):
            if not LEAST_PIVOT * std < abs(pivot) < 1e150:
                return None
        forecasts = self._forecasts.dot([*state.mean.tolist(), *cells, 1.0])
        mean, misses, log_density = forecasts[count:], -forecasts[:count], 0.0
        if count:
            scores = lapack.dtrtrs(lower[:count, :count], misses, 1)[0]
            mean = mean + lower[count:, :count].dot(scores)
            for score, pivot in zip(scores.tolist(), pivots, strict=False):
                log_density -= (score * score + LOG_2PI) / 2 + math.log(abs(pivot))
        if not abs(log_density) + math.hypot(*mean.tolist()) < 1e290:
            return None
        root = Root(mean, lower[count:, count:], state.rows + 1)
        return root, log_density, Outcome(misses, stds[:count])

    def _careful(
        self, state: Belief | Root, cells: list[float]
    ) -> tuple[Belief | Root, float, Outcome]:
        size, belief = self._size, state.belief
        known, readings = np.split(np.array(cells), [len(cells) - self._count])
        transition, observation = (
            Map(weights[:, :size], offset + weights[:, size:].dot(known), noise)
            for weights, offset, noise in self._maps
        )
        with np.errstate(all="ignore"):
            innovations, log_density = belief.step(transition, observation, readings)
            if not belief.crowded:
                return belief, log_density, Outcome(innovations, 1.0)
            belief.compress()
        return Root.of(belief) or belief, log_density, Outcome(innovations, 1.0)

"""A run of rows in covariance form, cut into blocks that all step together.

Each block is first summarised given the state before it. A scan of the summaries (Särkkä and
García-Fernández, 2021, "Temporal parallelization of Bayesian smoothers") gives every block its
start, from which it is filtered. The smoother is de Jong's (1989) backward recursion.

Covariances lose digits where they cancel, so a matrix of ``rounding`` goes through the same
recursion as the covariance, gathering the size of every term. Rows where it comes to outweigh a
variance are ``doubtful``, and must be redone in square-root form.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gaussframe.linalg.kalman import stacks
from gaussframe.linalg.kalman.recursion import (
    Row,
    Update,
    arranged,
    join,
    predicted,
    summary,
    updated,
)
from gaussframe.linalg.kalman.series import Series
from gaussframe.linalg.kalman.stacks import Element, bound, diagonal, flip, mul
from gaussframe.linalg.rounding import EPS, LOG_2PI
from gaussframe.variables import Array

# How many times a variance its terms may add up to. Its relative error is then 1e-9 at worst.
MOST_CANCELLED = 1e7
# Any method's rounding grows with the rows, so each one adds this much to that allowance.
PER_ROW = 100

# A block's start may miss the previous block's end by this share of a std, or of the mean itself.
SEAM_STDS, SEAM_MEANS = 1e-9, 1e-13

# The floats in one step's stack of matrices, which keeps a step's work in the cache.
STACK_FLOATS = 2**14
MOST_STEPS = 64


class Moments(NamedTuple):
    """A state after ``rows`` rows. The error in ``cov`` is about EPS times ``rounding``."""

    mean: Array
    cov: Array
    rounding: Array
    rows: int

    @classmethod
    def of(cls, means: Array, covs: Array, rows: int) -> "Moments":
        """From a mean and a covariance for each point."""
        mean, cov = (
            stacks.stacked(part[:, None], 1, means.shape[1])[0] for part in (means[..., None], covs)
        )
        return cls(mean, cov, _spread_on_diagonal(diagonal(cov), cov), rows)


def shape(series: Series, rows: int, points: int) -> tuple[int, int]:
    """The steps and blocks of the next run, which covers as many of ``rows`` as is efficient."""
    order = max(series.states, series.readings.shape[1], 2)
    widest = max(STACK_FLOATS // order**2, 32) // points
    if widest < 3:
        return min(rows, MOST_STEPS), 1
    # A step's NumPy calls cost about as much as scanning this many blocks.
    balance = max(200 / order / points, 1)
    steps = min(max(math.ceil(rows / widest), int(math.sqrt(rows / balance)), 1), MOST_STEPS, rows)
    return steps, min(rows // steps, widest)


class Blocked:
    """Filters ``steps`` times some number of rows on construction, for a batch of points."""

    def __init__(self, series: Series, start: Moments, steps: int) -> None:
        self.blocks = series.rows // steps
        self._limit = MOST_CANCELLED + PER_ROW * (start.rows + series.rows)
        self._updates: list[Update] = []
        # For each step, as functions of the state before: the state, and the whitened readings.
        self._closed: list[Array] = []
        self._loadings: list[Array] = []
        self._scores: list[Array] = []
        self._seen = ~np.isnan(series.readings)
        rows = arranged(series, self._seen, steps, start.rows == 0)
        starts = self._starts(rows, start)
        added, loads = zip(*self._filter(rows, *starts), strict=True)
        self._audit(start, starts, rows[-1], added, loads)
        last = self._updates[-1]
        mean, cov, rounding = (p[:, :, -1:].copy("K") for p in (last.mean, last.cov, self._last))
        self.end = Moments(mean, cov, rounding, start.rows + series.rows)

    def _starts(self, rows: list[Row], start: Moments) -> Element:
        if self.blocks == 1:
            return start.mean, start.cov
        nothing = np.zeros_like(start.cov)
        first = nothing, start.mean, start.cov, np.zeros_like(start.mean), nothing
        return stacks.prefixes(join, first, summary(rows), self.blocks)[1:3]

    def _filter(self, rows: list[Row], mean: Array, cov: Array) -> list[tuple[Array, Array]]:
        """Step through. Returns the rounding that each step adds to the state and to the scores."""
        added, stds = [], np.sqrt(diagonal(cov))
        for row in rows:
            sizes = bound(row.transition, stds) + np.sqrt(diagonal(row.shocks))
            update = updated(row, *predicted(row, mean, cov))
            mean, cov, stds = update.mean, update.cov, np.sqrt(diagonal(update.cov))
            self._updates.append(update)
            self._closed.append(mul(update.kept, row.transition))
            self._loadings.append(mul(update.whitener, mul(row.observation, row.transition)))
            self._scores.append(mul(update.whitener, update.errors))
            terms = bound(row.observation, sizes) + np.sqrt(diagonal(row.noise))
            load = np.square(bound(update.whitener, terms)).sum(axis=0)
            # Joseph's form feels an error in the gain only to second order, unless all is replaced.
            carried = bound(update.kept, sizes)
            second_order = (carried > 0) * np.square(sizes * load) * (100 * EPS)
            added.append((np.square(carried + stds) + second_order, load))
        return added

    def _audit(
        self, start: Moments, starts: Element, row: Row, added: Element, loads: Element
    ) -> None:
        """Carry the rounding through, and note the rows at which it tells on the scores."""
        last, added = self._updates[-1], list(added)
        sound = np.ones((1, 1), bool)
        if self.blocks > 1:
            stds = np.sqrt(diagonal(last.cov))[..., :-1, :]
            mean, cov = last.mean[:, 0, :-1], last.cov[:, :, :-1]
            misses = abs(starts[1][:, :, 1:] - cov) / np.maximum(stds, 1e-300)
            added[-1][:, :-1] += misses.max(axis=1) * stds / EPS
            # Any method rounds a mean by its own size, and by that of the readings in their stds.
            levels = bound(last.whitener, bound(row.observation, abs(last.mean[:, 0])))
            sizes = abs(starts[0][:, 0]).max(axis=1, keepdims=True) + stds * levels.max(axis=(0, 1))
            sound = abs(starts[0][:, 0, 1:] - mean) <= SEAM_STDS * stds + SEAM_MEANS * sizes
            sound = np.concatenate([sound.all(axis=0), np.ones((1, sound.shape[2]), bool)])
        nothing = start.mean[:, :0]
        steps = [
            (closed, nothing, _spread_on_diagonal(more, closed))
            for closed, more in zip(self._closed, added, strict=True)
        ]
        states = [state[1] for state in stacks.recur(steps, (nothing, start.rounding), self.blocks)]
        self._roundings, self._last = [diagonal(state).copy() for state in states[1:]], states[-1]
        self._sound = [
            (load + (mul(loading, state) * loading).sum(axis=(0, 1)) <= self._limit)
            & np.isfinite(update.mean).all(axis=(0, 1))
            for load, loading, state, update in zip(
                loads, self._loadings, states, self._updates, strict=False
            )
        ]
        self._sound[-1] &= sound

    @property
    def sound(self) -> "np.ndarray":
        """For each point, whether its log likelihood can be trusted."""
        return np.all([flags.all(axis=0) for flags in self._sound], axis=0)

    @cached_property
    def log_likelihoods(self) -> Array:
        total = np.full(1, -np.count_nonzero(self._seen) * LOG_2PI / 2)
        for update, scores in zip(self._updates, self._scores, strict=True):
            terms = np.log(diagonal(update.whitener)) - np.square(scores[:, 0]) / 2
            total = total + terms.sum(axis=(0, 1))
        return total

    @property
    def innovations(self) -> Array:
        scores = [update.errors[:, 0] / np.sqrt(update.variances) for update in self._updates]
        return np.where(self._seen, stacks.unstacked(scores), np.nan)

    def filtered(self) -> tuple[list[Element], "np.ndarray"]:
        """Each step's means and covariances, and which rows are doubtful."""
        sound = [
            flags[None] & self._within(rounding, update.cov)
            for flags, rounding, update in zip(
                self._sound, self._roundings, self._updates, strict=True
            )
        ]
        return [update[:2] for update in self._updates], ~stacks.unstacked(sound)[:, 0]

    def smoothed(self, later: Element) -> tuple[list[Element], "np.ndarray", Element]:
        """As ``filtered``, given r and N of the rows after these; also r and N of all the rows.

        They are the gradient, and minus the Hessian, of those rows' log density by the mean.
        """
        steps = [
            [part[:, :, ::-1] for part in (flip(closed), mul(flip(w), z), mul(flip(w), w))]
            for closed, w, z in zip(self._closed, self._loadings, self._scores, strict=True)
        ]
        *states, earlier = stacks.recur(steps[::-1], later, self.blocks)
        moments: list[Element] = []
        sound = []
        for update, rounding in zip(self._updates, self._roundings, strict=True):
            score, information = (part[:, :, ::-1] for part in states.pop())
            kept = -mul(update.cov, information)
            diagonal(kept)[...] += 1
            cov = mul(kept, update.cov)
            own = bound(update.cov, np.sqrt(abs(diagonal(information))))
            terms = own + bound(kept, np.sqrt(abs(rounding))) + np.sqrt(diagonal(update.cov))
            moments.append((update.mean + mul(update.cov, score), cov))
            sound.append(self._within(np.square(terms), cov))
        return moments, ~stacks.unstacked(sound)[:, 0], [part[:, :, -1:] for part in earlier]

    def _within(self, rounding: Array, cov: Array) -> "np.ndarray":
        variances = diagonal(cov)
        within = (abs(rounding) <= self._limit * variances) & (variances < np.inf)
        return np.logical_and.reduce(within, keepdims=True)


def _spread_on_diagonal(values: Array, like: Array) -> Array:
    matrices = np.zeros_like(like, shape=(*like.shape[:2], *values.shape[1:]))
    diagonal(matrices)[...] = values
    return matrices

"""A posterior as backends see it: functions of rows of numbers."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import special

from gaussframe.distributions.prior import Prior
from gaussframe.errors import InvalidValueError
from gaussframe.inference.collapsed import Collapsed
from gaussframe.inference.execution.evaluator import BudgetError, Evaluator
from gaussframe.inference.execution.reuse import Reuse, row_hashes
from gaussframe.inference.execution.simulator import Simulator
from gaussframe.inference.gradient import STEP, Derivatives, Gradient
from gaussframe.inference.linear import LinearForm
from gaussframe.inference.modes import Mode, find_modes
from gaussframe.inference.term import Term
from gaussframe.variables import Array, Indices
from gaussframe.variables.function import require_same, trial_size

# A batch is scored in blocks of about this many outputs, so that memory does not grow with it.
BLOCK_OUTPUTS = 2**19
# Points that need no evaluation are cheap but not free: this many for each one in the budget.
FREE_POINTS = 100
# The unit cube's faces would map to infinity.
CUBE_INTERIOR = np.finfo(float).tiny, 1 - np.finfo(float).epsneg


class Problem:
    """A prior and a likelihood, on flat arrays with a row for each point.

    ``points`` are the user's variables, flattened in the prior's order, and have ``size``
    columns. ``z`` is the same point in coordinates where the prior is standard normal, and has
    ``dim`` columns: fewer than ``size`` where variables are fixed.

    Ask for batches as large as you can. The problem spreads them over the executor, counts
    them against the budget and records them in the checkpoint.
    """

    def __init__(self, prior: Prior, terms: Sequence[Term], evaluator: Evaluator) -> None:
        self.prior, self.layout = prior, prior.layout
        self.failures = 0
        """How many points had a NaN output or a failed solve."""
        self._terms, self._evaluator = terms, evaluator
        self._scored, self._checked = 0, False

    @property
    def dim(self) -> int:
        """The number of free dimensions."""
        return self.prior.dim

    @property
    def size(self) -> int:
        """The number of elements in all the variables."""
        return self.layout.size

    @property
    def evaluations(self) -> int:
        """The model evaluations made so far."""
        return self._evaluator.evaluations

    @property
    def remaining(self) -> int:
        """The evaluations left in the budget. Asking for more ends the run."""
        return self._evaluator.budget - self._evaluator.evaluations

    @property
    def vectorized(self) -> bool:
        """Whether every model takes a batch in one call, so that evaluations are likely cheap."""
        return all(term.vectorized for term in self._terms)

    @cached_property
    def linear(self) -> LinearForm | None:
        """The linear-Gaussian form of the problem, where it has one."""
        return LinearForm.of(self.prior, self._terms)

    @cached_property
    def collapsed(self) -> "Problem | None":
        """For a linear form with unknown noise, the problem of ``linear.noise_prior`` alone.

        It has the same evidence. It runs no model, so its points count against no budget.
        """
        if self.linear is None or self.linear.noise_prior is None:
            return None
        prior = self.linear.noise_prior
        return Problem(prior, [Collapsed(self.linear, prior.names)], Evaluator(10**9))

    @cached_property
    def noise_axes(self) -> tuple[int, ...]:
        """The axes of z that no model sees. Moving only along them costs no evaluation."""
        seen = self.prior.influence()[self._model_columns].any(axis=0)
        return tuple(np.flatnonzero(~seen).tolist())

    def from_normal(self, z: Array) -> Array:
        """The points for rows of standard normals."""
        return self.prior.from_normal(_rows(z, self.dim))

    def from_unit_cube(self, cube: Array) -> Array:
        """The points for rows of numbers from 0 to 1; uniform rows give the prior."""
        return self.from_normal(special.ndtri(np.clip(cube, *CUBE_INTERIOR)))

    def to_normal(self, points: Array) -> Array:
        """The inverse of :meth:`from_normal`."""
        return self.prior.to_normal(_rows(points, self.size))

    def log_prior(self, points: Array) -> Array:
        """The prior's log density in the user's variables."""
        return self.prior.log_density(_rows(points, self.size))

    def log_likelihood(self, points: Array) -> Array:
        """The log likelihood at each point; -inf where the model fails."""
        return self._score(points, residuals=False)[0]

    def fit(self, points: Array) -> tuple[Array, Array | None]:
        """The log likelihood, and rows of standardised residuals if every term has data."""
        return self._score(points, residuals=True)

    def log_density(self, z: Array) -> Array:
        """The log of the likelihood times N(z; 0, I), which integrates to the evidence."""
        log_prior = -(np.square(z).sum(axis=-1) + self.dim * np.log(2 * np.pi)) / 2
        return self.log_likelihood(self.from_normal(z)) + log_prior

    @property
    def has_gradient(self) -> bool:
        """Whether the user gave every term's gradient, so that one costs two evaluations."""
        return bool(self._derivatives)

    def gradient(self, z: Array, steps: Array | float = STEP) -> tuple[Array, Array]:
        """:meth:`log_density` at each row of ``z``, and its gradient by z (0 where it is -inf).

        Unless the problem :attr:`has_gradient`, this takes forward differences in one batch:
        an evaluation for each axis that a model sees. ``steps`` broadcasts against ``z``; about
        a thousandth of the posterior's width is best.
        """
        z = _rows(z, self.dim)
        values, slopes = self._gradient(np.atleast_2d(z), steps)
        return (values, slopes) if z.ndim == 2 else (values[0], slopes[0])

    def modes(self, rng: "np.random.Generator") -> list[Mode]:
        """The modes of :meth:`log_density`, most massive first. The search is made once."""
        if "_modes" not in vars(self):
            self._modes = find_modes(self, rng)
        return self._modes

    @cached_property
    def _simulators(self) -> list[tuple[Simulator, Indices, Reuse | None]]:
        """Each term's simulator and its columns, with a memory if it ignores some that vary."""
        varying = np.flatnonzero(self.prior._spreads())
        simulators = []
        for index, term in enumerate(self._terms):
            names = term.uses(self.layout.names)
            columns = self.layout.indices(names)
            sees_all = np.isin(varying, columns).all()
            reuse = None if sees_all else Reuse(len(columns), term.width)
            simulators.append((Simulator(term, self.layout.select(names), index), columns, reuse))
        self._evaluator.prepare([s for s, _, _ in simulators] + [s for s, _ in self._derivatives])
        return simulators

    @cached_property
    def _derivatives(self) -> list[tuple[Simulator, Indices]]:
        return Derivatives.of(self._terms, self.layout)

    @cached_property
    def _gradient(self) -> Gradient:
        return Gradient(self, self._derivatives, self._evaluator)

    @cached_property
    def _model_columns(self) -> Indices:
        return np.unique(np.concatenate([columns for _, columns, _ in self._simulators]))

    def _score(self, points: Array, residuals: bool) -> tuple[Array, Array | None]:
        points = _rows(points, self.size)
        if points.ndim == 1:
            value, misfit = self._score(points[None], residuals)
            return value[0], None if misfit is None else misfit[0]
        self._admit(len(points))
        step = max(32, BLOCK_OUTPUTS // max(1, sum(term.width for term in self._terms)))
        if len(points) <= step:
            return self._score_block(points, residuals)
        # Points that share a model evaluation must meet in one block.
        order: Any = slice(None)
        if self.noise_axes:
            order = np.argsort(row_hashes(points[:, self._model_columns]), kind="stable")
        blocks = np.split(points[order], range(step, len(points), step))
        values, misfits = zip(*(self._score_block(b, residuals) for b in blocks), strict=True)
        back = np.argsort(order) if self.noise_axes else order
        return (
            np.concatenate(values)[back],
            None if misfits[0] is None else np.concatenate(misfits)[back],
        )

    def _admit(self, count: int) -> None:
        self._scored += count
        if self._scored > FREE_POINTS * self._evaluator.budget + BLOCK_OUTPUTS:
            raise BudgetError(f"the budget ran out after {self._scored:,} points were scored")
        if not self._checked:
            self._checked = True
            self._check_batching()

    def _check_batching(self) -> None:
        """Hold each vectorized function, once, against calls on one point at a time."""
        chosen = [(s, at) for s, at, _ in self._simulators if s.term.vectorized and len(at)]
        if not chosen:
            return
        count = trial_size(self.layout.shapes, *(simulator.term.width for simulator, _ in chosen))
        points = self.from_normal(np.random.default_rng(0).uniform(-1, 1, (count, self.dim)))
        batches = [points, *points[:, None]]
        requests = [(s, batch[:, at]) for s, at in chosen for batch in batches]
        outputs = self._evaluator.run(requests, 2 * count)
        for first in range(0, len(outputs), len(batches)):
            together, *apart = outputs[first : first + len(batches)]
            require_same(together, np.concatenate(apart))

    def _simulate(self, points: Array) -> list[Array]:
        requests, finishers = [], []
        for simulator, columns, reuse in self._simulators:
            rows = points[:, columns]
            rows, finish = reuse.plan(rows) if reuse else (rows, np.asarray)
            requests.append((simulator, rows))
            finishers.append(finish)
        outputs = self._evaluator.run(requests)
        return [finish(output) for finish, output in zip(finishers, outputs, strict=True)]

    def _score_block(self, points: Array, residuals: bool) -> tuple[Array, Array | None]:
        if not np.isfinite(points).all():
            return self._score_finite(points, residuals)
        checkpoint = self._evaluator.checkpoint
        if checkpoint and checkpoint.condensed and len(points):
            memories = [(s.index, reuse) for s, _, reuse in self._simulators if reuse]
            compute = partial(self._compare, points, residuals)
            total, misfits = checkpoint.score(points, residuals, compute, self._evaluator, memories)
        else:
            total, misfits = self._compare(points, residuals)
        failed = ~(total < np.inf)
        if failed.any():
            self.failures += int(failed.sum())
            total = np.where(failed, -np.inf, total)
        return total, misfits

    def _compare(self, points: Array, residuals: bool) -> tuple[Array, Array | None]:
        """Run the models, and hold their outputs against the data."""
        values = self.layout.split(points)
        pairs = list(zip(self._terms, self._simulate(points), strict=True))
        with np.errstate(all="ignore"):
            total: Any = sum(term.log_likelihood(simulated, values) for term, simulated in pairs)
            parts: Any = [term.residuals(s, values) for term, s in pairs] if residuals else [None]
        if any(part is None for part in parts):
            return total, None
        return total, np.ascontiguousarray(np.concatenate(parts, axis=1))

    def _score_finite(self, points: Array, residuals: bool) -> tuple[Array, Array | None]:
        """Score points of which some lie at infinity, where a model is never called."""
        finite = np.isfinite(points).all(axis=1)
        values, misfits = self._score_block(points[finite], residuals)
        total = np.full(len(points), -np.inf)
        total[finite] = values
        if misfits is None:
            return total, None
        padded = np.full((len(points), misfits.shape[1]), np.nan)
        padded[finite] = misfits
        return total, padded


def _rows(array: Any, columns: int) -> Array:
    array = np.asarray(array, dtype=float)
    if array.ndim not in (1, 2) or array.shape[-1] != columns:
        raise InvalidValueError(f"expected an array of shape (n, {columns}); got {array.shape}")
    return array

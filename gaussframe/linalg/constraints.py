"""Exact linear readings, solved for some variables in terms of the rest.

Elimination looks at the weights alone, so no prior is too vague for it to tell which readings are
redundant, or to keep a small variance beside a huge one.
"""

from typing import NamedTuple

import numpy as np

from gaussframe.linalg.conditioning import CONTRADICTION, Contradiction
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rounding import EPS, PivotedQR, row_norms, tolerance
from gaussframe.linalg.rows import Rows
from gaussframe.linalg.spread import Factored
from gaussframe.variables import Array

# A weight that cancels to this share of its terms may be mere rounding, and is looked into.
SUSPECT = 1e-6


class Constraints(NamedTuple):
    """Exact readings ``values = weights @ x + errors``, whose errors are constant or singular."""

    weights: Array
    values: Array
    errors: Normal

    def join(self, other: "Constraints") -> "Constraints":
        weights = np.vstack([self.weights, other.weights])
        values = np.append(self.values, other.values)
        return Constraints(weights, values, self.errors.join(other.errors))

    def essential(self, stds: Array) -> "Constraints":
        """The readings that the others follow from."""
        chosen = np.array(_Tableau(self, None, stds).rows, np.intp)
        return Constraints(self.weights[chosen], self.values[chosen], self.errors.take(chosen))

    def impose(self, normal: Normal) -> tuple[Normal, float]:
        """The posterior and the log density of the values, for any normal and any errors."""
        inputs = np.arange(len(normal.mean))
        joint = normal.extend(self.weights, inputs, self.errors)
        return joint.observe(np.arange(len(inputs), len(joint.mean)), self.values, inputs)

    def eliminate(self, prior: Normal, noisy: Rows | None) -> tuple[Normal, float]:
        """The posterior and log evidence, given noisy readings too.

        The prior has no exact relations, and the errors are constant.
        """
        tableau = _Tableau(self, noisy, prior.spread.stds)
        solved = np.array(tableau.columns, np.intp)
        free = np.delete(np.arange(len(prior.mean)), solved)
        slopes, levels = tableau.cells[tableau.rows][:, free], tableau.cells[tableau.rows, -1]

        # The solved variables less their slopes are far from dependent, and easy to condition on.
        mean, factor = prior.mean, prior.spread.factored.shared().factor
        rows = np.vstack([factor[free], factor[solved] - slopes @ factor[free]])
        means = np.append(mean[free], mean[solved] - slopes @ mean[free])
        both = Normal.of(means, Factored(rows, *np.zeros((2, len(mean)))))
        inputs = np.arange(len(free))
        normal, log_evidence = both.observe(np.arange(len(free), len(mean)), levels, inputs)
        if noisy:
            left = tableau.cells[len(self.values) :]
            normal, more = normal.update_afresh(Rows(left[:, free], -left[:, -1], noisy.constant))
            log_evidence += more

        point = np.zeros(len(mean))
        point[free], point[solved] = normal.mean, levels + slopes @ normal.mean
        slack = tableau.check(point, prior.slack)
        constants = Normal.constant(levels)._replace(slack=slack)
        posterior = normal.extend(slopes, inputs, constants)
        return posterior.take(np.argsort(np.append(free, solved))), log_evidence - tableau.volume()


class _Tableau:
    """Gauss-Jordan exchanges on ``[weights, -values]``, with complete pivoting.

    The variable ``columns[k]`` has changed places with the residual of the reading ``rows[k]``.
    Noisy readings ride along beneath the exact ones. Pivots are sized by the prior's stds, so the
    vaguest variables are solved for, whatever their units.
    """

    def __init__(self, exact: Constraints, noisy: Rows | None, stds: Array) -> None:
        self.exact, count = exact, len(exact.values)
        self.rows: list[int] = []
        self.columns: list[int] = []
        self.cells = np.column_stack([exact.weights, exact.errors.mean - exact.values])
        if noisy:
            self.cells = np.vstack([self.cells, np.column_stack([noisy.weights, -noisy.values])])
        self._terms, self._log_pivots = abs(self.cells), 0.0
        self._terms[:count, -1] = abs(exact.values) + abs(exact.errors.mean)
        lengths = (self._terms[:count, :-1] * stds).max(axis=1, keepdims=True)
        scales = stds / np.where(lengths > 0, lengths, np.inf)
        while (sizes := abs(self.cells[:count, :-1]) * scales).any():
            row, column = divmod(int(sizes.argmax()), len(stds))
            scales[row] = scales[:, column] = 0.0
            self._exchange(row, column)

    def _exchange(self, row: int, column: int) -> None:
        cells, pivot = self.cells, self.cells.item(row, column)
        multipliers, solution = cells[:, column] / pivot, -cells[row] / pivot
        change = np.outer(cells[:, column], solution)
        cells += change
        cells[row], cells[:, column], cells[row, column] = solution, multipliers, 1 / pivot
        np.abs(change, out=change)
        change[row] = change[:, self.columns] = change[:, column] = 0.0
        cancelled = (abs(cells) < SUSPECT * change)[:, :-1].any()
        change[self.rows] = 0.0
        self._terms += change
        self.rows.append(row)
        self.columns.append(column)
        self._log_pivots += np.log(abs(pivot))
        if cancelled:
            self._drop_rounding()

    def _drop_rounding(self) -> None:
        """Zero the weights that rounding alone explains, lest a vague prior take them for real."""
        sizes = abs(self.cells)
        errors = self._carried(self._terms + self._terms[:, self.columns] @ sizes[self.rows])
        rounding = sizes < tolerance(len(self.rows)) * errors
        rounding[:, [*self.columns, -1]] = False
        self.cells[rounding] = 0.0

    def _carried(self, errors: Array) -> Array:
        """The errors of the rows as they now stand, from those of the readings."""
        own = errors.copy()
        own[self.rows] = 0.0
        return own + abs(self.cells[:, self.columns]) @ errors[self.rows]

    def check(self, point: Array, slack: Array) -> Array:
        """Raise if a redundant reading disagrees; return the rounding of the solved variables."""
        point = np.append(point, 1.0)
        errors = self._carried(self._terms @ (EPS * abs(point) + np.append(slack, 0.0)))
        point[self.columns] = 0.0
        misses = self.cells[: len(self.exact.values)] @ point
        misses[self.rows] = 0.0
        excess = abs(misses) - CONTRADICTION * len(point) * errors[: len(misses)]
        if excess.max() > 0:
            index = int((excess > 0).argmax())
            sizes = row_norms(self.exact.weights[self.rows])
            shares = abs(self.cells[index, self.columns]) * sizes
            causes = np.array(self.rows, np.intp)[shares > np.sqrt(EPS) * shares.sum()]
            value = self.exact.values.item(index)
            raise Contradiction(index, value, value + misses.item(index), np.sort(causes))
        return errors[self.rows]

    def volume(self) -> float:
        """The log of the volume that the readings span for a unit one of the solved variables."""
        relations = np.delete(self.cells[: len(self.exact.values), self.columns], self.rows, axis=0)
        stretch = PivotedQR.of(np.vstack([np.eye(len(self.rows)), relations]))
        return float(self._log_pivots + np.log(stretch.diagonal).sum())

"""Completing a table under any normal: singular, ill-conditioned or in any units.

Tables are (variables, points), with NaN in the empty cells. The variables split into a basis, whose
precision matrix does most of the work, and the rest, which are exact combinations of the basis.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from gaussframe.linalg import patterns
from gaussframe.linalg.conditioning import CONTRADICTION, conditioning
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.patterns import Block, Mask
from gaussframe.linalg.rounding import EPS, PivotedQR, row_norms, solve_lower, tolerance
from gaussframe.variables import Array, Indices

# A precision matrix loses EPS / pivot² in the answers; below this pivot, each pattern gets a QR.
LEAST_PIVOT = 3e-5

# Points are sorted by pattern this many cells at a time, which bounds the working memory.
CHUNK_CELLS = 2**19

# The variance lent to each standardised variable so that exact relations can share out blame.
NUGGET = 1e-7

# Blame is a square, which a value more standard deviations out than this could overflow.
LARGEST_SCORE = 1e100


class Completion(NamedTuple):
    """Each cell's conditional mean and std; a given cell keeps its value, with a std of 0.

    For each point: its squared Mahalanobis distance, the degrees of freedom of that, and a
    variable that breaks an exact relation, or -1.
    """

    mean: Array
    std: Array
    distance: Array
    rank: Indices
    broken: Indices


class Completer:
    """What completing tables under one normal needs, worked out once."""

    def __init__(self, normal: Normal) -> None:
        self.normal = normal
        spread = normal.spread.factored
        self.scales = np.where(spread.stds > 0, spread.stds, 1.0)
        self.factor = spread.minimal / self.scales[:, None]
        qr = PivotedQR.of(self.factor.T)
        self.rank = rank = self.factor.shape[1]
        pivot = qr.diagonal.min(initial=1.0)
        self.well_conditioned = pivot > LEAST_PIVOT
        self.regular = self.well_conditioned and rank == len(self.scales)
        if not self.well_conditioned:
            return
        self.order, self.back = qr.columns, qr.columns.argsort()
        whitener = solve_lower(qr.upper[:, :rank].T, np.eye(rank))
        self.whitener = whitener[:, self.back] if self.regular else whitener
        self.precision = self.whitener.T @ self.whitener
        rounding = spread.resolution / self.scales + tolerance(rank) / pivot * (spread.stds > 0)
        self.resolution = rounding[self.order]
        self.relations = qr.upper[:, rank:].T @ whitener
        self.relations[abs(self.relations) < self.resolution[rank:, None]] = 0.0

    def complete(self, table: Array) -> Completion:
        """Condition each point on its given cells."""
        if not self.regular:
            return self._tied(table) if self.well_conditioned else self._pattern_by_pattern(table)
        mean = np.array(table, order="C")
        std = self.fill(mean)
        white = (self.whitener / self.scales) @ (mean - self.normal.mean[:, None])
        rank = self.rank - np.isnan(table).sum(axis=0, dtype=np.int32)
        distance = np.einsum("ij,ij->j", white, white)
        return Completion(mean, std, distance, rank, np.full(len(rank), -1))

    def fill(self, table: Array) -> Array:
        """Fill a C-ordered table in place, under a ``regular`` normal. Returns the stds."""
        centre, scales, count = self.normal.mean, self.scales, table.shape[1]
        weights, std = self.precision / scales, np.zeros(table.shape)
        step = max(256, CHUNK_CELLS // len(table))
        for start in range(0, count, step):
            for block in patterns.blocks(np.isnan(table[:, start : start + step])):
                if not block.holes.size:
                    continue
                deviations = table.take(block.points + start, axis=1)
                deviations -= centre[:, None]
                scores = block.scores(weights, deviations)
                means, cov = patterns.conditional(self.precision, block, scores)
                cells, sizes = block.cells(count), scales.take(block.holes)
                table.reshape(-1)[start:][cells] = means * sizes + centre.take(block.holes)
                std.reshape(-1)[start:][cells] = np.sqrt(cov.diagonal().T) * sizes
        return std

    def _tied(self, table: Array) -> Completion:
        """Complete the basis, and then take in the variables that it determines."""
        centre, scales = self.normal.mean[:, None], self.scales[:, None]
        standard, empty = patterns.zeroed(((table - centre) / scales)[self.order])
        basis, count = standard[: self.rank], table.shape[1]
        rank = self.rank - empty[: self.rank].sum(axis=0)
        answer = Completion(
            standard, np.zeros(table.shape), np.zeros(count), rank, np.full(count, -1)
        )
        slack = (self.normal.slack[:, None] + EPS * (abs(centre) + abs(table))) / scales
        slack = np.fmax(slack[self.order], 0.0)
        for block, cov in patterns.fill(self.precision, basis, patterns.blocks(empty, self.rank)):
            self._apply_relations(answer, block, cov, empty, slack)

        white = self.whitener @ basis
        mean = standard[self.back] * scales + centre
        np.copyto(mean, table, where=~empty[self.back])
        broken = np.append(self.order, -1)[answer.broken]
        std = answer.std[self.back] * scales
        return Completion(mean, std, np.einsum("ij,ij->j", white, white), rank, broken)

    def _apply_relations(
        self, answer: Completion, block: Block, cov: Array, empty: Mask, slack: Array
    ) -> None:
        """Finish a block whose basis is filled, by taking in the given cells of the rest."""
        points, holes, rank = block.points, block.holes, self.rank
        order, sizes = len(holes), abs(self.relations)
        basis, given = answer.mean[:rank, points], answer.mean[rank:, points]
        seen = ~empty[rank:, points[:1] if block.shared else points]
        lower = np.linalg.cholesky(cov.T + cov.transpose(2, 0, 1)).transpose(1, 2, 0) / np.sqrt(2)
        factor = np.concatenate([lower, np.einsum("qip,ijp->qjp", self.relations[:, holes], lower)])
        means = np.concatenate([answer.mean[holes, points], self.relations @ basis])

        floor = self.resolution[rank:] + sizes @ self.resolution[:rank]
        floors = np.concatenate([self.resolution[holes], floor[:, None] + np.zeros(seen.shape)])
        errors = slack[rank:, points] + sizes @ slack[:rank, points]
        errors += floor[:, None] * (1 + abs(basis).max(axis=0, initial=0.0))
        answer.rank[points] += _eliminate(factor, floors, means, given, seen, errors)

        stds = np.sqrt((factor**2).sum(axis=1))
        stds[stds <= floors] = 0.0
        answer.mean[holes, points], answer.mean[rank:, points] = means[:order], means[order:]
        answer.std[holes, points], answer.std[rank:, points] = stds[:order], stds[order:] * ~seen
        off = seen & (abs(given - means[order:]) > CONTRADICTION * errors)
        answer.broken[points] = np.where(off.any(axis=0), rank + off.argmax(axis=0), -1)

    def _pattern_by_pattern(self, table: Array) -> Completion:
        normal, count, empty = self.normal, table.shape[1], np.isnan(table)
        spread = normal.spread.factored.shared()
        mean, std, distance = table.copy(), np.zeros(table.shape), np.zeros(count)
        rank, broken = np.zeros(count, np.intp), np.full(count, -1)
        order, starts, _ = patterns.runs(empty)
        for points in np.split(order, starts[1:]):
            holes = np.flatnonzero(empty[:, points[0]])
            seen = np.flatnonzero(~empty[:, points[0]])
            plan, values = conditioning(spread, seen, holes), table[np.ix_(seen, points)]
            deviations = values - normal.mean[seen, None]
            z = plan.standardise(deviations)
            mean[np.ix_(holes, points)] = normal.mean[holes, None] + plan.cross @ z
            std[np.ix_(holes, points)] = plan.spread.stds[:, None]
            distance[points], rank[points] = row_norms(z.T) ** 2, len(z)
            if plan.redundant.size:
                off = plan.violations(deviations, z, normal._errors(seen, values, z))
                first = seen[plan.redundant[off.argmax(axis=0)]]
                broken[points] = np.where(off.any(axis=0), first, -1)
        return Completion(mean, std, distance, rank, broken)

    def culprits(self, table: Array, broken: Indices, suspects: Indices) -> Indices:
        """For each point, which of the ``suspects`` lowers the distance most when it is emptied."""
        standard = (table - self.normal.mean[:, None]) / self.scales[:, None]
        standard = standard.clip(-LARGEST_SCORE, LARGEST_SCORE)
        constant = self.normal.spread.stds == 0
        errors, variances, _ = patterns.residuals(self._loosened, standard)
        blame = np.nan_to_num(errors**2 / variances, nan=-1.0)
        blame[constant] = np.minimum(blame[constant], 0.0)
        # Where a relation is broken, only a variable in a relation can be at fault.
        blame[(broken >= 0) & ~(variances < np.sqrt(NUGGET))] = -1.0
        at = np.flatnonzero((broken >= 0) & constant[broken])
        blame[broken[at], at] = np.inf
        return blame[suspects].argmax(axis=0)

    @cached_property
    def _loosened(self) -> Array:
        return self.factor @ self.factor.T + NUGGET * np.eye(len(self.factor))


def _eliminate(
    factor: Array, floors: Array, means: Array, given: Array, seen: Mask, errors: Array
) -> Indices:
    """Condition a batch on its last rows, where ``seen``, by pivoted Gram-Schmidt, in place.

    ``floors`` is the rounding in each row of the factor, and ``errors`` that in each given value.
    Returns how many of the given values were not implied by the others.
    """
    first = len(factor) - len(given)
    taken = np.zeros(seen.shape[1], np.intp)
    for _ in range(min(first, len(given))):
        lengths = np.sqrt((factor[first:] ** 2).sum(axis=1))
        lengths *= seen & (lengths > floors[first:])
        pivot, length = lengths.argmax(axis=0)[None], lengths.max(axis=0)
        if not length.any():
            break
        row = np.take_along_axis(factor[first:], pivot[None], axis=0)
        gain = (factor * row).sum(axis=1) / np.where(length > 0, length**2, np.inf)
        means += gain * np.take_along_axis(given - means[first:], pivot, axis=0)
        errors += abs(gain[first:]) * np.take_along_axis(errors, pivot, axis=0)
        floors[:] = np.hypot(floors, gain * np.take_along_axis(floors[first:], pivot, axis=0))
        factor -= gain[:, None] * row
        taken += length > 0
    return taken

"""Estimating the moments of a table that has no constants or identities, and checking them.

Tables are (variables, rows), standardised, with NaN in the empty cells.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gaussframe.distributions.tables import replicates
from gaussframe.distributions.tables.calibration import Calibration, fit_tail
from gaussframe.errors import InvalidValueError, listing
from gaussframe.linalg import em, patterns, shrinkage
from gaussframe.linalg.em import Moments, Sample
from gaussframe.variables import Array, Indices

# EM's last step, in standard deviations: for maximum likelihood, and for a shrunk fit, where it is
# a share of the standard error.
EXACT_STEP, SHRUNK_STEP = 1e-7, 0.02
EXACT_CYCLES, SHRUNK_CYCLES = 2000, 25

# A variance this small, along columns too seldom seen together to show it, is a slow collapse.
THIN = 1e-5

# How often the columns' noise is estimated anew, as the empty cells are filled better.
ROUNDS = 3

# The ridge starts from this many steps of EM under a prior that is worth only this many rows.
LOOSE_STEPS, LOOSE = 5, 0.5

# The shares of linear shrinkage that cross-validation weighs.
BLENDS = (0.0, 0.5, 1.0)

# The share of its variance that a column keeps in a fold, if it varies only in held-out rows.
LEAST_VARIANCE = 0.01

# Folds are held out until each variable has this many residuals, or all that it can have.
ENOUGH_RESIDUALS = 5000

# How many rows the typical column's errors count for, beside a column's own.
LUCK = 6

# A few distances cannot show that their tail is light. At most this many degrees of freedom a row
# are believed, and fewer with empty cells: set so that simulated small tables flag 1% at 1%.
TAIL_DOF = 2


class Estimate(NamedTuple):
    """A fit, and each cell's standardised residual where cross-validation gave one."""

    moments: Moments
    calibration: Calibration
    scores: Array | None


def maximum_likelihood(table: Array, groups: Indices | None, names: Sequence[str]) -> Estimate:
    """The unshrunk fit, with the classical Student-t intervals."""
    size, count = table.shape
    advice = "Leave shrinkage at 'auto', or fit fewer columns"
    if count <= size:
        raise InvalidValueError(
            f"with {count} rows for {size} columns the likelihood is unbounded, so shrinkage=0 has "
            f"no answer. {advice}"
        )
    start = Moments(np.zeros(size), np.eye(size))
    try:
        moments, converged = em.iterate(Sample(table), start, np.asarray, EXACT_STEP, EXACT_CYCLES)
    except em.Collapse as collapse:
        moments, converged = start._replace(cov=collapse.cov), False
    variances, directions = np.linalg.eigh(moments.cov)
    seen, thinnest = ~np.isnan(table), np.flatnonzero(abs(directions[:, 0]) > 0.01)
    unfounded = variances[0] < THIN and seen[thinnest].all(axis=0).sum() <= len(thinnest)
    if unfounded or not converged:
        tied = [names[at] for at in thinnest.tolist()]
        raise InvalidValueError(
            f"the likelihood is unbounded, or too flat to maximise: the rows that hold all of "
            f"{listing(tied)} fit a singular covariance, so shrinkage=0 has no answer. {advice}"
        )
    # A regression learns much less from a row with holes; the power is set by simulated coverage.
    rows = seen @ seen.mean(axis=0) ** 4
    rows = np.maximum(rows / replicates.design_effects(table, groups), 2.0)
    ones, variances = np.ones(size), moments.cov.diagonal()
    calibration = Calibration(
        rows, variances, variances, ones, ones, np.arange(size), 1.0, float(rows.mean()), True
    )
    return Estimate(moments, calibration, None)


class Pair(NamedTuple):
    """A mean, with a covariance shrunk in two ways."""

    mean: Array
    flexible: Array
    steady: Array

    def residuals(self, table: Array, blend: float) -> patterns.Residuals:
        cov = shrinkage.blend(self.flexible, self.steady, blend)
        return patterns.residuals(cov, table - self.mean[:, None])


def cross_validated(
    table: Array, groups: Indices | None, share: float | None, usual: Array | None
) -> Estimate:
    """The shrunk fit, with intervals sized by its errors on held-out rows.

    ``share`` is a fixed shrinkage of the correlations; None lets the data decide. ``usual``, if
    given, is the table with suspect cells of a kind that p-values should expect.
    """
    size, count = table.shape
    seen, worths = ~np.isnan(table), _efficiency(table) / replicates.design_effects(table, groups)
    rows, worth = np.maximum(seen.sum(axis=1) * worths, 2.0), float(worths.mean())
    whole = _shrunk(table, None, worth, share)
    folds = [
        (held, _shrunk(np.delete(table, held, axis=1), whole, worth, share))
        for held in _folds(table, groups)
    ]
    blend = _best_blend(table, folds, rows) if share is None else 0.0
    cov = shrinkage.blend(whole.flexible, whole.steady, blend)

    held = np.concatenate([held for held, _ in folds])
    errors, variances, distances = _held_out(table, folds, blend)
    ranks = seen[:, held].sum(axis=0)
    scores = np.full(table.shape, np.nan)
    scores[:, held] = errors / np.sqrt(variances + _steps(table)[:, None] ** 2)
    claimed = whole.residuals(table[:, held], blend).variances
    others = (distances - errors**2 / variances).clip(0)
    leverage = (rows[:, None] + 1 + others) / (rows[:, None] - 2 + ranks)
    informed = np.nanmean(errors**2 / claimed / leverage, axis=1).clip(1e-12)
    # In a few rows, errors smaller than those of the other columns are partly luck.
    informed *= np.maximum(np.median(informed) / informed, 1) ** (LUCK / (LUCK + rows))

    if usual is not None:
        distances = _held_out(np.where(seen, table, usual), folds, blend).distances
    widest, narrowest = cov.diagonal(), 1 / np.linalg.inv(cov).diagonal()
    # The sample variance of a standardised column is 1; with empty cells, EM may know better.
    alone = np.maximum(1 / widest, 1.0)
    tail = fit_tail(distances, ranks, TAIL_DOF * worth * count * seen.mean() ** 3)
    calibration = Calibration(
        rows, widest, narrowest, alone, informed, np.arange(size), *tail, False
    )
    return Estimate(Moments(whole.mean, cov), calibration, scores)


def _held_out(table: Array, folds: list[tuple[Indices, Pair]], blend: float) -> patterns.Residuals:
    """The residuals of each fold in turn, under the fit that did without it."""
    parts = [pair.residuals(table[:, held], blend) for held, pair in folds]
    return patterns.Residuals(*(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)))


def _best_blend(table: Array, folds: list[tuple[Indices, Pair]], rows: Array) -> float:
    """The average of the blends, weighted by how well each predicts held-out cells."""
    squares = [np.nanmean(_held_out(table, folds, blend).errors ** 2, axis=1) for blend in BLENDS]
    # Half the log likelihood: each relation between two columns is counted in both.
    scores = -np.log(np.maximum(squares, 1e-300)) @ rows / 4
    return float(np.average(BLENDS, weights=np.exp(scores - scores.max())))


def _steps(table: Array) -> Array:
    """The least gap between each variable's values, which bounds how finely they were recorded."""
    gaps = np.diff(np.sort(table[:, :ENOUGH_RESIDUALS], axis=1), axis=1)
    return np.where(gaps > 0, gaps, 1.0).min(axis=1)


def _efficiency(table: Array) -> float:
    """What a row is worth in estimating a variance: less than 1 where the tails are heavy."""
    counts = (~np.isnan(table)).sum(axis=1)
    kurtosis = np.nansum(np.square(table**2), axis=1) * counts / np.nansum(table**2, axis=1) ** 2
    normal = 3 * (counts - 1) / (counts + 1)
    return 1 / max(1.0, float(np.median((kurtosis - 1) / (normal - 1))))


def _shrunk(table: Array, start: Pair | None, worth: float, share: float | None) -> Pair:
    """EM with shrinkage in each M step. Each row is ``worth`` this much of an independent one."""
    sample, size = Sample(table), len(table)
    count = max(1, round(worth * sample.count) - 1)

    # With few complete rows, EM can invent an exact relation by filling cells to suit it.
    guard = sample.share_empty * max(0, 1 - sample.complete_points / (2 * size)) / count

    def varied(cov: Array) -> Array:
        return cov + np.diag((LEAST_VARIANCE - cov.diagonal()).clip(guard))

    def shrink(cov: Array, scales: Array) -> Array:
        if share is None:
            return shrinkage.nonlinear(varied(cov), count, scales)
        return shrinkage.linear(varied(cov), share)

    mean, cov = (np.zeros(size), np.eye(size)) if start is None else start[:2]
    mean, expected = sample.expected(mean, em.whitener_of(cov))
    for _ in range(ROUNDS if start is None and not sample.complete else 1):
        step = partial(shrink, scales=shrinkage.noise_scales(varied(expected), count))
        cov = step(expected)
        if not sample.complete:
            tolerance = SHRUNK_STEP / np.sqrt(count)
            (mean, cov), _ = em.iterate(sample, Moments(mean, cov), step, tolerance, SHRUNK_CYCLES)
            expected = sample.expected(mean, em.whitener_of(cov)).cov
    if not sample.complete:
        # Cells filled under a shrunk fit would hide the relations that the ridge is to weigh.
        loose = Moments(mean, expected)
        for _ in range(LOOSE_STEPS):
            lightly = shrinkage.linear(varied(loose.cov), LOOSE / (LOOSE + count))
            loose = sample.expected(loose.mean, em.whitener_of(lightly))
        expected = loose.cov
    return Pair(mean, cov, shrinkage.ridge(varied(expected), count))


def _folds(table: Array, groups: Indices | None) -> Iterator[Indices]:
    """The rows of each fold, until every variable has been held out enough."""
    folds, seen = replicates.folds(table, groups), ~np.isnan(table)
    wanted = np.minimum(seen.sum(axis=1), ENOUGH_RESIDUALS)
    for fold in range(folds.max() + 1):
        if (wanted > 0).any():
            yield (held := np.flatnonzero(folds == fold))
            wanted -= seen[:, held].sum(axis=1)

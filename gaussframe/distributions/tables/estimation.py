"""Estimating the moments of a table that has no constants or identities, and checking them.

Tables are (variables, rows), standardised, with NaN in the empty cells.
"""

from collections.abc import Callable, Sequence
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

# Folds are held out until each variable has this many residuals, or all that it can have.
ENOUGH_RESIDUALS = 5000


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
    if not converged:
        shares = abs(np.linalg.eigh(moments.cov)[1][:, 0])
        tied = [names[at] for at in np.flatnonzero(shares > 0.01)]
        raise InvalidValueError(
            f"the likelihood is unbounded, or too flat to maximise: the rows that hold all of "
            f"{listing(tied)} fit a singular covariance, so shrinkage=0 has no answer. {advice}"
        )
    seen = ~np.isnan(table)
    # A regression learns from a row only as far as its predictors are there too.
    rows = seen @ ((seen.sum(axis=0) - 1) / (size - 1)) if size > 1 else seen.sum(axis=1)
    rows = np.maximum(rows / replicates.design_effects(table, groups), 2.0)
    ones, variances = np.ones(size), moments.cov.diagonal()
    calibration = Calibration(
        rows, variances, variances, ones, ones, np.arange(size), 1.0, float(rows.mean()), True
    )
    return Estimate(moments, calibration, None)


def cross_validated(table: Array, groups: Indices | None, share: float | None) -> Estimate:
    """The shrunk fit, with intervals sized by its errors on held-out rows.

    ``share`` is a fixed shrinkage of the correlations; None lets the data decide.
    """
    size, count = table.shape
    effects = replicates.design_effects(table, groups)
    rows = np.maximum((~np.isnan(table)).sum(axis=1) / effects, 2.0)
    refit = partial(_shrunk, worth=float(np.mean(1 / effects)), share=share)
    moments = refit(table, Moments(np.zeros(size), np.eye(size)), rounds=3)
    held, errors, others, distances = _held_out(
        table, groups, partial(refit, start=moments, rounds=1)
    )

    claimed = patterns.residuals(moments.cov, table[:, held]).variances
    ranks = (~np.isnan(errors)).sum(axis=0)
    scores = np.full(table.shape, np.nan)
    scores[:, held] = errors / np.sqrt(claimed)
    leverage = (rows[:, None] + 1 + others) / (rows[:, None] - 2 + ranks)
    informed = np.nanmean(scores[:, held] ** 2 / leverage, axis=1)

    widest, narrowest = moments.cov.diagonal(), 1 / np.linalg.inv(moments.cov).diagonal()
    # The sample variance of a standardised column is 1; with empty cells, EM may know better.
    alone = np.maximum(1 / widest, 1.0)
    tail = fit_tail(distances, ranks, float(rows.mean()))
    calibration = Calibration(
        rows, widest, narrowest, alone, informed.clip(1e-12), np.arange(size), *tail, False
    )
    return Estimate(moments, calibration, scores)


def _shrunk(
    table: Array, start: Moments, rounds: int, worth: float, share: float | None
) -> Moments:
    """EM with shrinkage in each M step. Each round first estimates the columns' noise anew."""
    sample = Sample(table)
    count = max(1, round(worth * sample.count) - 1)

    def varied(cov: Array) -> Array:
        # A column that varies only in held-out rows keeps the variance of one odd value.
        constant = cov.diagonal() < em.COLLAPSED
        return cov + np.diag(constant / sample.count)

    def regularised(cov: Array, scales: Array) -> Array:
        cov = varied(cov)
        if share is None:
            return shrinkage.shrink(cov, count, scales)
        return (1 - share) * cov + np.diag(max(share, shrinkage.LEAST_NOISE) * cov.diagonal())

    moments, step = start, SHRUNK_STEP / np.sqrt(count)
    for _ in range(1 if sample.complete else rounds):
        expected = sample.expected(moments.mean, em.whitener_of(moments.cov))
        scales = shrinkage.noise_scales(varied(expected.cov), count)
        shrink = partial(regularised, scales=scales)
        moments = expected._replace(cov=shrink(expected.cov))
        if not sample.complete:
            moments, _ = em.iterate(sample, moments, shrink, step, SHRUNK_CYCLES)
    return moments


def _held_out(
    table: Array, groups: Indices | None, refit: Callable[[Array], Moments]
) -> tuple[np.ndarray, ...]:
    """The rows held out; each cell's error; its row's squared distance without it, and with it."""
    folds, seen = replicates.folds(table, groups), ~np.isnan(table)
    wanted = np.minimum(seen.sum(axis=1), ENOUGH_RESIDUALS)
    parts = []
    for fold in range(folds.max() + 1):
        held = np.flatnonzero(folds == fold)
        mean, cov = refit(table.compress(folds != fold, axis=1))
        errors, variances, distances = patterns.residuals(cov, table[:, held] - mean[:, None])
        parts.append((held, errors, distances - errors**2 / variances, distances))
        wanted -= seen[:, held].sum(axis=1)
        if (wanted <= 0).all():
            break
    return tuple(np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))

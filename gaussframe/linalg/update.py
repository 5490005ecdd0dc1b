"""Bayes' rule for noisy linear readings, on a mean and a factor.

With ``x = mean + factor @ z``, each function returns the posterior mean and factor, the log
evidence, and the log of the factor by which the volume of z has narrowed. None subtracts
one covariance from another, or forms normal equations.
"""

import math

import numpy as np
from scipy.linalg import blas

from gaussframe.linalg.rounding import CANCELLED, PivotedQR, product, row_norms, solve_lower
from gaussframe.linalg.rows import Rows, appended, compressed
from gaussframe.variables import Array

# With more latent variables than this, and twice as many as rows, it pays to set most aside.
WIDE = 32

# A reading this much sharper than the prior would cost Potter's update two digits.
SHARP = 100

# Readings less sharp than this lose at most three digits to QR without pivoting.
MILD = 1e3

# Readings this much sharper than the prior could pass the rounding in collinear weights for data.
VAGUE = 1e9

# Readings this much sharper than a correlated prior would lose four digits to a careless factor.
LOPSIDED = 1e4

Step = tuple[Array, Array, float, float]


def update(mean: Array, factor: Array, rows: Rows) -> Step:
    """Take in the readings by whichever method is cheaper."""
    count, width = len(rows.values), factor.shape[1]
    if count == 1:
        return _one_row(mean, factor, rows.weights[0], rows.values.item(), rows.constant)
    loadings = product(rows.weights, factor)
    sharpest = abs(loadings).max(initial=0)
    if sharpest > VAGUE:
        leaner = compressed(rows)
        if leaner.weights.any(axis=1).sum() < min(rows.weights.shape):
            rows, loadings = leaner, product(leaner.weights, factor)
    elif width > max(WIDE, 2 * count):
        # Rotate z so that the readings depend on its first few elements alone.
        rotated = PivotedQR.of(loadings.T).rotate(factor.T).T
        seen = rotated[:, :count]
        mean, rotated[:, :count], *logs = _all_at_once(mean, seen, rows, rows.weights @ seen)
        return mean, rotated, logs[0], logs[1]
    elif 0 < sharpest < MILD:
        return _mildly(mean, factor, rows, loadings)
    return _all_at_once(mean, factor, rows, loadings)


def graded(factor: Array, rows: Rows) -> Array:
    """A triangular factor of the same covariance, led by the variables that the readings see most.

    Otherwise a vague variable would fill every column, and drown those correlated with it.
    """
    stds = row_norms(factor)
    sizes = abs(rows.weights).max(axis=0, initial=0) * stds
    if sizes.max(initial=0) < LOPSIDED or np.count_nonzero(factor, axis=1).max() < 2:
        return factor
    scales = np.where(stds > 0, stds, 1.0) / np.maximum(sizes, 1.0)
    qr = PivotedQR.of(factor.T / scales)
    return qr.upper[:, np.argsort(qr.columns)].T * scales[:, None]


def _one_row(mean: Array, factor: Array, weights: Array, value: float, constant: float) -> Step:
    """Shrink the factor along the one direction of z that the reading depends on."""
    loadings = product(weights, factor)
    innovation = value - float(weights.dot(mean))
    signal = blas.dnrm2(loadings) if loadings.size else 0.0
    std = math.hypot(signal, 1.0)
    surprise, narrowing = innovation / std, math.log(std)
    log_evidence = constant - surprise * surprise / 2 - narrowing
    if not signal:
        return mean, factor, log_evidence, narrowing
    if signal < SHARP:  # Potter's update
        cross = factor.dot(loadings)
        factor = blas.dger(-1 / (std * (std + 1)), cross, loadings, a=factor)
        return mean + cross * (surprise / std), factor, log_evidence, narrowing

    # Reflect z so that this direction is one column, which can be scaled without subtraction.
    direction = loadings / signal
    column, pivot = factor.dot(direction), blas.idamax(direction)
    lead = direction.item(pivot)
    mirror = (column + math.copysign(1.0, lead) * factor[:, pivot]) / (1 + abs(lead))
    reflected = factor - mirror[:, None] * direction
    reflected[abs(reflected) < CANCELLED * abs(factor)] = 0.0
    reflected[:, pivot] = column / std

    gain = column * (signal / std / std)
    mean = mean + gain * innovation
    # A distant prior mean has cancelled: restore the digits that it took.
    mean += gain * (value - float(weights.dot(mean)) - surprise / std)
    return mean, reflected, log_evidence, narrowing


def _mildly(mean: Array, factor: Array, rows: Rows, loadings: Array) -> Step:
    """As ``_all_at_once``, for readings so like the prior in size that nothing needs pivoting."""
    width = factor.shape[1]
    prior = np.eye(width + 1, order="F")
    prior[-1, -1] = 0.0
    upper = appended(prior, np.column_stack([loadings, rows.values - rows.weights @ mean]))
    factor = blas.dtrsm(1.0, upper[:-1, :-1], factor, side=1)
    narrowing = float(np.log(abs(upper.diagonal()[:-1])).sum())
    log_evidence = rows.constant - float(upper[-1, -1] ** 2) / 2 - narrowing
    return mean + factor @ upper[:-1, -1], factor, log_evidence, narrowing


def _all_at_once(mean: Array, factor: Array, rows: Rows, loadings: Array) -> Step:
    """Least squares in z on the readings stacked over the prior: the square-root information form.

    See Bierman (1977), "Factorization Methods for Discrete Sequential Estimation".
    """
    width = factor.shape[1]
    qr = PivotedQR.of(np.vstack([loadings, np.eye(width)]))
    lower = np.asfortranarray(qr.packed[:width].T)
    z = np.zeros(width)
    # The second pass restores the digits lost where a distant prior mean cancels.
    for _ in range(2):
        residuals = np.concatenate([rows.values - rows.weights @ mean, -z])
        rotated = qr.rotate(residuals[:, None])[:, 0]
        step = np.empty(width)
        step[qr.columns] = solve_lower(lower, rotated[:width], transposed=True)
        mean, z = mean + factor @ step, z + step
    inverse = solve_lower(lower, np.eye(width), transposed=True)
    if width and abs(qr.packed[0, 0]) > VAGUE:
        _drop_rounding(inverse, qr.upper)
    narrowing = float(np.log(qr.diagonal).sum())
    log_evidence = rows.constant - float(rotated[width:] @ rotated[width:]) / 2 - narrowing
    return mean, product(factor[:, qr.columns], inverse), log_evidence, narrowing


def _drop_rounding(inverse: Array, upper: Array) -> None:
    """Zero what rounding alone explains, lest a direction that stays vague leak into the rest."""
    pivots = abs(upper.diagonal())[:, None]
    errors = np.triu(pivots * np.maximum.accumulate(abs(upper) / pivots), 1)
    inverse[abs(inverse) < CANCELLED * (abs(inverse) @ errors @ abs(inverse))] = 0.0

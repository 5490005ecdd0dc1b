"""The axes, in order, along which a triangular map may take a posterior's coordinates."""

import math
from itertools import combinations_with_replacement

import numpy as np

from gaussframe.backends.importance.regression import Polynomial, evaluate, inverse_gram
from gaussframe.backends.importance.weights import effective_size

# Added to squared residuals before taking logarithms, so that those near zero have no great say.
SOFTENING = 0.3
# Oblique bends are looked for with this many effective draws for each term of the polynomial.
DRAWS_PER_TERM = 3
# A bend counts if a polynomial of this degree explains this share of the variance along some
# direction, beyond chance. Cubes explain up to nine tenths of a Gaussian's.
LEAST_BENDS = {2: 0.3, 3: 0.95}


def frames(offsets: np.ndarray, weights: np.ndarray, finest: np.ndarray) -> list[np.ndarray]:
    """Matrices whose columns are axes, for centred points whose weights sum to one.

    The first has the principal axes, widest first, and the second the given ones. Others follow
    any bend that lies along neither. No axis is shorter than the rounding, ``finest``.
    """
    rows = offsets * np.sqrt(weights)[:, None]
    scales = np.maximum(np.linalg.norm(rows, axis=0), finest)
    _, widths, axes = np.linalg.svd(np.linalg.qr(rows / scales, mode="r"))
    principal = scales[:, None] * axes.T * np.maximum(widths, np.finfo(float).eps)
    found = [principal, np.diag(scales)[:, causal_order(offsets / scales, weights)]]
    white = offsets @ np.linalg.inv(principal).T
    turns = [bending_axes(white, weights, degree) for degree in LEAST_BENDS]
    return found + [principal @ turn for turn in turns if turn is not None]


def bending_axes(x: np.ndarray, weights: np.ndarray, degree: int) -> np.ndarray | None:
    """A rotation of white points, led by the directions that bend the others; None if none does.

    Canonical correlation finds the directions that are nearly polynomials, with no linear terms, in
    the points. The directions in which those polynomials vary most do the bending.
    """
    dim, size = x.shape[1], effective_size(weights)
    if dim < 2 or size < DRAWS_PER_TERM * math.comb(dim + degree, degree):
        return None
    terms = np.array([t for t in combinations_with_replacement(range(dim + 1), 3) if t[1]])
    terms = terms[np.count_nonzero(terms, axis=1) <= degree]
    features = evaluate(terms, x)
    features -= (features @ weights)[:, None]
    cross = (features * weights) @ x
    coefficients = inverse_gram((features * weights) @ features.T) @ cross
    explained, directions = np.linalg.eigh(cross.T @ coefficients)
    bent = 1 - explained < (1 - LEAST_BENDS[degree]) * (1 - len(terms) / size)
    if not bent.any():
        return None
    activity = np.zeros((dim, dim))
    for share, direction in zip(explained[bent], directions.T[bent], strict=True):
        slopes = Polynomial(terms, coefficients @ direction).gradient(x)
        scatter = (slopes * weights) @ slopes.T
        # A sharp bend must outweigh the loose one that its own skew makes.
        activity += scatter / scatter.trace() / max(1 - share, 1e-9)
    return np.linalg.eigh(activity)[1][:, ::-1]


def causal_order(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Standardised coordinates, those that bend or widen the others before those that follow."""
    precision = np.linalg.inv((x.T * weights) @ x + 1e-12 * np.eye(x.shape[1]))
    residuals = x @ precision / np.sqrt(np.diag(precision))
    squares = x**2 - 1
    curved = weights @ (squares - x @ precision @ ((x.T * weights) @ squares)) ** 2
    # The gain in log density from letting the mean (bending) or the scale (widening) of each row's
    # residual follow each column.
    bending = np.log1p(((residuals.T * weights) @ squares) ** 2 / (curved + 1e-12)) / 2
    widening = ((log_size(residuals).T * weights) @ x) ** 2
    influence = bending + widening
    return np.argsort(influence.sum(axis=1) - influence.sum(axis=0))


def log_size(residuals: np.ndarray) -> np.ndarray:
    """Up to a constant, a steady estimate of the log scale of standardised residuals."""
    return 0.75 * np.log(residuals**2 + SOFTENING)

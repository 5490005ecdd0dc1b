"""Bayes' rule for a batch of noise levels, where each level scales one block of readings.

With ``x = mean + factor @ z``, both classes give, for each row of ``scales``, the log evidence
and the posterior of z: its mean, and a square factor of its covariance.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from gaussframe.linalg.rounding import PivotedQR, product
from gaussframe.linalg.rows import Rows
from gaussframe.variables import Array

# The floats in one stack of matrices, which bounds memory for any size of batch.
STACK_FLOATS = 2**21


class SeveralScales:
    """One small QR for each set of levels. ``counts`` are the readings behind each block."""

    def __init__(
        self, mean: Array, factor: Array, blocks: Sequence[Rows], counts: Sequence[int]
    ) -> None:
        self.width, self.counts = factor.shape[1], np.array(counts)
        self.constant = sum(rows.constant for rows in blocks)
        self.blocks = [_in_latent_terms(mean, factor, rows) for rows in blocks]

    def log_evidence(self, scales: Array) -> Array:
        step = max(1, STACK_FLOATS // ((len(self.blocks) + 1) * (self.width + 1) ** 2))
        pivots = np.empty((len(scales), self.width + 1))
        for start in range(0, len(scales), step):
            triangles = self._triangles(scales[start : start + step])
            pivots[start : start + step] = abs(triangles.diagonal(axis1=1, axis2=2))
        volume = np.log(scales) @ self.counts + np.log(pivots[:, :-1]).sum(axis=1)
        return self.constant - volume - pivots[:, -1] ** 2 / 2

    def posterior(self, scales: Array) -> tuple[Array, Array]:
        triangles = self._triangles(scales)
        factors = np.asarray(np.linalg.inv(triangles[:, :-1, :-1]), float)
        return (factors @ triangles[:, :-1, -1:])[..., 0], factors

    def _triangles(self, scales: Array) -> Array:
        prior = np.broadcast_to(
            np.eye(self.width, self.width + 1), (len(scales), self.width, self.width + 1)
        )
        scaled = [block / scales[:, k, None, None] for k, block in enumerate(self.blocks)]
        rows = np.concatenate([*scaled, prior], axis=1)
        heaviest_first = np.argsort(-abs(rows[..., :-1]).max(axis=2, initial=0), axis=1)
        rows = np.take_along_axis(rows, heaviest_first[..., None], axis=1)
        return np.asarray(np.linalg.qr(rows, mode="r"))


class OneScale:
    """One SVD serves every level, as in ridge regression."""

    def __init__(self, mean: Array, factor: Array, rows: Rows, count: int) -> None:
        self.constant, self.count = rows.constant, count
        block = _in_latent_terms(mean, factor, rows)
        self.singular, left, self.right = _graded_svd(block[:-1, :-1])
        self.projections, self.misfit = left.T @ block[:-1, -1], block[-1, -1] ** 2

    def log_evidence(self, scales: Array) -> Array:
        totals = np.hypot(self.singular, scales)
        terms = np.log(totals / scales) + (self.projections / totals) ** 2 / 2
        outside = self.count * np.log(scales) + self.misfit / scales**2 / 2
        return self.constant - terms.sum(axis=1) - outside[:, 0]

    def posterior(self, scales: Array) -> tuple[Array, Array]:
        totals = np.hypot(self.singular, scales)
        means = (self.singular / totals * self.projections / totals) @ self.right.T
        return means, self.right * (scales / totals)[:, None, :]


def _in_latent_terms(mean: Array, factor: Array, rows: Rows) -> Array:
    """A square ``[weights, values]`` on z with the same likelihood; its last row is the misfit."""
    width = factor.shape[1]
    qr = PivotedQR.of(product(rows.weights, factor))
    rotated = qr.rotate((rows.values - rows.weights @ mean)[:, None])[:, 0]
    block, height = np.zeros((width + 1, width + 1)), len(qr.scales)
    block[:height, qr.columns], block[:height, -1] = qr.upper, rotated[:height]
    block[-1, -1] = np.linalg.norm(rotated[height:])
    return block


def _graded_svd(square: Array) -> tuple[Array, Array, Array]:
    """The singular values and both sets of vectors, by Jacobi's method.

    Unlike the usual method, it keeps small values accurate however rows and columns are scaled.
    """
    if not square.any():
        return np.zeros(len(square)), np.eye(len(square)), np.eye(len(square))
    singular, left, right, work, _, _ = lapack.dgejsv(square, joba=2, jobr=0, jobp=0)
    return singular * (work[0] / work[1]), left, right

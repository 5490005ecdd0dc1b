"""Two ways to hold a covariance.

The factor convention, everywhere: a factor has a row a variable, and ``cov = factor @ factor.T``.

``Factored`` can hold anything. ``Dense`` holds a matrix that was given as such and is far from
singular, where the textbook formulas are as accurate and several times faster.
"""

from functools import cached_property
from typing import TypeAlias

import attrs
import numpy as np
from scipy.linalg import cholesky, lapack

from gaussframe.linalg.rounding import EPS, PivotedQR, row_norms, tolerance
from gaussframe.variables import Array, Frozen, Indices, require_memory

# The least eigenvalue of a correlation matrix that keeps every Schur complement clearly positive.
SAFE_EIGENVALUE = 1e-8

# And one at which forming that matrix from a factor still leaves twelve digits.
BENIGN_EIGENVALUE = 1e-4

# What a factorisation may leave over, in tolerances, before the matrix counts as indefinite.
INDEFINITE = 100


@attrs.frozen(slots=False, eq=False)
class Factored(Frozen):
    """The covariance of ``factor @ z + own * e``, for standard normal vectors z and e.

    ``own`` is each variable's independent part, so a million noisy outputs need no square matrix.
    ``resolution`` is the rounding error in the row of a variable that an exact relation may tie to
    others: any less variance than that is none. It is zero where there is no such relation.
    """

    factor: Array
    own: Array
    resolution: Array

    @classmethod
    def independent(cls, stds: Array) -> "Factored":
        return cls(np.empty((len(stds), 0)), stds, np.zeros(len(stds)))

    @classmethod
    def of(cls, factor: Array) -> "Factored":
        """From any rectangular factor, finding out whether its rows are dependent."""
        size = len(factor)
        stds = row_norms(factor)
        resolution = tolerance(size) * stds
        qr = PivotedQR.of((factor / row_scales(stds, resolution)[:, None]).T)
        singular = np.count_nonzero(qr.diagonal > 1) < np.count_nonzero(stds)
        return cls(factor, np.zeros(size), resolution * singular)

    @cached_property
    def stds(self) -> Array:
        return np.hypot(row_norms(self.factor), self.own)

    @cached_property
    def cov(self) -> Array:
        cov = self.factor @ self.factor.T
        cov.flat[:: len(cov) + 1] += self.own**2
        return cov

    @cached_property
    def tied(self) -> bool:
        """Whether there may be exact relations between variables."""
        return bool(np.count_nonzero(self.resolution))

    @property
    def alone(self) -> "np.ndarray":
        """Which variables are nothing but their own part."""
        return (self.own > 0) & ~self.factor.any(axis=1)

    @property
    def factored(self) -> "Factored":
        return self

    @cached_property
    def dense(self) -> "Dense | None":
        """The same covariance as a matrix, if that loses next to nothing."""
        if self.tied or self.factor.shape[1] < len(self.factor) or not self.stds.all():
            return None
        corr = self.cov / np.outer(self.stds, self.stds)
        return Dense(self.cov) if _least_eigenvalue(corr) > BENIGN_EIGENVALUE else None

    def shared(self, indices: Indices | slice = slice(None)) -> "Factored":
        """The same covariance, with these variables' own parts as columns of the factor."""
        if not np.count_nonzero(self.own[indices]):
            return self
        size, width = self.factor.shape
        moved = np.arange(size)[indices][self.own[indices] > 0]
        require_memory(6 * size * (width + len(moved)), f"a dense Gaussian of {size:,} variables")
        factor, own = np.zeros((size, width + len(moved))), self.own.copy()
        factor[:, :width] = self.factor
        factor[moved, width + np.arange(len(moved))] = own[moved]
        own[moved] = 0.0
        return Factored(factor, own, self.resolution)

    @cached_property
    def minimal(self) -> Array:
        """A factor of the whole covariance with full column rank."""
        factor = self.shared().factor
        if not self.tied and factor.shape[1] == np.count_nonzero(self.stds):
            return factor
        scales = row_scales(self.stds, self.resolution)
        qr = PivotedQR.of((factor / scales[:, None]).T)
        rank = np.count_nonzero(qr.diagonal > 1)
        return qr.upper[:rank, np.argsort(qr.columns)].T * scales[:, None]

    def take(self, indices: Indices) -> "Factored":
        """The marginal of these variables."""
        factor = self.factor[indices]
        return Factored(factor[:, factor.any(axis=0)], self.own[indices], self.resolution[indices])

    def padded(self, places: Indices, size: int) -> "Factored":
        """These variables at ``places`` among ``size``, the others being constants."""
        parts = self.factor, self.own, self.resolution
        return Factored(*(scattered(part, places, size) for part in parts))


@attrs.frozen(slots=False, eq=False)
class Dense(Frozen):
    """A covariance matrix that is safely positive definite, apart from rows of exact zeros."""

    cov: Array
    tied = False

    @cached_property
    def stds(self) -> Array:
        return np.sqrt(self.cov.diagonal())

    @cached_property
    def factored(self) -> Factored:
        size, free = len(self.cov), np.flatnonzero(self.stds)
        lower = cholesky(block(self.cov, free, free), lower=True, check_finite=False)
        return Factored(scattered(lower, free, size), np.zeros(size), np.zeros(size))

    def take(self, indices: Indices) -> "Dense":
        """The marginal of these variables."""
        return Dense(block(self.cov, indices, indices))

    def padded(self, places: Indices, size: int) -> "Dense":
        """These variables at ``places`` among ``size``, the others being constants."""
        cov = np.zeros((size, size))
        cov[np.ix_(places, places)] = self.cov
        return Dense(cov)


Spread: TypeAlias = Factored | Dense


def from_covariance(cov: Array) -> Spread | None:
    """The spread of a symmetric matrix with no negative variance, or None if it is indefinite.

    Every test is made on the correlation matrix, so that none depends on units.
    """
    size, stds = len(cov), np.sqrt(cov.diagonal())
    if cov[stds == 0].any():
        return None
    free = np.flatnonzero(stds)
    corr = (cov if len(free) == size else block(cov, free, free)) / stds[free]
    corr /= stds[free, None]
    if not free.size or _least_eigenvalue(corr) > SAFE_EIGENVALUE:
        return Dense(cov)

    small = tolerance(len(free))
    packed, order, rank, _ = lapack.dpstrf(corr, tol=small, lower=1)
    order, lower = order - 1, np.tril(packed[:, :rank])
    leftover = block(corr, order[rank:], order[rank:]) - lower[rank:] @ lower[rank:].T
    if (abs(leftover) > INDEFINITE * small).any():
        return None
    factor = scattered(lower, free[order], size) * stds[:, None]
    # Each column was divided by its pivot, and its rounding error with it.
    error = small / lower[rank - 1, rank - 1] if rank < len(free) else 0.0
    return Factored(factor, np.zeros(size), error * stds)


def _least_eigenvalue(corr: Array) -> float:
    """A low estimate, from the norm of the inverse; zero if the matrix is not definite."""
    lower, failed = lapack.dpotrf(corr.T, lower=1, clean=0)
    return 0.0 if failed else lapack.dpocon(lower, 1.0, uplo="L")[0]


def side_by_side(first: Spread, second: Spread) -> Spread:
    """The spread of two independent sets of variables."""
    if isinstance(first, Dense) and isinstance(second, Dense):
        return Dense(_block_diagonal(first.cov, second.cov))
    left, right = first.factored, second.factored
    size, width = len(left.own) + len(right.own), left.factor.shape[1] + right.factor.shape[1]
    require_memory(2 * size * width, f"a dense Gaussian of {size:,} variables")
    return Factored(
        _block_diagonal(left.factor, right.factor),
        np.concatenate([left.own, right.own]),
        np.concatenate([left.resolution, right.resolution]),
    )


def _block_diagonal(first: Array, second: Array) -> Array:
    """As SciPy's ``block_diag``, at a small part of its cost on small matrices."""
    height, width = first.shape
    whole = np.zeros((height + len(second), width + second.shape[1]))
    whole[:height, :width], whole[height:, width:] = first, second
    return whole


def row_scales(stds: Array, resolution: Array) -> Array:
    """What to divide rows by, so that a pivot above 1 is variance and one below it is rounding."""
    return np.where(stds > 0, np.maximum(resolution, EPS**3 * stds), 1.0)


def block(matrix: Array, rows: Indices, columns: Indices) -> Array:
    """A copy of these rows and columns."""
    return matrix.take(rows, axis=0).take(columns, axis=1)


def scattered(rows: Array, places: Indices, size: int) -> Array:
    """These rows at ``places`` in an array of zeros."""
    whole = np.zeros((size, *rows.shape[1:]))
    whole[places] = rows
    return whole

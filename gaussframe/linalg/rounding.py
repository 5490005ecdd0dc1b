"""Products and factorisations that keep small entries accurate beside large ones.

A vague prior and a precise reading put numbers twenty orders of magnitude apart in one matrix.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gaussframe.errors import InvalidValueError
from gaussframe.variables import Array, Indices

EPS = float(np.finfo(float).eps)
LOG_2PI = float(np.log(2 * np.pi))

# A sum this much smaller than its terms is what rounding leaves of an exact cancellation.
CANCELLED = 8 * EPS


def tolerance(size: int) -> float:
    """The relative error that factorising a matrix of this order may commit."""
    return 8 * size * EPS


def no_overflow() -> np.errstate:
    """A context in which an overflow is refused, and not carried on as an infinity."""
    return np.errstate(over="call", invalid="call", call=refuse_overflow)


def refuse_overflow(*_: object) -> None:
    """Raise the error for numbers that floating point cannot hold."""
    raise InvalidValueError(
        "the numbers overflow floating point: a value, weight or noise level is hundreds of orders "
        "of magnitude from the rest. Check them, or change the units"
    )


def row_norms(matrix: Array) -> Array:
    """The length of each row."""
    return np.sqrt(row_squares(matrix))


def row_squares(matrix: Array) -> Array:
    """The squared length of each row."""
    return np.einsum("ij,ij->i", matrix, matrix)


def product(left: Array, right: Array) -> Array:
    """``left @ right``, with zeros where the terms cancel to within their rounding.

    Left in, the residue of a cancelled 1e18 would pass for a standard deviation of 100.
    """
    result = left.dot(right)
    result[abs(result) < CANCELLED * abs(left).dot(abs(right))] = 0.0
    return result


def solve_lower(lower: Array, values: Array, transposed: bool = False) -> Array:
    """Solve a lower-triangular system, or its transpose. The upper triangle is not read."""
    if not values.size:
        return values
    if lower.flags.f_contiguous:
        return lapack.dtrtrs(lower, values, lower=1, trans=transposed)[0]
    return lapack.dtrtrs(lower.T, values, lower=0, trans=not transposed)[0]


class PivotedQR(NamedTuple):
    """``matrix[rows][:, columns] = Q @ upper``, with rows sorted by size and columns pivoted.

    So ordered, Householder QR perturbs each row only in proportion to its own size (Cox and
    Higham, 1998, "Stability of Householder QR factorization for weighted least squares problems").
    """

    packed: Array
    scales: Array
    rows: Indices
    columns: Indices

    @classmethod
    def of(cls, matrix: Array) -> "PivotedQR":
        height, width = matrix.shape
        if not matrix.size:
            return cls(matrix, np.empty(0), np.arange(height), np.arange(width))
        rows = (-abs(matrix).max(axis=1)).argsort(kind="stable")
        packed, columns, scales, _, _ = lapack.dgeqp3(matrix[rows], lwork=34 * (width + 1))
        return cls(packed, scales, rows, columns.astype(np.intp) - 1)

    @property
    def upper(self) -> Array:
        return np.triu(self.packed[: len(self.scales)])

    @property
    def diagonal(self) -> Array:
        """The sizes of the pivots, which do not increase."""
        return abs(self.packed.diagonal())

    def rotate(self, other: Array, steps: int | None = None) -> Array:
        """``Q.T @ other[rows]``, for the Q of the first ``steps`` columns."""
        scales, other = self.scales[:steps], other[self.rows]
        if not scales.size or not other.size:
            return other
        # LAPACK writes to the reflectors while it applies them, so threads cannot share them.
        reflectors = self.packed[:, : len(scales)].copy(order="F")
        return lapack.dormqr("L", "T", reflectors, scales, other, 64 * (other.shape[1] + 65))[0]

"""Covariance and correlation matrices as users give them: aligned, checked and repaired."""

from typing import Any

import numpy as np
from scipy.linalg import issymmetric

from gaussframe.errors import InvalidValueError, listing, unknown
from gaussframe.linalg.nearest import nearest_correlation
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rounding import tolerance
from gaussframe.linalg.spread import block
from gaussframe.variables import Array, Layout, as_array, require_memory

# Differences this small, as correlations, are the rounding of whatever computed the matrix.
ROUNDING = 1e-8

# Beyond this range a standard deviation's square is not a floating-point number.
SMALLEST_STD, LARGEST_STD = 1e-150, 1e150


def read_matrix(matrix: Any, layout: Layout, what: str) -> Array:
    """A square array over the layout's elements. A labelled frame is aligned by its labels."""
    size = layout.size
    require_memory(5 * size**2, f"{what} for {size:,} variables")
    array = as_array(matrix, what)
    if size == array.size == 1:
        array = array.reshape(1, 1)
    if array.shape != (size, size):
        raise InvalidValueError(
            f"{what} has shape {array.shape}; the variables {listing(layout.names)} have "
            f"{size} elements in all, so it must have shape {(size, size)}"
        )
    names = getattr(matrix, "column_names", getattr(matrix, "columns", None))
    columns, rows = (
        _order(names, layout, what),
        _order(getattr(matrix, "index", None), layout, what),
    )
    if columns is None and rows is None:
        return array
    return block(array, columns if rows is None else rows, rows if columns is None else columns)


def _order(labels: Any, layout: Layout, what: str) -> Any:
    """Where each element lies along a labelled axis; None if the axis has no names."""
    if labels is None or callable(labels) or not any(isinstance(name, str) for name in labels):
        return None
    places, known = {label: place for place, label in enumerate(labels)}, set(layout.labels)
    if strangers := [label for label in places if label not in known]:
        raise unknown(strangers[0], layout.labels, f"variable in {what}:")
    if absent := [label for label in layout.labels if label not in places]:
        raise InvalidValueError(f"{what} has duplicate labels, and none for {listing(absent)}")
    return np.array([places[label] for label in layout.labels])


def check_stds(stds: Array, layout: Layout, what: str = "std") -> Array:
    """Standard deviations, once they are known to be usable."""
    if (stds < 0).any():
        raise InvalidValueError(
            f"{what} of {layout.labels[stds.argmin()]!r} is negative ({stds.min():g}); "
            "a standard deviation is zero or more"
        )
    if (extreme := (stds > LARGEST_STD) | ((stds < SMALLEST_STD) & (stds > 0))).any():
        raise InvalidValueError(
            f"{what} of {layout.labels[extreme.argmax()]!r} is {stds[extreme][0]:g}, outside "
            f"{SMALLEST_STD:g} to {LARGEST_STD:g}; change its units"
        )
    return stds


def from_correlation(layout: Layout, mean: Array, stds: Array, corr: Array) -> Normal:
    """The normal with these standard deviations and correlations, which are checked."""
    if (wrong := abs(corr.diagonal() - 1) > ROUNDING).any():
        raise InvalidValueError(
            f"corr must have 1 on its diagonal, but has {corr.diagonal()[wrong][0]:g} for "
            f"{layout.labels[wrong.argmax()]!r}; pass a covariance matrix as cov, without std"
        )
    if not stds.all():  # a zero would hide what is wrong with its variable's correlations
        from_covariance(layout, mean, corr, "corr")
    cov = _symmetric(corr, layout, "corr") * np.outer(stds, stds)
    np.fill_diagonal(cov, stds**2)
    return from_covariance(layout, mean, cov, "corr")


def from_covariance(layout: Layout, mean: Array, cov: Array, what: str = "cov") -> Normal:
    """The normal with this covariance, which is checked."""
    variances = cov.diagonal()
    if (variances < 0).any():
        raise InvalidValueError(
            f"{what} gives {layout.labels[variances.argmin()]!r} a negative variance "
            f"({variances.min():g}), so it is not positive semidefinite"
        )
    check_stds(np.sqrt(variances), layout)
    cov = _symmetric(cov, layout, what)
    normal = Normal.from_covariance(mean, cov)
    if normal is None:
        raise _indefinite(cov, layout, what)
    return normal


def _symmetric(matrix: Array, layout: Layout, what: str) -> Array:
    if issymmetric(matrix):
        return matrix
    stds = np.sqrt(matrix.diagonal())
    excess = abs(matrix - matrix.T) - ROUNDING * np.outer(stds, stds)
    if excess.max() > 0:
        row, column = divmod(int(excess.argmax()), len(matrix))
        raise InvalidValueError(
            f"{what} is not symmetric: for {layout.labels[row]!r} and {layout.labels[column]!r} it "
            f"has both {matrix[row, column]:.10g} and {matrix[column, row]:.10g}; "
            "fill both triangles alike"
        )
    return (matrix + matrix.T) / 2


def _indefinite(cov: Array, layout: Layout, what: str) -> InvalidValueError:
    """Blame the variables that make up most of the combination with a negative variance."""
    stds = np.sqrt(cov.diagonal())
    if (impossible := (stds == 0) & cov.any(axis=1)).any():
        return InvalidValueError(
            f"{what} is not positive semidefinite: {layout.labels[impossible.argmax()]!r} has "
            "no variance, so its covariances must be zero too"
        )
    scales = np.where(stds > 0, stds, 1.0)
    eigenvalues, vectors = np.linalg.eigh(cov / np.outer(scales, scales))
    shares = vectors[:, 0] ** 2
    order = np.argsort(-shares, kind="stable")
    blamed = order[: max(2, np.searchsorted(np.cumsum(shares[order]), 0.9) + 1)]
    return InvalidValueError(
        f"{what} is not positive semidefinite: no distribution has these correlations (least "
        f"eigenvalue {eigenvalues[0]:.2g}). Most to blame are those among "
        f"{listing(layout.labels[index] for index in blamed)}. Check them, or pass "
        f"gf.nearest_valid({what}), the nearest valid matrix with the same diagonal"
    )


def nearest_valid(matrix: Any) -> Any:
    """The valid correlation or covariance matrix nearest to this one, with the same diagonal.

    Use it for correlations that were rounded, or estimated pair by pair. The least eigenvalue
    is raised to 1e-6 and not to zero, which would assert an exact relation. A pandas frame keeps
    its labels. The method is that of Higham (2002), "Computing the nearest correlation matrix".

    >>> gf.nearest_valid([[1, 1, 0], [1, 1, 1], [0, 1, 1]]).round(3)[0]
    array([1.   , 0.761, 0.157])
    """
    array = as_array(matrix, "the matrix")
    if array.ndim != 2 or len(array) != len(array.T) or not (array.diagonal() > 0).all():
        raise InvalidValueError("the matrix must be square, with positive numbers on its diagonal")
    layout = Layout.of({"row": (len(array),)})
    scales = np.sqrt(np.outer(array.diagonal(), array.diagonal()))
    corr = _symmetric(array, layout, "the matrix") / scales
    if np.linalg.eigvalsh(corr).min(initial=0) < -tolerance(len(corr)):
        array = nearest_correlation(corr) * scales
    if hasattr(matrix, "iloc"):
        return type(matrix)(array.copy(), index=matrix.index, columns=matrix.columns)
    return array.copy()

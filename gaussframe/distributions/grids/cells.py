"""Some of a tensor grid's nodes, as rows of indices in lexicographic order."""

import numpy as np

from gaussframe.variables import Array, Indices


def _keys(cells: Indices, sizes: Indices) -> Indices:
    return np.ravel_multi_index(tuple(cells.T), tuple(sizes), mode="wrap")


def in_order(cells: Indices, sizes: list[int]) -> bool:
    """Whether these are distinct cells of a grid of these sizes, in order."""
    if cells.dtype.kind != "i" or cells.shape[1:] != (len(sizes),):
        return False
    inside = ((cells >= 0) & (cells < sizes)).all()
    return bool(inside and (np.diff(_keys(cells, np.array(sizes))) > 0).all())


def find(cells: Indices, wanted: Indices) -> Indices:
    """The row of each wanted cell, or ``len(cells)`` if it is absent."""
    sizes = np.maximum(cells.max(axis=0), wanted.max(axis=0)) + 2  # -1 wraps to an unused index
    keys, targets = _keys(cells, sizes), _keys(wanted, sizes)
    rows = keys.searchsorted(targets)
    return np.where(keys.take(rows, mode="clip") == targets, rows, len(cells))


def neighbours(cells: Indices, axis: int) -> tuple[Indices, Indices]:
    """The rows of the cells before and after each one along an axis, as ``find`` gives them."""
    step = np.eye(cells.shape[1], dtype=np.intp)[axis]
    return find(cells, cells - step), find(cells, cells + step)


def sum_over(cells: Indices, weights: Array, kept: Indices) -> tuple[Indices, Array]:
    """The cells and weights left by summing over all but the ``kept`` axes."""
    cells = cells[:, kept]
    keys = _keys(cells, cells.max(axis=0) + 1)
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return cells[firsts], np.bincount(groups, weights).astype(float, copy=False)


def choose(cells: Indices, weights: Array, cube: Array) -> Indices:
    """A row for each point of the unit cube, chosen an axis at a time (Rosenblatt 1952)."""
    edges = np.append(0, weights.cumsum())
    low, high = np.zeros(len(cube)), np.full(len(cube), edges[-1])
    starts_run = np.zeros(len(cells), bool)
    for indices, fractions in zip(cells.T, cube.T, strict=True):
        starts_run |= np.diff(indices, prepend=-1) != 0
        bounds = edges[np.append(np.flatnonzero(starts_run), len(cells))]
        runs = bounds[:-1].searchsorted(low + fractions * (high - low), side="right") - 1
        low, high = bounds[runs], bounds[runs + 1]
    return runs

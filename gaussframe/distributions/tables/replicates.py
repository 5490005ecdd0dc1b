"""Rows that are not independent: how many they are worth, and folds that keep them together.

Tables are (variables, rows), standardised, with NaN in the empty cells.
"""

import numpy as np

from gaussframe.linalg.patterns import zeroed
from gaussframe.variables import Array, Indices

FOLDS = 10

# With this few groups, a tenth of them is too much to do without; each is left out alone.
LEAVE_ONE_OUT = 16

# Unmarked replicates are sought in tables of up to this many rows, in sets of up to this many.
SEARCHED_ROWS, LARGEST_SET = 1000, 6

# Any other row is this many times as far from a replicate as the rest of its set are.
ISOLATION = 3.0

# With fewer columns or sets than these, the clusters are likelier the levels of a few settings.
FEWEST_COLUMNS, FEWEST_SETS = 4, 8


def unmarked(table: Array) -> Indices | None:
    """Groups of rows that are replicates or copies, if the table has any."""
    groups = _clustered_rows(table)
    return _repeated_rows(table) if groups is None else groups


def _clustered_rows(table: Array) -> Indices | None:
    """Groups of nearly equal rows, if most rows lie in small sets that are far from all others."""
    size, count = table.shape
    if size < FEWEST_COLUMNS or not 2 * FEWEST_SETS <= count <= SEARCHED_ROWS:
        return None
    values, empty = zeroed(table)
    seen = (~empty).astype(float)
    shared, squares = seen.T @ seen, (values**2).T @ seen
    gaps = (squares + squares.T - 2 * values.T @ values).round(9) / shared.clip(1)
    gaps[2 * shared < np.add.outer(shared.diagonal(), shared.diagonal()) / 2] = np.inf
    nearest = np.sort(gaps, axis=1)[:, 1 : LARGEST_SET + 1]
    isolated = (nearest[:, 1:] > ISOLATION**2 * nearest[:, :-1]) & (nearest[:, 1:] < np.inf)
    reach = np.where(isolated, nearest[:, :-1], 0.0).max(axis=1)
    if 2 * np.count_nonzero(reach) <= count:
        return None
    from scipy.sparse.csgraph import connected_components

    sets, groups = connected_components(gaps <= reach[:, None], directed=False)
    return groups.astype(np.intp) if sets >= FEWEST_SETS else None


def _repeated_rows(table: Array) -> Indices | None:
    """Groups of identical rows, if there are any, and the values vary too much for coincidence."""
    keys = np.sqrt(np.arange(2, len(table) + 2) + np.pi)[:, None] * zeroed(table)[0]
    keys = keys.sum(axis=0)
    whole = (~np.isnan(table)).sum(axis=0) > 1
    distinct = len(np.unique(keys[whole]))
    if distinct == whole.sum() or distinct < 5:
        return None
    variety = np.sort([np.log(len(np.unique(column))) for column in table])
    # Nearly every row is unique in one column, and there is room for far more rows than were seen.
    if variety[-1] < np.log(distinct / 2) or variety.sum() < 3 * np.log(distinct):
        return None
    keys[~whole] = keys.max() + 1 + np.arange((~whole).sum())
    return np.unique(keys, return_inverse=True)[1]


def design_effects(table: Array, groups: Indices | None) -> Array:
    """For each variable, how many rows it takes to be worth an independent one (Kish, 1965)."""
    effects = np.ones(len(table))
    for at, column in enumerate(table if groups is not None else ()):
        seen = ~np.isnan(column)
        values, codes = column[seen], np.asarray(groups)[seen]
        sizes = np.bincount(codes)
        if spare := len(values) - np.count_nonzero(sizes):
            means = np.bincount(codes, values) / np.maximum(sizes, 1)
            within = ((values - means[codes]) ** 2).sum() / spare
            likeness = max(0.0, 1 - within / values.var(ddof=1))
            effects[at] = 1 + (sizes @ sizes / len(values) - 1) * likeness
    return effects


def folds(table: Array, groups: Indices | None) -> Indices:
    """Each row's fold. Groups are dealt out by how far out they lie, so row order plays no part."""
    codes = np.arange(table.shape[1]) if groups is None else groups
    reach = np.bincount(codes, np.nansum(table**2, axis=0)) / np.bincount(codes)
    ranks = reach.round(9).argsort(kind="stable").argsort()
    return (ranks if len(ranks) <= LEAVE_ONE_OUT else ranks % FOLDS)[codes]

"""Rows that are not independent: how many they are worth, and folds that keep them together.

Tables are (variables, rows), standardised, with NaN in the empty cells.
"""

import numpy as np

from gaussframe.linalg.patterns import zeroed
from gaussframe.variables import Array, Indices

FOLDS = 10

# With this few groups, a tenth of them is too much to do without; each is left out alone.
LEAVE_ONE_OUT = 16


def repeated_rows(table: Array) -> Indices | None:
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

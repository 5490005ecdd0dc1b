"""Finding columns that are exact linear combinations of others, in a table with empty cells.

Tables are (variables, points), standardised, with NaN in the empty cells.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gaussframe.linalg import patterns
from gaussframe.linalg.rounding import PivotedQR
from gaussframe.variables import Array, Indices

# A residual this small, in standard deviations, is what is left of a number written to a file.
EXACT = 1e-9

# Any k columns fit k points exactly. A relation counts when it holds for this many more.
SPARE = 3

# The search looks at this many points, and at this many partners of a column at once.
SEARCHED_POINTS, PARTNERS = 2000, 24


class Identity(NamedTuple):
    """``table[column] = offset + weights @ table[terms]``, to within ``slack``."""

    column: int
    terms: Indices
    weights: Array
    offset: float
    slack: float


def find_identities(table: Array, rounding: Array) -> list[Identity]:
    """The identities, each in terms of columns that no earlier one derives.

    ``rounding`` is the error of each column's numbers. Cells that an identity fixes are filled in
    place.
    """
    found: list[Identity] = []
    free = np.arange(len(table))
    while len(free) > 1:
        before = len(found)
        for members in _candidates(table, free, rounding):
            if np.isin(members, free).all() and (new := _verified(table, members, rounding)):
                found.append(new)
                free = free[free != new.column]
                _fill(table, new)
        if len(found) == before:
            break
    return found


def _candidates(table: Array, free: Indices, rounding: Array) -> Iterator[Indices]:
    """Sets of columns that seem dependent."""
    empty = np.isnan(table)[free]
    whole = np.flatnonzero(~empty.any(axis=0))
    if len(whole) > len(free) + SPARE:
        yield from _dependent(table[np.ix_(free, _thinned(whole))], free, rounding)
        if len(whole) > 2 * len(free) + 20:
            return
    # Too few complete points: try each column with its closest partners, as many as points allow.
    sample = table[np.ix_(free, _thinned(np.arange(table.shape[1])))]
    seen = ~np.isnan(sample)
    for closeness in _closeness(sample):
        np.fill_diagonal(closeness, np.inf)
        for partners in np.argsort(-closeness.round(9), axis=1, kind="stable")[:, :PARTNERS]:
            together = np.logical_and.accumulate(seen[partners])
            size = np.count_nonzero(together.sum(axis=1) > np.arange(len(partners)) + SPARE)
            if size > 1:
                points = np.flatnonzero(together[size - 1])[: 4 * PARTNERS]
                yield from _dependent(
                    sample[partners[:size]][:, points], free[partners[:size]], rounding
                )


def _thinned(points: Indices) -> Indices:
    return points[:: max(1, len(points) // SEARCHED_POINTS)]


def _closeness(sample: Array) -> tuple[Array, Array]:
    """The sizes of the correlations and of the partial correlations, roughly."""
    filled, empty = patterns.zeroed(sample)
    ridge = 0.02 * sample.shape[1] * np.eye(len(sample))
    scatter = filled @ filled.T + ridge
    parts = list(patterns.blocks(empty))
    for _ in range(4 if parts and empty.any() else 0):
        filled[empty] = 0.0
        for _ in patterns.fill(np.linalg.inv(scatter), filled, parts):
            pass
        scatter = filled @ filled.T + ridge
    first, second = (
        abs(matrix) / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
        for matrix in (scatter, np.linalg.inv(scatter))
    )
    return first, second


def _dependent(values: Array, columns: Indices, rounding: Array) -> Iterator[Indices]:
    """Minimal dependent sets among the columns of a complete table."""
    centred = (values - values.mean(axis=1, keepdims=True)) / np.sqrt(values.shape[1])
    qr = PivotedQR.of(centred.T)
    noise = EXACT + rounding[columns].sum()
    rank = np.count_nonzero(qr.diagonal > noise)
    if 0 < rank < len(columns):
        upper, columns = qr.upper[:rank], columns[qr.columns]
        weights = np.linalg.solve(upper[:, :rank], upper[:, rank:])
        for column, shares in zip(columns[rank:], abs(weights.T), strict=True):
            if (terms := columns[:rank][shares > noise / qr.diagonal[rank - 1]]).size:
                yield np.sort(np.append(terms, column))


def _verified(table: Array, members: Indices, rounding: Array) -> Identity | None:
    """The identity among these columns, if it holds in every point and cannot be chance."""
    values = table[members]
    values = values[:, ~np.isnan(values).any(axis=0)]
    # Columns of a few levels can line up by luck, or by a replicated design.
    variety = max(len(np.unique(column)) for column in values)
    if variety < len(members) + SPARE and values.shape[1] < 15 * len(members):
        return None
    means = values.mean(axis=1)
    centred = values - means[:, None]
    null = np.linalg.svd(np.linalg.qr(centred.T, mode="r"))[2][-1]
    # The column with the largest share is the derived one, such as a total; of equals, the last.
    at = len(null) - 1 - int(abs(null[::-1]).round(6).argmax())
    null /= -null[at]
    slack = float(abs(null @ centred).max())
    if slack > EXACT + abs(null) @ rounding[members]:
        return None
    terms, weights = np.delete(members, at), np.delete(null, at)
    return Identity(int(members[at]), terms, weights, float(-null @ means), slack)


def _fill(table: Array, identity: Identity) -> None:
    """Where one term alone is empty and the derived column is given, solve for the term."""
    terms, empty = patterns.zeroed(table[identity.terms])
    points = np.flatnonzero(empty.sum(axis=0) == 1)
    which = empty[:, points].argmax(axis=0)
    gap = table[identity.column, points] - identity.offset - identity.weights @ terms[:, points]
    table[identity.terms[which], points] = gap / identity.weights[which]

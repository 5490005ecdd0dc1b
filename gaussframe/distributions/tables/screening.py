"""Wild values: those cut off from the rest of their column by a wide gap.

Tables are (variables, rows), with NaN in the empty cells. Sizes are in widths of a column's core,
which is all but the outer eighth on each side: 2.3 sd, for a normal column.
"""

from typing import NamedTuple

import numpy as np

from gaussframe.linalg.patterns import Mask
from gaussframe.variables import Array

# How far beyond the core a value is wild; is too gross for a long tail; and is no reading at all.
WILD, GROSS, ABSURD = 3.0, 10.0, 100.0

# Up to this many wild values in a column, or this share, are slips. More may be real.
FEW, SHARE = 3, 0.025

# What loggers write for "no value". Far from the rest of a column they are that, however many.
CODES = (-99999, -9999, -999.99, -999.9, -999, -99.99, -99.9, -99, 999, 9999, 99999)

# A residual of fewer standard deviations is no slip, however small the others are: it is rounding.
LEAST_MISFIT = 4.0


class Screen(NamedTuple):
    """The wild cells, those to do without, and the gross ones; and the limits for new values."""

    wild: Mask
    omit: Mask
    gross: Mask
    fences: Array


def few(count: int) -> float:
    """How many slips there may be among this many values."""
    return max(FEW, SHARE * count)


def screen(table: Array) -> Screen:
    """Judge every cell against its column.

    Wild values that recur are kept if they come with others in their rows, as in a mode of
    operation, or if they are not gross.
    """
    coded = np.isin(table, CODES)
    limits = np.array([_limits(column) for column in np.where(coded, np.nan, table)]).T
    wild, gross, absurd = (
        (table < low[:, None]) | (table > high[:, None]) for low, high in limits.swapaxes(0, 1)
    )
    omit, fences = wild.copy(), limits[:, 0].copy()
    for at in np.flatnonzero(wild.any(axis=1)):
        if wild[at].sum() > few(int((~np.isnan(table[at])).sum())):
            accompanied = wild[:, wild[at]].sum(axis=0) > 1
            omit[at] = absurd[at] if accompanied.mean() > 1 / 3 else gross[at]
            omit[at] |= wild[at] & coded[at]
            kept = table[at, wild[at] & ~omit[at]]
            reach = np.append(fences[:, at], 2 * kept - np.nanmedian(table[at]))
            fences[:, at] = reach.min(), reach.max()
    # A row that is wild in most of its cells, such as a total, is no run at all.
    given = ~np.isnan(table)
    omit |= given & (2 * omit.sum(axis=0) > np.maximum(given.sum(axis=0), FEW + 1))
    return Screen(wild, omit, gross, fences)


def _limits(column: Array) -> Array:
    """The low and high limits, a row each for wild, gross and absurd."""
    values = np.sort(column)
    values = values[: np.searchsorted(values, np.inf)]
    count, trim = len(values), max(1, len(values) // 8)
    width = values[-1 - trim] - values[trim] if count > 4 else 0.0
    if width <= 0:
        return np.tile([-np.inf, np.inf], (3, 1))
    # The core of a handful of values is often narrow by chance.
    reaches = np.array([WILD, GROSS, ABSURD]) * width * (1 + (11.5 / count) ** 4)
    median = (values[count // 2] + values[(count - 1) // 2]) / 2
    low = -_upper_limits(-values[trim::-1], -median, reaches)
    return np.column_stack([low, _upper_limits(values[-1 - trim :], median, reaches)])


def _upper_limits(tail: Array, median: float, reaches: Array) -> Array:
    """A wild value is also twice as far from the median as the next one in: a long tail is not."""
    fences = np.maximum(tail[0] + reaches[0], 2 * tail - median)
    return np.maximum(fences[np.append(tail[1:] > fences[:-1], True).argmax()], tail[0] + reaches)


def misfits(table: Array, scores: Array) -> tuple[Mask, Mask]:
    """The cells whose residuals are wild, and the worst in their rows; and those to do without.

    If they are many, the columns' relations are loose, and must not be made to look tight.
    """
    sizes = np.nan_to_num(abs(scores))
    found = screen(scores)
    wild = found.omit & (sizes == sizes.max(axis=0)) & (sizes > LEAST_MISFIT)
    for at in np.flatnonzero(wild.any(axis=1)):
        # In a column that mostly holds one value, any other is a surprise, and no slip.
        counts = np.unique(table[at][~np.isnan(table[at])], return_counts=True)[1]
        wild[at] &= 3 * counts.max() < counts.sum()
    return wild, wild if wild.sum() < FEW else wild & found.gross


def usual(table: Array, omitted: Mask, gross: Mask) -> Array | None:
    """The table as new runs will come, if suspect cells are too common to be left out of that."""
    rows = omitted.any(axis=0) & ~gross.any(axis=0)
    if rows.sum() <= few(table.shape[1]):
        return None
    return np.where(omitted & ~rows, np.nan, table)

"""Wild values: those cut off from the rest of their column by a wide gap."""

from typing import NamedTuple

import numpy as np

from gaussframe.linalg.patterns import Mask
from gaussframe.variables import Array

# How many widths of the column's core a value must lie beyond it: about 8 sd, for a normal column.
WILD = 3.0

# Past this many widths, a value is a code such as -999 however often it comes.
ABSURD = 20.0

# Up to this many wild values in a column, or this share, are slips. More may be real.
FEW, SHARE = 3, 0.025


class Screen(NamedTuple):
    """Which values are wild, which of those to do without, and the fences for new values."""

    wild: Mask
    omit: Mask
    low: float
    high: float


def screen(column: Array) -> Screen:
    """Judge one column, in which NaN is empty.

    The core is all but the outer eighth on each side. A wild value is far beyond it, and also twice
    as far from the median as the next one in, which a long but unbroken tail is not.
    """
    values = np.sort(column)
    values = values[: np.searchsorted(values, np.inf)]
    count, trim = len(values), max(1, len(values) // 8)
    width = values[-1 - trim] - values[trim] if count > 4 else 0.0
    if width <= 0:
        none = np.zeros(len(column), bool)
        return Screen(none, none, -np.inf, np.inf)
    # The core of a handful of values is often narrow by chance.
    width *= 1 + (11.5 / count) ** 4
    high, top = _upper_fences(values, trim, width)
    low, bottom = _upper_fences(-values[::-1], trim, width)
    wild = (column > high) | (column < -low)
    if np.count_nonzero(wild) <= max(FEW, SHARE * count):
        return Screen(wild, wild, -low, high)
    omit = (column > top) | (column < -bottom)
    kept = column[~omit & ~np.isnan(column)]
    return Screen(wild, omit, min(-low, 2 * kept.min() + low), max(high, 2 * kept.max() - high))


def _upper_fences(values: Array, trim: int, width: float) -> tuple[float, float]:
    """Above what a value is wild, and above what it is absurd, for sorted values."""
    median, tail = np.median(values), values[-1 - trim :]
    fences = np.maximum(tail[0] + WILD * width, 2 * tail - median)
    fence = fences[np.append(tail[1:] > fences[:-1], True).argmax()]
    return fence, max(fence, tail[0] + ABSURD * width)


def misfits(table: Array, scores: Array) -> Mask:
    """The cells of a (variables, rows) table whose residuals are wild, and the worst in their rows."""
    sizes = np.nan_to_num(abs(scores))
    wild = np.array([screen(column).omit for column in scores]) & (sizes == sizes.max(axis=0))
    for at in np.flatnonzero(wild.any(axis=1)):
        # In a column that mostly holds one value, any other is a surprise, and no slip.
        counts = np.unique(table[at][~np.isnan(table[at])], return_counts=True)[1]
        wild[at] &= 3 * counts.max() < counts.sum()
    return wild

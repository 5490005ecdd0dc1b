"""How much of one variable's variance is removed by observing groups of others."""

import math

import numpy as np

from gaussframe.linalg.rounding import CANCELLED
from gaussframe.linalg.spread import Factored
from gaussframe.variables import Array, Indices

# Shares of variance that agree to this many decimals are tied, and the earlier group wins.
TIED_DECIMALS = 12


def variances_in_turn(spread: Factored, sizes: list[int], greedy: bool) -> tuple[list[int], Array]:
    """The order in which groups are observed, and the last variable's variance after each.

    The other variables form consecutive groups of these sizes.
    """
    rows, floors = spread.minimal, spread.resolution
    groups = np.repeat(np.arange(len(sizes)), sizes)
    waiting, order, variances = list(range(len(sizes))), [], []
    while waiting:
        group = _best(rows, floors, groups, waiting) if greedy else waiting[0]
        chosen = np.append(groups == group, False)
        moved = np.argsort(~chosen, kind="stable")
        rows = _given_first(rows[moved], floors[chosen])
        floors, groups = floors[~chosen], groups[groups != group]
        waiting.remove(group)
        order.append(group)
        variances.append(rows[-1] @ rows[-1])
    return order, np.where(np.greater(variances, floors[-1] ** 2), variances, 0.0)


def _best(rows: Array, floors: Array, groups: Indices, waiting: list[int]) -> int:
    """The group that would remove the most variance."""
    target, others = rows[-1], rows[:-1]
    variance = target @ target
    if variance <= floors[-1] ** 2:
        return waiting[0]
    squares = np.einsum("ij,ij->i", others, others)
    alone = (others @ target) ** 2 / np.where(squares > floors[:-1] ** 2, squares, np.inf)
    removed = np.bincount(groups, alone, minlength=max(waiting) + 1)
    for group in np.flatnonzero(np.bincount(groups) > 1):
        left = _given_first(
            np.vstack([others[groups == group], target]), floors[:-1][groups == group]
        )
        removed[group] = variance - left[0] @ left[0]
    return waiting[int(np.round(removed[waiting] / variance, TIED_DECIMALS).argmax())]


def shapley_shares(spread: Factored, sizes: list[int]) -> Array:
    """Each group's share of the last variable's variance, averaged over every order.

    See Lindeman, Merenda and Gold (1980), "Introduction to Bivariate and Multivariate Analysis".
    """
    rows, floors = spread.minimal[None], spread.resolution
    for size in sizes:  # bit k of a subset's number says whether it holds group k
        rows = np.concatenate([rows[:, size:], _given_first(rows, floors[:size])])
        floors = floors[size:]
    variances = np.einsum("sj,sj->s", rows[:, 0], rows[:, 0])
    count, subsets = len(sizes), np.arange(len(variances))
    weights = np.array([1 / (count * math.comb(count - 1, held)) for held in range(count)])
    shares = []
    for group in range(count):
        without = subsets[subsets & (1 << group) == 0]
        gains = variances[without] - variances[without | (1 << group)]
        shares.append(weights[np.bitwise_count(without)] @ np.maximum(gains, 0))
    return np.array(shares) / variances[0]


def _given_first(rows: Array, floors: Array) -> Array:
    """Factors, or a stack of them, given the first ``len(floors)`` rows (modified Gram-Schmidt).

    A row no longer than its floor is determined already, and tells nothing.
    """
    for floor in floors:
        first, rows = rows[..., :1, :], rows[..., 1:, :]
        square = (first * first).sum(axis=-1, keepdims=True)
        slopes = rows @ first.swapaxes(-1, -2) / np.where(square > floor**2, square, np.inf)
        left = rows - slopes * first
        left[abs(left) < CANCELLED * abs(rows)] = 0.0
        rows = left
    return rows

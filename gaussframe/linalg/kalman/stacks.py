"""Algebra on stacks of matrices, shaped (rows, columns, blocks, points).

Small matrices lie in memory in that order, so that NumPy's loops run along the stack. Large ones
lie each in one piece, for BLAS.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

from gaussframe.variables import Array

# From this order on, a BLAS call for each matrix is quicker than a loop along the stack.
LARGE = 8

# Below this many matrices, the number of NumPy calls matters more than the arithmetic.
FEW = 128

Element: TypeAlias = Sequence[Array]


def stacked(array: Array, steps: int, order: int) -> Array:
    """From (points, rows, i, j) to (steps, i, j, blocks, points), with a block's rows as steps."""
    points, rows, *matrix = array.shape
    cut = array.reshape(points, *((rows // steps, steps) if rows > 1 else (1, 1)), *matrix)
    if order < LARGE:
        return np.ascontiguousarray(cut.transpose(2, 3, 4, 1, 0))
    return np.ascontiguousarray(cut.transpose(2, 1, 0, 3, 4)).transpose(0, 3, 4, 1, 2)


def unstacked(vectors: Sequence["np.ndarray"]) -> "np.ndarray":
    """From a (length, blocks, 1) array for each step, to a line for each row."""
    return np.array(vectors)[..., 0].transpose(2, 0, 1).reshape(-1, len(vectors[0]))


def mul(left: Array, right: Array) -> Array:
    if max(*left.shape[:2], right.shape[1]) < LARGE:
        return np.einsum("ijbp,jkbp->ikbp", left, right)
    return (left.transpose(2, 3, 0, 1) @ right.transpose(2, 3, 0, 1)).transpose(2, 3, 0, 1)


def flip(stack: Array) -> Array:
    """The transposes."""
    return stack.swapaxes(0, 1)


def sandwich(outer: Array, inner: Array) -> Array:
    """``outer @ inner @ outer.T``."""
    return mul(mul(outer, inner), flip(outer))


def diagonal(stack: Array) -> Array:
    """A view of the diagonals, which can be written to."""
    return np.einsum("iibp->ibp", stack)


def bound(stack: Array, sizes: Array) -> Array:
    """The size of the terms in each element of ``stack @ x``, where x has these sizes."""
    return mul(abs(stack), sizes[:, None])[:, 0]


def masked(cov: Array, seen: "np.ndarray") -> Array:
    """Covariances in which the variables not ``seen`` are independent standard normals."""
    cov = np.multiply(cov, seen & seen[:, None], order="C")
    diagonal(cov)[...] += ~seen
    return cov


def whitener(cov: Array) -> Array:
    """The inverse of the Cholesky factor; not finite unless ``cov`` is positive definite."""
    size = len(cov)
    if cov.size == size**2 or size >= 2 * LARGE:
        inverses = np.full((*cov.shape[2:], size, size), np.nan)
        for place in np.ndindex(cov.shape[2:]):
            lower, failed = lapack.dpotrf(cov[:, :, place[0], place[1]], lower=1)
            if not failed:
                inverses[place] = lapack.dtrtri(lower, lower=1)[0]
        return inverses.transpose(2, 3, 0, 1)
    work = np.zeros((size, 2 * size, *cov.shape[2:]))
    work[:, :size] = cov
    diagonal(work[:, size:])[...] = 1.0
    for at in range(size):
        live = work[at:, at : size + at + 1]
        live[0] /= np.sqrt(live[0, 0])
        live[1:] -= live[0, 1 : size - at, None] * live[0]
    return work[:, size:]


def inverse(stack: Array) -> Array:
    """The inverses; all NaN if one is singular."""
    if len(stack) == 1:
        return 1 / stack
    try:
        inverses = np.linalg.inv(stack.transpose(2, 3, 0, 1)).transpose(2, 3, 0, 1)
    except np.linalg.LinAlgError:
        return np.full_like(stack, np.nan)
    return inverses.astype(np.float64, order="C" if len(stack) < LARGE else "K")


def prefixes(
    join: Callable[[Element, Element], Element], first: Element, blocks: Element, count: int
) -> Element:
    """For each of ``count`` blocks, ``first`` joined with all the blocks before it."""
    points = max(part.shape[3] for part in (*first, *blocks))
    whole = []
    for head, rest in zip(first, blocks, strict=True):
        part = np.empty_like(rest, shape=(*rest.shape[:2], count, points))
        part[:, :, :1], part[:, :, 1:] = head, rest[:, :, : count - 1]
        whole.append(part)
    _scan(join, whole)
    return whole


def _scan(join: Callable[[Element, Element], Element], parts: Element) -> None:
    """In place: by pairs while the stack is long, and then by doubling."""

    def merge(earlier: slice, later: slice) -> None:
        joined = join([p[:, :, earlier] for p in parts], [p[:, :, later] for p in parts])
        for part, value in zip(parts, joined, strict=True):
            part[:, :, later] = value

    order, _, count, points = parts[0].shape
    if count > 2 and count * points * order > FEW:
        merge(slice(0, count - 1, 2), slice(1, None, 2))
        _scan(join, [part[:, :, 1::2] for part in parts])
        merge(slice(1, count - 1, 2), slice(2, None, 2))
    else:
        for level in range((count - 1).bit_length()):
            merge(slice(0, count - 2**level), slice(2**level, None))


def _follow(earlier: Element, later: Element) -> Element:
    """Join two steps of ``x ← G x + u, X ← G X G' + U``, each given as (G, u, U)."""
    return mul(later[0], earlier[0]), *_apply(later, earlier[1:])


def _apply(step: Element, state: Element) -> Element:
    return mul(step[0], state[0]) + step[1], sandwich(step[0], state[1]) + step[2]


def recur(steps: Sequence[Element], start: Element, blocks: int) -> list[Element]:
    """Run ``x ← G x + u, X ← G X G' + U`` through the steps of each block, block after block.

    Returns (x, X) before each step, and after the last.
    """
    if blocks > 1:
        total = steps[0]
        for step in steps[1:]:
            total = _follow(total, step)
        start = prefixes(_follow, (np.zeros_like(start[1]), *start), total, blocks)[1:]
    states = [start]
    for step in steps:
        states.append(_apply(step, states[-1]))
    return states

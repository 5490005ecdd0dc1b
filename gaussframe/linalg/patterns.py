"""Many points with different empty cells, conditioned at once through the precision matrix.

Points are columns here: a table is held as (variables, points). With precision P, the empty cells
M of a centred point z have covariance ``C = inv(P[M, M])`` and mean ``-C @ (P @ z)[M]``, where z
is zero in M. Only the small blocks C depend on the pattern of empty cells.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gaussframe.variables import Array, Indices

Mask = NDArray[np.bool_]

# A pattern gets a block of its own once that saves this many operations: the cost of the calls.
OWN_BLOCK = 30_000

# Among many points, this many are polled to see whether patterns repeat enough to sort by them.
POLLED = 512

# Numbers in the largest array of a block, chosen to stay in the cache.
BLOCK_SIZE = 2**17

# Up to this order, a sweep across the whole batch beats a LAPACK call for each matrix.
SWEEP_ORDER = 12


class Block(NamedTuple):
    """Points with equally many empty cells.

    ``holes`` has a column of positions for each point, or one column that they all share.
    """

    points: Indices
    holes: Indices

    @property
    def shared(self) -> bool:
        return self.holes.shape[1] == 1

    def cells(self, count: int) -> Indices:
        """The flat positions of the empty cells in a C-ordered table of ``count`` points."""
        return self.holes * count + self.points

    def scores(self, matrix: Array, values: Array) -> Array:
        """``matrix @ values`` in the holes, for these points alone. Their holes are zeroed."""
        if self.shared:
            values[self.holes[:, 0]] = 0.0
            return matrix[self.holes[:, 0]] @ values
        cells = self.holes * len(self.points) + np.arange(len(self.points))
        values.reshape(-1)[cells] = 0.0
        return (matrix @ values).take(cells)


def runs(empty: Mask) -> tuple[Indices, Indices, Indices]:
    """The points sorted by pattern, and the start and length of each pattern's run."""
    size, count = empty.shape
    if size <= 64:
        keys = np.zeros(count, np.min_scalar_type(2**size - 1))
        for cells in empty:
            keys += keys
            keys += cells
    else:
        packed = np.ascontiguousarray(np.packbits(empty, axis=0).T)
        keys = packed.view(f"V{packed.shape[1]}").ravel()
    order = keys.argsort(kind="stable" if size <= 16 else None)
    keys = keys[order]
    starts = np.flatnonzero(np.concatenate([[count > 0], keys[1:] != keys[:-1]]))
    return order, starts, np.diff(starts, append=count)


def blocks(empty: Mask, size: int | None = None) -> Iterator[Block]:
    """Every point, in blocks. Only the first ``size`` variables count as holes."""
    holed = empty[:size]
    if empty.shape[1] == 1:
        yield Block(np.zeros(1, np.intp), np.flatnonzero(holed)[:, None])
        return
    counts = holed.sum(axis=0, dtype=np.min_scalar_type(len(empty)))
    stride = len(counts) // POLLED
    if stride >= 8 and len(runs(empty[:, ::stride].copy())[1]) > 0.8 * POLLED:
        rare = np.arange(len(counts))
    else:
        order, starts, lengths = runs(empty)
        orders = counts[order[starts]].astype(float)
        common = (lengths - 1) * (orders**3 + 20 * len(empty)) > OWN_BLOCK
        for start, length in zip(starts[common].tolist(), lengths[common].tolist(), strict=True):
            yield Block(order[start : start + length], holed[:, order[start]].nonzero()[0][:, None])
        rare = np.sort(order[np.repeat(~common, lengths)])

    rare = rare[counts[rare].argsort(kind="stable")]
    positions = np.flatnonzero(holed.T[rare])
    positions -= positions // max(len(holed), 1) * len(holed)  # several times as fast as %
    for holes, many in enumerate(np.bincount(counts[rare]).tolist()):
        if not many:
            continue
        points, rare = rare[:many], rare[many:]
        places, positions = positions[: holes * many], positions[holes * many :]
        places = places.reshape(many, holes)
        step = max(1, BLOCK_SIZE // ((holes + 1) * (holes + 1 + len(empty) - len(holed))))
        for start in range(0, many, step):
            at = slice(start, start + step)
            yield Block(points[at], np.ascontiguousarray(places[at].T))


def submatrices(matrix: Array, holes: Indices) -> Array:
    """``matrix[M, M]`` for each column M of ``holes``, with the batch on the last axis."""
    return matrix.take(holes[:, None] * len(matrix) + holes)


def inverses(batch: Array) -> Array:
    """Invert positive definite matrices, with the batch on the last axis. Overwrites them."""
    order, _, count = batch.shape
    if order > SWEEP_ORDER or count < 8 * order:
        return np.asarray(np.linalg.inv(batch.T).T, float)
    for step in range(order):
        column = batch[:, step].copy()
        batch[:, step], batch[step, step] = 0.0, 1.0
        row = batch[step] / column[step]
        batch -= column[:, None] * row
        batch[step] = row
    return batch


def conditional(precision: Array, block: Block, scores: Array) -> tuple[Array, Array]:
    """The means and covariances of a block's holes, from ``precision @ table`` in those cells."""
    cov = inverses(submatrices(precision, block.holes))
    if block.shared:
        return -cov[:, :, 0] @ scores, cov
    return np.einsum("ijp,jp->ip", cov, -scores), cov


def fill(precision: Array, table: Array, parts: Iterable[Block]) -> Iterator[tuple[Block, Array]]:
    """Write conditional means into the holes, which hold zeros; yield each block's covariances."""
    scores, flat = precision @ table, table.reshape(-1)
    for block in parts:
        cells = block.cells(table.shape[1])
        flat[cells], cov = conditional(precision, block, scores.take(cells))
        yield block, cov


def zeroed(table: Array) -> tuple[Array, Mask]:
    """A C-ordered copy with zeros for NaN, and where they were."""
    table = np.ascontiguousarray(table)
    # Each of fmax and fmin passes over NaN, and neither branches as np.where does.
    values = np.fmax(table, 0.0)
    values += np.fmin(table, 0.0)
    return values, np.isnan(table)


class Residuals(NamedTuple):
    """Each cell less its prediction from the rest of its point, with that prediction's variance.

    Both are NaN in empty cells. ``distances`` are the points' squared Mahalanobis distances.
    """

    errors: Array
    variances: Array
    distances: Array


def residuals(cov: Array, centred: Array) -> Residuals:
    """Predict each given cell from the others in its point."""
    whitener = np.linalg.inv(np.linalg.cholesky(cov))
    precision = whitener.T @ whitener
    table, empty = zeroed(centred)
    weights = np.empty(table.shape)
    for block, _ in fill(precision, table, blocks(empty)):
        rows = precision[block.holes.T]
        through = np.linalg.solve(submatrices(precision, block.holes).T, rows)
        weights[:, block.points] = (precision.diagonal() - (rows * through).sum(axis=1)).T
    weights[empty] = np.nan
    white = whitener @ table
    return Residuals(whitener.T @ white / weights, 1 / weights, (white**2).sum(axis=0))

"""Noisy linear readings, reduced by streamed QR to about as many rows as there are unknowns."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gaussframe.linalg.rounding import LOG_2PI, PivotedQR, row_norms, tolerance
from gaussframe.variables import Array

# Up to this many rows are not worth compressing.
FEW_ROWS = 128

# A block of this many floats stays in the cache; with fewer rows than this, QR slows down.
BLOCK_FLOATS, BLOCK_ROWS = 2**16, 1024

# Rows whose sizes are within this factor share a triangle. QR without pivoting would lose a light
# row in the rounding of a much heavier one.
BAND = 1e4

# A reciprocal condition number above this rules out collinear columns, with no need to pivot.
FAR_FROM_COLLINEAR = 1e-8


class Rows(NamedTuple):
    """The log likelihood ``constant - |weights @ x - values|² / 2``."""

    weights: Array
    values: Array
    constant: float

    @classmethod
    def stack(cls, parts: Sequence["Rows"]) -> "Rows":
        """The product of likelihoods."""
        if len(parts) == 1:
            return parts[0]
        weights, values, constants = zip(*parts, strict=True)
        return cls(np.vstack(weights), np.concatenate(values), sum(constants))

    def scaled(self, level: float, count: int) -> "Rows":
        """The likelihood if the errors of the ``count`` readings are ``level`` times as large."""
        constant = self.constant - count * math.log(level)
        return Rows(self.weights / level, self.values / level, constant)


def whitened(weights: Sequence[Array], values: Array, stds: Array) -> Rows:
    """The likelihood of ``values ~ N(hstack(weights) @ x, stds²)``, skipping NaN values.

    There is one std, or one a row. Many rows are compressed without ever being copied whole.
    """
    missing = np.isnan(values)
    count = len(values) - np.count_nonzero(missing)
    seen = slice(None) if count == len(values) else ~missing
    log_stds = count * math.log(stds.item()) if len(stds) == 1 else np.log(stds[seen]).sum()
    constant = -float(log_stds + count * LOG_2PI / 2)
    if len(values) <= FEW_ROWS or len(values) <= 2 * sum(part.shape[1] for part in weights):
        rows = _block(weights, values, stds, seen)
        return Rows(rows[:, :-1], rows[:, -1], constant)
    return _compress(weights, values, stds, constant)


def compressed(rows: Rows) -> Rows:
    """The same likelihood in few rows, without the rounding that collinear columns leave."""
    return _compress([rows.weights], rows.values, np.ones(1), rows.constant)


def appended(triangle: Array, rows: Array) -> Array:
    """The R of an upper triangle with these rows beneath it. Both may be overwritten."""
    panel = min(len(triangle), 8 if len(triangle) < 128 else 32)
    return lapack.dtpqrt(0, panel, triangle, rows, overwrite_a=1, overwrite_b=1)[0]


def _compress(weights: Sequence[Array], values: Array, stds: Array, constant: float) -> Rows:
    seen = np.flatnonzero(~np.isnan(values))
    sample = abs(_block(weights, values, stds, seen[:: max(1, len(seen) // 64)])[:, :-1])
    triangles = _triangles(_blocks(weights, values, stds), _size_weights(sample))
    return Rows.stack([Rows(sample[:0], values[:0], constant), *map(_without_rounding, triangles)])


def _block(
    weights: Sequence[Array], values: Array, stds: Array, which: "slice | np.ndarray"
) -> Array:
    """Some rows of ``[weights, values] / stds``."""
    parts = [part[which] for part in (*weights, values[:, None])]
    rows = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)), order="F")
    np.concatenate(parts, axis=1, out=rows)
    rows /= stds.item() if len(stds) == 1 else stds[which, None]
    return rows


def _blocks(weights: Sequence[Array], values: Array, stds: Array) -> Iterator[Array]:
    height = max(BLOCK_ROWS, BLOCK_FLOATS // (1 + sum(part.shape[1] for part in weights)))
    for start in range(0, len(values), height):
        which = slice(start, start + height)
        seen = ~np.isnan(values[which])
        if seen.all():
            yield _block(weights, values, stds, which)
        elif seen.any():
            yield _block(weights, values, stds, start + np.flatnonzero(seen))


def _size_weights(sample: Array) -> Array:
    """Column weights under which a typical row has size 1, whatever the columns' units."""
    weights = 1 / _typical(sample)
    return np.append(weights / _typical(sample @ weights[:, None]), 0.0)


def _typical(sizes: Array) -> Array:
    """The median of each column's positive entries; infinity if it has none."""
    ordered = np.sort(
        np.vstack([np.where(sizes > 0, sizes, np.inf), np.full(sizes.shape[1], np.inf)]), axis=0
    )
    return ordered[np.count_nonzero(sizes, axis=0) // 2, np.arange(sizes.shape[1])]


def _triangles(blocks: Iterable[Array], size_weights: Array) -> list[Array]:
    """The R of the rows in each band of sizes."""
    width = len(size_weights)
    triangles: dict[int, Array] = {}
    for rows in blocks:
        sizes = abs(rows) @ size_weights
        bands = np.rint(np.log(np.where(sizes > 0, sizes, 1.0)) / math.log(BAND)).astype(int)
        for band in range(bands.min(), bands.max() + 1):
            inside = bands == band
            if inside.any():
                triangle = triangles[band] if band in triangles else np.zeros((width, width))
                triangles[band] = appended(triangle, rows if inside.all() else rows[inside])
    return list(triangles.values())


def _without_rounding(triangle: Array) -> Rows:
    """Drop what collinear columns leave in a triangle, which a vague prior would take for data."""
    weights, values = triangle[:, :-1], triangle[:, -1:]
    norms = row_norms(weights.T)
    scaled = weights / np.where(norms > 0, norms, 1.0)
    if not norms.size or lapack.dtrcon(scaled[:-1])[0] > FAR_FROM_COLLINEAR:
        return Rows(weights, values[:, 0], 0.0)
    qr = PivotedQR.of(scaled)
    rank = np.count_nonzero(qr.diagonal > tolerance(len(triangle)))
    if rank == len(norms):
        return Rows(weights, values[:, 0], 0.0)
    rotated = qr.rotate(values)[:, 0]
    kept = np.pad(qr.upper[:rank, np.argsort(qr.columns)] * norms, [(0, 1), (0, 0)])
    return Rows(kept, np.append(rotated[:rank], np.linalg.norm(rotated[rank:])), 0.0)

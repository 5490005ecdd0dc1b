"""The mean and covariance of a table with empty cells, by accelerated EM.

Dempster, Laird and Rubin (1977), with the SQUAREM steps of Varadhan and Roland (2008). Tables are
(variables, points), roughly standardised, with NaN in the empty cells.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gaussframe.linalg import patterns
from gaussframe.variables import Array

# Rows are expected this many cells at a time, which bounds the working memory.
CHUNK_CELLS = 2**18

# A conditional variance this small, among standardised variables, is a collapse to singularity.
COLLAPSED = 1e-11


class Moments(NamedTuple):
    mean: Array
    cov: Array


class Collapse(Exception):
    """The covariance went singular: the likelihood has no maximum."""

    def __init__(self, cov: Array) -> None:
        self.cov = cov


class Sample:
    """A table, prepared for many E steps.

    Filling is linear in (1, x), so the points of a common pattern can give way to the few rows of
    their QR triangle, which have the same sums and cross products.
    """

    def __init__(self, table: Array) -> None:
        self.size, self.count = table.shape
        values, empty = patterns.zeroed(table)
        self.share_empty, self.complete_points = empty.mean(), int((~empty.any(axis=0)).sum())
        self.complete = not self.share_empty
        points = np.vstack([np.ones(self.count), values])
        weights, kept = np.ones(self.count), np.ones(self.count, bool)
        order, starts, lengths = patterns.runs(empty)
        many = lengths > 4 * self.size + 40
        for start, length in zip(starts[many], lengths[many], strict=True):
            run = order[start : start + length]
            stay = run[: self.size + 1]
            points[:, stay] = np.transpose(np.linalg.qr(points[:, run].T, mode="r"))
            kept[run[len(stay) :]], weights[stay] = False, length / len(stay)

        order, step = order[kept[order]], max(256, CHUNK_CELLS // self.size)
        self.chunks = []
        for start in range(0, len(order), step):
            at = order[start : start + step]
            holes = empty.take(at, axis=1)
            parts = [block for block in patterns.blocks(holes) if len(block.holes)]
            self.chunks.append((points.take(at, axis=1), ~holes, weights[at], parts))

    def expected(self, mean: Array, whitener: Array) -> Moments:
        """The moments that the whole table would be expected to have, under a normal."""
        size, precision = self.size, whitener.T @ whitener
        total, scatter = np.zeros(size), np.zeros((size, size))
        for points, seen, weights, parts in self.chunks:
            centred = (points[1:] - mean[:, None] * points[0]) * seen
            for block, cov in patterns.fill(precision, centred, parts):
                weight = weights[block.points]
                summed = cov * (weight.sum() if block.shared else weight)
                cells = block.holes[:, None] * size + block.holes
                scatter += np.bincount(cells.ravel(), summed.ravel(), size**2).reshape(size, size)
            total += centred @ points[0]
            scatter += centred @ centred.T
        shift = total / self.count
        cov = (scatter + scatter.T) / (2 * self.count) - np.outer(shift, shift)
        return Moments(mean + shift, cov)


def whitener_of(cov: Array) -> Array:
    """The inverse of the Cholesky factor."""
    lower, failed = lapack.dpotrf(cov, lower=1)
    if failed or not lower.diagonal().min() ** 2 > COLLAPSED:
        raise Collapse(cov)
    return lapack.dtrtri(lower, lower=1)[0]


def iterate(
    sample: Sample, start: Moments, shrink: Callable[[Array], Array], tolerance: float, cycles: int
) -> tuple[Moments, bool]:
    """EM's fixed point with ``shrink`` applied in each M step, and whether it was reached.

    Steps are measured in whitened coordinates, so a small variance converges as a large one does.
    """

    def step(point: Array) -> tuple[Array, float]:
        whitener = whitener_of(point[1:])
        mean, cov = sample.expected(point[0], whitener)
        after = np.vstack([mean, shrink(cov)])
        return after, length(after - point, whitener)

    def length(change: Array, whitener: Array) -> float:
        change = change @ whitener.T
        change[1:] = whitener @ change[1:]
        return float(np.linalg.norm(change)) / np.sqrt(sample.size)

    point, moved = step(np.vstack(start))
    longest, moved = 4.0, 0.0 if sample.complete else moved
    for _ in range(cycles):
        if moved < tolerance:
            break
        first, moved = step(point)
        second, moved = step(first)
        whitener, change, bend = whitener_of(second[1:]), first - point, second - 2 * first + point
        stride = min(longest, length(change, whitener) / (length(bend, whitener) + 1e-300))
        leap, point = point + 2 * stride * change + stride**2 * bend, second
        if moved < tolerance or stride <= 1:
            continue
        try:
            landed, jolt = step(leap)
        except Collapse:
            landed, jolt = second, np.inf
        if jolt < stride * moved:
            point, moved, longest = landed, jolt, max(longest, 4 * stride)
        else:
            longest = max(2.0, stride / 4)
    whitener_of(point[1:])
    return Moments(point[0], point[1:]), moved < tolerance

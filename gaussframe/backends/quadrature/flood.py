"""Evaluating only the nodes that matter, by spreading from some until the density dies away.

So the cost follows the posterior's volume and not its bounding box, and a tail or a curved ridge is
followed to its end, wherever that is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import gaussframe as gf
from gaussframe.backends.quadrature.plan import Plan


class Flood(NamedTuple):
    """The cells that were evaluated, in order; those that were spread from are ``live``."""

    cells: np.ndarray
    points: np.ndarray
    log_density: np.ndarray
    live: np.ndarray
    evaluations: int


class Allowance(NamedTuple):
    """The most that one flood may take."""

    nodes: float
    evaluations: float


def flood(
    problem: "gf.Problem",
    plan: Plan,
    modes: np.ndarray,
    seeds: np.ndarray,
    depth: float,
    log_leverage: Callable[[np.ndarray], np.ndarray],
    allowance: Allowance,
) -> Flood | None:
    """Spread from the cells at ``modes`` and ``seeds``, while stakes are within ``depth`` of the top.

    A cell's stake is the log of its density, times the volume it speaks for, times its leverage on
    the moments. Returns None if the allowance runs out.
    """
    orders, start = [rule.order for rule in plan.rules], problem.evaluations
    if max(orders) > allowance.nodes or np.prod(orders, dtype=float) > 2**62:  # a key is an int64
        return None
    shape, noise = plan.shape, list(problem.noise_axes)
    model = [axis for axis in range(problem.dim) if axis not in noise]
    log_spans = [np.log(rule.spans) for rule in plan.rules]
    # The cell nearest to a mode may lie just over the edge of a region of zero density.
    around = _unseen_neighbours(
        plan.nearest(modes), list(range(problem.dim)), shape, np.array([-1])
    )
    nearest = plan.nearest(np.vstack([modes, seeds]))
    keys = seen = np.union1d(around, np.ravel_multi_index(tuple(nearest.T), shape))
    waves, waiting, top = [], [], -np.inf
    while len(keys):
        if len(seen) > allowance.nodes or problem.evaluations - start > allowance.evaluations:
            return None
        cells = np.column_stack(np.unravel_index(keys, shape))
        z = plan.z(cells)
        points = problem.from_normal(z)
        log_density = problem.log_likelihood(points) - np.sum(z**2 + np.log(2 * np.pi), axis=1) / 2
        stakes = log_density + sum(spans[at] for spans, at in zip(log_spans, cells.T, strict=True))
        top = max(top, stakes.max())
        finite = log_density > -np.inf
        stakes[finite] += log_leverage(points[finite])
        live = stakes > top - depth
        waves.append((keys, cells, points, log_density, stakes))
        waiting.append(cells[live])
        # Steps along the noise come first, while the problem still holds the model's outputs.
        keys = _unseen_neighbours(cells[live], noise, shape, seen)
        if not len(keys):
            keys, waiting = _unseen_neighbours(np.vstack(waiting), model, shape, seen), []
        seen = np.insert(seen, seen.searchsorted(keys), keys)
    keys, *columns = map(np.concatenate, zip(*waves, strict=True))
    order = np.argsort(keys)
    cells, points, log_density, stakes = (column[order] for column in columns)
    return Flood(cells, points, log_density, stakes > top - depth, problem.evaluations - start)


def _unseen_neighbours(
    cells: np.ndarray, axes: list[int], shape: tuple[int, ...], seen: np.ndarray
) -> np.ndarray:
    if not axes:
        return seen[:0]
    strides = np.cumprod([1, *shape[:0:-1]])[::-1]
    keys = cells @ strides
    before = [keys[cells[:, axis] > 0] - strides[axis] for axis in axes]
    after = [keys[cells[:, axis] < shape[axis] - 1] + strides[axis] for axis in axes]
    keys = np.unique(np.concatenate(before + after))
    return keys[seen.take(seen.searchsorted(keys), mode="clip") != keys]

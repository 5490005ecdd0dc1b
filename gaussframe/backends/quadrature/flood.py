"""Evaluating only the nodes that matter, by spreading from some until the density dies away.

So the cost follows the posterior's volume and not its bounding box, and a tail or a curved ridge is
followed to its end, wherever that is.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import gaussframe as gf
from gaussframe.backends.quadrature.plan import Plan
from gaussframe.backends.quadrature.rules import Rule

# The length of the tail beyond a cell, in spans. Five sds out, a Gaussian's is a fifth.
TAIL_LENGTH = 0.3
# A wave advances by about this many spans, however close the nodes, and by at most this many nodes.
STRIDE, LONGEST_STRIDE = 0.7, 16


class Flood(NamedTuple):
    """The cells that were evaluated, in order; those that were spread from are ``live``.

    ``log_tail`` is the log of what the cells beyond may hold, weighted by its leverage.
    """

    cells: np.ndarray
    points: np.ndarray
    log_density: np.ndarray
    live: np.ndarray
    log_tail: float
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
    """Spread from the cells at ``modes`` and ``seeds``, to stakes ``depth`` below the highest.

    A cell's stake is the log of its density, times the volume it speaks for, times its leverage on
    the moments. Returns None if the allowance runs out.
    """
    orders, start = [rule.order for rule in plan.rules], problem.evaluations
    if max(orders) > allowance.nodes or np.prod(orders, dtype=float) > 2**62:  # a key is an int64
        return None
    shape, strides = plan.shape, dict(enumerate(map(_stride, plan.rules)))
    noise = {axis: strides[axis] for axis in problem.noise_axes}
    model = {axis: stride for axis, stride in strides.items() if axis not in noise}
    log_spans = [np.log(rule.spans) for rule in plan.rules]
    # The cell nearest to a mode may lie just over the edge of a region of zero density.
    around = _unseen_neighbours(plan.nearest(modes), model | noise, shape, np.array([-1]))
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
    live = stakes > top - depth
    # A cell on the rim speaks for the tail along one axis, and along the others only for itself.
    pairs = zip(plan.rules, cells[~live].T, strict=True)
    excess = np.array([np.log(rule.spans / rule.axis.weights)[at] for rule, at in pairs])
    tails = stakes[~live] - excess.sum(axis=0) + excess.max(axis=0) + np.log(TAIL_LENGTH)
    log_tail = np.logaddexp.reduce(tails, initial=-np.inf)
    return Flood(cells, points, log_density, live, log_tail, problem.evaluations - start)


def _stride(rule: Rule) -> int:
    closeness = np.median(rule.spans / rule.axis.weights)
    return int(np.clip(STRIDE * closeness, 1, LONGEST_STRIDE))


def _unseen_neighbours(
    cells: np.ndarray, strides: dict[int, int], shape: tuple[int, ...], seen: np.ndarray
) -> np.ndarray:
    """The keys of the cells within a stride of these, along each axis that has one."""
    keys, found = np.ravel_multi_index(tuple(cells.T), shape), [seen[:0]]
    for axis, stride in strides.items():
        for step in (*range(-stride, 0), *range(1, stride + 1)):
            inside = (cells[:, axis] >= -step) & (cells[:, axis] < shape[axis] - step)
            near = keys[inside] + step * math.prod(shape[axis + 1 :])
            found.append(near[seen.take(seen.searchsorted(near), mode="clip") != near])
    return np.unique(np.concatenate(found))

"""The loop: lay a grid over the modes, flood it, compare it with the last, and refine."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import numpy as np

import gaussframe as gf
from gaussframe.backends.quadrature.edges import Edge, Grain
from gaussframe.backends.quadrature.flood import Allowance, Flood, flood
from gaussframe.backends.quadrature.plan import Plan, first_plan
from gaussframe.backends.quadrature.refinement import Moments, hopeless, refine, survey

MOST_GRIDS = 30
# The first step, by the axes that a model sees. With few, nodes are cheap beside the search for
# modes, and close ones see more.
STEPS, STEP = {1: 0.25, 2: 0.6}, 0.8
# The same along the noise, by all the axes. Its nodes cost no evaluation, and a scale is skewed.
NOISE_STEPS = {1: 0.2, 2: 0.4, 3: 0.5}
# Points that also seed a grid, for mass that is at no mode: drawn from the prior for the first, and
# for the others from the last, stretched by this much.
SCOUTS, SCOUT_SPREAD = 64, 4.0
# The first grid is also seeded around each mode, out to this many times its width, so that most of
# it is one batch and a narrow gap does not stop it.
SEED_SPREAD = 1.6
# Moments that depend on nodes with less than exp(-this) of the mass do not exist.
ENDLESS_TAIL = 150
# An axis this rough resolves a smooth density, though it may be too coarse to interpolate.
RESOLVED = 2.0
# The rounding in a log evidence of 1, from the sums that make it.
ROUNDING = 4 * np.finfo(float).eps


def least_nodes(steps: Sequence[float]) -> float:
    """The nodes of one grid over a Gaussian: a ball, 5.2 sds in radius after the transform."""
    dim = len(steps)
    return np.pi ** (dim / 2) / math.gamma(dim / 2 + 1) * math.prod(5.2 / step for step in steps)


def model_axes(problem: "gf.Problem") -> list[int]:
    """The axes along which a move costs an evaluation."""
    if problem.collapsed:
        return []
    return [axis for axis in range(problem.dim) if axis not in problem.noise_axes]


def first_steps(problem: "gf.Problem") -> np.ndarray:
    """The step along each axis of the first grid."""
    dim, seen = (problem.collapsed or problem).dim, model_axes(problem)
    steps = np.full(dim, STEP if dim > 2 and not seen else NOISE_STEPS.get(dim, STEP))
    steps[seen] = STEPS.get(len(seen), STEP)
    return steps


def grids(
    whole: "gf.Problem", tolerance: float, rng: np.random.Generator, allowance: Allowance
) -> "Iterator[gf.Grid]":
    """Ever finer grids, each with its error, while the allowance lasts.

    The search for modes does not count against that, since any other backend would reuse it.
    """
    problem, steps = whole.collapsed or whole, first_steps(whole)
    modes = problem.modes(rng)
    centers, seeds = np.array([mode.center for mode in modes]), _seeds(modes, steps, rng)
    plan, moments = first_plan(problem, modes, steps), Moments.about(problem, modes[0])
    left = min(allowance.evaluations, problem.remaining)
    # A first grid is of no use without a second, which is larger.
    allowance = allowance._replace(evaluations=0.4 * left)
    depth = np.log(1 / tolerance) + 2
    grains: list[Grain] = []
    errors: list[float] = []
    sizes: list[float] = []
    for _ in range(MOST_GRIDS):
        found = flood(problem, plan, centers, seeds, depth, moments.log_leverage, allowance)
        if found is None:
            return
        grid = gf.Grid(
            [rule.axis for rule in plan.rules],
            found.log_density,
            cells=found.cells,
            center=plan.center,
            shear=plan.shear,
            linear=whole.linear if whole.collapsed else None,
            error=np.inf,
            tolerance=tolerance,
        )
        _require_moments(grid, found)
        last, moments = moments, Moments.of(grid, found.points)
        before, grains = grains, [Grain.of(grid, *each) for each in enumerate(plan.rules)]
        edges = _edges(grid, grains, before)
        at_edges = sum(edge.error for along in edges for edge in along)
        in_tail = np.exp(found.log_tail - moments.log_evidence)
        rounding = ROUNDING * (1 + abs(moments.log_evidence))
        errors.append(max(moments.distance(last), at_edges, in_tail, rounding))
        yield attrs.evolve(grid, log_evidence=moments.log_evidence, error=errors[-1])

        sizes.append(len(grid.cells) if grid.roughness.max() <= RESOLVED else np.inf)
        left -= found.evaluations
        room = min(allowance.nodes / len(grid.cells), left / max(found.evaluations, 1))
        if hopeless(errors, sizes, room, tolerance):
            return
        finer = refine(plan, grid, edges, errors)
        if not before and len(seen := model_axes(whole)) == 1:
            finer = survey(finer, grid, *seen)
        seeds = np.vstack([grid.z[found.live], _scouts(grid, rng)])
        if found.evaluations * _growth(whole, finer, grid, found, at_edges) > left:
            return
        depth += np.log(max(1.5, 4 * in_tail / tolerance))
        plan, allowance = finer, allowance._replace(evaluations=left)


def _seeds(modes: Sequence[Any], steps: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shape = round(least_nodes(list(steps))), len(steps)
    around = [m.center + SEED_SPREAD * rng.standard_normal(shape) @ m.factor.T for m in modes]
    return np.vstack([*around, rng.standard_normal((SCOUTS, len(steps)))])


def _scouts(grid: "gf.Grid", rng: np.random.Generator) -> np.ndarray:
    mean = grid.masses @ grid.z
    return mean + SCOUT_SPREAD * (rng.choice(grid.z, SCOUTS, p=grid.masses) - mean)


def _edges(grid: "gf.Grid", grains: list[Grain], before: list[Grain]) -> list[list[Edge]]:
    """Each axis's edges. They cannot be told from a smooth density that is not yet resolved."""
    return [
        list(grain.edges(before[k], grid.tolerance / 10))
        if before and grid.roughness[k] <= RESOLVED
        else []
        for k, grain in enumerate(grains)
    ]


def _growth(
    problem: "gf.Problem", finer: Plan, grid: "gf.Grid", found: Flood, at_edges: float
) -> float:
    """The evaluations still to come, at the least, as a multiple of the last grid's."""
    growth = 1.0
    for axis in model_axes(problem):
        live = np.unique(found.cells[found.live, axis])
        old, new = grid.axes[axis], finer.rules[axis].axis
        growth *= np.ptp(new.nodes.searchsorted(old.nodes[live])) / max(np.ptp(live), 1)
    # A very rough grid is too wrong for the next to agree with, so two more will be needed.
    return growth * (2.5 if grid.roughness.max() > 2 * RESOLVED or at_edges > 1e-2 else 1)


def _require_moments(grid: "gf.Grid", found: Flood) -> None:
    if not grid.masses.any():
        raise gf.ConvergenceError("the likelihood was zero at every node near its modes")
    if grid.log_masses[found.live].min() < grid.log_masses.max() - ENDLESS_TAIL:
        raise gf.ConvergenceError(
            "the posterior has a tail so heavy that its variance is infinite, or nearly; "
            "give that variable a prior with a lighter tail, or leave backend= out"
        )

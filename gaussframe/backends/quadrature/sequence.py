"""The loop: lay a grid over the modes, flood it, compare it with the last, and refine."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

import gaussframe as gf
from gaussframe.backends.quadrature.flood import Allowance, Flood, flood
from gaussframe.backends.quadrature.plan import Plan, first_plan
from gaussframe.backends.quadrature.refinement import Grain, Moments, refine

MOST_GRIDS, MOST_NODES = 30, 4_000_000
# When a sampler could take over: the nodes of a grid, and the evaluations of them all. Those of the
# search for modes do not count, since the sampler reuses it.
THRIFTY_NODES, THRIFTY_EVALUATIONS = 300_000, 5000
# Points across the whole prior that also seed the first grid, for mass that is at no mode.
SCOUTS = 64
# Moments that depend on nodes with less than exp(-this) of the mass do not exist.
ENDLESS_TAIL = 150
import os

V = os.environ.get("QV")


def first_step(dim: int) -> float:
    """In few dimensions, nodes are cheap beside the search for modes, and close ones see more."""
    return {1: 0.3, 2: 0.55}.get(dim, 0.75)


def least_nodes(dim: int) -> float:
    """The nodes of one grid over a Gaussian: a ball, 5.5 sds in radius after the transform."""
    return np.pi ** (dim / 2) / math.gamma(dim / 2 + 1) * (5.5 / first_step(dim)) ** dim


def grids(
    whole: "gf.Problem", tolerance: float, rng: np.random.Generator, thrifty: bool
) -> "Iterator[gf.Grid]":
    """Ever finer grids, while they can be afforded, each with its change from the last as error."""
    problem = whole.collapsed or whole
    modes = problem.modes(rng)
    centers, seeds = (
        np.array([mode.center for mode in modes]),
        rng.standard_normal((SCOUTS, problem.dim)),
    )
    plan, moments = (
        first_plan(problem, modes, first_step(problem.dim)),
        Moments.about(problem, modes[0]),
    )
    left = THRIFTY_EVALUATIONS if thrifty and problem is whole else problem.remaining
    # A first grid is of no use without a second, which is larger.
    allowance = Allowance(THRIFTY_NODES if thrifty else MOST_NODES, 0.4 * left if thrifty else left)
    depth = np.log(1 / tolerance) + problem.dim - 1
    grains: list = [None] * problem.dim
    errors: list[float] = []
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
            linear=None if problem is whole else whole.linear,
            error=np.inf,
            tolerance=tolerance,
        )
        _require_moments(grid, found)
        last, moments = moments, Moments.of(grid, found.points)
        grains = [Grain.of(grid, axis, grain) for axis, grain in enumerate(grains)]
        errors.append(max(moments.distance(last), sum(g.size for g in grains if g.is_edge)))
        if V:
            print(
                "  ",
                problem.evaluations,
                len(grid.cells),
                [type(r).__name__[0] + str(round(r.order)) for r in plan.rules],
                f"{moments.distance(last):.1e}",
                grid.roughness.round(2),
                [(f"{g.size:.0e}", bool(g.is_edge)) for g in grains],
            )
        yield attrs.evolve(grid, log_evidence=moments.log_evidence, error=errors[-1])

        finer, seeds = refine(plan, grid, grains, errors), grid.z[found.live]
        left -= found.evaluations
        if found.evaluations * _growth(problem, plan, finer, grid) > left:
            return
        # Each grid goes further into the tails, so that what the last cut off shows as a change.
        plan, depth, allowance = finer, depth + 0.7, allowance._replace(evaluations=left)


def _growth(problem: "gf.Problem", plan: Plan, finer: Plan, grid: "gf.Grid") -> float:
    """The evaluations still to come, at the least, as a multiple of the last grid's."""
    ratios = [new.order / old.order for old, new in zip(plan.rules, finer.rules, strict=True)]
    growth = np.prod(np.delete(np.clip(ratios, 1, 2), list(problem.noise_axes)))
    # A very rough grid is too wrong for the next to agree with, so two more will be needed.
    return growth * (2.5 if grid.roughness.max() > 3 else 1)


def _require_moments(grid: "gf.Grid", found: Flood) -> None:
    if not grid.masses.any():
        raise gf.ConvergenceError("the likelihood was zero at every node near its modes")
    if grid.log_masses[found.live].min() < grid.log_masses.max() - ENDLESS_TAIL:
        raise gf.ConvergenceError(
            "the posterior has a tail so heavy that its variance is infinite, or nearly; "
            "give that variable a prior with a lighter tail, or leave backend= out"
        )

"""What the backend takes, what it bids for, and what it reports."""

import numbers
from collections.abc import Iterator
from typing import Any, ClassVar

import attrs
import numpy as np

import gaussframe as gf
from gaussframe.backends.quadrature.sequence import grids, least_nodes

TOLERANCE = 1e-6
# Rounding keeps two grids from agreeing more closely than the first of these.
TOLERANCES = (1e-14, 1e-2)
# Chosen by auto and out of its allowance, it answers with this error, which no sampler would reach.
GOOD_ENOUGH = 1e-3
MOST_DIMENSIONS = 6
# The most numbers in the covariance factors of a linear model's mixture.
MOST_FACTORS = 5e8


class Quadrature:
    """Tensor rules over the nodes that matter, refined until the evidence and moments settle."""

    name = "quadrature"
    options: ClassVar = {"tolerance": None}

    def refuses(self, problem: "gf.Problem") -> str | None:
        target = problem.collapsed or problem
        if target.dim > MOST_DIMENSIONS:
            return f"it takes at most {MOST_DIMENSIONS} free dimensions, not {target.dim}"
        if problem.collapsed:
            if least_nodes(target.dim) * (problem.size - target.size) ** 2 > MOST_FACTORS:
                return f"{target.dim} unknown noise parameters are too many for so large a model"
            return None
        seen = problem.dim - len(problem.noise_axes)
        if seen > 3 and (needed := 2 * least_nodes(seen)) > problem.remaining:
            return (
                f"{seen} dimensions need at least {float(f'{needed:.1g}'):,.0f} evaluations, and "
                f"max_evaluations leaves {problem.remaining:,}"
            )
        return None

    def bid(self, problem: "gf.Problem") -> tuple[float, str] | None:
        if problem.collapsed and problem.collapsed.dim <= 4:
            return 70, "the model is linear, so only its noise needs a grid and the rest is exact"
        seen = problem.dim - len(problem.noise_axes)
        if not problem.collapsed and seen <= 2 and problem.dim <= 3:
            return 70, f"with {problem.dim} free parameters, a grid is cheap and samples nothing"
        return None

    def run(self, problem: "gf.Problem", settings: "gf.Settings") -> "Iterator[gf.Answer]":
        asked = settings.options["tolerance"]
        tolerance = TOLERANCE if asked is None else _checked(asked)
        if not problem.dim:
            yield _fixed(problem)
            return
        thrifty = settings.auto and asked is None
        errors = []
        for grid in grids(problem, tolerance, settings.rng, thrifty):
            errors.append(grid.error)
            yield _reported(grid)
        if not errors:
            raise gf.ConvergenceError(
                "the posterior is too thin and curved, or has too many modes, for a grid it can afford"
            )
        if thrifty and max(errors[-2:]) <= GOOD_ENOUGH:
            yield _reported(attrs.evolve(grid, error=max(errors[-2:]), tolerance=GOOD_ENOUGH))
        yield attrs.evolve(_reported(grid), doubt=_unsettled(grid, settings.auto))


def _reported(grid: "gf.Grid") -> "gf.Grid":
    note = f"On {len(grid.cells):,} nodes, the evidence and moments settled to {grid.error:.1g}."
    return attrs.evolve(grid, log_evidence_error=grid.error, note=note)


def _unsettled(grid: "gf.Grid", auto: bool) -> str:
    reached = f"had an error of {grid.error:.1g}" if grid.error < np.inf else "could not be checked"
    if grid.error <= grid.tolerance:
        reached = "was too coarse for quantiles"
    advice = (
        ". A thin curved ridge, a jump that lies along no axis or noise from a solver takes very "
        "many; raise tolerance or max_evaluations, or leave backend= out"
    )
    return f"the finest grid it could afford, of {len(grid.cells):,} nodes, {reached}{'' if auto else advice}"


def _checked(tolerance: Any) -> float:
    low, high = TOLERANCES
    if not isinstance(tolerance, numbers.Real):
        raise gf.WrongTypeError(f"tolerance must be a number, such as 1e-6; got {tolerance!r}")
    if not low <= float(tolerance) <= high:
        raise gf.InvalidValueError(f"tolerance must be from {low:g} to {high:g}; got {tolerance!r}")
    return float(tolerance)


def _fixed(problem: "gf.Problem") -> "gf.Exact":
    """With every variable fixed, the evidence is the likelihood at that one point."""
    point = problem.from_normal(np.empty((1, 0)))
    log_evidence = problem.log_likelihood(point)[0]
    if log_evidence == -np.inf:
        raise gf.ConvergenceError("every variable is fixed, and the likelihood is zero there")
    gaussian = gf.Gaussian.from_factor(problem.layout, point[0], np.empty((problem.size, 0)))
    return gf.Exact(gaussian, log_evidence=log_evidence, log_evidence_error=0.0)

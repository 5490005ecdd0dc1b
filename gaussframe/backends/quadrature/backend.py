"""What the backend takes, what it bids for, and what it reports."""

import numbers
from collections.abc import Iterator
from typing import Any, ClassVar

import attrs
import numpy as np

import gaussframe as gf
from gaussframe.backends.quadrature.flood import Allowance
from gaussframe.backends.quadrature.sequence import first_steps, grids, least_nodes, model_axes

TOLERANCE = 1e-6
# Rounding keeps two grids from agreeing more closely than the first of these.
TOLERANCES = (1e-14, 1e-2)
MOST_DIMENSIONS, MOST_NODES = 6, 4_000_000
# The most numbers in the covariance factors of a linear model's mixture: 1.6 GB.
MOST_FACTORS = 2e8
# When a sampler could take over, grids get what it would spend after the search for modes.
THRIFTY = Allowance(nodes=300_000, evaluations=4500)
# If that runs out, an error of this much is still accepted, since no sampler would reach it.
GOOD_ENOUGH = 1e-3


class Quadrature:
    """Tensor rules over the nodes that matter, refined until the evidence and moments settle."""

    name = "quadrature"
    options: ClassVar = {"tolerance": None}

    def refuses(self, problem: "gf.Problem") -> str | None:
        dim = (problem.collapsed or problem).dim
        if dim > MOST_DIMENSIONS:
            return f"it takes at most {MOST_DIMENSIONS} free dimensions, not {dim}"
        steps, seen = first_steps(problem), model_axes(problem)
        # It takes two grids to know the error of one, and the second is larger.
        if 2 * least_nodes(list(steps)) > _most_nodes(problem):
            return f"a grid over {dim} noise parameters is too large for so many coefficients"
        if len(seen) > 3 and (needed := 3 * least_nodes(list(steps[seen]))) > problem.remaining:
            return (
                f"{len(seen)} dimensions need at least {float(f'{needed:.3g}'):,.0f} evaluations, "
                f"and max_evaluations leaves {problem.remaining:,}"
            )
        return None

    def bid(self, problem: "gf.Problem") -> tuple[float, str] | None:
        if problem.collapsed and problem.linear:
            if problem.collapsed.dim > (4 if problem.linear.cheap else 3):
                return None
            return 70, "the model is linear, so only its noise needs a grid and the rest is exact"
        if len(model_axes(problem)) <= 2 and problem.dim <= 3:
            return 70, f"at dimension {problem.dim}, a grid is cheap and samples nothing"
        return None

    def run(self, problem: "gf.Problem", settings: "gf.Settings") -> "Iterator[gf.Answer]":
        asked = settings.options["tolerance"]
        tolerance = TOLERANCE if asked is None else _checked(asked)
        if not problem.dim:
            yield _fixed(problem)
            return
        thrifty = settings.auto and asked is None
        nodes, evaluations = THRIFTY if thrifty else (MOST_NODES, np.inf)
        allowance = Allowance(
            min(nodes, _most_nodes(problem)), np.inf if problem.collapsed else evaluations
        )
        errors = []
        for grid in grids(problem, tolerance, settings.rng, allowance):
            errors.append(grid.error)
            yield _reported(grid)
        if not errors:
            raise gf.ConvergenceError(
                "the posterior needs a finer grid than it could afford"
                + ("" if settings.auto else "; raise max_evaluations, or leave backend= out")
            )
        if thrifty and max(errors[-2:]) <= GOOD_ENOUGH:
            yield _reported(attrs.evolve(grid, error=max(errors[-2:]), tolerance=GOOD_ENOUGH))
        yield attrs.evolve(_reported(grid), doubt=_unsettled(grid, settings.auto))


def _most_nodes(problem: "gf.Problem") -> float:
    """The most nodes that memory allows: each of a linear model's holds a covariance factor."""
    gaussian = problem.size - problem.collapsed.size if problem.collapsed else 1
    return min(MOST_NODES, MOST_FACTORS / gaussian**2)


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
    return f"its last grid, of {len(grid.cells):,} nodes, {reached}{'' if auto else advice}"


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

"""Judging a grid against the one before, and choosing the next."""

from typing import Any, NamedTuple

import attrs
import numpy as np

import gaussframe as gf
from gaussframe.backends.quadrature.edges import MOST_EDGES, Edge
from gaussframe.backends.quadrature.plan import Plan
from gaussframe.backends.quadrature.rules import Focus, Jacobi, Rule

# Every axis is refined at least this much, so that comparing two grids tests them all.
LEAST_FACTOR, MOST_FACTOR = 1.15, 2.0
# A survey's nodes are this many sds apart, out to about this many: none holds over 2% of the mass.
SURVEY_STEP, SURVEY_REACH = 0.04, 2.0
# A trend is taken over this growth in nodes, and is allowed to steepen by this factor.
TREND, OPTIMISM = 6, 1.3
# Each grid places an edge this many times more closely, down to a width that rounding allows.
ZOOM, NARROWEST = 12, 1e-11


class Moments(NamedTuple):
    """What must settle. Fixed elements have a ``scale`` of infinity."""

    log_evidence: float
    mean: np.ndarray
    scale: np.ndarray
    corr: np.ndarray

    @classmethod
    def of(cls, grid: "gf.Grid", points: np.ndarray) -> "Moments":
        kept, heaviest = grid.masses > 0, grid.masses.argmax()
        masses, deviations = grid.masses[kept], points[kept] - points[heaviest]
        shift = masses @ deviations
        deviations = np.sqrt(masses)[:, None] * (deviations - shift)
        scale = np.hypot.reduce(deviations)
        scale[scale == 0] = np.inf
        deviations /= scale
        log_evidence = grid.log_masses[heaviest] - np.log(grid.masses[heaviest])
        return cls(log_evidence, points[heaviest] + shift, scale, deviations.T @ deviations)

    @classmethod
    def about(cls, problem: "gf.Problem", mode: Any) -> "Moments":
        """A first guess at the mean and scale, from one mode."""
        points = problem.from_normal(mode.center + np.pad(mode.factor.T, [(1, 0), (0, 0)]))
        scale = np.hypot.reduce(points - points[0])
        return cls(np.inf, points[0], np.where(scale > 0, scale, np.inf), np.zeros(()))

    def distance(self, other: "Moments") -> float:
        """The largest change in the log evidence, a mean (in sds), a log sd or a correlation."""
        moving = np.isfinite(self.scale) | np.isfinite(other.scale)
        changes = (
            self.log_evidence - other.log_evidence,
            (self.mean - other.mean) / self.scale,
            np.log(self.scale[moving]) - np.log(other.scale[moving]),
            self.corr - other.corr,
        )
        return max(np.max(np.abs(change), initial=0) for change in changes)

    def log_leverage(self, points: np.ndarray) -> np.ndarray:
        """The log of how much more a point counts in a variance than in the evidence."""
        with np.errstate(over="ignore"):
            scores = (np.abs(points - self.mean) / self.scale).max(axis=1)
        return 2 * np.log(np.hypot(1, np.minimum(scores, 1e300)))


def refine(plan: Plan, grid: "gf.Grid", edges: list[list[Edge]], errors: list[float]) -> Plan:
    """The next plan, given each axis's edges and the errors of the grids so far."""
    # Roughness falls with the fourth power of the step.
    factors = np.clip((grid.roughness / 0.8) ** 0.25, LEAST_FACTOR, MOST_FACTOR)
    slow = len(errors) > 2 and errors[-1] > max(grid.tolerance, errors[-2] / 10)
    if grid.tolerance < errors[-1] < np.inf and not any(edges):
        # Geometric convergence gains digits in proportion to the order.
        needed = np.log(grid.tolerance / 10) / np.log(min(errors[-1], 0.1)) / LEAST_FACTOR
        shares = grid.roughness / grid.roughness.max()
        needed = np.clip(needed, 1.6 if slow else 1.25, MOST_FACTOR)
        factors = np.maximum(factors, needed ** np.sqrt(shares))
    rules = (_refined(*each, slow) for each in zip(plan.rules, factors, edges, strict=True))
    return attrs.evolve(plan, rules=tuple(rules))


def _refined(rule: Rule, factor: float, edges: list[Edge], slow: bool) -> Rule:
    if isinstance(rule, Jacobi):
        finer = rule.refined(factor)
        return rule.fallback if slow or edges or finer.order > rule.most else finer
    if len(edges) + len(rule.edges) / 2 >= MOST_EDGES:  # too many to close in on one by one
        return rule.refined(MOST_FACTOR)
    for center, spacing, _ in edges:
        if spacing > NARROWEST * abs(center):
            rule, factor = rule.focused(Focus(center, spacing / ZOOM / rule.step, spacing)), 1.0
    return rule.refined(factor)


def hopeless(errors: list[float], sizes: list[float], room: float, tolerance: float) -> bool:
    """Whether a grid ``room`` times the last in size would still miss the tolerance by the trend.

    Only grids that resolve the density count, since before that errors follow no trend: the
    others have a size of infinity.
    """
    earlier = [
        error for error, size in zip(errors, sizes, strict=True) if size * TREND <= sizes[-1]
    ]
    # An error lags a grid behind, so it takes four to see whether closing in on an edge pays.
    if len(earlier) < 2 or np.isfinite(sizes).sum() < 4 or errors[-1] < errors[-2] / 4:
        return False
    power = np.log(min(earlier) / min(errors)) / np.log(TREND)
    return bool(np.log(min(errors) / tolerance) > OPTIMISM * power * np.log(max(room, 1)))


def survey(plan: Plan, grid: "gf.Grid", axis: int) -> Plan:
    """The plan with close nodes all along one axis, to see what lies between the grid's."""
    nodes = grid.axes[axis].nodes[grid.cells[:, axis]]
    mean = float(grid.masses @ nodes)
    std = float(max(np.sqrt(grid.masses @ (nodes - mean) ** 2), grid.axes[axis].weights.min()))
    rules = list(plan.rules)
    rules[axis] = rules[axis].surveying(Focus(mean, SURVEY_STEP * std, SURVEY_REACH * std))
    return attrs.evolve(plan, rules=tuple(rules))

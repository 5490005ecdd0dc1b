"""Judging a grid against the one before, and choosing the next."""

from typing import Any, NamedTuple

import attrs
import numpy as np

import gaussframe as gf
from gaussframe.backends.quadrature.plan import Plan
from gaussframe.backends.quadrature.rules import Focus, Jacobi, Rule

# Every axis is refined at least this much, so that comparing two grids tests them all.
LEAST_FACTOR, MOST_FACTOR = 1.15, 2.0
# The most nodes of a Gauss-Jacobi rule; a likelihood that needs more is not like a polynomial.
MOST_ORDER = 100
# A difference of this order passes only what alternates from node to node.
HIGH_ORDER = 32
# Each grid places an edge this many times more closely, down to a width that rounding allows.
ZOOM, NARROWEST = 12, 1e-12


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
        scale = np.linalg.norm(deviations, axis=0)
        scale[scale == 0] = np.inf
        deviations /= scale
        log_evidence = grid.log_masses[heaviest] - np.log(grid.masses[heaviest])
        return cls(log_evidence, points[heaviest] + shift, scale, deviations.T @ deviations)

    @classmethod
    def about(cls, problem: "gf.Problem", mode: Any) -> "Moments":
        """A first guess at the mean and scale, from one mode."""
        points = problem.from_normal(mode.center + np.pad(mode.factor.T, [(1, 0), (0, 0)]))
        scale = np.linalg.norm(points - points[0], axis=0)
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


class Grain(NamedTuple):
    """The mass that alternates from node to node along an axis, and where it does so most.

    Under a smooth density it falls fast, with the order of the difference and with the spacing. At
    an edge (a jump or a kink) it does neither, and it bounds the error there, however closely two
    grids happen to agree.
    """

    size: float
    is_edge: bool
    where: Focus
    axis: "gf.Axis"

    @classmethod
    def of(cls, grid: "gf.Grid", k: int, last: "Grain | None") -> "Grain":
        axis, half = grid.axes[k], HIGH_ORDER // 2
        masses = np.bincount(grid.cells[:, k], grid.masses, len(axis.nodes))
        lower = np.diff(np.pad(masses, HIGH_ORDER), half) / 2**half
        higher = np.abs(np.diff(lower, half)) / 2**half
        # The lobes about an edge are even, so their centroid places it within a node.
        near = higher.argmax() + np.arange(-5, 6)
        place = np.average(near, weights=higher.take(near, mode="clip") ** 2 + 1e-300) - half
        center = np.interp(place, np.arange(len(masses)), axis.nodes)
        size, spacing, is_edge = higher.sum(), _spacing(axis, center), False
        if last and not last.axis.on_prior and grid.roughness[k] <= 1:
            slow_with_spacing = size > last.size * (spacing / _spacing(last.axis, center)) ** 3
            is_edge = slow_with_spacing and size > np.abs(lower).sum() / 2
        return cls(size, is_edge, Focus(center, spacing / ZOOM, spacing), axis)


def _spacing(axis: "gf.Axis", where: float) -> float:
    return np.interp(where, axis.nodes, axis.weights)


def refine(plan: Plan, grid: "gf.Grid", grains: list[Grain], errors: list[float]) -> Plan:
    """The next plan, given the errors of the grids so far."""
    # Roughness falls with the fourth power of the step.
    factors = np.clip((grid.roughness / 0.8) ** 0.25, LEAST_FACTOR, MOST_FACTOR)
    edges = [grain.is_edge and grain.size > grid.tolerance / 2 for grain in grains]
    slow = len(errors) > 2 and errors[-1] > max(grid.tolerance, errors[-2] / 10)
    if grid.tolerance < errors[-1] < np.inf and not any(edges):
        # Geometric convergence gains digits in proportion to the order.
        needed = np.log(grid.tolerance / 10) / np.log(min(errors[-1], 0.1)) / LEAST_FACTOR
        shares = grid.roughness / grid.roughness.max()
        needed = np.clip(needed, 1.6 if slow else 1.25, MOST_FACTOR)
        factors = np.maximum(factors, needed ** np.sqrt(shares))
    rules = [
        _refined(rule, factor, grain.where if edge else None, slow)
        for rule, factor, grain, edge in zip(plan.rules, factors, grains, edges, strict=True)
    ]
    return attrs.evolve(plan, rules=tuple(rules))


def _refined(rule: Rule, factor: float, edge: Focus | None, slow: bool) -> Rule:
    if isinstance(rule, Jacobi):
        finer = rule.refined(factor)
        return rule.fallback if slow or finer.order > MOST_ORDER else finer
    if edge and edge.width > NARROWEST * abs(edge.center):
        return rule.focused(edge._replace(width=edge.width / rule.step)).refined(1.0)
    return rule.refined(factor)

"""Where a grid goes: its directions and its first rules, from the posterior's modes."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from scipy import special

import gaussframe as gf
from gaussframe.backends.quadrature.rules import Focus, Jacobi, Rule, Trapezoid

# Nodes are evenly spaced within this many standard deviations of a mode.
REACH = 5.0
# The axes run this far past the modes, in z: the prior's tail beyond underflows.
MARGIN = 40.0
# Axes are sheared along a mode only if that saves this factor of the nodes.
WORTH_SHEARING = 1.5
# Orders of a Gauss-Jacobi rule, at a step of 1: the least that is trusted, since a flat top says
# little of the sides; the most that it starts at; and the most that it is raised to.
LEAST_ORDER, BROAD_ORDER, MOST_ORDER = 10, 30, 55
# From four dimensions on, each further node along an axis costs too many.
LEAST_ORDER_OF_MANY = 7
# The rule that takes over from it starts at this step or less, since the density has proved hard.
FALLBACK_STEP = 0.4
# Beta priors with a shape outside this range crowd into too few of that rule's intervals.
JACOBI_SHAPES = (0.5, 20)


@attrs.frozen(eq=False)
class Plan:
    """A rule for each coordinate t, where ``z = center + shear @ t``."""

    rules: tuple[Rule, ...]
    center: np.ndarray
    shear: np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(rule.axis.nodes) for rule in self.rules)

    def z(self, cells: np.ndarray) -> np.ndarray:
        # Summed term by term, nodes that differ only in noise agree to the bit in all else.
        z = np.tile(self.center, (len(cells), 1))
        for rule, indices, direction in zip(self.rules, cells.T, self.shear.T, strict=True):
            z += rule.axis.nodes[indices, None] * direction
        return z

    def nearest(self, z: np.ndarray) -> np.ndarray:
        """The cell nearest to each point."""
        coordinates = np.linalg.solve(self.shear, (z - self.center).T)
        middles = ((rule.axis.nodes[1:] + rule.axis.nodes[:-1]) / 2 for rule in self.rules)
        return np.column_stack(
            [m.searchsorted(t) for m, t in zip(middles, coordinates, strict=True)]
        )


def first_plan(problem: "gf.Problem", modes: Sequence[Any], steps: np.ndarray) -> Plan:
    """A grid that resolves every mode, with this step along each axis."""
    upright = np.eye(problem.dim)
    shear = _shear(modes[0].factor, problem.noise_axes)
    if _waste(modes, upright) < WORTH_SHEARING * _waste(modes, shear):
        shear = upright
    # Coordinates are small near the main mode, so keep their digits however narrow it is.
    center, inverse = modes[0].center.copy(), np.linalg.inv(shear)
    foci = [_foci(mode, center, inverse) for mode in modes]
    rules: list[Rule] = []
    for axis, (shapes, step) in enumerate(zip(_beta_shapes(problem.prior), steps, strict=True)):
        own = [row[axis] for row in foci]
        rule: Rule = Trapezoid(_distinct(own), MARGIN * np.abs(inverse[axis]).sum(), step)
        if shapes and shear is upright:
            own = [focus._replace(center=focus.center + center[axis]) for focus in own]
            if (order := max(_jacobi_order(focus, *shapes) for focus in own)) <= BROAD_ORDER:
                fallback = Trapezoid(_distinct(own), MARGIN, min(step, FALLBACK_STEP))
                least = LEAST_ORDER if problem.dim < 4 else LEAST_ORDER_OF_MANY
                first, most = round(max(order, least) / step), round(MOST_ORDER / step)
                rule = Jacobi(*shapes, first, most, fallback)
                center[axis] = 0
        rules.append(rule)
    return Plan(tuple(rules), center, shear)


def _shear(factor: np.ndarray, noise_axes: Sequence[int]) -> np.ndarray:
    """Directions in which a mode is uncorrelated. Those of the noise move nothing else."""
    order = np.argsort(np.isin(np.arange(len(factor)), noise_axes), kind="stable")
    lower = np.transpose(np.linalg.qr(factor[order].T, mode="r"))
    shear = np.empty_like(lower)
    shear[np.ix_(order, order)] = lower / lower.diagonal()
    return shear


def _widths(factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A mode's standard deviation along each axis: with the others held, and with them free."""
    return 1 / np.linalg.norm(np.linalg.inv(factor), axis=0), np.linalg.norm(factor, axis=1)


def _waste(modes: Sequence[Any], shear: np.ndarray) -> float:
    """The nodes that the modes need, relative to one that lies along the axes."""
    factors = [np.linalg.solve(shear, mode.factor) for mode in modes]
    return sum(abs(np.linalg.det(factor / _widths(factor)[0][:, None])) for factor in factors)


def _foci(mode: Any, center: np.ndarray, inverse: np.ndarray) -> list[Focus]:
    held, free = _widths(inverse @ mode.factor)
    return list(map(Focus, inverse @ (mode.center - center), held, REACH * free))


def _distinct(foci: Sequence[Focus]) -> tuple[Focus, ...]:
    """The foci, each asking only for the nodes that narrower ones do not give it."""
    kept: list[Focus] = []
    for focus in sorted(foci, key=lambda focus: focus.width):
        around = focus.center + np.array([-0.5, 0, 0.5]) * focus.reach
        given = sum((other.density(around) for other in kept), np.zeros(3)) / focus.density(around)
        if (lacking := 1 - given.min()) > 0.2:
            kept.append(focus._replace(width=focus.width / lacking))
    return tuple(kept)


def _beta_shapes(prior: Any) -> list[tuple[float, float] | None]:
    """For each axis of z, the shapes of its prior if that is a beta or uniform distribution."""
    shapes: list[tuple[float, float] | None] = [None] * prior.dim
    for block, (axes, _) in zip(prior.blocks, prior.spans, strict=True):
        if getattr(block, "family", None) in ("uniform", "beta"):
            a, b = (block.parameters.get(name, np.ones(block.dim)) for name in "ab")
            low, high = JACOBI_SHAPES
            shapes[axes] = [
                s if low <= min(s) <= max(s) <= high else None for s in zip(a, b, strict=True)
            ]
    return shapes


def _jacobi_order(focus: Focus, a: float, b: float) -> float:
    """The order at which Gauss-Jacobi nodes, evenly spaced in angle, are one width apart."""
    z = focus.center + np.array([-0.5, 0.5]) * focus.width
    angles = 2 * np.arcsin(np.sqrt(special.betaincinv(a, b, special.ndtr(z))))
    return np.pi / max(angles[1] - angles[0], 1e-9)

"""Finding the jumps and kinks in a grid's density, which no smooth rule integrates well.

They show as grain: mass that alternates from node to node. Under a smooth density the grain falls
fast, both with the order of the difference that measures it and with the spacing. At an edge it
does neither, and it bounds the error there, however closely two grids happen to agree.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import gaussframe as gf
from gaussframe.backends.quadrature.rules import Jacobi, Rule

# A difference of this order passes only what alternates from node to node.
HIGH_ORDER = 32
# It spreads an edge over this many nodes on each side.
LOBES = 8
# The most edges that are taken from one axis of one grid.
MOST_EDGES = 16
# From half of a rule's degrees to three quarters, the polynomials in a kink shrink only to 4/9.
SLOW_DECAY = 0.25


class Edge(NamedTuple):
    """Where an edge lies, the nodes' spacing there, and a bound on the error that it causes."""

    center: float
    spacing: float
    error: float


class Grain(NamedTuple):
    """The mass at each node of a rule, and its absolute differences of high order and of half."""

    rule: Rule
    masses: np.ndarray
    higher: np.ndarray
    lower: np.ndarray

    @classmethod
    def of(cls, grid: "gf.Grid", axis: int, rule: Rule) -> "Grain":
        masses, half = (
            np.bincount(grid.cells[:, axis], grid.masses, len(rule.axis.nodes)),
            HIGH_ORDER // 2,
        )
        lower, higher = (
            np.abs(np.diff(np.pad(masses, order // 2), order)) / 2**order
            for order in (half, HIGH_ORDER)
        )
        return cls(rule, masses, higher, lower)

    def edges(self, last: "Grain", least: float) -> Iterator[Edge]:
        """The edges whose error is above ``least``, given the same axis of the grid before."""
        if isinstance(self.rule, Jacobi):
            # Its nodes cannot move, so where the edge lies does not matter.
            middle, top = map(np.max, np.array_split(self.rule.spectrum(self.masses), 4)[2:])
            if top > max(least, SLOW_DECAY * middle):
                yield Edge(0.0, np.inf, top)
            return
        if isinstance(last.rule, Jacobi):
            return
        nodes, unexplained = self.rule.axis.nodes, self.higher.copy()
        for _ in range(MOST_EDGES):
            near = _around(unexplained.argmax())
            if (size := unexplained[near].sum()) <= least:
                return
            # The lobes about an edge are even, so their centroid places it within a node.
            place = np.average(np.arange(len(nodes))[near], weights=unexplained[near] ** 2)
            center = np.interp(place, np.arange(len(nodes)), nodes)
            before = last.higher[_around(last.rule.axis.nodes.searchsorted(center))].sum()
            shrinking = self._spacing(center) / last._spacing(center)
            if size > max(self.lower[near].sum() / 2, before * min(shrinking, 1) ** 3):
                yield Edge(center, self._spacing(center), size)
            unexplained[near] = 0

    def _spacing(self, where: float) -> float:
        return np.interp(where, self.rule.axis.nodes, self.rule.axis.weights)


def _around(node: int | np.intp) -> slice:
    return slice(max(node - LOBES, 0), node + LOBES + 1)

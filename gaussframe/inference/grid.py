"""The answer of a quadrature rule: the posterior's density at the nodes of a tensor grid."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.empirical import Empirical
from gaussframe.distributions.grids import cells as sparse
from gaussframe.distributions.grids.chart import Chart
from gaussframe.distributions.grids.density import GridDensity
from gaussframe.distributions.grids.mixture import GaussianMixture
from gaussframe.distributions.prior import Prior
from gaussframe.errors import PluginError
from gaussframe.inference.answers import Answer, Verdict, floats
from gaussframe.inference.linear import LinearForm
from gaussframe.variables import Array, Indices, require_memory

# At this roughness, probabilities err by about 1e-4 and quantiles by about 1e-3 sd.
MOST_ROUGHNESS = 0.15
# Quantiles are kept accurate as far out as this.
FURTHEST_TAIL = 0.01
# An axis whose end node holds more than this share of the mass stops short of the tail.
MOST_AT_END = 1e-4
# The fewest nodes that a cubic spline and a fourth difference can be taken on.
LEAST_NODES = 5


@attrs.frozen(eq=False)
class Axis:
    """A rule for integrating along one axis of a :class:`Grid`.

    ``nodes`` increase, and ``weights`` are the lengths that they stand for: by default, those of
    the trapezoid rule. ``on_prior`` says that the rule is for a bounded variable with the prior as
    its weight function, and has a node at each bound. Such an axis cannot be shifted or sheared.
    """

    nodes: Array = attrs.field(converter=floats)
    weights: Array = attrs.field(converter=floats)
    on_prior: bool = False

    @nodes.validator
    def _increase(self, _: Any, nodes: Array) -> None:
        if nodes.ndim != 1 or len(nodes) < LEAST_NODES or not (np.diff(nodes) > 0).all():
            raise PluginError(f"an axis needs {LEAST_NODES} or more nodes, in increasing order")
        if self.weights.shape != nodes.shape or not (self.weights > 0).all():
            raise PluginError("an axis needs one positive weight for each node")

    @weights.default
    def _trapezoid(self) -> Array:
        return np.gradient(self.nodes.ravel()) if self.nodes.size > 1 else self.nodes


def _as_axes(axes: Iterable[Any]) -> tuple[Axis, ...]:
    return tuple(axis if isinstance(axis, Axis) else Axis(axis) for axis in axes)


@attrs.frozen(slots=False, eq=False)
class Grid(Answer):
    """``problem.log_density`` on the tensor grid of ``axes``, each an :class:`Axis` or its nodes.

    ``log_density`` has a dimension for each axis. Or it is flat, with the nodes' indices as the
    rows of ``cells`` in lexicographic order, and the nodes left out hold no mass. A node lies
    at ``z = center + shear @ coordinates``; by default its coordinates are z.

    A grid passes if the backend's estimate of its ``error`` is within ``tolerance``, and it is fine
    enough for quantiles and probabilities. With ``linear=problem.linear`` it is a grid of
    ``problem.collapsed``, and the other variables are Gaussian at each node.
    """

    axes: tuple[Axis, ...] = attrs.field(converter=_as_axes)
    log_density: Array = attrs.field(converter=floats)
    error: float = attrs.field(kw_only=True)
    tolerance: float = attrs.field(kw_only=True, default=1e-6)
    cells: Indices = attrs.field(kw_only=True, converter=np.array)
    center: Array = attrs.field(kw_only=True, converter=floats)
    shear: Array = attrs.field(kw_only=True, converter=floats)
    linear: LinearForm | None = attrs.field(kw_only=True, default=None)

    @cells.default
    def _all_cells(self) -> Indices:
        shape = tuple(len(axis.nodes) for axis in self.axes)
        if self.log_density.shape not in (shape, (np.prod(shape),)):
            raise PluginError(
                f"the grid's log_density must have shape {shape}; got {self.log_density.shape}"
            )
        return np.argwhere(np.ones(shape, bool))

    @center.default
    def _origin(self) -> Array:
        return np.zeros(len(self.axes))

    @shear.default
    def _identity(self) -> Array:
        return np.eye(len(self.axes))

    @cached_property
    def log_masses(self) -> Array:
        """The log of each node's part of the evidence."""
        logs = self.log_density.ravel() + np.linalg.slogdet(self.shear)[1]
        if self.cells.shape != (len(logs), len(self.axes)) or not (logs < np.inf).all():
            raise PluginError("the grid must give one log density, not NaN or +inf, for each cell")
        for axis, indices in zip(self.axes, self.cells.T, strict=True):
            logs += np.log(axis.weights)[indices]
        return logs

    @cached_property
    def masses(self) -> Array:
        """Each node's share of the posterior; all 0 if no node has any."""
        if (top := self.log_masses.max()) == -np.inf:
            return np.zeros(len(self.cells))
        masses = np.exp(self.log_masses - top)
        return masses / masses.sum()

    @cached_property
    def z(self) -> Array:
        """Where each node lies."""
        pairs = zip(self.axes, self.cells.T, strict=True)
        return self.center + np.column_stack([a.nodes[at] for a, at in pairs]) @ self.shear.T

    @cached_property
    def roughness(self) -> Array:
        """Along each axis, the sum of the masses' absolute fourth differences, over its limit.

        At 1 or less, the grid is fine enough to interpolate. Nodes in a tail count for more, since
        the same error in mass moves a quantile further there.
        """
        totals, tails = [], np.ones(len(self.cells))
        for indices in self.cells.T:
            marginal = np.bincount(indices, self.masses)
            below = marginal.cumsum() - marginal / 2
            tails = np.minimum(tails, 2 * np.minimum(below, 1 - below)[indices])
        emphasis = 1 / np.maximum(tails, 2 * FURTHEST_TAIL)
        for k, (axis, indices) in enumerate(zip(self.axes, self.cells.T, strict=True)):
            before, after = sparse.neighbours(self.cells, k)
            differences = np.append(self.masses, 0.0)
            for _ in range(2):
                beside = differences[before] + differences[after]
                differences[:-1] = beside / 4 - differences[:-1] / 2
            inner = (indices >= 2) & (indices < len(axis.nodes) - 2)
            totals.append(np.abs(differences[:-1][inner]) @ emphasis[inner])
        return np.array(totals) / MOST_ROUGHNESS

    def judge(self, prior: Prior, ess: float) -> Verdict:
        dim = self._prior(prior).dim
        if len(self.axes) != dim or self.shear.shape != (dim, dim):
            raise PluginError(f"the grid must have {dim} axes, one for each dimension of z")
        if not sparse.in_order(self.cells, [len(axis.nodes) for axis in self.axes]):
            raise PluginError("the grid's cells must be rows of indices, in lexicographic order")
        return Verdict(np.inf, self._fault())

    def _fault(self) -> str | None:
        if not self.masses.any():
            return "no node of its grid had any mass"
        if not self.error <= self.tolerance:
            return f"its error was {self.error:.1g}, above the tolerance of {self.tolerance:.1g}"
        if self.roughness.max() > 1:
            return "its grid was too coarse for quantiles and probabilities"
        for axis, indices in zip(self.axes, self.cells.T, strict=True):
            at_end = (indices == 0) | (indices == len(axis.nodes) - 1)
            if not axis.on_prior and self.masses[at_end].sum() > MOST_AT_END:
                return "its grid ended before the posterior's tail did"
        return None

    def _prior(self, prior: Prior) -> Prior:
        """The prior of the variables on the grid."""
        return self.linear.noise_prior or prior if self.linear else prior

    def distribution(self, prior: Prior) -> Distribution | None:
        kept = self.masses > 0
        if not kept.any():
            return None
        own = self._prior(prior)
        nodes = Empirical(own.layout, own.from_normal(self.z[kept]), self.masses[kept])
        density = self._density(own, nodes, kept)
        if self.linear is None:
            return density
        size = self.linear.prior.layout.size
        require_memory(2 * len(nodes.points) * size**2, f"a mixture over {size:,} coefficients")
        return GaussianMixture(
            prior.layout,
            density,
            self.linear.noise_columns,
            self.linear.columns,
            nodes.weights,
            *self.linear.moments(nodes.points),
            nodes.points,
        )

    def _density(self, prior: Prior, nodes: Empirical, kept: "np.ndarray") -> GridDensity:
        cells, log_heights = self.cells[kept], self.log_density.ravel()[kept]
        windows, reaches = [], []
        for axis, indices in zip(self.axes, cells.T, strict=True):
            # A bump reaches two nodes each way, and a spline's ends disturb one more.
            start = max(0, indices.min() - 3)
            windows.append(axis.nodes[start : indices.max() + 4])
            low, high = (axis.nodes.take(indices + step, mode="clip") for step in (-3, 3))
            reaches.append(np.maximum(high - axis.nodes[indices], axis.nodes[indices] - low))
            if axis.on_prior:
                log_heights = log_heights + axis.nodes[indices] ** 2 / 2
            indices -= start
        reach = np.column_stack(reaches) @ np.abs(self.shear.T)
        z = self.z[kept]
        extremes = [(z - reach).min(axis=0), (z + reach).max(axis=0)]
        return GridDensity(
            prior.layout,
            Chart.of(prior, self.center, self.shear, np.vstack([z, extremes])),
            tuple(windows),
            tuple(axis.on_prior for axis in self.axes),
            cells,
            np.exp(log_heights - log_heights.max()),
            nodes._means(),
            np.asarray(np.linalg.qr(nodes._deviations(), mode="r")),
        )

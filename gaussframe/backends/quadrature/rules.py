"""Rules for integrating along one axis. A ``step`` is the nodes' spacing in posterior widths."""

from functools import cached_property
from typing import NamedTuple

import attrs
import numpy as np
from scipy import special

import gaussframe as gf

# A model is not run on a bound itself, but this share of the range inside it.
INSET = 1e-12
# The most nodes that a survey asks of a Gauss-Jacobi rule, whose roots take quadratic time.
LARGEST_ORDER = 500
GOLDEN = (5**0.5 - 1) / 2


class Focus(NamedTuple):
    """A call for nodes one ``width`` apart within ``reach`` of ``center``, and fewer beyond."""

    center: float
    width: float
    reach: float

    def density(self, t: np.ndarray | float) -> np.ndarray:
        return 1 / (self.width * np.hypot(1, (t - self.center) / self.reach))

    def nodes_up_to(self, t: np.ndarray) -> np.ndarray:
        """The integral of the density."""
        return self.reach / self.width * np.arcsinh((t - self.center) / self.reach)


@attrs.frozen(slots=False)
class Trapezoid:
    """The trapezoid rule, after a transform that spaces the nodes as the foci ask.

    It converges geometrically on a smooth density (Trefethen and Weideman 2014), and the sinh
    transform makes short work of long tails. ``modes`` are foci that resolve the posterior's peaks,
    and ``edges`` those that close in on a jump or a kink. Nodes run ``margin`` beyond them all.
    """

    modes: tuple[Focus, ...]
    margin: float
    step: float
    edges: tuple[Focus, ...] = ()
    phase: float = 0.3

    def refined(self, factor: float) -> "Trapezoid":
        """A finer rule, whose nodes fall between these."""
        return attrs.evolve(self, step=self.step / factor, phase=(self.phase + GOLDEN) % 1)

    def focused(self, edge: Focus) -> "Trapezoid":
        """With this edge, in place of any earlier estimate of it."""
        others = (old for old in self.edges if abs(old.center - edge.center) > 2 * old.reach)
        return attrs.evolve(self, edges=(*others, edge))

    def surveying(self, focus: Focus) -> "Trapezoid":
        """With the nodes that this focus calls for at a step of 1."""
        extra = focus._replace(width=focus.width / self.step)
        return attrs.evolve(self, modes=(*self.modes, extra))

    @property
    def order(self) -> float:
        return np.ptp(self._count(self._ends)) / self.step

    @cached_property
    def axis(self) -> "gf.Axis":
        low, high = self._count(self._ends) / self.step
        counts = self.step * (np.arange(np.ceil(low), np.floor(high)) + self.phase)
        # The count is close to linear between these points, and Newton's method does the rest.
        spread = np.sinh(np.arange(-45, 45, 0.125))
        table = np.concatenate([focus.center + focus.reach * spread for focus in self._foci])
        table = np.unique(np.clip(table, *self._ends))
        nodes = np.interp(counts, self._count(table), table)
        for _ in range(4):
            nodes -= (self._count(nodes) - counts) / self._density(nodes, self._foci)
        return gf.Axis(nodes, self.step / self._density(nodes, self._foci))

    @cached_property
    def spans(self) -> np.ndarray:
        """The length over which a node's density may matter, however closely nodes are packed."""
        widest = max(focus.width for focus in self.modes)
        return np.maximum(1 / self._density(self.axis.nodes, self.modes), widest)

    @property
    def _foci(self) -> tuple[Focus, ...]:
        return self.modes + self.edges

    @property
    def _ends(self) -> np.ndarray:
        centers = [focus.center for focus in self.modes]
        return np.array([min(centers) - self.margin, max(centers) + self.margin])

    def _count(self, t: np.ndarray) -> np.ndarray:
        return np.sum([focus.nodes_up_to(t) for focus in self._foci], axis=0)

    @staticmethod
    def _density(t: np.ndarray, foci: tuple[Focus, ...]) -> np.ndarray:
        return np.sum([focus.density(t) for focus in foci], axis=0)


@attrs.frozen(slots=False)
class Jacobi:
    """The Gauss-Jacobi rule whose weight is a beta(a, b) prior, with a node at each bound.

    Those two nodes (Lobatto's form) cost one degree of exactness each, and show what would
    otherwise hide between the last node and the bound. ``fallback`` takes over if the likelihood
    proves to be unlike a polynomial, as it has if it needs more than the ``most`` nodes.
    """

    a: float
    b: float
    order: int
    most: int
    fallback: Trapezoid

    def refined(self, factor: float) -> "Jacobi":
        # Close orders err alike, so their difference would understate the error.
        return attrs.evolve(self, order=round(self.order * max(factor, 1.35)))

    def surveying(self, focus: Focus) -> "Jacobi":
        """With nodes as close as this focus calls for at its center."""
        spacing = np.interp(focus.center, self.axis.nodes, self.axis.weights)
        order = int(np.clip(self.order * spacing / focus.width, self.order, LARGEST_ORDER))
        fallback = self.fallback.surveying(focus)
        return attrs.evolve(self, order=order, most=max(self.most, 2 * order), fallback=fallback)

    @cached_property
    def axis(self) -> "gf.Axis":
        a, b, inner = self.a, self.b, self.order - 2
        roots, weights = special.roots_jacobi(inner, b, a)
        x = np.concatenate([[INSET], (1 + roots) / 2, [1 - INSET]])
        mean_product = a * b / ((a + b) * (a + b + 1))
        weights *= mean_product / weights.sum() / (x * (1 - x))[1:-1]
        log_weights = np.concatenate(
            [[_log_end_weight(a, b, inner)], np.log(weights), [_log_end_weight(b, a, inner)]]
        )
        below, above = special.betainc(a, b, x), special.betainc(b, a, 1 - x)
        z = np.where(below < above, special.ndtri(below), -special.ndtri(above))
        # The density that a grid holds includes the prior, which these weights hold too.
        return gf.Axis(z, np.exp(log_weights + z**2 / 2) * np.sqrt(2 * np.pi), on_prior=True)

    @cached_property
    def spans(self) -> np.ndarray:
        return self.axis.weights * np.sqrt(self.order)

    def spectrum(self, masses: np.ndarray) -> np.ndarray:
        """The size of each orthonormal polynomial in a density with these masses at the nodes."""
        shares = self.axis.weights * np.exp(-(self.axis.nodes**2) / 2) / np.sqrt(2 * np.pi)
        x = special.betaincinv(self.a, self.b, special.ndtr(self.axis.nodes))
        # Stieltjes's procedure, on polynomials times the roots of the nodes' shares of the prior.
        sizes, root = np.empty(self.order), np.sqrt(shares)
        last, current, density = np.zeros(self.order), root, masses / root
        for degree in range(self.order - 1):
            sizes[degree], raised = abs(current @ density), x * current
            raised -= (raised @ current) * current + (raised @ last) * last
            last, current = current, raised / np.linalg.norm(raised)
        return sizes[:-1]


def _log_end_weight(a: float, b: float, inner: int) -> float:
    """The Lobatto weight at 0 of the beta(a, b) distribution, beside ``inner`` interior nodes."""
    above = special.gammaln([a + 1, a + b, inner + 1, inner + b + 1]).sum()
    return above - special.gammaln([b, inner + a + 1, inner + a + b + 1]).sum()


Rule = Trapezoid | Jacobi

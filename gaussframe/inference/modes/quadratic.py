"""The local quadratic shape of a log density, from finite differences.

Differences are taken along the principal axes of the last estimate, in proportion to their widths.
So they stay well conditioned however narrow or correlated the density is, and they are long enough
to see through a solver's noise.
"""

from collections.abc import Sequence

import attrs
import numpy as np

# A width may grow only this much at a time, since a short difference cannot tell wide from flat.
MOST_GROWTH = 100.0
# Widths stay in a range over which the singular value decomposition is accurate.
WIDTH_RANGE = (1e-15, 1e12)
# Where the density is zero on both sides, act as if its logarithm fell by this much.
WALL_DROP = 8.0


@attrs.frozen(eq=False)
class Quadratic:
    """A concave quadratic: orthonormal ``axes`` (columns), and the width and slope along each."""

    axes: np.ndarray
    widths: np.ndarray
    slopes: np.ndarray

    @classmethod
    def from_differences(
        cls,
        steps: np.ndarray,
        rise: np.ndarray,
        curvature: np.ndarray,
        widest: np.ndarray,
        blocks: Sequence[np.ndarray],
    ) -> "Quadratic":
        """The quadratic with this gradient and negated Hessian, in units of the rows of ``steps``.

        Negative curvature counts by its size (Dauphin et al. 2014). ``widest`` bounds the widths,
        in steps. Each of ``blocks`` is a set of coordinates whose axes are kept apart from others.
        """
        axes, widths = np.zeros_like(steps), np.zeros(len(steps))
        gradient = np.linalg.solve(steps, rise)
        for block in blocks:
            square = np.ix_(block, block)
            sizes, turn = np.linalg.eigh(curvature[square])
            floor = (turn**2).T @ widest[block] ** -2.0
            factor = steps[square].T @ turn / np.sqrt(np.maximum(np.abs(sizes), floor))
            axes[square], widths[block], _ = np.linalg.svd(factor)
        return cls(axes, np.clip(widths, *WIDTH_RANGE), gradient @ axes)

    @property
    def promise(self) -> float:
        """How far the log density would rise on the way to the top."""
        return float(np.sum((self.slopes * self.widths) ** 2) / 2)

    @property
    def distance(self) -> float:
        """How far away the top is."""
        return float(np.linalg.norm(self.slopes * self.widths**2))

    def moves(self, lengths: np.ndarray) -> np.ndarray:
        """The best move of about each length: damped if short of the top, else straight past it."""
        top = self.slopes * self.widths**2
        lengths = lengths[:, None]
        damping = np.zeros_like(lengths)
        for _ in range(8):  # Newton's method on the secular equation (Moré and Sorensen 1983)
            shrink = 1 / (1 + damping * self.widths**2)
            moves = top * shrink
            reached = np.linalg.norm(moves, axis=1, keepdims=True)
            if np.all(reached < 1.1 * lengths):
                break
            rate = np.sum((moves / reached * self.widths) ** 2 * shrink, axis=1, keepdims=True)
            damping += np.maximum(reached / lengths - 1, 0) / rate
        return (moves * np.maximum(lengths / self.distance, 1)) @ self.axes.T


def stencil(steps: np.ndarray, crossed: bool) -> np.ndarray:
    """Offsets: each step forwards, each backwards and, if ``crossed``, each pair together."""
    first, second = np.triu_indices(len(steps) if crossed else 0, 1)
    return np.concatenate([steps, -steps, steps[first] + steps[second]])


def differences(changes: np.ndarray, dim: int) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and negated Hessian, per step, from the changes in value over a stencil.

    Beside a region of zero density, a slope that leads away from it is extended, and one that leads
    into it is mirrored, which puts the top at the edge.
    """
    sides = changes[: 2 * dim].reshape(2, dim)
    opposite = np.where(np.isfinite(sides[::-1]), -np.abs(sides[::-1]), -WALL_DROP)
    forward, backward = np.where(np.isfinite(sides), sides, opposite)
    curvature = np.diag(-forward - backward)
    if len(changes) > 2 * dim:
        first, second = np.triu_indices(dim, 1)
        known = np.where(np.isfinite(sides[0]), forward, np.nan)
        mixed = known[first] + known[second] - changes[2 * dim :]
        curvature[first, second] = curvature[second, first] = np.where(np.isfinite(mixed), mixed, 0)
    return (forward - backward) / 2, curvature


def gauss_newton(
    changes: np.ndarray, center: np.ndarray, residuals: np.ndarray, noise_axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As ``differences``, for an uncrossed stencil with standardised residuals at every point.

    The sum of squares gets the Gauss-Newton curvature. The rest (the prior, and everything along
    the axes of noise) is differenced axis by axis.
    """
    dim = len(changes) // 2
    shifts = (residuals - center).reshape(2, dim, -1)
    shifts[:, noise_axes] = 0
    squares = shifts @ center + np.sum(shifts**2, axis=2) / 2
    rise, rest = differences(changes + squares.ravel(), dim)
    jacobian = (shifts[0] - shifts[1]) / 2
    bends = np.maximum(np.diag(rest), 0)
    return rise - jacobian @ center, jacobian @ jacobian.T + np.diag(bends)

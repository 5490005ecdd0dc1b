"""The part of conditioning that depends on which variables are observed, not on their values."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import attrs
import numpy as np
from scipy.linalg import blas, lapack

from gaussframe.linalg.rounding import (
    EPS,
    LOG_2PI,
    PivotedQR,
    row_norms,
    solve_lower,
    tolerance,
)
from gaussframe.linalg.spread import Dense, Factored, Spread, block, row_scales
from gaussframe.variables import Array, Indices

# How many times its expected rounding error a redundant observation may be off.
CONTRADICTION = 8

# With more observations than this, forming a factor's covariance costs less than pivoted QR.
MANY = 256


class Contradiction(Exception):
    """An exact observation that the others rule out. The layer above puts names to it.

    ``index`` and ``causes`` are positions among the observations.
    """

    def __init__(self, index: int, value: float, implied: float, causes: Indices) -> None:
        self.index, self.value, self.implied, self.causes = index, value, implied, causes


@contextmanager
def renumbered(positions: Indices) -> Iterator[None]:
    """Restate a contradiction for a longer list, where the observations lie at these positions."""
    try:
        yield
    except Contradiction as error:
        error.index, error.causes = int(positions[error.index]), positions[error.causes]
        raise


@attrs.frozen(slots=False, eq=False)
class Conditioning:
    """Observed and remaining variables in terms of z, the standardised innovations.

    Of the observed variables, those at positions ``pivots`` deviate from their means by
    ``lower @ z``; the ``redundant`` ones follow from them, as ``implied @ z``. The remaining
    variables deviate by ``cross @ z``, plus an independent part with the covariance ``spread``.
    """

    pivots: Indices
    redundant: Indices
    lower: Array
    implied: Array
    cross: Array
    spread: Spread

    @cached_property
    def gain(self) -> Array:
        """The regression of the remaining variables on the pivots."""
        return solve_lower(self.lower, self.cross.T, transposed=True).T

    @cached_property
    def relations(self) -> Array:
        """The redundant variables as combinations of the pivots."""
        return solve_lower(self.lower, self.implied.T, transposed=True).T

    @cached_property
    def log_normaliser(self) -> float:
        """The log density at the mean; on the support, if some observations are redundant."""
        log_volume = np.log(abs(self.lower.diagonal())).sum()
        if self.implied.any():
            stretch = PivotedQR.of(np.vstack([np.eye(len(self.pivots)), self.relations]))
            log_volume += np.log(stretch.diagonal).sum()
        return float(-log_volume - len(self.pivots) * LOG_2PI / 2)

    def standardise(self, deviations: Array) -> Array:
        """z for the observed variables' deviations from their means, a column a point."""
        return solve_lower(self.lower, deviations[self.pivots])

    def violations(self, deviations: Array, z: Array, errors: Array) -> "np.ndarray":
        """Which redundant observations are off by more than the ``errors`` of all can explain."""
        allowed = errors[self.redundant] + abs(self.relations) @ errors[self.pivots]
        return abs(deviations[self.redundant] - self.implied @ z) > CONTRADICTION * allowed

    def contradiction(self, which: int, values: Array, means: Array, z: Array) -> Contradiction:
        """The error for the redundant observation number ``which``."""
        index = self.redundant[which]
        shares = abs(self.relations[which]) * row_norms(np.tril(self.lower))
        causes = self.pivots[shares > np.sqrt(EPS) * shares.sum()]
        implied = means[index] + self.implied[which] @ z
        return Contradiction(int(index), float(values[index]), float(implied), np.sort(causes))


def conditioning(spread: Spread, observed: Indices, rest: Indices) -> Conditioning:
    """How ``rest`` depends on ``observed``. No observed variable may have an own part."""
    if isinstance(spread, Dense):
        return _by_cholesky(spread, observed, rest)
    if len(observed) > MANY and spread.dense:
        return _by_cholesky(spread.dense, observed, rest)
    return _by_qr(spread, observed, rest)


def _by_cholesky(spread: Dense, observed: Indices, rest: Indices) -> Conditioning:
    """The Schur complement. Blocks are passed transposed, in the order that LAPACK works in."""
    varies = spread.stds[observed] > 0
    pivots, constants = np.flatnonzero(varies), np.flatnonzero(~varies)
    seen = observed[pivots]
    rows = spread.cov.take(seen, axis=0)
    lower, cross = rows.take(seen, axis=1).T, rows.take(rest, axis=1).T
    cov = block(spread.cov, rest, rest)
    if seen.size:
        lower = lapack.dpotrf(lower, lower=1, clean=0, overwrite_a=1)[0]
    if cross.size:
        cross = blas.dtrsm(1.0, lower, cross, side=1, lower=1, trans_a=1, overwrite_b=1)
        cov -= cross @ cross.T
    implied = np.zeros((len(constants), len(seen)))
    return Conditioning(pivots, constants, lower, implied, cross, Dense(cov))


def _by_qr(spread: Factored, observed: Indices, rest: Indices) -> Conditioning:
    """Rotate the latent variables so that the observed rows depend on the first few alone."""
    scales = row_scales(spread.stds[observed], spread.resolution[observed])
    qr = PivotedQR.of((spread.factor[observed] / scales[:, None]).T)
    rank = int(np.count_nonzero(qr.diagonal > 1))
    pivots, redundant = qr.columns[:rank], qr.columns[rank:]
    seen = qr.upper[:rank].T * scales[qr.columns, None]
    rotated = qr.rotate(spread.factor[rest].T, rank).T
    lower, cross, factor = seen[:rank], rotated[:, :rank], rotated[:, rank:].copy()

    resolution = spread.resolution[rest]
    if spread.tied:
        gain = solve_lower(lower, cross.T, transposed=True).T
        resolution = np.hypot(resolution, row_norms(gain * spread.resolution[observed[pivots]]))
        # A large gain can raise the resolution past a real variance, which must not be lost.
        negligible = np.sqrt(tolerance(len(spread.own))) * spread.stds[rest]
        factor[row_norms(factor) <= np.minimum(resolution, negligible)] = 0.0
    remaining = Factored(factor, spread.own[rest], resolution)
    return Conditioning(pivots, redundant, lower, seen[rank:], cross, remaining)

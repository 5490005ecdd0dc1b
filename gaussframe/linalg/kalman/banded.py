"""The whole path at once, where nothing in a series is exact.

The path's precision matrix is then banded, and one Cholesky factorisation gives its mean, the log
likelihood and random paths (Rue, 2001, "Fast sampling of Gaussian Markov random fields"). The
answer is ``sound`` if that matrix, scaled to a unit diagonal, is well conditioned.

Arrays have the points and the rows in front, as in a series.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gaussframe.linalg.kalman import stacks
from gaussframe.linalg.kalman.belief import Belief
from gaussframe.linalg.kalman.series import Series
from gaussframe.linalg.rounding import LOG_2PI
from gaussframe.variables import Array

# The largest condition number, of the path's precision or of a noise, that leaves nine digits.
MOST_CONDITION = 1e7

# The means are solved for again if rounding may have moved them by this many EPS of a std.
MOST_UNREFINED = 1e5

# Each row's matrices are worked through this many floats at a time, which stay in the cache.
CHUNK_FLOATS = 2**15

# The most floats that the whiteners of correlated readings, one for each row, may take.
MOST_FLOATS = 2**24

# An irregular vector, which has a part along any direction in which a matrix is nearly singular.
PROBE = np.sin(np.arange(4099.0) ** 2) + 0.3


class Banded:
    """Solves a series on construction, at each of ``count`` points. It must be ``suitable``."""

    def __init__(self, series: Series, start: Belief, count: int) -> None:
        rows, size = series.rows, series.states
        self._series = series._replace(transition=series.transition.between(1, rows))
        (moves, _, shocks), (weights, _, noise), readings = self._series
        self._start, self._seen = start.mean, ~np.isnan(readings)
        self._whiteners = first, fresh, sharp = (
            Whitener.of(start.factor[None, None], 1),
            Whitener.of(shocks, rows - 1),
            Whitener.of(noise, rows, self._seen),
        )
        # The standardised errors' weights: on the first state, on the states that a step leaves
        # and reaches, and on the state that is read.
        same = np.eye(size)
        self._loadings = (
            first.times(same),
            fresh.times(moves),
            fresh.times(same),
            sharp.times(weights),
        )
        self.sound = np.ones(count, bool) & first.sound & fresh.sound & sharp.sound
        self._band = np.zeros((count, rows * size, 2 * size))
        scales = self._factorise()

        probe = np.resize(PROBE, scales.shape[1])
        response = scales * self._solve(scales * probe)
        # A Rayleigh quotient, after half a step of inverse iteration.
        conditions = np.vecdot(response, response) / response.dot(probe)
        self.sound &= conditions < MOST_CONDITION
        self.means = np.zeros((count, rows, size))
        flat = self.means.reshape(count, -1)
        flat += self._solve(self._misfit()[1])
        squares, gradient = self._misfit()
        if (conditions * abs(flat * scales).max(axis=1) > MOST_UNREFINED).any():
            change = self._solve(gradient)
            flat += change
            squares -= np.vecdot(gradient, change)
        log_volume = first.log_determinants + fresh.log_determinants + sharp.log_determinants
        log_volume = log_volume - np.log(self._band[..., 0]).sum(axis=1)
        self.log_likelihoods = log_volume - (squares + np.count_nonzero(self._seen) * LOG_2PI) / 2
        self.sound &= np.isfinite(self.log_likelihoods)

    @staticmethod
    def suitable(series: Series, start: Belief) -> bool:
        """Whether the series starts from its prior, and has noise throughout at some point."""
        noises = series.transition.noise[:, -1], series.observation.noise[:, -1]
        small = series.readings.size * series.readings.shape[1] <= MOST_FLOATS
        return (
            not start.rows
            and series.rows > 1
            and start.factor.shape[1] >= start.size
            and all(np.count_nonzero(noise, axis=1).min(axis=1).any() for noise in noises)
            and (small or _is_diagonal(series.observation.noise))
        )

    @property
    def _panels(self) -> Array:
        """A view of the band: each row's diagonal block beside the block below, both transposed.

        What lies under a diagonal here is other entries of the band.
        """
        size, (point, column, entry) = self._series.states, self._band.strides
        shape = len(self._band), self._series.rows, size, 2 * size
        strides = point, size * column, column - entry, entry
        return np.ndarray(shape, float, self._band, 0, strides)

    def _chunks(self) -> list[tuple[int, int]]:
        rows, step = self._series.rows, max(CHUNK_FLOATS // self._series.states**2, 64)
        return [(start, min(start + step, rows)) for start in range(0, rows, step)]

    def _factorise(self) -> Array:
        """Fill the band and take its Cholesky factor. Returns the roots of its diagonal."""
        size, panels = self._series.states, self._panels
        first, moves, fresh, weights = self._loadings
        rows, upper = self._series.rows, np.tri(size).T
        for start, stop in self._chunks():
            # The steps into these rows, and those out of them.
            into, out = slice(max(start, 1) - 1, stop - 1), slice(start, min(stop, rows - 1))
            blocks = np.empty(panels[:, start:stop, :, :size].shape)
            blocks[:] = _gram(_during(weights, slice(start, stop)))
            blocks[:, : not start] += _gram(first)
            blocks[:, not start :] += _gram(_during(fresh, into))
            blocks[:, : out.stop - start] += _gram(_during(moves, out))
            panels[:, start:stop, :, :size] = blocks * upper
            panels[:, out, :, size:] = -(_during(moves, out).mT @ _during(fresh, out))
        scales = np.sqrt(self._band[..., 0])
        for point in np.flatnonzero(self.sound):
            self.sound[point] = not lapack.dpbtrf(self._band[point].T, 1, overwrite_ab=1)[1]
        return scales

    def _solve(self, vectors: Array) -> Array:
        solved = np.zeros(vectors.shape)
        for point in np.flatnonzero(self.sound):
            solved[point] = lapack.dpbtrs(self._band[point].T, vectors[point], 1)[0]
        return solved

    def _misfit(self) -> tuple[Array, Array]:
        """The sum of the squared standardised errors of the means, and its half-gradient down."""
        (moves, drift, _), (weights, offset, _), readings = self._series
        (first, fresh, sharp), means = self._whiteners, self.means
        errors = (
            first.apply(self._start - means[:, :1]),
            fresh.apply(_apply(moves, means[:, :-1]) + drift - means[:, 1:]),
            sharp.apply(np.where(self._seen, readings - offset - _apply(weights, means), 0.0)),
        )
        on_first, on_left, on_reached, on_read = (loadings.mT for loadings in self._loadings)
        gradient = _apply(on_read, errors[2])
        gradient[:, :1] += _apply(on_first, errors[0])
        gradient[:, 1:] += _apply(on_reached, errors[1])
        gradient[:, :-1] -= _apply(on_left, errors[1])
        flat = [part.reshape(len(means), -1) for part in (*errors, gradient)]
        return np.sum([np.vecdot(part, part) for part in flat[:3]], axis=0), flat[3]

    def covariances(self) -> Array:
        """Of each row's state, at the first point. Each is a sum of positive terms."""
        size, rows, panels = self._series.states, self._series.rows, self._panels[0]
        covs = np.zeros((rows + 1, size, size))
        for start, stop in reversed(self._chunks()):
            chunk = slice(start, stop)
            inverses = _inverse_upper(panels[chunk, :, :size])
            gains = inverses @ panels[chunk, :, size:]
            covs[chunk] = inverses @ inverses.mT.copy()
            _accumulate(gains[::-1], covs[start : stop + 1][::-1])
        return covs[:rows]

    def draw(self, count: int, rng: "np.random.Generator") -> Array:
        """Paths at the first point, shaped (draws, rows, states)."""
        scores = rng.standard_normal((count, self.means[0].size))
        if count:
            scores = lapack.dtbtrs(self._band[0].T, scores.T, "L", "T", overwrite_b=1)[0].T
        return self.means[0] + scores.reshape(count, *self.means.shape[1:])


def _is_diagonal(noise: Array) -> bool:
    return np.count_nonzero(noise) == np.count_nonzero(noise.diagonal(0, 2, 3))


class Whitener(NamedTuple):
    """What standardises some errors: matrices, or their diagonals if the errors are independent."""

    entries: Array
    log_determinants: Array
    sound: "np.ndarray"

    @classmethod
    def of(cls, noise: Array, rows: int, seen: "np.ndarray | None" = None) -> "Whitener":
        """For so many rows of errors with these factors. Those not ``seen`` count for nothing."""
        if noise.shape[2] == noise.shape[3] and _is_diagonal(noise):
            entries = pivots = 1 / abs(noise.diagonal(0, 2, 3))
            if seen is not None:
                entries, pivots = np.where(seen, entries, 0.0), np.where(seen, entries, 1.0)
            sound = np.ones(1, bool)
        else:
            cov = (noise @ noise.mT).transpose(2, 3, 0, 1)
            stack = stacks.whitener(cov if seen is None else stacks.masked(cov, seen.T[:, None]))
            stds = np.sqrt(stacks.diagonal(cov)) * (seen is None or seen.T[:, None])
            sound = np.square(stacks.bound(stack, stds).max(axis=(0, 2))) < MOST_CONDITION
            entries = stack.transpose(2, 3, 0, 1)
            pivots = entries.diagonal(0, 2, 3)
            entries = (
                entries.copy() if seen is None else np.multiply(entries, seen[..., None], order="C")
            )
        return cls(entries, np.log(pivots).sum(axis=(1, 2)) * (rows / pivots.shape[1]), sound)

    def times(self, matrices: Array) -> Array:
        entries = self.entries
        return entries[..., None] * matrices if entries.ndim == 3 else entries @ matrices

    def apply(self, vectors: Array) -> Array:
        return self.entries * vectors if self.entries.ndim == 3 else _apply(self.entries, vectors)


def _apply(matrices: Array, vectors: Array) -> Array:
    """Each row's matrix times its vector."""
    if matrices.shape[1] == 1:
        return vectors @ matrices[:, 0].mT.copy()
    return np.einsum("prij,prj->pri", matrices, vectors)


def _during(matrices: Array, rows: slice) -> Array:
    return matrices[:, rows] if matrices.shape[1] > 1 else matrices


def _gram(matrices: Array) -> Array:
    # The copy spares NumPy's symmetric product, which is slow for small matrices.
    return matrices.mT.copy() @ matrices


def _inverse_upper(uppers: Array) -> Array:
    """The inverses of triangular matrices, whose other triangles are not read."""
    size = uppers.shape[1]
    if size >= stacks.LARGE:
        return np.array([lapack.dtrtri(upper.T, 1)[0].T for upper in uppers]) * np.tri(size).T
    stack, inverse = uppers.transpose(1, 2, 0).copy(), np.zeros((size, size, len(uppers)))
    for at in reversed(range(size)):
        inverse[at] = -np.einsum("jr,jkr->kr", stack[at, at + 1 :], inverse[at + 1 :])
        inverse[at, at] = 1.0
        inverse[at] /= stack[at, at]
    return inverse.transpose(2, 0, 1).copy()


def _accumulate(gains: Array, covs: Array) -> None:
    """In turn, ``covs[t + 1] += gains[t] @ covs[t] @ gains[t].T``: by pairs, if they are small."""
    flipped = gains.mT.copy()
    if len(gains) <= 4 or gains.shape[1] >= 2 * stacks.LARGE:
        for at, gain in enumerate(gains):
            covs[at + 1] += gain.dot(covs[at]).dot(flipped[at])
        return
    covs[2::2] += gains[1::2] @ covs[1:-1:2] @ flipped[1::2]
    _accumulate(gains[1::2] @ gains[:-1:2], covs[::2])
    covs[1::2] += gains[::2] @ covs[:-1:2] @ flipped[::2]

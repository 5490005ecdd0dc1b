"""One step of the filter in square-root form, by orthogonal transformations alone.

This is the array algorithm of Kailath, Sayed and Hassibi (2000), "Linear Estimation", with
pivoting. No covariance is formed, subtracted or inverted, so no variance can be negative.
"""

import copy
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from gaussframe.linalg.conditioning import CONTRADICTION
from gaussframe.linalg.kalman.series import Contradicted, Map, Overflowed
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rounding import LOG_2PI, PivotedQR, row_norms, solve_lower, tolerance
from gaussframe.variables import Array

# A sum this much smaller than its terms is an exact cancellation, after many steps of rounding.
RESIDUE = 2.0**-43

# An exact reading whose std is this share of its terms' is already determined...
DETERMINED = 1e-10
# ...unless it is this share of the noise that its terms take on in one step.
FRESH = 1e-4

# The factor is compressed after this many rows, or when it has this many spare columns.
MOST_ROWS = 8
MOST_SPARE = 48

# A mean within this many stds of zero is held in the latent variables.
NEAR_ZERO = 100.0


class Past(NamedTuple):
    """Earlier variables as ``offset + factor @ z + rest @ e``; e is independent of the future."""

    offset: Array
    factor: Array
    rest: Array


class Belief:
    """The state is ``offset + factor @ z``, where z is normal about ``centre`` with unit variance.

    Holding the mean in ``centre`` lets it grow with the std, through a gap in an unstable system,
    and shrink again without cancelling. Rows after the first ``size`` are carried along for the
    smoother. ``slack`` is the covariance of the mean's rounding, kept only where exact readings
    must be checked against it. Methods replace arrays and never write to them, so a shallow copy
    is a snapshot.
    """

    def __init__(self, mean: Array, factor: Array, rows: int, slack: Array) -> None:
        self.offset, self.factor, self.centre = mean, factor, np.zeros(factor.shape[1])
        self.size, self.rows = len(mean), rows
        self.slack, self.checked = np.diag(slack**2), False

    @classmethod
    def of(cls, normal: Normal) -> "Belief":
        """The state at the first row, before its readings."""
        return cls(normal.mean, normal.spread.factored.minimal, 0, normal.slack)

    @property
    def mean(self) -> Array:
        return self.offset[: self.size] + self.factor[: self.size].dot(self.centre)

    @property
    def belief(self) -> "Belief":
        """A snapshot."""
        return copy.copy(self)

    @property
    def crowded(self) -> bool:
        """Whether it is time to compress."""
        return not self.rows % MOST_ROWS or len(self.centre) > self.size + MOST_SPARE

    def step(self, transition: Map, observation: Map, readings: Array) -> tuple[Array, float]:
        """Take in a row: its standardised innovations, and its log density given earlier rows."""
        exact = not observation.noise.any(axis=0).all()
        self.checked |= exact
        if self.rows:
            self._advance(transition)
        seen = np.flatnonzero(readings == readings)
        innovations, log_density = readings.copy(), 0.0
        if len(seen):
            shocks = row_norms(transition.noise) if exact else None
            innovations[seen], log_density = self._read(observation, readings, seen, shocks)
        top = self.factor[: self.size]
        if not math.isfinite(np.vdot(top, top) + self.offset.sum()):
            sizes = np.nan_to_num(row_norms(top) + abs(self.mean), nan=np.inf)
            raise Overflowed(self.rows, int(sizes.argmax()))
        self.rows += 1
        return innovations, log_density

    def _advance(self, transition: Map) -> None:
        weights, drift, shocks = transition
        size, (height, width) = self.size, self.factor.shape
        if self.checked:
            terms = abs(weights).dot(self._magnitudes()[:size]) + abs(drift)
            self.slack = weights @ self.slack @ weights.T + np.diag((tolerance(size) * terms) ** 2)
        factor, offset = np.zeros((height, width + size)), self.offset.copy()
        factor[:size, :width] = _product(weights, self.factor[:size])
        factor[:size, width:], factor[size:, :width] = shocks, self.factor[size:]
        offset[:size] = weights.dot(offset[:size]) + drift
        self._widen(offset, factor)

    def _widen(self, offset: Array, factor: Array) -> None:
        centre = np.zeros(factor.shape[1])
        centre[: len(self.centre)] = self.centre
        self.offset, self.factor, self.centre = offset, factor, centre

    def _magnitudes(self) -> Array:
        """The size of the terms that make up each mean."""
        return abs(self.offset) + abs(self.factor).dot(abs(self.centre))

    def _read(
        self, observation: Map, readings: Array, seen: "np.ndarray", shocks: Array | None
    ) -> tuple[Array, float]:
        """Join the readings' errors to the state; each reading is then an exact one of the whole.

        ``shocks`` are the stds of the process noise, given only if some readings have no noise.
        """
        (height, width), count, noise = self.factor.shape, len(seen), observation.noise[seen]
        factor = np.zeros((height + count, width + noise.shape[1]))
        factor[:height, :width], factor[height:, width:] = self.factor, noise
        self._widen(np.concatenate([self.offset, observation.offset[seen]]), factor)
        weights = np.eye(count, height + count, height)
        weights[:, : self.size] = observation.weights[seen]
        values = readings[seen]

        loadings = _product(weights, factor)
        stds = row_norms(loadings)
        if shocks is not None:
            ceilings = _ceilings(observation.weights[seen], noise, shocks)
            stds[stds <= self._floors(weights, ceilings)] = np.inf
        innovations = (values - weights.dot(self.offset) - loadings.dot(self.centre)) / stds

        # How far rounding has moved each error, where an earlier reading of this row has set it.
        log_density, moved = 0.0, np.zeros(count)
        for at, value in enumerate(values.tolist()):
            loading = _product(weights[at], self.factor) if at else loadings[0]
            signal = blas.dnrm2(loading)
            if shocks is not None:
                rounding = self._rounding(weights[at], value) + moved[at]
                if signal <= self._floors(weights[at, None], ceilings[at]):
                    implied = float(weights[at].dot(self.offset + self.factor.dot(self.centre)))
                    if abs(value - implied) > CONTRADICTION * (rounding + signal):
                        raise Contradicted(self.rows, int(seen[at]), value, implied)
                    continue
                moved += abs(self.factor[height:].dot(loading)) * (rounding / signal / signal)
            log_density += self._fix(weights[at], value, loading / signal, signal)
        self.offset, self.factor = self.offset[:height], self.factor[:height]
        return innovations, log_density

    def _floors(self, weights: Array, ceilings: Array) -> Array:
        """The std below which each reading is determined."""
        return np.minimum(DETERMINED * abs(weights).dot(row_norms(self.factor)), ceilings)

    def _fix(self, weights: Array, value: float, direction: Array, signal: float) -> float:
        """Reflect z so that the reading depends on one element, and fix that element."""
        factor, centre = self.factor, self.centre
        column, expected = factor.dot(direction), float(centre.dot(direction))
        pivot = blas.idamax(direction)
        lead = direction.item(pivot)
        sign, scale = math.copysign(1.0, lead), 1 + abs(lead)
        reflected = factor - ((column + sign * factor[:, pivot]) / scale)[:, None] * direction
        reflected[abs(reflected) < RESIDUE * abs(factor)] = 0.0
        centre = centre - (expected + sign * centre.item(pivot)) / scale * direction
        reflected[:, pivot], centre[pivot] = reflected[:, -1], centre[-1]

        gain, miss = column / signal, value - float(weights.dot(self.offset))
        if self.checked:
            self._blur(weights, gain[: self.size], value, miss)
        offset = self.offset + gain * miss
        # A second pass restores the digits that a distant mean took as it cancelled.
        offset += gain * (value - float(weights.dot(offset)))
        self.offset, self.factor, self.centre = offset, reflected[:, :-1], centre[:-1]
        surprise = miss / signal - expected
        return -(surprise * surprise + LOG_2PI) / 2 - math.log(signal)

    def _blur(self, weights: Array, gain: Array, value: float, miss: float) -> None:
        """Carry the mean's rounding through a reading, and add that of the reading itself."""
        kept = np.eye(self.size) - gain[:, None] * weights[: self.size]
        rounding = tolerance(self.size) * gain
        terms = abs(value) + abs(weights).dot(abs(self.offset))
        self.slack = kept @ self.slack @ kept.T + np.diag((rounding * miss) ** 2)
        self.slack += np.outer(rounding * terms, rounding * terms)

    def _rounding(self, weights: Array, value: float) -> float:
        """How far rounding may put a reading from what the state implies."""
        on_state = weights[: self.size]
        # Roundings add up as a random walk in the slack, but may all lean one way.
        inherited = math.sqrt(abs(on_state @ self.slack @ on_state) * (self.rows + 1))
        terms = abs(value) + float(abs(weights).dot(self._magnitudes()))
        return inherited + tolerance(self.size) * terms

    def carry(self, offset: Array, factor: Array) -> None:
        """Carry more variables along, to be handed back by the next ``compress``."""
        self.offset = np.concatenate([self.offset, offset])
        self.factor = np.concatenate([self.factor, factor])

    def compress(self) -> Past:
        """Rotate z so that the state depends on as few elements as it has, and drop the others."""
        size, used = self.size, self.factor.any(axis=0)
        factor, centre = self.factor[:, used], self.centre[used]
        scales = _typical(abs(factor[:size]))
        qr = PivotedQR.of((factor[:size] / scales[:, None]).T)
        rotation = qr.rotate(np.eye(len(centre))).T
        rotated, centre = factor @ rotation, centre @ rotation
        rank = len(qr.scales)
        rotated[qr.columns, :rank] = qr.upper.T * scales[qr.columns, None]
        rotated[abs(rotated) < RESIDUE * (abs(factor) @ abs(rotation))] = 0.0

        offset, factor, rest = self.offset.copy(), rotated[:, :rank], rotated[size:, rank:]
        offset[size:] += rest @ centre[rank:]
        shift = _absorbable(offset[qr.columns], factor[qr.columns])
        offset -= factor[:, : len(shift)] @ shift
        offset[qr.columns[: len(shift)]] = 0.0
        centre[: len(shift)] += shift
        self.offset, self.factor, self.centre = offset[:size], factor[:size].copy(), centre[:rank]
        return Past(offset[size:], factor[size:], rest)


def _product(left: Array, right: Array) -> Array:
    """``left @ right``, with zeros where the terms cancel."""
    result = left.dot(right)
    result[abs(result) < RESIDUE * abs(left).dot(abs(right))] = 0.0
    return result


def _ceilings(weights: Array, noise: Array, shocks: Array) -> Array:
    """The most that a determined reading's std can be: none, if it has an error of its own."""
    fresh = abs(weights).dot(shocks) + row_norms(noise)
    private = noise[:, np.count_nonzero(noise, axis=0) == 1].any(axis=1)
    return np.where(private, 0.0, np.where(fresh > 0, FRESH * fresh, np.inf))


def _typical(sizes: Array) -> Array:
    """The median of each row's positive entries: a unit for it that a few vague ones leave be."""
    ordered = np.sort(np.where(sizes > 0, sizes, np.inf), axis=1)
    if not ordered.size:
        return np.ones(len(sizes))
    middle = ordered[np.arange(len(sizes)), (np.count_nonzero(sizes, axis=1) - 1) // 2]
    # No scaled entry may overflow when it is squared.
    return np.where(middle < np.inf, np.maximum(middle, 1e-100 * sizes.max(axis=1)), 1.0)


def _absorbable(offset: Array, lower: Array) -> Array:
    """The leading elements of ``lower⁻¹ @ offset``, as far as taking them out loses no digits."""
    pivots = np.zeros(len(offset))
    pivots[: lower.shape[1]] = abs(lower.diagonal())
    rank = _leading(pivots > 0)
    shift = solve_lower(lower[:rank, :rank], offset[:rank])
    room = 2 * abs(offset) + NEAR_ZERO * pivots
    harmless = (abs(lower[:, :rank] * shift) <= room[:, None]).all(axis=0)
    return shift[: _leading(harmless & (abs(shift) <= NEAR_ZERO))]


def _leading(flags: "np.ndarray") -> int:
    return len(flags) if flags.all() else int(flags.argmin())

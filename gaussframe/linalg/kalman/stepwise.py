"""A run of rows taken one at a time in square-root form.

The smoother works on the filter's latent variables, each set a rotation of the next, so it
inverts nothing: see Gibbs (2011), "Square root modified Bryson-Frazier smoother".
"""

import copy

import numpy as np

from gaussframe.linalg.kalman.belief import Belief, Past
from gaussframe.linalg.kalman.series import Series
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rounding import PivotedQR, product, row_norms
from gaussframe.linalg.spread import Factored
from gaussframe.variables import Array


class Stepwise:
    """Filters a series on construction. With ``remember``, it can then smooth or draw paths."""

    def __init__(self, series: Series, start: Belief, remember: bool) -> None:
        transition, observation, readings = series
        self.start, self.end = start, copy.copy(start)
        self.means, self.stds = np.empty((2, series.rows, series.states))
        self.innovations, self.log_likelihood = np.empty(readings.shape), 0.0
        self._factors: list[Array] = []
        # For each compression: the first row since the last one, and what it left behind.
        self._pasts: list[tuple[int, Past]] = []
        belief, size, first = self.end, series.states, 0
        for row in range(series.rows):
            if remember and row == first:
                belief.carry(np.zeros(len(belief.centre)), np.eye(len(belief.centre)))
            self.innovations[row], log_density = belief.step(
                transition.at(row), observation.at(row), readings[row]
            )
            self.log_likelihood += log_density
            factor = belief.factor[:size]
            self.means[row], self.stds[row] = belief.mean, row_norms(factor)
            if remember:
                belief.carry(belief.offset[:size], factor)
            else:
                self._factors.append(factor)
            if belief.crowded or row == series.rows - 1:
                past = belief.compress()
                if remember:
                    self._pasts.append((first, past))
                first = row + 1

    def smooth(self, centre: Array, spread: Array) -> tuple[Array, Array]:
        """Given the mean and factor of the last latent variables, return those of the first."""
        stop, size = self.means.shape
        for first, past in reversed(self._pasts):
            means = past.offset + past.factor @ centre
            factors = np.hstack([product(past.factor, spread), past.rest])
            latent = len(means) - (stop - first) * size
            self.means[first:stop] = means[latent:].reshape(-1, size)
            self.stds[first:stop] = row_norms(factors[latent:]).reshape(-1, size)
            self._factors.extend(np.split(factors[latent:], stop - first)[::-1])
            qr = PivotedQR.of(factors[:latent].T)
            centre, spread, stop = means[:latent], qr.upper.T[np.argsort(qr.columns)], first
        self._factors.reverse()
        self._pasts.clear()
        return centre, spread

    def draw(self, count: int, rng: "np.random.Generator") -> Array:
        """Paths given all the readings, shaped (draws, rows, states)."""
        stop, size = self.means.shape
        paths = np.empty((count, stop, size))
        z = self.end.centre + rng.standard_normal((count, len(self.end.centre)))
        for first, past in reversed(self._pasts):
            fresh = rng.standard_normal((count, past.rest.shape[1]))
            values = past.offset + z @ past.factor.T + fresh @ past.rest.T
            latent = len(past.offset) - (stop - first) * size
            paths[:, first:stop] = values[:, latent:].reshape(count, stop - first, size)
            z, stop = values[:, :latent], first
        return paths

    def normal(self, row: int) -> Normal:
        return Normal.of(self.means[row].copy(), Factored.of(self._factors[row].copy()))

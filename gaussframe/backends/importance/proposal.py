"""The density that draws come from: a chart for each mode, and a little of the prior."""

from collections.abc import Sequence

import attrs
import numpy as np
from scipy.special import ndtri

from gaussframe.backends.importance.mixture import Mixture, choose, fit_mixture
from gaussframe.backends.importance.natural import Natural, log_prior
from gaussframe.backends.importance.transport import Transport, fit_transport
from gaussframe.backends.importance.weights import log_sum

# Draws from the prior bound every weight by the likelihood (Hesterberg 1995).
PRIOR_SHARE = 0.01
# Standard normal coordinates have no edges and known tails, so others must fit this much better.
NATURAL_COST = 0.05
MOST_TRANSPORTS = 3
# A further transport must follow one that gained at least this much in mean log density.
USEFUL_GAIN = 0.15

Maps = tuple[Natural | Transport, ...]


@attrs.frozen(eq=False)
class Chart:
    """A mixture, in the coordinates that a chain of maps leads to."""

    maps: Maps
    mixture: Mixture

    def forward(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chart's coordinates of ``z``, and the log determinant of the Jacobian."""
        return _through(self.maps, z)

    def inverse(self, y: np.ndarray) -> np.ndarray:
        for step in reversed(self.maps):
            y = step.inverse(y)
        return y

    def log_density(self, z: np.ndarray) -> np.ndarray:
        y, log_jacobian = self.forward(z)
        log_density = log_sum(self.mixture.log_parts(y)) + log_jacobian
        return np.where(np.isfinite(log_density), log_density, -np.inf)


def fit_chart(z: np.ndarray, weights: np.ndarray, naturals: Sequence[Natural] = ()) -> Chart:
    """A chart of points whose weights sum to one, built on whichever coordinates suit them best."""
    beginnings: list[tuple[float, float, Maps]] = []
    firsts: list[Maps] = [(), *((natural,) for natural in naturals)]
    for first in firsts:
        x, log_jacobian = _through(first, z)
        if np.isfinite(log_jacobian).all() and np.isfinite(x).all():
            transport, fit, gain = fit_transport(x, weights)
            score = fit + weights @ log_jacobian - NATURAL_COST * len(first)
            beginnings.append((score, gain, (*first, transport)))
    _, gain, maps = max(beginnings, key=lambda beginning: beginning[0])
    y = _through(maps, z)[0]
    for _ in range(MOST_TRANSPORTS - 1):
        if gain < USEFUL_GAIN:
            break
        transport, _, gain = fit_transport(y, weights)
        if gain > USEFUL_GAIN / 3:
            maps, y = (*maps, transport), transport.forward(y)[0]
    return Chart(maps, fit_mixture(y, weights))


def _through(maps: Maps, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    log_jacobian = np.zeros(len(z))
    for step in maps:
        z, log_step = step.forward(z)
        log_jacobian += log_step
    return z, log_jacobian


@attrs.frozen(eq=False)
class Proposal:
    """Charts in proportion to ``shares``, which sum to one."""

    shares: np.ndarray
    charts: tuple[Chart, ...]

    def log_parts(self, z: np.ndarray) -> np.ndarray:
        """Each chart's share of the density at ``z``, as logarithms (charts, n)."""
        densities = np.array([chart.log_density(z) for chart in self.charts])
        return densities + np.log((1 - PRIOR_SHARE) * self.shares)[:, None]

    def log_density(self, z: np.ndarray) -> np.ndarray:
        return np.logaddexp(log_sum(self.log_parts(z)), np.log(PRIOR_SHARE) + log_prior(z))

    def from_unit_cube(self, u: np.ndarray) -> np.ndarray:
        """Draws, from uniform points with two more coordinates than the proposal has."""
        chosen, rest = choose(np.append((1 - PRIOR_SHARE) * self.shares, PRIOR_SHARE), u[:, 0])
        u = np.column_stack([rest, u[:, 1:]])
        z = ndtri(u[:, 1:-1])
        for k, chart in enumerate(self.charts):
            z[chosen == k] = chart.inverse(chart.mixture.from_unit_cube(u[chosen == k]))
        return z

"""One run's forecasts taken together: Student-t marginals, joined by a Student-t copula.

With no empty cells in the fit, the degrees of freedom are equal, and this is a multivariate t.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln, stdtr, stdtrit

from gaussframe.distributions.rowwise import LARGEST_EXPONENT, Forecast
from gaussframe.errors import InvalidValueError, listing
from gaussframe.linalg.boxes import box_probability, constants_inside
from gaussframe.linalg.rounding import row_norms
from gaussframe.variables import Array


class Joint:
    """A one-row forecast, correlated as the rows of ``factor`` are."""

    def __init__(self, forecast: Forecast, factor: Array) -> None:
        self.forecast, self.logged = forecast, forecast.tails.logged
        self.median, self.scale = forecast.median[:, 0], forecast.scales()[:, 0]
        self.dof = forecast.dof(forecast.spent)[:, 0]
        lengths = row_norms(factor)
        self.varies = (lengths > 0) & (self.scale > 0)
        self.factor = factor / np.where(self.varies, lengths, np.inf)[:, None]
        self.common_dof = float(self.dof.min(initial=1e12))

    def covariance(self) -> Array:
        """With the moments of the matching lognormal for a logged variable."""
        linear = self.forecast.width * self.factor
        cov, both = linear @ linear.T, np.ix_(self.logged, self.logged)
        cov[both] = np.expm1(cov[both].clip(max=LARGEST_EXPONENT))
        sizes = np.where(self.logged, self.forecast.moments()[0][:, 0], 1.0)
        return cov * sizes * sizes[:, None]

    def draw(self, count: int, rng: "np.random.Generator") -> Array:
        """Random points, one a row."""
        normal = self.factor @ rng.standard_normal((self.factor.shape[1], count))
        common = normal * np.sqrt(self.common_dof / rng.chisquare(self.common_dof, count))
        t = _same_tail(common.T, self.common_dof, self.dof)
        return self.forecast.shifted((t * self.scale).T).T

    def probability(self, low: Array, high: Array) -> float:
        """The mass of a box, whose free sides are infinite."""
        fixed = ~self.varies
        if not constants_inside((low - self.median)[fixed], (high - self.median)[fixed]):
            return 0.0
        bounds = self._standardised(np.array([low, high]))
        low, high = _same_tail(bounds, self.dof, self.common_dof)[:, self.varies]
        if (low >= high).any():
            return 0.0
        return box_probability(self.factor[self.varies], low, high, self.common_dof)

    def log_density(self, points: Array, names: Sequence[str]) -> Array:
        """At each row of ``points``."""
        size, rank = self.factor.shape
        if rank < size or not self.varies.all():
            ties = abs(np.linalg.svd(self.factor)[0][:, min(rank, size - 1) :]).max(axis=1)
            tied = [name for name, tie in zip(names, ties, strict=True) if tie > 1e-8]
            raise InvalidValueError(
                f"a fit has no density while constants or identities tie {listing(tied)}; take a "
                "marginal without them"
            )
        possible = np.count_nonzero(points[:, self.logged] <= 0, axis=1) == 0
        points = np.where(possible[:, None], points, self.median)
        t, dof = self._standardised(points), self.common_dof
        common = _same_tail(t, self.dof, dof)
        distance = (np.linalg.solve(self.factor, common.T) ** 2).sum(axis=0)
        joint = _log_t(distance, dof, size) - np.linalg.slogdet(self.factor)[1]
        marginals = _log_t(t**2, self.dof, 1) - _log_t(common**2, dof, 1) - np.log(self.scale)
        density = joint + marginals.sum(axis=1) - np.log(points[:, self.logged]).sum(axis=1)
        return np.where(possible, density, -np.inf)

    def _standardised(self, points: Array) -> Array:
        steps = points - self.median
        with np.errstate(divide="ignore"):
            steps[:, self.logged] = np.log(
                points[:, self.logged].clip(0) / self.median[self.logged]
            )
        return steps / np.where(self.varies, self.scale, 1.0)


def _same_tail(t: Array, dof: Array | float, new_dof: Array | float) -> Array:
    """The values that cut off the same tails under other degrees of freedom."""
    t, dof, new_dof = np.broadcast_arrays(t, dof, new_dof)
    moved, differs = t.copy(), (dof != new_dof) & np.isfinite(t)
    tails = stdtr(dof[differs], -abs(t[differs])).clip(1e-150)
    moved[differs] = np.copysign(stdtrit(new_dof[differs], tails), t[differs])
    return moved


def _log_t(distance: Array, dof: Array | float, size: int) -> Array:
    """The log density of a standard multivariate t, at a squared distance."""
    constant = gammaln((dof + size) / 2) - gammaln(dof / 2) - size / 2 * np.log(dof * np.pi)
    return constant - (dof + size) / 2 * np.log1p(distance / dof)

"""From a point estimate's variances to intervals and p-values that hold for new runs."""

from functools import cached_property

import attrs
import numpy as np
from scipy.special import betaln, fdtr, fdtrc, fdtri, stdtrit

from gaussframe.distributions.rowwise import LEAST_DOF
from gaussframe.variables import Array, Frozen, Indices

# A row rarer than this is outside the data, where nothing shows that the relations still hold.
FAR = 1e-4

# Beyond that, a prediction's standard deviation grows by this much per unit of distance.
DOUBT = 0.5

# The distances are described by their upper quarter, or by this many if that is more.
TAIL_ROWS = 30


@attrs.frozen(slots=False, eq=False)
class Calibration(Frozen):
    """How a fit's errors on new runs compare with the variances that it claims.

    For each variable, ``rows`` is the number of independent values behind it. The claimed variance
    runs from ``widest``, given nothing, to ``narrowest``, given everything else; at those ends the
    true one is ``alone`` and ``informed`` times as large. Variables tied by identities share a
    ``family``, and are scaled alike. A squared distance over p cells is ``p * tail_scale`` times
    an F(p, ``tail_dof``) variable.

    A ``classical`` fit is unshrunk: each cell given costs a degree of freedom, as in least squares.
    """

    rows: Array
    widest: Array
    narrowest: Array
    alone: Array
    informed: Array
    family: Indices
    tail_scale: float
    tail_dof: float
    classical: bool

    def spent(self, rank: Indices) -> Indices:
        """The degrees of freedom that conditioning on this many cells uses up."""
        return rank * self.classical

    def scales(self, std: Array, distance: Array, rank: Indices) -> Array:
        """The scale of Student's t for each cell of a (variables, rows) table of claimed stds."""
        rows = self.rows[:, None]
        dof = np.maximum(rows - 1 - rank, 1.0) if self.classical else rows - 1
        inflation = rows + 1 + distance
        inflation /= dof if self.classical else dof + rank
        if not self.classical:
            inflation *= self._ratios(std)
        scale = np.sqrt(inflation, out=inflation)
        scale *= std
        beyond = np.sqrt(distance) - self._horizons[np.minimum(rank, len(self.rows))]
        far = np.flatnonzero(beyond > 0)
        scale[:, far] *= np.hypot(1, DOUBT * beyond[far])
        if (scant := dof < LEAST_DOF).any():
            # Forecasts take no fewer than LEAST_DOF; this keeps the 95% interval as wide as is due.
            stretch = np.ones(dof.shape)
            stretch[scant] = stdtrit(dof[scant], 0.975) / stdtrit(LEAST_DOF, 0.975)
            scale *= stretch
        return scale

    def _ratios(self, std: Array) -> Array:
        """True over claimed variance, taking the first as linear in the second between the ends."""
        widest, narrowest = self.widest[:, None], self.narrowest[:, None]
        remaining = np.square(std)
        np.divide(narrowest, remaining.clip(narrowest, widest, out=remaining), out=remaining)
        np.subtract(1, remaining, out=remaining)
        remaining /= np.maximum(1 - narrowest / widest, 1e-6)
        for members in self._families:
            remaining[members] = remaining[members].max(axis=0)
        remaining *= (self.alone - self.informed)[:, None]
        remaining += self.informed[:, None]
        return remaining

    @cached_property
    def _families(self) -> list[Indices]:
        shared = np.flatnonzero(np.bincount(self.family) > 1)
        return [np.flatnonzero(self.family == family) for family in shared]

    def _reference(self, rank: Indices) -> tuple[Array, Array]:
        """The scale and denominator degrees of freedom of a squared distance's F distribution."""
        if not self.classical:
            return rank.astype(float) * self.tail_scale, np.full(len(rank), self.tail_dof)
        dof = np.maximum(self.tail_dof - rank, 1.0)
        return rank * (self.tail_dof + 1) / dof, dof

    @cached_property
    def _horizons(self) -> Array:
        """For each number of cells given, the distance at which a row is outside the data."""
        ranks = np.arange(len(self.rows) + 1).clip(1)
        scale, dof = self._reference(ranks)
        return np.sqrt(scale * fdtri(ranks, dof, 1 - FAR))

    def p_values(self, distance: Array, rank: Indices) -> Array:
        """The share of ordinary new runs that lie farther out than these squared distances."""
        scale, dof = self._reference(rank.clip(1))
        return fdtrc(rank.clip(1), dof, distance / scale)


def fit_tail(distances: Array, ranks: Indices, most_dof: float) -> tuple[float, float]:
    """The scaled F distribution that best fits the large held-out distances.

    Maximum likelihood, with the smaller distances censored: p-values matter where they are small.
    """
    from scipy.optimize import minimize

    ratios = np.maximum(distances / ranks, 1e-9)
    cut = np.sort(ratios)[-min(len(ratios), max(TAIL_ROWS, len(ratios) // 4))] * (1 - 1e-9)
    large, halves = ratios[ratios > cut], ranks[ratios > cut] / 2
    censored, counts = np.unique(ranks[ratios <= cut], return_counts=True)
    levels, repeats = np.unique(halves, return_counts=True)

    def cost(logs: Array) -> float:
        scale, dof = np.exp(logs)
        x = 2 * halves * large / (scale * dof)
        above = (halves * np.log(x) - (halves + dof / 2) * np.log1p(x)).sum()
        below = counts @ np.log(fdtr(censored, dof, cut / scale) + 1e-300)
        return float(repeats @ betaln(levels, dof / 2) - above - below)

    most = np.log(max(most_dof, 2.0))
    bounds = [(None, None), (0.0, most)]
    start = np.array([np.log(np.median(ratios)), most / 2])
    options = {"initial_simplex": start + 0.3 * np.tri(3, 2, -1), "xatol": 3e-3, "fatol": 1e-2}
    scale, dof = np.exp(
        minimize(cost, start, method="Nelder-Mead", bounds=bounds, options=options).x
    )
    return float(scale), float(dof)

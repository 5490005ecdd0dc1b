"""Markov chains as an answer, and their checks."""

import attrs
import numpy as np

from gaussframe.distributions.empirical import Empirical
from gaussframe.distributions.prior import Prior
from gaussframe.errors import PluginError
from gaussframe.inference.answers import Answer, Verdict, floats, require_points, too_few
from gaussframe.variables import Array

# The limit that Vehtari et al. (2021) advise for rank-normalised split R-hat.
MOST_RHAT = 1.01
# R-hat is not valid across the walkers of an ensemble. Each must instead be this many
# autocorrelation times long, so that it has forgotten its start.
LEAST_ESS_PER_WALKER = 20
# Shorter chains give no estimate of their autocorrelation.
LEAST_DRAWS = 16
# The ESS of the chains' common motion comes from one series, and may be low by this factor.
COMMON_MOTION_SLACK = 4.0
TAILS = 0.05, 0.95


@attrs.frozen(slots=False, eq=False)
class Chains(Answer):
    """Markov chains after their warm-up: ``points`` shaped (chains, draws, size).

    They pass on their bulk and tail ESS, if no step diverged and no chain is stuck or stranded.
    Independent chains, or the halves of a single one, must also agree by R-hat. The walkers of an
    ``ensemble``, which share their proposals, must be long against their autocorrelation time.
    """

    points: Array = attrs.field(converter=floats)
    ensemble: bool = attrs.field(default=False, kw_only=True)
    divergences: int = attrs.field(default=0, kw_only=True)

    def judge(self, prior: Prior, ess: float) -> Verdict:
        require_points(self.points, "chains, draws", prior)
        if not np.isfinite(self.points).all():
            raise PluginError("the backend's chains hold NaN or infinity")
        count, draws, _ = self.points.shape
        if not count or draws < LEAST_DRAWS:
            return Verdict(0.0, f"its chains were too short to judge ({draws} draws)")
        free = prior._spreads() > 0
        if not free.any():
            return Verdict(np.inf)
        series = np.moveaxis(self.points[..., free], -1, 0)
        if stranded := _stranded(series):
            fault = f"{stranded} of its {count} chains were stuck, or stranded apart from the rest"
            return Verdict(0.0, fault)
        scores = _normal_scores(series)
        found = _smallest_ess(scores)
        return Verdict(found, self._fault(scores, found) or too_few(found, ess))

    def _fault(self, scores: Array, ess: float) -> str | None:
        from arviz_stats.base import array_stats

        if self.divergences:
            return f"{self.divergences:,} of its steps diverged"
        size, count, draws = scores.shape
        if self.ensemble and count > 1:
            if ess >= LEAST_ESS_PER_WALKER * count:
                return None
            return (
                f"its chains were {ess / count:.1f} autocorrelation times long, of the "
                f"{LEAST_ESS_PER_WALKER} needed (ESS {ess:,.0f})"
            )
        if count == 1:
            scores = scores[..., draws % 2 :].reshape(size, 2, -1)
        rhat = np.max(array_stats.rhat(scores, chain_axis=1, draw_axis=2))
        return None if rhat <= MOST_RHAT else f"its chains disagreed (R-hat {rhat:.3f})"

    def distribution(self, prior: Prior) -> Empirical | None:
        points = self.points.reshape(-1, prior.layout.size)
        if not len(points):
            return None
        weights = np.full(len(points), 1 / len(points))
        return Empirical(prior.layout, points, weights, chains=len(self.points))


def _stranded(series: Array) -> int:
    """How many chains of ``series`` (size, chains, draws) never cross some element's median."""
    medians = np.median(series, axis=(1, 2))[:, None]
    crosses = (series.min(axis=2) < medians) & (series.max(axis=2) > medians)
    return int(np.sum(~crosses.all(axis=0)))


def _normal_scores(series: Array) -> Array:
    """Each element's ranks, as normal quantiles: the checks then ignore units and heavy tails."""
    from scipy import special, stats

    ranks = stats.rankdata(series.reshape(len(series), -1), axis=1)
    return special.ndtri((ranks - 3 / 8) / (ranks.shape[1] + 1 / 4)).reshape(series.shape)


def _smallest_ess(scores: Array) -> float:
    """The least of the bulk and tail ESS, and that of the average over chains.

    The last is what counts where chains drift together, or copy one another.
    """
    from arviz_stats.base import array_stats

    def ess(series: Array) -> Array:
        return array_stats.ess(series, method="mean", chain_axis=1, draw_axis=2)

    low, high = np.quantile(scores, TAILS, axis=(1, 2), keepdims=True)
    pooled = ess(np.concatenate([scores, scores <= low, scores >= high]))
    average = scores.mean(axis=1, keepdims=True)
    with np.errstate(divide="ignore"):
        common = ess(average) * scores.var(axis=(1, 2)) / average.var(axis=(1, 2))
    return float(np.min(np.append(pooled, COMMON_MOTION_SLACK * common)))

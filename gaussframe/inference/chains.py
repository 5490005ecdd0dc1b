"""Markov chains as an answer, and their checks."""

import attrs
import numpy as np

from gaussframe.distributions.empirical import Empirical
from gaussframe.distributions.prior import Prior
from gaussframe.inference.answers import Answer, Verdict, floats, require_points, too_few
from gaussframe.variables import Array

# The limit that Vehtari et al. (2021) advise for rank-normalised split R-hat.
MOST_RHAT = 1.01


@attrs.frozen(slots=False, eq=False)
class Chains(Answer):
    """Markov chains after their warm-up: ``points`` shaped (chains, draws, size)."""

    points: Array = attrs.field(converter=floats)
    ensemble: bool = attrs.field(default=False, kw_only=True)
    divergences: int = attrs.field(default=0, kw_only=True)

    def judge(self, prior: Prior, ess: float) -> Verdict:
        from arviz_stats.base import array_stats

        require_points(self.points, "chains, draws", prior)
        series = np.moveaxis(self.points[..., prior._spreads() > 0], -1, 0)
        bulk = array_stats.ess(series, method="bulk")
        tail = array_stats.ess(series, method="tail", prob=(0.05, 0.95))
        found = float(min(bulk.min(), tail.min()))
        rhat = array_stats.rhat(series).max()
        if self.divergences:
            return Verdict(found, f"{self.divergences} of its steps diverged")
        if not self.ensemble and not rhat <= MOST_RHAT:
            return Verdict(found, f"its chains disagreed (R-hat {rhat:.3f})")
        return Verdict(found, too_few(found, ess))

    def distribution(self, prior: Prior) -> Empirical:
        points = self.points.reshape(-1, prior.layout.size)
        weights = np.full(len(points), 1 / len(points))
        return Empirical(prior.layout, points, weights, chains=len(self.points))

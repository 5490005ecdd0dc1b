"""What a backend yields. An answer says what it is, so that the core can judge it."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.empirical import Empirical
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.prior import Prior
from gaussframe.errors import PluginError
from gaussframe.inference.execution.reuse import row_hashes
from gaussframe.variables import Array

# Above this shape, the tail of the weights makes estimates unreliable (Vehtari et al. 2024).
MOST_PARETO_K = 0.7
# Weights whose largest is within this factor of a typical one have no tail to fit.
FLAT_WEIGHTS = 3.0


class Verdict(NamedTuple):
    """An answer's smallest effective sample size, and why it fails its checks, if it does."""

    ess: float
    fault: str | None = None


def floats(value: Any) -> Array:
    """A copy of a backend's array, which the backend may go on to change."""
    return np.array(value, dtype=float)


@attrs.frozen(slots=False, eq=False, kw_only=True)
class Answer(ABC):
    """The base of answers. Any answer takes these keywords.

    ``log_evidence`` and ``log_evidence_error`` (a standard error), where the method gives them;
    ``note``, a line for the result's summary; and ``doubt``, the backend's own reason why this
    answer must not pass.
    """

    log_evidence: float | None = None
    log_evidence_error: float | None = None
    note: str | None = None
    doubt: str | None = None

    @abstractmethod
    def judge(self, prior: Prior, ess: float) -> Verdict:
        """Check this answer, against a wanted effective sample size."""

    @abstractmethod
    def distribution(self, prior: Prior) -> Distribution | None:
        """The posterior of the prior's variables, or None if the answer holds no mass."""


def require_points(points: Array, axes: str, prior: Prior) -> None:
    """Refuse a backend's points unless they have these leading axes and a column an element."""
    if points.ndim != axes.count(",") + 2 or points.shape[-1] != prior.layout.size:
        raise PluginError(
            f"the backend's points must have shape ({axes}, {prior.layout.size}), in the user's "
            f"variables; they have shape {points.shape}"
        )


def too_few(found: float, wanted: float) -> str | None:
    """The fault of an effective sample size that falls short, or is NaN."""
    return None if found >= wanted else f"its ESS was {found:,.0f} of the {wanted:,.0f} wanted"


@attrs.frozen(slots=False, eq=False)
class Exact(Answer):
    """A posterior that is exactly this Gaussian, over the prior's variables."""

    gaussian: Gaussian

    def judge(self, prior: Prior, ess: float) -> Verdict:
        return Verdict(np.inf)

    def distribution(self, prior: Prior) -> Gaussian:
        if self.gaussian.layout.places != prior.layout.places:
            return self.gaussian.marginal(prior.names)
        return self.gaussian


@attrs.frozen(slots=False, eq=False)
class _Weighted(Answer):
    points: Array = attrs.field(converter=floats)
    log_weights: Array | None = attrs.field(
        default=None, converter=attrs.converters.optional(floats)
    )

    @cached_property
    def _weights(self) -> Array:
        """The normalised weights; all 0 if no point has any."""
        logs = np.zeros(len(self.points)) if self.log_weights is None else self.log_weights
        if logs.shape != self.points.shape[:1] or not (logs < np.inf).all():
            raise PluginError(
                f"the backend must give one log weight, not NaN or +inf, for each of its "
                f"{len(self.points):,} points; it gave shape {logs.shape}"
            )
        if not (logs > -np.inf).any():
            return np.zeros(len(logs))
        weights = np.exp(logs - logs.max())
        return weights / weights.sum()

    def _kish(self, prior: Prior) -> float:
        """Kish's effective sample size, in which copies of a point count as one heavy point."""
        require_points(self.points, "n", prior)
        weights: Any = self._weights
        if not np.isfinite(self.points[weights > 0]).all():
            raise PluginError("the backend gave weight to a point that holds NaN or infinity")
        if prior.dim:
            weights = np.bincount(
                np.unique(row_hashes(self.points), return_inverse=True)[1], weights
            )
        return round(1 / (weights @ weights), 6) if weights.any() else 0.0

    def distribution(self, prior: Prior) -> Empirical | None:
        kept = self._weights > 0
        if not kept.any():
            return None
        return Empirical(prior.layout, self.points[kept], self._weights[kept])


@attrs.frozen(slots=False, eq=False)
class Draws(_Weighted):
    """Independent ``points``, shaped (n, size), with importance ``log_weights`` or equal weights.

    They pass on their effective sample size and the Pareto shape of their largest weights.
    """

    def judge(self, prior: Prior, ess: float) -> Verdict:
        found = self._kish(prior)
        if fault := too_few(found, ess):
            return Verdict(found, fault)
        if self._weights.max() * found > FLAT_WEIGHTS:
            shape = pareto_smoothed(np.log(self._weights[self._weights > 0]))[1]
            if not shape <= MOST_PARETO_K:
                return Verdict(found, f"its weights had a heavy tail (Pareto k {shape:.2f})")
        return Verdict(found)


@attrs.frozen(slots=False, eq=False)
class Particles(_Weighted):
    """Weighted ``points`` that are not independent, with the backend's estimate of their ESS."""

    ess: float = attrs.field(kw_only=True)

    def judge(self, prior: Prior, ess: float) -> Verdict:
        found = min(self.ess, self._kish(prior))
        return Verdict(found, too_few(found, ess))


def pareto_smoothed(log_weights: Array) -> tuple[Array, float]:
    """Normalised log weights with their tail smoothed, and its Pareto shape k."""
    from arviz_stats.base import array_stats

    try:
        with np.errstate(all="ignore"):
            # psislw takes the negatives of the log weights.
            smoothed, shape = array_stats.psislw(-log_weights, axis=-1)
    except ValueError:
        # It raises where the largest weights are all equal, or too few to fit.
        ranked = np.sort(log_weights)
        bounded = len(ranked) >= 25 and ranked[-5] == ranked[-1]
        return log_weights - np.logaddexp.reduce(log_weights), -np.inf if bounded else np.inf
    return smoothed, float(shape)

"""Look for mass that the draws missed.

The weights of a sample say nothing of where it never went: a proposal that covers half of a banana
can show a fine effective size and Pareto k. So short Metropolis chains go looking. Their target is
the posterior times the importance weight, which draws them to wherever the proposal is too thin.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from gaussframe.backends.importance.proposal import Proposal
from gaussframe.backends.importance.sample import Sample, leverage
from gaussframe.backends.importance.weights import log_sum, normalized

# A place is uncovered if one draw there would carry this share of the sample's weight.
UNCOVERED = 0.05
# A draw is too light to start from at exp(-this) of the heaviest.
LIKELY = 12.0
# Each chain tunes its steps so that this share is taken.
ACCEPTANCE = 0.35


@attrs.frozen(eq=False)
class Findings:
    """The uncovered places where chains ended, and an estimate of the share of mass in them."""

    places: np.ndarray
    missed: float


def probe(samples: Sequence[Sample], chains: int, steps: int, rng: np.random.Generator) -> Findings:
    """Run ``chains`` for ``steps``, from heavy and from outlying draws."""
    sample, proposal = samples[-1], samples[-1].proposal
    log_leverage = leverage(sample.points, sample.weights)
    log_stakes = sample.log_weights + log_leverage(sample.points)
    log_total = log_sum(log_stakes)

    def judge(z: np.ndarray, points: np.ndarray, log_density: np.ndarray) -> tuple[np.ndarray, ...]:
        log_density = log_density + log_leverage(points)
        log_share = log_density - proposal.log_density(z) - log_total
        return log_density + np.minimum(log_share, np.log(UNCOVERED)), log_share

    # Start from any sample's draws, since an earlier proposal may have reached further.
    z, points = (np.vstack([getattr(s, name) for s in samples]) for name in ("z", "points"))
    log_target, log_share = judge(z, points, np.concatenate([s.log_density for s in samples]))
    log_drawn = np.concatenate([s.log_weights - s.log_density for s in samples])
    starts = _starts(points, log_target + log_drawn, log_leverage(points), chains, rng)
    z, log_target, log_share = z[starts], log_target[starts], log_share[starts]
    walk = Walk(proposal, z)
    scales = np.ones((2, len(z)))
    visits = []
    for step in range(steps):
        scale = scales[step % 2]
        trial, log_ratio = walk.step(z, scale, step % 2 == 0, rng)
        trial_target, trial_share = judge(trial, *sample.evaluate(trial))
        moved = trial_target + log_ratio > log_target - rng.exponential(size=len(z))
        z[moved], log_target[moved] = trial[moved], trial_target[moved]
        log_share[moved] = trial_share[moved]
        scale *= np.exp(0.5 * (moved - ACCEPTANCE))
        visits.append(log_share > np.log(UNCOVERED))
    # Undo the chains' preference for large weights, to turn their time there into mass.
    shares = normalized(log_stakes)
    missed = np.mean(visits[steps // 2 :]) * (shares @ np.minimum(shares, UNCOVERED)) / UNCOVERED
    return Findings(z[visits[-1]], float(missed))


def _starts(
    points: np.ndarray,
    log_weights: np.ndarray,
    log_leverage: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Rows at each variable's extremes, rows that sway a variance, and rows that are just heavy."""
    # Adding Gumbel noise and ranking is drawing without replacement.
    swaying, heavy = log_weights + [[1], [-2]] * log_leverage + rng.gumbel(size=(2, len(points)))
    likely = np.flatnonzero((swaying > swaying.max() - LIKELY) | (heavy > heavy.max() - LIKELY))
    extremes = likely[np.append(points[likely].argmin(axis=0), points[likely].argmax(axis=0))]
    ranked = np.column_stack([np.argsort(-swaying), np.argsort(-heavy)]).ravel()
    return np.append(rng.permutation(np.unique(extremes))[: count // 2], ranked)[:count]


class Walk:
    """Random steps, each in the chart and with the shape of the component where a chain began."""

    def __init__(self, proposal: Proposal, starts: np.ndarray) -> None:
        owners = proposal.log_parts(starts).argmax(axis=0)
        self.groups = [(proposal.charts[k], owners == k) for k in np.unique(owners)]
        offsets = np.empty_like(starts)
        self.factors = np.empty((*starts.shape, starts.shape[1]))
        for chart, own in self.groups:
            y = chart.forward(starts[own])[0]
            nearest = chart.mixture.log_parts(y).argmax(axis=0)
            self.factors[own] = chart.mixture.factors[nearest]
            offsets[own] = y - chart.mixture.centers[nearest]
        scores = np.linalg.solve(self.factors, offsets[..., None])[..., 0]
        outward = scores**3
        self.outward = outward / np.linalg.norm(outward, axis=1, keepdims=True)

    def step(
        self, z: np.ndarray, scale: np.ndarray, radial: bool, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Trial points, and the logarithm of the Hastings ratio for each."""
        noise = rng.standard_normal(z.shape)
        noise = 1.5 * noise[:, :1] * self.outward if radial else noise * 2 / np.sqrt(z.shape[1])
        moves = scale[:, None] * np.einsum("nij,nj->ni", self.factors, noise)
        trial, log_ratio = np.empty_like(z), np.empty(len(z))
        for chart, own in self.groups:
            y, log_jacobian = chart.forward(z[own])
            trial[own] = chart.inverse(y + moves[own])
            log_ratio[own] = log_jacobian - chart.forward(trial[own])[1]
        return trial, log_ratio

"""Make the first proposal from the modes, and each later one from the draws so far."""

from collections.abc import Sequence

import numpy as np

import gaussframe as gf
from gaussframe.backends.importance.mixture import Mixture
from gaussframe.backends.importance.natural import natural_coordinates
from gaussframe.backends.importance.proposal import Chart, Proposal, fit_chart
from gaussframe.backends.importance.sample import Sample, leverage
from gaussframe.backends.importance.weights import clipped, effective_size, log_sum, normalized

# Only this many of the latest samples are pooled; earlier proposals were worse.
POOLED = 4
# A fit is given about this many points at most.
MOST_POINTS = 6000
# A chart that holds less of the mass than this is dropped.
NEGLIGIBLE_MASS = 1e-7
# Charts share the draws by these powers of their masses, and none has less than this, so that one
# that was underrated can show it.
FIRST_POWER, LATER_POWER, LEAST_SHARE = 0.5, 0.8, 0.02
# Several charts are kept only if they beat a single one by this much in mean log density.
CLEAR_GAIN = 0.1
# A draw with less than this of an even share of the weight is not worth a fit's time.
LIGHT = 0.02
# A fit is widened by this much, and by up to this much more if its weights had to be clipped; both
# over the root of the dimension, so that the cost in efficiency does not grow with it.
WIDENING, CLIPPED_WIDENING = 0.2, 1.5
# The share of a chart's draws that go to the places where a probe found mass.
REINFORCED = 0.3


def first_proposal(modes: Sequence) -> Proposal:
    """The Laplace approximation of each mode."""
    charts = [Chart((), Mixture(np.ones(1), m.center[None], m.factor[None])) for m in modes]
    return _shared_out(charts, normalized(np.array([mode.log_mass for mode in modes])), FIRST_POWER)


def _shared_out(charts: Sequence[Chart], masses: np.ndarray, power: float) -> Proposal:
    kept = np.flatnonzero(masses > NEGLIGIBLE_MASS)
    shares = np.maximum(masses[kept] ** power, LEAST_SHARE)
    return Proposal(shares / shares.sum(), tuple(charts[k] for k in kept.tolist()))


def refit(samples: Sequence[Sample], rng: np.random.Generator) -> Proposal:
    """Fit each chart to the draws that it is responsible for, or one to all if that is better.

    The samples are weighted as if drawn from the mixture of their proposals (Cornuet et al. 2012).
    """
    samples, proposal, problem = samples[-POOLED:], samples[-1].proposal, samples[-1].problem
    log_density = np.concatenate([sample.log_density for sample in samples])
    if len(log_density) == 0:
        return proposal
    z = np.vstack([sample.z for sample in samples])
    points = np.vstack([sample.points for sample in samples])
    pooled = log_sum(np.array([s.proposal.log_density(z) + np.log(len(s)) for s in samples]))
    log_weights = log_density - pooled
    # Enough effective draws for a covariance, and more as they become affordable.
    least = 20 + 8 * z.shape[1] + 2 * np.sqrt(len(z))
    log_weights += leverage(points, clipped(log_weights, least))(points)

    whole = _fit(problem, z, log_weights, least, rng)
    if whole is None:
        return proposal
    if len(proposal.charts) == 1:
        return Proposal(np.ones(1), (whole,))
    log_parts = proposal.log_parts(z)
    log_parts = np.maximum(log_parts, -1e6)
    log_parts -= log_sum(log_parts)
    masses = normalized(log_sum(log_parts + log_weights, axis=1))
    charts = []
    for chart, log_part in zip(proposal.charts, log_parts, strict=True):
        own = log_part > np.log(0.01)
        size = min(least, np.exp(log_part).sum() / 3)
        fitted = _fit(problem, z[own], (log_weights + log_part)[own], size, rng)
        charts.append(chart if fitted is None else fitted)
    apart, together = _shared_out(charts, masses, LATER_POWER), Proposal(np.ones(1), (whole,))
    weights = clipped(log_weights, least)
    gain = weights @ (apart.log_density(z) - together.log_density(z))
    extra = sum(len(chart.mixture.shares) for chart in apart.charts) - len(whole.mixture.shares)
    overfit = extra * z.shape[1] ** 2 / effective_size(weights)
    return together if gain < CLEAR_GAIN + overfit else apart


def _fit(
    problem: gf.Problem,
    z: np.ndarray,
    log_weights: np.ndarray,
    least: float,
    rng: np.random.Generator,
) -> Chart | None:
    """A chart of the draws, with weights clipped to an effective size of ``least``, if possible."""
    if len(z) == 0:
        return None
    weights = clipped(log_weights, least)
    if effective_size(weights) < 2 * z.shape[1] + 10:
        return None
    # Thin the light draws without bias: each survivor carries the weight of those it replaces.
    floor = 1 / MOST_POINTS if len(z) > MOST_POINTS else LIGHT / len(z)
    kept = rng.random(len(z)) * floor < weights
    weights = np.maximum(weights[kept], floor)
    chart = fit_chart(z[kept], weights / weights.sum(), natural_coordinates(problem, z[kept]))
    doubt = 1 - min(effective_size(normalized(log_weights)) / least, 1)
    widening = 1 + (WIDENING + CLIPPED_WIDENING * doubt) / np.sqrt(z.shape[1])
    mixture = Mixture(chart.mixture.shares, chart.mixture.centers, widening * chart.mixture.factors)
    return Chart(chart.maps, mixture)


def reinforce(proposal: Proposal, z: np.ndarray) -> Proposal:
    """The proposal with a component added at each of the places ``z``, shaped like its nearest."""
    owners = proposal.log_parts(z).argmax(axis=0)
    charts = list(proposal.charts)
    for k in np.unique(owners):
        y, old = charts[k].forward(z[owners == k])[0], charts[k].mixture
        mixture = Mixture(
            np.append((1 - REINFORCED) * old.shares, np.full(len(y), REINFORCED / len(y))),
            np.vstack([old.centers, y]),
            np.vstack([old.factors, old.factors[old.log_parts(y).argmax(axis=0)]]),
        )
        charts[k] = Chart(charts[k].maps, mixture)
    return Proposal(proposal.shares, tuple(charts))

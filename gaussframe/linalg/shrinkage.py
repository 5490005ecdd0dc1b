"""Shrinking a sample covariance so that it predicts new rows well.

Shrinking every correlation by one factor cannot serve both a table of a few common causes and one
in which a single column depends closely on unrelated others. So each variable is first scaled by
its own noise, and then each eigenvalue is replaced by the variance that new rows would show along
its eigenvector. One factor is the steadier where correlations are weak or tails heavy, so the two
can be blended. ``count`` is the sample's degrees of freedom throughout.
"""

import numpy as np
from scipy.special import expit, gammaln, softmax

from gaussframe.variables import Array

# The least share of a variable's variance that is its own, which keeps precision matrices accurate.
LEAST_NOISE = 1e-8

# The strengths of prior that are tried, in rows.
STRENGTHS = np.geomspace(1e-3, 1e4, 36)

# Up to this many variables are set apart as responses to the others.
MOST_RESPONSES = 4

# The weight, in rows, of the prior on a response's noise.
NOISE_DOF = 2.0

# Eigenvalues near zero are erratic when rows and variables are within about this many of equal.
EDGE = 3


def linear(cov: Array, share: float) -> Array:
    """Every correlation, shrunk by this share."""
    return (1 - share) * cov + np.diag(max(share, LEAST_NOISE) * cov.diagonal())


def ridge(cov: Array, count: int, responses: int = MOST_RESPONSES) -> Array:
    """The posterior mean under an inverse-Wishart prior, whose strength the evidence chooses.

    One strength would wash out a response to inputs that are themselves unrelated. So the likeliest
    response is also set apart, with a ridge regression of its own, and the two models are averaged
    by their evidence.
    """
    size, stds = len(cov), np.sqrt(cov.diagonal())
    eigenvalues, vectors = np.linalg.eigh(count * cov / stds / stds[:, None])
    inverses = 1 / (eigenvalues.clip(0)[:, None] + STRENGTHS)
    log_dets = -np.log(inverses).sum(axis=0)
    evidence = _wishart_evidence(log_dets, size, count)
    strength = _strength(evidence)
    together = linear(cov, strength / (strength + count))
    if not responses or size < 3:
        return together

    # Without variable j, the determinant gains the factor precisions[j].
    precisions = vectors**2 @ inverses
    log_dets = log_dets + np.log(precisions)
    regression, noise = _regression_evidence(log_dets, precisions, size - 1, count)
    evidences = _averaged(_wishart_evidence(log_dets, size - 1, count)) + _averaged(regression)
    at = int(evidences.round(6).argmax())
    chance = expit(evidences[at] - np.log(size) - _averaged(evidence))
    shares, rest = softmax(regression[at]), np.arange(size) != at
    weights = -vectors[rest] @ (vectors[at] * (inverses @ (shares / precisions[at])))
    loadings = np.insert(np.eye(size - 1), at, weights * stds[at] / stds[rest], axis=0)
    inputs = ridge(cov[np.ix_(rest, rest)], count, responses - 1 if chance > 0.5 else 0)
    apart = loadings @ inputs @ loadings.T
    apart[at, at] += max(shares @ noise[at], LEAST_NOISE) * cov[at, at]
    return chance * apart + (1 - chance) * together


def _wishart_evidence(log_dets: Array, size: int, count: int) -> Array:
    """The log evidence for each strength λ, given log det(scatter + λI).

    The prior has scale matrix λI and d + 1 + λ degrees of freedom.
    """
    dof = size + 1 + STRENGTHS
    halves = (dof[:, None] - np.arange(size)) / 2
    gammas = (gammaln(halves + count / 2) - gammaln(halves)).sum(axis=1)
    return gammas + size * dof / 2 * np.log(STRENGTHS) - (dof + count) / 2 * log_dets


def _regression_evidence(
    log_dets: Array, precisions: Array, inputs: int, count: int
) -> tuple[Array, Array]:
    """For each variable and ridge penalty: the log evidence, and the variance of a new error.

    The prior of the noise is weak, and centred on what gives the variable unit variance.
    """
    prior = NOISE_DOF * STRENGTHS / (STRENGTHS + inputs)
    squares = prior + (1 / precisions - STRENGTHS).clip(0)
    evidence = (
        gammaln((NOISE_DOF + count) / 2)
        - gammaln(NOISE_DOF / 2)
        + NOISE_DOF / 2 * np.log(prior)
        - (NOISE_DOF + count) / 2 * np.log(squares)
        - (log_dets - inputs * np.log(STRENGTHS)) / 2
    )
    return evidence, squares / (NOISE_DOF + count) * (1 + min(inputs / count, 1))


def _averaged(evidence: Array) -> Array:
    """The log evidence, with every strength equally likely."""
    return np.logaddexp.reduce(evidence, axis=-1) - np.log(len(STRENGTHS))


def _strength(evidence: Array) -> float:
    return float(np.exp(softmax(evidence) @ np.log(STRENGTHS)))


def blend(first: Array, second: Array, share: float) -> Array:
    """The covariance whose precision is this share of the way from the first's to the second's."""
    if not share:
        return first
    product = first @ np.linalg.solve(share * first + (1 - share) * second, second)
    return (product + product.T) / 2


def noise_scales(cov: Array, count: int, steps: int = 12) -> Array:
    """Each variable's noise, relative to its standard deviation, up to a common factor.

    The square roots of the diagonal scale matrix that maximises the inverse-Wishart evidence.
    """
    size, stds = len(cov), np.sqrt(cov.diagonal())
    scatter = count * cov / stds / stds[:, None]
    log_dets = np.log(np.linalg.eigvalsh(scatter).clip(0)[:, None] + STRENGTHS).sum(axis=0)
    strength = _strength(_wishart_evidence(log_dets, size, count))
    share = (size + 1 + strength) / (size + 1 + strength + count)
    noise = np.full(size, strength)
    for _ in range(steps):
        own = 1 / np.linalg.inv(scatter + np.diag(noise)).diagonal()
        noise = np.maximum(share * own, LEAST_NOISE)
    return np.sqrt(noise / noise.max()).clip(np.sqrt(LEAST_NOISE) * 100)


def nonlinear(cov: Array, count: int, scales: Array) -> Array:
    """Nonlinear shrinkage of the eigenvalues, with the variables divided by their noise."""
    scales = scales * np.sqrt(cov.diagonal())
    eigenvalues, vectors = np.linalg.eigh(cov / scales / scales[:, None])
    factor = scales[:, None] * vectors * np.sqrt(_held_out_variances(eigenvalues, count))
    return factor @ factor.T + np.diag(LEAST_NOISE * cov.diagonal())


def _held_out_variances(eigenvalues: Array, count: int) -> Array:
    """The true variance along each sample eigenvector, after Ledoit and Péché (2011).

    For the resolvent G = inv(S - z) and t = tr(S G), generalised cross-validation estimates
    tr(Σ G) by t / (1 - t / n). Just off the real axis, the imaginary part of that is a local
    sum of the wanted variances, and that of tr(G) counts them.
    """
    from scipy.optimize import isotonic_regression

    size = len(eigenvalues)
    # Past the sample's rank, whatever is there came from filled cells or replicates.
    nonzero = eigenvalues[-min(size, count) :].clip(LEAST_NOISE / 100)
    least, eigenvalues = (
        eigenvalues[: size - len(nonzero)],
        np.pad(nonzero, (size - len(nonzero), 0)),
    )
    edge = nonzero[min(EDGE, (len(nonzero) - 1) // 2)] * np.exp(-(((count - size) / EDGE) ** 2) / 4)
    bandwidth = eigenvalues / np.sqrt(count) + edge + 1e-3 * nonzero[0]
    resolvent = 1 / (eigenvalues - (eigenvalues + 1j * bandwidth)[:, None])
    trace = resolvent @ eigenvalues
    variances = (trace / (1 - trace / count)).imag / resolvent.sum(axis=1).imag
    variances[: len(least)] = np.maximum(variances[: len(least)], least)
    return isotonic_regression(variances).x

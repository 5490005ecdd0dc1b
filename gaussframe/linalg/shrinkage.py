"""Shrinking a sample covariance so that it predicts new rows well.

Shrinking every correlation by one factor cannot serve both a table of a few common causes and one
in which a single column depends closely on unrelated others. So each variable is first scaled by
its own noise, and then each eigenvalue is replaced by the variance that new rows would show along
its eigenvector. One factor is the steadier where correlations are weak or tails heavy, so the two
can be blended. ``count`` is the sample's degrees of freedom throughout.
"""

import numpy as np
from scipy.special import gammaln

from gaussframe.variables import Array

# The least share of a variable's variance that is its own, which keeps precision matrices accurate.
LEAST_NOISE = 1e-8

# The strengths of prior that are tried, in rows.
STRENGTHS = np.geomspace(1e-3, 1e4, 36)

# Eigenvalues near zero are erratic when rows and variables are within about this many of equal.
EDGE = 3


def _scatter_and_strength(cov: Array, count: int) -> tuple[Array, float]:
    """The standardised scatter matrix, and the λ that its evidence favours.

    The prior is inverse-Wishart, with scale matrix λI and d + 1 + λ degrees of freedom.
    """
    size, stds = len(cov), np.sqrt(cov.diagonal())
    scatter = count * cov / stds / stds[:, None]
    eigenvalues = np.linalg.eigvalsh(scatter).clip(0)
    strengths = STRENGTHS[:, None]
    dof, lost = size + 1 + strengths, np.arange(size)
    evidence = (
        gammaln((dof + count - lost) / 2)
        - gammaln((dof - lost) / 2)
        + dof / 2 * np.log(strengths)
        - (dof + count) / 2 * np.log(eigenvalues + strengths)
    ).sum(axis=1)
    weights = np.exp(evidence - evidence.max())
    return scatter, float(np.exp(weights @ np.log(STRENGTHS) / weights.sum()))


def linear(cov: Array, share: float) -> Array:
    """Every correlation, shrunk by this share."""
    return (1 - share) * cov + np.diag(max(share, LEAST_NOISE) * cov.diagonal())


def ridge(cov: Array, count: int) -> Array:
    """The posterior mean under the inverse-Wishart prior that the evidence favours."""
    strength = _scatter_and_strength(cov, count)[1]
    return linear(cov, strength / (strength + count))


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
    size, (scatter, strength) = len(cov), _scatter_and_strength(cov, count)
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

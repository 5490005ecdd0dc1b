"""Arithmetic on importance weights, and what the samplers measure with them."""

import numpy as np

# The cost of one fitted number in log likelihood, per effective draw. Akaike's is 1; weights that
# were themselves adapted to the draws call for a little more.
PARAMETER_COST = 1.5
# With more negentropy than this a posterior is bent, and maps fitted to it must guess at its tails.
BENT = 0.7
# Draws are still spreading if a refit widens a standard deviation by more than this factor.
WIDER = 1.12


def log_sum(logs: np.ndarray, axis: int = 0) -> np.ndarray:
    """``log(sum(exp(logs)))``; several times faster than SciPy's on arrays this small."""
    top = np.max(logs, axis=axis, keepdims=True, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore"):
        return np.log(np.sum(np.exp(logs - top), axis=axis)) + np.squeeze(top, axis)


def normalized(log_weights: np.ndarray) -> np.ndarray:
    """Weights that sum to one, or all zeros if none is positive."""
    if log_weights.max(initial=-np.inf) == -np.inf:
        return np.zeros_like(log_weights)
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def clipped(log_weights: np.ndarray, size: float) -> np.ndarray:
    """Normalised weights, with the largest cut down until the effective size reaches ``size``.

    They describe a density between the proposal and the target (Koblents and Míguez 2015).
    """
    ranked = np.sort(log_weights)[::-1]
    weights, rank = normalized(log_weights), 1
    while effective_size(weights) < size and rank < len(ranked):
        rank = min(int(rank * 1.5) + 1, len(ranked))
        weights = normalized(np.minimum(log_weights, ranked[rank - 1]))
    return weights


def is_bent(z: np.ndarray, weights: np.ndarray, log_density: np.ndarray) -> bool:
    """Whether draws fit their own normalised density much better than they fit a Gaussian."""
    offsets = z - weights @ z
    entropy = np.linalg.slogdet(2 * np.pi * np.e * (offsets.T * weights) @ offsets)[1] / 2
    return not weights @ log_density + entropy < BENT

"""Arithmetic on importance weights."""

import numpy as np

# The cost of one fitted number in log likelihood, per effective draw. Akaike's is 1; weights that
# were themselves adapted to the draws call for a little more.
PARAMETER_COST = 1.5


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

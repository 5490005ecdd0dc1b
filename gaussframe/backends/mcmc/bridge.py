"""The evidence, by bridge sampling between chains and their guide (Meng and Wong 1996)."""

import numpy as np
from scipy.special import expit


def bridge(chains: np.ndarray, draws: np.ndarray) -> tuple[float, float]:
    """The log evidence and its standard error, from logs of the posterior over the guide.

    ``chains`` (draws, chains) holds that ratio along Markov chains on the posterior, and ``draws``
    at independent draws from the guide. Unlike importance sampling, the estimate has a finite
    variance whichever density has the heavier tails. The spread between the chains gives their
    part of the error, autocorrelation included.
    """
    from scipy.optimize import brentq

    def imbalance(log_evidence: float) -> float:
        return expit(draws - log_evidence).mean() - expit(log_evidence - chains).mean()

    low, high = chains.min() - 50, max(chains.max(), draws.max()) + 50
    if imbalance(low) <= 0:
        return float(low), np.inf
    estimate = brentq(imbalance, low, high, xtol=1e-6, maxiter=2000)
    outward, inward = expit(draws - estimate), expit(estimate - chains)
    variance = outward.var() / len(draws) + inward.mean(axis=0).var(ddof=1) / chains.shape[1]
    slope = np.mean(outward * (1 - outward)) + np.mean(inward * (1 - inward))
    # With next to no overlap, the terms that matter have not been seen, nor has their variance.
    seen = min(outward.sum(), inward.sum()) > 10
    return estimate, float(np.sqrt(variance) / slope) if seen else np.inf

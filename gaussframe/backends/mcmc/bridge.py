"""The evidence, by bridge sampling between chains and their guide (Meng and Wong 1996)."""

import numpy as np
from scipy.special import expit

# With less overlap than this many draws, the terms that matter have not been seen, nor has their
# variance.
LEAST_OVERLAP = 10
# The logistic function is 0 or 1, to rounding, this far from its middle.
SATURATED = 50


def bridge(chains: np.ndarray, draws: np.ndarray) -> tuple[float, float]:
    """The log evidence and its standard error, from logs of the posterior over the guide.

    ``chains`` (draws, chains) holds that ratio along Markov chains on the posterior, and ``draws``
    at independent draws from the guide. Unlike importance sampling, the estimate has a finite
    variance whichever density has the heavier tails. The spread between the chains gives their
    part of the error, autocorrelation included. The two parts are added, and not their squares,
    because the chains may have jumped to those same draws.
    """
    from scipy.optimize import brentq

    def imbalance(log_evidence: float) -> float:
        return expit(draws - log_evidence).mean() - expit(log_evidence - chains).mean()

    low, high = chains.min() - SATURATED, max(chains.max(), draws.max()) + SATURATED
    if not imbalance(low) > 0 > imbalance(high):
        return float(low), np.inf
    estimate = brentq(imbalance, low, high, xtol=1e-6, maxiter=2000)
    outward, inward = expit(draws - estimate), expit(estimate - chains)
    if min(outward.sum(), inward.sum()) < LEAST_OVERLAP:
        return estimate, np.inf
    noise = outward.std() / np.sqrt(len(draws))
    noise += inward.mean(axis=0).std(ddof=1) / np.sqrt(chains.shape[1])
    slope = np.mean(outward * (1 - outward)) + np.mean(inward * (1 - inward))
    return estimate, float(noise / slope)

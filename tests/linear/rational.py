"""Bayes' rule by the textbook formula, in exact rational arithmetic."""

import math
from fractions import Fraction

import numpy as np

exactly = np.vectorize(Fraction, otypes=[object])


def posterior(mean, cov, weights, stds, data):
    """The means, standard deviations and log evidence. No exact reading may be redundant."""
    mean, cov, weights, stds, data = (
        exactly(np.asarray(part, float)) for part in (mean, cov, weights, stds, data)
    )
    log_evidence = 0.0
    for row, std, value in zip(weights, stds, data, strict=True):
        cross, innovation = cov @ row, value - row @ mean
        variance = row @ cross + std**2
        mean, cov = mean + cross * (innovation / variance), cov - np.outer(cross, cross) / variance
        log_evidence -= (innovation**2 / variance + math.log(2 * math.pi * variance)) / 2
    return mean.astype(float), np.sqrt(cov.diagonal().astype(float)), log_evidence

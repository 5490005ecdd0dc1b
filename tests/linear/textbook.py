"""The slow and obvious answer to a linear-Gaussian problem."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats


def bayes(mean, cov, weights, noise_cov, data):
    """The posterior mean and covariance, and the log evidence. NaN data are dropped."""
    seen = ~np.isnan(data)
    weights, noise_cov, data = weights[seen], noise_cov[np.ix_(seen, seen)], data[seen]
    predicted = weights @ cov @ weights.T + noise_cov
    gain = np.linalg.solve(predicted, weights @ cov).T
    return (
        mean + gain @ (data - weights @ mean),
        cov - gain @ weights @ cov,
        stats.multivariate_normal(weights @ mean, predicted).logpdf(data),
    )


def assert_matches(result, truth, atol=1e-10):
    assert_allclose(result.mean, truth[0], atol=atol)
    assert_allclose(result.cov, truth[1], atol=atol)
    assert_allclose(result.log_evidence, truth[2], rtol=1e-9)

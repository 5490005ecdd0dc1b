"""Simulation-based calibration (Talts et al. 2018): a decay with unknown noise and censoring.

Where the truth is drawn from the prior and the data from the model, the posterior mass below the
truth is uniform. The data's log likelihood is ranked too, since a sampler that ignored the data
would pass on the parameters alone (Modrák et al. 2025).
"""

import numpy as np
from scipy import stats

import gaussframe as gf

TIMES = np.linspace(0.5, 5, 8)
DETECTION_LIMIT = 0.4
PRIORS = {
    "start": stats.lognorm(0.4, scale=2),
    "rate": stats.lognorm(0.5, scale=0.5),
    "sigma": stats.lognorm(0.5, scale=0.2),
}
RANKED = (*PRIORS, "log likelihood")


def decay(start, rate):
    return {"y": start * np.exp(-rate * TIMES)}


def ranks(backend, seed, ess):
    """For one simulated experiment, the posterior mass below the truth of each of ``RANKED``."""
    rng = np.random.default_rng(seed)
    truth = {name: prior.rvs(random_state=rng) for name, prior in PRIORS.items()}
    y = rng.normal(decay(truth["start"], truth["rate"])["y"], truth["sigma"])
    readings = [value if value > DETECTION_LIMIT else gf.Below(DETECTION_LIMIT) for value in y]
    likelihood = gf.Model(decay, noise={"y": "sigma"}, vectorized=True) | {"y": readings}
    result = (gf.Prior(PRIORS) * likelihood).infer(backend, ess=ess, rng=rng, progress=False)

    def log_likelihood(start, rate, sigma):
        at = decay(start, rate)["y"], sigma
        censored = stats.norm.logcdf(DETECTION_LIMIT, *at)
        return np.where(y > DETECTION_LIMIT, stats.norm.logpdf(y, *at), censored).sum(axis=-1)

    draws = {name: x[:, None] for name, x in result.sample(2000, rng=rng).items()}
    below = [np.mean(draws[name] < truth[name]) for name in PRIORS]
    return [*below, np.mean(log_likelihood(**draws) < log_likelihood(**truth))]


def p_values(backend, experiments, ess):
    """For each of ``RANKED``, a test that its ranks are uniform."""
    table = np.array([ranks(backend, seed, ess) for seed in range(experiments)])
    return dict(zip(RANKED, stats.kstest(table, "uniform").pvalue, strict=True))

"""Two small posteriors that every backend and benchmark uses."""

import numpy as np
from scipy import stats

import gaussframe as gf
from tests.problems.case import Case, log_normal, on_grid, total


def quartic():
    """A curved density with a flat top, after PyApprox's Bayesian inference tutorial."""
    return Case(
        {"z1": stats.uniform(-2, 4), "z2": stats.uniform(-2, 4)},
        lambda z1, z2: total(-(z1**4) / 10 - (2 * z2 - z1**2) ** 2 / 2),
        {"z1": (0.0, 0.950086878194592), "z2": (0.433326051437682, 0.642988333145868)},
        log_evidence=-1.43021896587340,
    )


def growth(rate, capacity, start, t):
    return {"VCD": capacity / (1 + (capacity / start - 1) * np.exp(-rate * t))}


# Simulated cell counts.
DAYS = np.linspace(0, 14, 15)
COUNTS = growth(0.7, 20.0, 0.5, DAYS)["VCD"] + np.random.default_rng(0).normal(0, 0.6, len(DAYS))


def logistic():
    """A logistic growth curve with unknown noise."""

    def log_likelihood(rate, capacity, start, sigma):
        return total(log_normal(COUNTS, growth(rate, capacity, start, DAYS)["VCD"], sigma))

    def named():
        model = gf.Model(growth, noise={"VCD": "sigma"}, vectorized=True)
        return model.bind(t=DAYS) | {"VCD": COUNTS}

    priors = {
        "rate": stats.lognorm(0.5, scale=0.5),
        "capacity": stats.lognorm(0.5, scale=15),
        "start": stats.lognorm(1.0, scale=0.5),
        "sigma": stats.halfnorm(scale=2),
    }
    ranges = [(0.5, 1.0), (17.8, 20.8), (0.1, 1.2), (0.2, 1.5)]
    return on_grid(priors, log_likelihood, ranges, 28, named=named)

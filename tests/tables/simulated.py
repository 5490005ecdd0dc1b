"""Simulated tables, with many kinds of correlation. The last column is the one to predict."""

import numpy as np
import pandas as pd


def _factors(count, noise):
    def cov(size, rng):
        loadings = rng.normal(size=(size, count))
        return loadings @ loadings.T + noise**2 * np.diag(rng.uniform(0.5, 1.5, size))

    return cov


def _chain(rho):
    return lambda size, _: rho ** abs(np.subtract.outer(np.arange(size), np.arange(size)))


def _equal(rho):
    return lambda size, _: rho + (1 - rho) * np.eye(size)


def _blocks(size, _):
    block = np.arange(size) % 3
    return 0.8 * (block == block[:, None]) + 0.2 * np.eye(size)


def _wishart(spare):
    def cov(size, rng):
        factor = rng.normal(size=(size, size + spare))
        return factor @ factor.T

    return cov


def _spectrum(size, rng):
    vectors = np.linalg.qr(rng.normal(size=(size, size)))[0]
    return vectors / np.arange(1, size + 1) ** 2 @ vectors.T


def _response(causes, noise, inputs):
    def cov(size, rng):
        weights = rng.normal(size=size - 1)
        weights[rng.permutation(size - 1)[causes:]] = 0
        factor = np.eye(size)
        factor[:-1, :-1] = np.linalg.cholesky(inputs(size - 1, rng))
        factor[-1, :-1] = weights @ factor[:-1, :-1]
        factor[-1, -1] = noise * np.linalg.norm(factor[-1, :-1])
        return factor @ factor.T

    return cov


STRUCTURES = {
    "independent": _equal(0.0),
    "all 0.3": _equal(0.3),
    "all 0.8": _equal(0.8),
    "chain 0.6": _chain(0.6),
    "chain 0.9": _chain(0.9),
    "blocks": _blocks,
    "1 factor": _factors(1, 0.7),
    "3 factors": _factors(3, 0.7),
    "3 sharp factors": _factors(3, 0.15),
    "5 factors": _factors(5, 1.0),
    "Wishart": _wishart(2),
    "mild Wishart": _wishart(15),
    "decaying spectrum": _spectrum,
    "dense response": _response(99, 0.3, _equal(0.0)),
    "sparse response": _response(2, 0.4, _equal(0.0)),
    "response to factors": _response(99, 0.3, _factors(3, 0.7)),
}


def tables(structure, rows, size, empty=0.0, seed=0, new=200):
    """Past runs with cells emptied at random, and complete new runs, in assorted units."""
    rng = np.random.default_rng([seed, rows, size])
    factor = np.linalg.cholesky(STRUCTURES[structure](size, rng))
    values = rng.normal(size=(rows + new, size)) @ factor.T + rng.normal(0, 5, size)
    values *= 10.0 ** rng.integers(-2, 4, size)
    values[:rows][rng.random((rows, size)) < empty] = np.nan
    frame = pd.DataFrame(values, columns=[f"x{at}" for at in range(size)])
    return frame[:rows].copy(), frame[rows:].copy()

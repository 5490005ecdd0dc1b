"""Random systems on bare arrays, each with some of the traits that break filters."""

import numpy as np

from gaussframe.linalg.kalman.series import Map, Series


def hard_system(seed, rows):
    """A series, and the mean and factor of its first state."""
    rng = np.random.default_rng(seed)
    size, count = rng.integers(1, 5), rng.integers(1, 4)

    def sometimes(chance=0.3):
        return rng.random() < chance

    dense = rng.normal(size=(size, size))
    move = [
        dense / abs(np.linalg.eigvals(dense)).max() * rng.choice([0.8, 1.0, 1.05]),
        np.eye(size) + np.eye(size, k=1) * rng.choice([1.0, 0.1]),
        np.eye(size),
        np.vstack([rng.dirichlet(np.ones(size)) * 0.95, np.eye(size)[:-1]]),
    ][rng.integers(4)]
    weights = rng.normal(size=(count, size)) if sometimes() else rng.integers(0, 2, (count, size))
    shocks, noise = (
        (rng.normal(size=(n, n)) if sometimes() else np.eye(n))
        * 10.0 ** rng.choice([0, 0, -1, -4])
        * (rng.random(n) > rng.choice([0, 0, 0.5, 1]))
        for n in (size, count)
    )
    factor = rng.normal(size=(size, size)) if sometimes() else np.eye(size)
    factor = factor * 10.0 ** rng.choice([0, 0, 3, 8, 12], size if sometimes() else 1)
    factor = factor[:, : size - sometimes(0.2)]
    mean, drift, offset = rng.normal(size=size), rng.normal(size=size), rng.normal(size=count)

    tame = factor / np.maximum(abs(factor).max(axis=0, initial=0), 1)
    state, readings = mean + tame @ rng.normal(size=factor.shape[1]), np.empty((rows, count))
    for row in range(rows):
        state = move @ state + drift + shocks @ rng.normal(size=size) if row else state
        readings[row] = weights @ state + offset + noise @ rng.normal(size=count)
    readings[rng.random(readings.shape) < rng.choice([0, 0.2, 0.8])] = np.nan
    if sometimes():
        readings[slice(*np.sort(rng.integers(0, rows, 2)))] = np.nan

    units = 2.0 ** (rng.integers(-20, 21, size) * sometimes())
    maps = (
        (move * units[:, None] / units, drift * units, shocks * units[:, None]),
        (weights / units, offset, noise),
    )
    transition, observation = (Map(*(part[None, None] for part in parts)) for parts in maps)
    return Series(transition, observation, readings), mean * units, factor * units[:, None]

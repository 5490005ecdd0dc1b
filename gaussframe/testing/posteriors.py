"""Small posteriors with known answers, each broad enough to be sampled from its prior.

Each is written twice: as a user would, and as a bare formula that is integrated here, so that the
answers owe nothing to the code under test. The data are made up.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import gaussframe as gf
from gaussframe.variables import Array

# Gauss-Legendre panels between two breaks, and nodes in each: enough for 1e-7 on these densities.
PANELS, ORDER = 16, 6


class Known(NamedTuple):
    """A posterior, and the truth about its free elements, which come first among its variables.

    ``below`` is each element's mass below each of its ``edges``. ``fixed`` holds the values of the
    other elements. A backend may give up on a ``hard`` posterior, but not be wrong about it.
    """

    title: str
    posterior: "gf.Posterior"
    log_evidence: float
    mean: Array
    std: Array
    corr: Array
    fourth_moments: Array
    edges: list[Array]
    below: list[Array]
    fixed: tuple[float, ...]
    hard: bool


def solved(
    title: str,
    posterior: "gf.Posterior",
    log_joint: Callable[..., Array],
    breaks: Sequence[Sequence[float]],
    fixed: tuple[float, ...] = (),
    hard: bool = False,
) -> Known:
    """Integrate the log of prior times likelihood, which is smooth between each axis's ``breaks``.

    The first and last of those must enclose all its mass.
    """
    edges = [np.append(np.linspace(b[:-1], b[1:], PANELS, False).T, b[-1]) for b in breaks]
    roots, weights = np.polynomial.legendre.leggauss(ORDER)
    nodes = np.ix_(*((e[:-1, None] + np.outer(np.diff(e), 1 + roots) / 2).ravel() for e in edges))
    lengths = np.ix_(*(np.outer(np.diff(e), weights / 2).ravel() for e in edges))
    logs = log_joint(*nodes) + sum(map(np.log, lengths))
    log_evidence = special.logsumexp(logs)
    masses = np.exp(logs - log_evidence)
    mean = np.array([np.sum(masses * x) for x in nodes])
    std = np.sqrt([np.sum(masses * (x - m) ** 2) for x, m in zip(nodes, mean, strict=True)])
    scores = [(x - m) / s for x, m, s in zip(nodes, mean, std, strict=True)]
    corr, fourth = (
        np.array([[np.sum(masses * (a * b) ** power) for a in scores] for b in scores])
        for power in (1, 2)
    )
    below = [
        np.append(0, np.moveaxis(masses, k, 0).reshape(len(e) - 1, -1).sum(axis=1).cumsum())
        for k, e in enumerate(edges)
    ]
    return Known(title, posterior, log_evidence, mean, std, corr, fourth, edges, below, fixed, hard)


def _proportion() -> Known:
    prior = stats.beta(1.5, 2)
    return solved(
        "a skewed proportion",
        gf.Prior({"p": prior})
        * gf.Likelihood.from_log(lambda p: 1.5 * np.log(p) + 6 * np.log1p(-p)),
        lambda p: prior.logpdf(p) + 1.5 * np.log(p) + 6 * np.log1p(-p),
        [(0, 1)],
    )


def _regression() -> Known:
    design, y = np.array([[1.0, 0.5], [0.8, 1.0], [0.0, -0.5]]), np.array([2.5, 3.0, 0.5])
    model = gf.LinearModel({"y": {"beta": design, "level": 1.0}}, noise={"y": 1.2})

    def log_joint(first: Array, second: Array, level: Array) -> Array:
        fits = (a * first + b * second + level for a, b in design)
        prior = stats.norm.logpdf(first, 0.5) + stats.norm.logpdf(second) + stats.norm.logpdf(level)
        return prior + sum(map(stats.norm(scale=1.2).logpdf, map(np.subtract, y, fits)))

    prior = gf.Gaussian({"beta": [0.5, 0.0], "level": 0.0}, np.eye(3))
    return solved("a linear regression", prior * (model | {"y": y}), log_joint, [(-5, 6.5)] * 3)


def _scales() -> Known:
    model = gf.LinearModel({"y": {"tiny": 1e10, "huge": 1e-10, "fixed": 1.0}}, noise={"y": 0.7})
    prior = gf.Gaussian(
        {"tiny": 0.0, "huge": 5e10, "fixed": 2.0}, std={"tiny": 1e-10, "huge": 1e10, "fixed": 0.0}
    )
    return solved(
        "variables 1e20 apart in scale, and a fixed one",
        prior * (model | {"y": 8.5}),
        lambda tiny, huge: (
            stats.norm.logpdf(tiny, 0, 1e-10)
            + stats.norm.logpdf(huge, 5e10, 1e10)
            + stats.norm.logpdf(8.5, 1e10 * tiny + 1e-10 * huge + 2, 0.7)
        ),
        [(-5e-10, 6e-10), (0, 11e10)],
        fixed=(2.0,),
    )


def _quartic() -> Known:
    def log_likelihood(z1: Array, z2: Array) -> Array:
        return -(z1**4) / 10 - (2 * z2 - z1**2) ** 2 / 2

    prior = gf.Prior({"z1": stats.uniform(-2, 4), "z2": stats.uniform(-2, 4)})
    return solved(
        "a curved ridge in a box",
        prior * gf.Likelihood.from_log(log_likelihood, vectorized=True),
        lambda z1, z2: log_likelihood(z1, z2) - np.log(16),
        [(-2, 2)] * 2,
    )


def _unknown_noise() -> Known:
    y, spread = np.array([1.3, -0.2, 0.9, 2.1, 0.4, 1.0]), stats.gamma(8, scale=0.15)
    model = gf.LinearModel({"y": {"level": np.ones(len(y))}}, noise={"y": "sigma"})
    return solved(
        "a mean with unknown noise",
        gf.Prior({"level": stats.norm(), "sigma": spread}) * (model | {"y": y}),
        lambda level, sigma: (
            stats.norm.logpdf(level)
            + spread.logpdf(sigma)
            + sum(stats.norm.logpdf(reading, level, sigma) for reading in y)
        ),
        [(-3.5, 4.5), (0, 4.5)],
    )


def _undefined() -> Known:
    model = gf.Model(lambda z: {"y": np.where(z > 0, z, np.nan)}, noise={"y": 1.0}, vectorized=True)
    return solved(
        "a model that is NaN over part of its prior",
        gf.Gaussian({"z": 1.0}, std={"z": 1.0}) * (model | {"y": 0.5}),
        lambda z: stats.norm.logpdf(z, 1) + stats.norm.logpdf(0.5, z),
        [(0, 6)],
        hard=True,
    )


@functools.cache
def known_posteriors() -> tuple[Known, ...]:
    """The posteriors, with a quick one first."""
    builders = _proportion, _regression, _scales, _quartic, _unknown_noise, _undefined
    return tuple(build() for build in builders)

"""Posteriors that defeat samplers, each with a closed-form or brute-force answer.

The default method was developed on ``TUNED``; ``held_out.py`` has the others.
"""

import inspect

import attrs
import numpy as np
from scipy import stats
from scipy.special import logsumexp

import gaussframe as gf
from tests.problems import simple
from tests.problems.case import LEVELS, Case, log_normal, on_grid, total, weighted_moments


def box(low, high):
    return stats.uniform(low, np.subtract(high, low))


def separated(weights, centers, widths, half_side):
    """Round Gaussian modes, well inside a uniform prior."""
    weights, centers, widths = np.array(weights), np.array(centers), np.array(widths)[:, None]
    dim = centers.shape[1]
    mean = weights @ centers
    return Case(
        {"x": box(np.full(dim, -half_side), half_side)},
        lambda x: logsumexp(
            np.log(weights) + total(log_normal(x[..., None, :], centers, widths)), axis=-1
        ),
        {"x": (mean, np.sqrt(weights @ ((centers - mean) ** 2 + widths**2)))},
        -dim * np.log(2 * half_side),
    )


def separable(prior, terms, low, high):
    """Independent elements with the log likelihoods ``terms(x)``, each solved on a line."""
    x = low + (high - low) * (np.arange(20_000)[:, None] + 0.5) / 20_000
    weights = np.exp(terms(x) + prior.logpdf(x))
    log_evidence = np.sum(np.log(weights.mean(axis=0) * (high - low)))
    moments = weighted_moments(np.broadcast_to(x, weights.shape), weights)
    return Case({"x": prior}, lambda x: total(terms(x)), {"x": moments}, log_evidence)


def gaussian(prior_std, center, factor):
    """A Gaussian likelihood of covariance ``factor @ factor.T``, under a round Gaussian prior."""
    axes, widths, _ = np.linalg.svd(factor)
    gain = prior_std**2 / (prior_std**2 + widths**2)
    return Case(
        {"x": stats.norm(np.zeros(len(center)), prior_std)},
        lambda x: total(log_normal((x - center) @ axes, 0, widths)),
        {"x": (axes @ (gain * (center @ axes)), np.sqrt(axes**2 @ (gain * widths**2)))},
        total(log_normal(center @ axes, 0, np.hypot(prior_std, widths))),
    )


def rotation(dim, seed):
    return stats.ortho_group.rvs(dim, random_state=seed)


def bananas(dim, count, spread, bend):
    """Twisted Gaussians (Haario et al. 1999): x[2k + 1] follows the square of x[2k], k < count."""
    along, across = slice(0, 2 * count, 2), slice(1, 2 * count, 2)
    scales, low, high = np.ones(dim), np.full(dim, -10.0), np.full(dim, 10.0)
    scales[along], low[along], high[along] = spread, -6 * spread, 6 * spread
    low[across], high[across] = -10 - bend * spread**2, 10 + 36 * bend * spread**2

    def log_likelihood(x):
        straight = np.array(x)
        straight[..., across] -= bend * (x[..., along] ** 2 - spread**2)
        return total(log_normal(straight, 0, scales))

    std = scales.copy()
    std[across] = np.sqrt(1 + 2 * (bend * spread**2) ** 2)
    return Case({"x": box(low, high)}, log_likelihood, {"x": (0, std)}, -np.log(high - low).sum())


def funnel(dim, spread):
    """Neal's funnel: v ~ N(0, spread), and each x ~ N(0, exp(v / 2)). The evidence is 1."""
    wide = 3 * np.exp(spread)
    v = spread * stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    x = np.geomspace(1e-2, 1e2, 500)
    upper = np.interp(LEVELS[-1], stats.norm.cdf(x[:, None] / np.exp(v / 2)).mean(axis=1), x)
    return Case(
        {"v": stats.norm(0, spread), "x": stats.norm(np.zeros(dim - 1), wide)},
        lambda v, x: total(log_normal(x, 0, np.exp(v / 2)) - log_normal(x, 0, wide)),
        {"v": (0, spread)} | ({"x": (0, np.exp(spread**2 / 4))} if spread <= 1 else {}),
        0.0,
        quantiles={"x": np.array([-upper, 0, upper])},
    )


def curve(function, priors, truth, noise, ranges, points):
    """Simulated readings of ``function`` with known noise, solved on a grid."""
    clean = function(*truth)["y"]
    y = clean + np.random.default_rng(1).normal(0, noise, clean.shape)

    def log_likelihood(**values):
        return total(log_normal(y, function(**values)["y"], noise))

    log_likelihood.__signature__ = inspect.signature(function)
    return on_grid(
        priors,
        log_likelihood,
        ranges,
        points,
        named=lambda: gf.Model(function, noise={"y": noise}, vectorized=True) | {"y": y},
    )


def with_solver_noise(case, size=1e-3):
    """The same case, with a rough but repeatable error in its log likelihood."""

    def log_likelihood(**values):
        phase = sum(total(value) for value in values.values())
        return case.log_likelihood(**values) + size * np.sqrt(2) * np.sin(1e6 * phase)

    log_likelihood.__signature__ = inspect.signature(case.log_likelihood)
    return attrs.evolve(case, log_likelihood=log_likelihood, named=None)


T = np.linspace(0, 10, 30)


def sine_frequency():
    priors = {"omega": box(0.1, 20)}
    t = np.sort(np.random.default_rng(2).uniform(0, 10, 40))
    return curve(lambda omega: {"y": np.sin(omega * t)}, priors, [7.3], 0.01, [(7.29, 7.31)], 999)


def two_decays():
    """The two rates can swap labels."""
    priors = dict.fromkeys("ab", stats.lognorm(1.5))

    def decays(a, b):
        return {"y": np.exp(-a * T) + np.exp(-b * T)}

    return curve(decays, priors, [0.2, 1.5], 0.02, [(0.1, 2.2)] * 2, 400)


def turned(dim, log_density, draw, seed):
    """A likelihood that is a density in axes turned at random, under a wide Gaussian prior.

    ``draw`` makes that density's draws from standard normals, and the prior weighs them.
    """
    turn = rotation(dim, seed)
    x = draw(np.random.default_rng(0).standard_normal((1_000_000, dim))) @ turn.T
    weights = np.exp(total(log_normal(x, 0, 10)))
    return Case(
        {"x": stats.norm(np.zeros(dim), 10)},
        lambda x: log_density(x @ turn),
        {"x": weighted_moments(x, weights)},
        np.log(weights.mean()),
    )


def ridge(dim, shape, spread, width, seed):
    """A thin ridge along ``b = shape(a)``, where a and b lie along no axis."""

    def log_density(x):
        a, b, rest = x[..., :1], x[..., 1:2], x[..., 2:]
        bend = log_normal(a, 0, spread) + log_normal(b, shape(a), width)
        return total(bend) + total(log_normal(rest, 0, 1))

    def draw(e):
        a = spread * e[:, 0]
        return np.column_stack([a, shape(a) + width * e[:, 1], e[:, 2:]])

    return turned(dim, log_density, draw, seed)


def product():
    priors = dict.fromkeys("ab", box(0, 5))
    return curve(lambda a, b: {"y": a * b * T[-3:]}, priors, [1, 2], 0.5, [(0.3, 5)] * 2, 900)


def total_only():
    priors = dict.fromkeys("abc", box(0, 1))
    # With a + b + c = 1 to within 0.001, the posterior is uniform on a triangle.
    return Case(
        priors,
        lambda a, b, c: total(log_normal(a + b + c, 1, 1e-3)),
        dict.fromkeys("abc", (1 / 3, np.sqrt(1 / 18))),
        np.log(1 / 2),
    )


def square_root():
    """The likelihood is zero on most of the prior, and the mass lies against that edge."""
    priors = {"a": stats.norm(-1, 1), "b": stats.norm(-1, 1)}

    def roots(a, b):
        return {"y": np.sqrt(a) + np.sqrt(b) * T[:8]}

    return curve(roots, priors, [0.02, 0.3], 0.2, [(0, 0.8), (0, 1)], 600)


def centred_schools():
    """A hierarchy in its centred form, whose density is unbounded as ``tau`` goes to zero."""
    rng = np.random.default_rng(3)
    errors = rng.uniform(8, 18, 8)
    y = rng.normal(5, np.hypot(errors, 6))
    priors = {"mu": stats.norm(0, 5), "tau": stats.halfnorm(scale=10)}
    collapsed = on_grid(
        priors,
        lambda mu, tau: total(log_normal(y, mu, np.hypot(errors, tau))),
        [(-25, 25), (0, 50)],
        200,
    )

    def log_likelihood(mu, tau, theta):
        hierarchy = log_normal(theta, mu, tau) - log_normal(theta, 0, 30)
        return total(hierarchy + log_normal(y, theta, errors))

    priors = priors | {"theta": stats.norm(np.zeros(8), 30)}
    return attrs.evolve(collapsed, priors=priors, log_likelihood=log_likelihood)


TUNED = {
    "quartic": simple.quartic,
    "logistic": simple.logistic,
    "unequal modes, 2-D": lambda: separated([0.3, 0.7], [[-4, -4], [3, 3]], [0.1, 1], 10),
    "unequal modes, 4-D": lambda: separated([0.4, 0.6], [[-3] * 4, [2] * 4], [0.15, 0.6], 6),
    "unequal modes, 6-D": lambda: separated([0.75, 0.25], [[-2] * 6, [2] * 6], [0.2, 0.5], 5),
    "signs, 8 modes": lambda: separable(
        stats.norm(np.full(3, 0.3), 2), lambda x: log_normal(x**2, [1, 2, 4], 0.1), -3, 3
    ),
    "labels of two decays": two_decays,
    "sine's frequency": sine_frequency,
    "banana, 10-D": lambda: bananas(10, 1, 10, 0.1),
    "five bananas": lambda: bananas(10, 5, 2, 0.5),
    "turned banana, 8-D": lambda: ridge(8, lambda a: 0.4 * a**2, 3, 0.3, seed=6),
    "turned cubic, 5-D": lambda: ridge(5, lambda a: 0.15 * a**3, 2, 0.3, seed=5),
    "funnel, 10-D": lambda: funnel(10, 1.0),
    "deep funnel, 6-D": lambda: funnel(6, 3.0),
    "Neal's funnel, 10-D": lambda: funnel(10, 3.0),
    "centred hierarchy": centred_schools,
    "product": product,
    "sum of three": total_only,
    "20 against bounds": lambda: separable(
        box(np.zeros(20), 1), lambda x: -np.linspace(5, 50, 20) * x, 0, 1
    ),
    "edge of failure": square_root,
    "four hard edges": lambda: separable(
        stats.norm(np.zeros(4), 1), lambda x: np.where(x > 0.2, -5 * x**2, -np.inf), 0.2, 3
    ),
    "correlated, 20-D": lambda: gaussian(
        10, np.ones(20), rotation(20, 0) * np.geomspace(0.01, 3, 20)
    ),
    "needle": lambda: gaussian(1, np.full(4, 0.5), rotation(4, 1) * [1e-9, 1e-8, 1e-5, 0.1]),
    "far in the tail": lambda: gaussian(1, np.array([30.0, -12, 5, 0]), 0.1 * np.eye(4)),
    "solver noise": lambda: with_solver_noise(simple.logistic()),
}

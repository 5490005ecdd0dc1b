"""Posteriors of one to three parameters, each solved by brute force between its known breaks."""

import functools

import numpy as np
from scipy import stats

import gaussframe as gf
from gaussframe.testing.posteriors import solved
from tests.problems.case import log_normal
from tests.problems.hard import box

NORMAL = stats.norm()


def known(priors, log_likelihood, *breaks):
    """From a prior for each argument, and a log likelihood that broadcasts them."""
    names = log_likelihood.__code__.co_varnames[: len(breaks)]
    priors = dict(zip(names, priors, strict=True))

    def log_joint(*values):
        with np.errstate(all="ignore"):
            logs = np.nan_to_num(log_likelihood(*values), nan=-np.inf, neginf=-np.inf)
        return logs + sum(p.logpdf(x) for p, x in zip(priors.values(), values, strict=True))

    posterior = gf.Prior(priors) * gf.Likelihood.from_log(log_likelihood, vectorized=True)
    return solved("", posterior, log_joint, breaks)


def curve(function, priors, truth, noise, *breaks):
    """Simulated readings of a model; a last prior that it does not take is that of the noise."""
    y = function(*truth)["y"]
    y = y + np.random.default_rng(1).normal(0, noise, y.shape)
    names = [*function.__code__.co_varnames[: len(truth)], "sigma"][: len(priors)]

    def log_joint(*values):
        inputs, sigma = values[: len(truth)], (*values, noise)[len(truth)]
        squares = np.sum((function(*(x[..., None] for x in inputs))["y"] - y) ** 2, axis=-1)
        logs = len(y) * log_normal(0, 0, sigma) - squares / sigma**2 / 2
        return logs + sum(p.logpdf(x) for p, x in zip(priors, values, strict=True))

    level = "sigma" if "sigma" in names else noise
    likelihood = gf.Model(function, noise={"y": level}, vectorized=True) | {"y": y}
    prior = gf.Prior(dict(zip(names, priors, strict=True)))
    return solved("", prior * likelihood, log_joint, breaks)


def errors(truth, result):
    """The worst error in the evidence and moments, in probabilities, and in quantiles (in sds)."""
    free = len(truth.std)
    moments = [
        result.log_evidence - truth.log_evidence,
        *(np.asarray(result.mean)[:free] - truth.mean) / truth.std,
        *np.asarray(result.std)[:free] / truth.std - 1,
        *(result.corr[:free, :free] - truth.corr).ravel(),
    ]
    masses, places = [], [0]
    for name, edges, below in zip(result.names, truth.edges, truth.below, strict=False):
        for at in {np.abs(below - level).argmin() for level in (0.01, 0.03, 0.3, 0.6, 0.97, 0.99)}:
            masses.append(result.probability({name: gf.Below(edges[at])}) - below[at])
            # Where there is next to no density, as between modes, a quantile has no one place.
            beside = slice(max(at - 1, 0), at + 2)
            density = np.min(np.diff(below[beside]) / np.diff(edges[beside]))
            if 0.005 < below[at] < 0.995 and density * result.std[name] > 0.003:
                places.append((result.quantile(below[at])[name] - edges[at]) / result.std[name])
    return tuple(np.max(np.abs(found)) for found in (moments, masses, places))


def around(*centers, width):
    return [center + side * width for center in centers for side in (-1, 0, 1)]


def toward(point, far):
    """Breaks that crowd toward a point where the density is singular."""
    return sorted([point, *(point + (far - point) * np.geomspace(1e-12, 1, 13))])


def bump(x, center, width):
    return np.exp(log_normal(x, center, width))


T = np.linspace(0.5, 10, 20)
POSITIVE, SPREAD = stats.lognorm(1.0), stats.halfnorm(scale=1)

SMOOTH = {
    "quartic": lambda: known(
        [box(-2, 2)] * 2, lambda x, y: -(x**4) / 10 - (2 * y - x**2) ** 2 / 2, (-2, 2), (-2, 2)
    ),
    "flat": lambda: known([box(0, 1), NORMAL], lambda x, y: 0 * x * y, (0, 1), (-8, 8)),
    "beta prior": lambda: known([stats.beta(2, 5, 1, 3)], lambda x: np.sin(3 * x), (1, 4)),
    "crowded beta": lambda: known([stats.beta(200, 50)], lambda x: -5 * x, (0.55, 0.8, 0.97)),
    "binomial": lambda: known([box(0, 1)], lambda p: 7 * np.log(p) + 3 * np.log1p(-p), (0, 1)),
    "gamma prior": lambda: known([stats.gamma(2)], lambda x: 3 * np.log(x) - x, (0, 6, 25)),
    "lognormal tail": lambda: known([POSITIVE], lambda x: 0 * x, np.exp(np.arange(-8, 11))),
    "Cauchy prior": lambda: known(
        [stats.cauchy()], lambda x: -((x - 4) ** 2) / 8, (-12, -2, 2, 20)
    ),
    "Student tail": lambda: known(
        [stats.norm(0, 100)], lambda x: -2 * np.log1p(x**2), (-900, -90, -9, 0, 9, 90, 900)
    ),
    "narrow": lambda: known(
        [box(-1e3, 1e3)], lambda x: log_normal(x, 123.4, 1e-4), around(123.4, width=1e-3)
    ),
    "narrow, 2-D": lambda: known(
        [box(-10, 10), stats.norm(0, 1e3)],
        lambda x, y: log_normal(x, 3, 1e-5) + log_normal(y - x, -40, 1e-5),
        around(3, width=1e-4),
        around(-37, width=1e-4),
    ),
    "far in the tail": lambda: known([NORMAL], lambda x: log_normal(x, 50, 0.1), (48.5, 50.5)),
    "against a bound": lambda: known([box(0, 1)], lambda x: -1e4 * x, (0, 1e-3, 4e-3)),
    "in a corner": lambda: known(
        [box(0, 1)] * 2, lambda x, y: -30 * x - 200 * (x + y - 1) ** 2, (0, 1), (0, 1)
    ),
    "1e20 apart": lambda: known(
        [box(0, 1e-10), stats.lognorm(0.3, scale=1e10)],
        lambda x, y: log_normal(x * y, 0.5, 0.1),
        (0, 1e-10),
        (1e9, 2e10, 9e10),
    ),
    "two modes": lambda: known(
        [box(-10, 10)],
        lambda x: np.logaddexp(log_normal(x, -4, 0.02), 1 + log_normal(x, 3, 0.7)),
        [*around(-4, width=0.2), 10],
    ),
    "two modes, 2-D": lambda: known(
        [box(-10, 10)] * 2,
        lambda x, y: np.log(bump(x, -4, 0.1) * bump(y, -4, 0.1) + bump(x, 3, 1) * bump(y, 3, 1)),
        *[[*around(-4, width=0.8), 10]] * 2,
    ),
    "four signs": lambda: known(
        [stats.norm(0.3, 2)] * 2,
        lambda x, y: log_normal(x**2, 1, 0.1) + log_normal(y**2, 4, 0.1),
        around(-1, 1, width=0.5),
        around(-2, 2, width=0.2),
    ),
    "spike on a slab": lambda: known(
        [NORMAL], lambda x: np.log(1 + bump(x, 0.7, 0.01)), [-8, *around(0.7, width=0.1), 8]
    ),
    "ripples": lambda: known([box(0, 10)], lambda x: 4 * np.cos(9 * x), np.arange(11)),
    "banana": lambda: known(
        [stats.norm(0, 5)] * 2,
        lambda x, y: log_normal(x, 0, 1) + log_normal(y, x**2, 0.5),
        (-6, -2, 0, 2, 6),
        (-4, 3, 10, 25),
    ),
    "ring": lambda: known(
        [stats.norm(0.5, 2)] * 2, lambda x, y: log_normal(x**2 + y**2, 4, 0.5), *[(-3, 0, 3)] * 2
    ),
    "decay": lambda: curve(lambda k: {"y": np.exp(-k * T)}, [POSITIVE], [0.3], 0.05, (0.15, 0.5)),
    "decay, unknown noise": lambda: curve(
        lambda k: {"y": np.exp(-k * T)},
        [POSITIVE, SPREAD],
        [0.3],
        0.05,
        (0.1, 0.25, 0.35, 0.9),
        (0.01, 0.1, 0.6),
    ),
    "two parameters": lambda: curve(
        lambda a, k: {"y": a * np.exp(-k * T)},
        [box(0, 10), POSITIVE],
        [2, 0.3],
        0.1,
        (1.4, 2.8),
        (0.18, 0.45),
    ),
    "saturation, unknown noise": lambda: curve(
        lambda top, half: {"y": top * T / (half + T)},
        [POSITIVE, POSITIVE, SPREAD],
        [2, 1.5],
        0.05,
        (1.5, 2, 2.8),
        (0.4, 1.8, 4),
        (0.012, 0.07, 0.4),
    ),
}

ROUGH = {
    "kink": lambda: known([NORMAL], lambda x: -3 * abs(x - 0.4), (-7, 0.4, 7)),
    "kink in a box": lambda: known([box(-2, 2)], lambda x: -abs(x - 0.4), (-2, 0.4, 2)),
    "faint kink": lambda: known([box(-2, 2)], lambda x: -0.01 * abs(x - 0.4), (-2, 0.4, 2)),
    "kinks, 2-D": lambda: known(
        [NORMAL] * 2, lambda x, y: -abs(x - 1) - 2 * abs(y), (-7, 1, 7), (-7, 0, 7)
    ),
    "median": lambda: known(
        [stats.norm(0, 5)],
        lambda x: -sum(abs(x - y) for y in (-1, 0.2, 0.5, 1.1, 3)),
        (-8, -1, 0.2, 0.5, 1.1, 3, 9),
    ),
    "Laplace prior": lambda: known([stats.laplace()], lambda x: -((x - 1) ** 2), (-5, 0, 6)),
    "triangular prior": lambda: known([stats.triang(0.3)], lambda x: -x, (0, 0.3, 1)),
    "jump": lambda: known([NORMAL], lambda x: 1.0 * (x > 0.3), (-8, 0.3, 8)),
    "window": lambda: known([NORMAL], lambda x: np.log(1.0 * (abs(x - 1) < 0.2)), (0.8, 1.2)),
    "root": lambda: known(
        [stats.norm(1, 1)], lambda x: log_normal(np.sqrt(x), 0.5, 0.3), toward(0, 8)
    ),
    "NaN half, 2-D": lambda: known(
        [NORMAL] * 2, lambda x, y: 0 * np.sqrt(x + 0.5) - (x - y) ** 2, (-0.5, 7), (-6, 7)
    ),
    "cusp at a bound": lambda: known([box(0, 1)], lambda x: np.log(x) / 2, toward(0, 1)),
    "pole at a bound": lambda: known([box(0, 1)], lambda x: -np.log(x) / 3, toward(0, 1)),
    "pole in the prior": lambda: known([stats.beta(0.7, 2)], lambda x: x, toward(0, 1)),
    "gap": lambda: known([NORMAL], lambda x: 0 * np.sqrt(abs(x - 0.5) - 0.4), (-8, 0.1, 0.9, 8)),
}


@functools.cache
def problem(name):
    return (SMOOTH | ROUGH)[name]()


def random_problem(kind, rng):
    """A broad density with one feature, of random place and size, under a random prior."""
    prior, low, high = [(box(-3, 3), -3, 3), (NORMAL, -9, 9), (stats.beta(2, 3, -3, 6), -3, 3)][
        rng.integers(3)
    ]
    at, size, width = rng.uniform(-2, 2), 10 ** rng.uniform(-4, 1), 10 ** rng.uniform(-1.7, -0.3)
    center, spread = rng.normal(), 10 ** rng.uniform(-0.3, 0.7)
    feature = FEATURES[kind]
    breaks = np.unique(
        np.clip([low, *around(at, width=width), at - 8 * width, at + 8 * width, high], low, high)
    )
    return known(
        [prior], lambda x: log_normal(x, center, spread) + feature(x - at, size, width), breaks
    )


FEATURES = {
    "kink": lambda x, size, width: -size * abs(x),
    "jump": lambda x, size, width: size * (x > 0),
    "wall": lambda x, size, width: np.log(1.0 * (x > 0)),
    "gap": lambda x, size, width: np.log(1.0 * (abs(x) > width)),
    "bend": lambda x, size, width: -size * np.maximum(x, 0) ** 2,
    "step": lambda x, size, width: size * np.tanh(x / width),
    "spike": lambda x, size, width: np.log1p(size * bump(x, 0, width)),
    "dip": lambda x, size, width: -size * np.exp(-((x / width) ** 2)),
}

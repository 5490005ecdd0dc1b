"""Hard posteriors that were kept out of the default method's development."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

import gaussframe as gf
from tests.problems import hard
from tests.problems.case import Case, log_normal, on_grid, total
from tests.problems.hard import T, box, curve


def three_labels():
    """The means of an even mixture of three: six equal modes."""
    y = np.random.default_rng(4).normal(np.repeat([-3, 0, 3.5], 8), 1)

    def log_likelihood(a, b, c):
        return total(np.log(sum(np.exp(log_normal(y, mean, 1)) for mean in (a, b, c)) / 3))

    return on_grid(dict.fromkeys("abc", stats.norm(0, 5)), log_likelihood, [(-6, 6)] * 3, 48)


def wave():
    """A sine of unknown amplitude, frequency, phase and noise."""
    rng = np.random.default_rng(5)
    t = np.sort(rng.uniform(-5, 5, 40))

    def sine(amplitude, omega, phase):
        return {"y": amplitude * np.sin(omega * t + phase)}

    y = sine(1.5, 11.2, 1.0)["y"] + rng.normal(0, 0.2, len(t))
    priors = {
        "amplitude": stats.halfnorm(scale=2),
        "omega": box(0.1, 20),
        "phase": box(-np.pi, np.pi),
        "sigma": stats.lognorm(1, scale=0.3),
    }
    return on_grid(
        priors,
        lambda amplitude, omega, phase, sigma: total(
            log_normal(y, sine(amplitude, omega, phase)["y"], sigma)
        ),
        [(1.2, 1.8), (11.1, 11.3), (0.8, 1.2), (0.08, 0.4)],
        22,
        named=lambda: gf.Model(sine, noise={"y": "sigma"}, vectorized=True) | {"y": y},
    )


def rosenbrock():
    """A chain of bananas, each bent by the one before (Pagani, Wiegand and Nadarajah 2022)."""

    def log_density(x):
        links = log_normal(x[..., 1:], x[..., :-1] ** 2 / 2, 0.1)
        return total(log_normal(x[..., :1], 0.5, 0.6)) + total(links)

    def draw(e):
        x = np.column_stack([0.5 + 0.6 * e[:, 0], 0.1 * e[:, 1:]])
        for i in (1, 2):
            x[:, i] += x[:, i - 1] ** 2 / 2
        return x

    return hard.turned(3, log_density, draw, seed=11)


def turned_funnel():
    def log_density(x):
        return total(log_normal(x[..., :1], 0, 1)) + total(
            log_normal(x[..., 1:], 0, np.exp(x[..., :1] / 2))
        )

    def draw(e):
        return np.column_stack([e[:, 0], np.exp(e[:, :1] / 2) * e[:, 1:]])

    return hard.turned(6, log_density, draw, seed=12)


def turned_ridge(dim, shape, seed):
    return hard.ridge(dim, shape, spread=1.5, width=0.15, seed=seed)


def quotient():
    """Only a / b is measured."""
    priors = {"a": box(0, 8), "b": stats.gamma(3)}
    return curve(lambda a, b: {"y": a / b * T[-3:]}, priors, [3, 2], 0.8, [(0.01, 8)] * 2, 1500)


def ring():
    def log_likelihood(a, b):
        return total(log_normal(np.hypot(a, b), 2, 0.03))

    return on_grid(dict.fromkeys("ab", stats.norm(0.5, 2)), log_likelihood, [(-2.3, 2.3)] * 2, 400)


def saturation():
    """Michaelis-Menten rates far below saturation: little more than the ratio is identified."""

    def rate(v_max, k_m):
        return {"y": v_max * T[1::4] / (k_m + T[1::4])}

    priors = {"v_max": box(0, 100), "k_m": stats.loguniform(1, 1000)}
    return curve(rate, priors, [30, 100], 0.05, [(0, 100), (1, 450)], 800)


def three_factors():
    """Only the product of three log-normal factors is seen, so their logarithms are Gaussian."""
    spreads, seen, noise = np.array([0.3, 0.5, 0.7]), 1.0, 0.002
    variance = np.sum(spreads**2) + noise**2
    logs = stats.lognorm(
        np.sqrt(spreads**2 - spreads**4 / variance), scale=np.exp(spreads**2 / variance * seen)
    )
    return Case(
        {"x": stats.lognorm(spreads)},
        lambda x: log_normal(total(np.log(x)), seen, noise),
        {"x": (logs.mean(), logs.std())},
        log_normal(seen, 0, np.sqrt(variance)),
    )


def outliers():
    """Cauchy readings in two camps."""
    y = np.array([-4.1, -3.9, -4.3, 3.0, 3.1, 3.4, 9.0])
    return on_grid(
        {"center": stats.norm(0, 10), "scale": stats.lognorm(0.7, scale=0.3)},
        lambda center, scale: total(stats.cauchy.logpdf(y, center, scale)),
        [(-25, 25), (0, 25)],
        600,
    )


def long_and_round():
    """A long, thin mode beside a round one."""
    weights, centers = np.array([0.35, 0.65]), np.array([[-3.0] * 5, [2.0] * 5])
    widths = np.array([[1.0, 0.1, 0.2, 0.3, 0.5], [0.7] * 5])
    mean = weights @ centers
    return Case(
        {"x": box(np.full(5, -8.0), 8)},
        lambda x: logsumexp(
            np.log(weights) + total(log_normal(x[..., None, :], centers, widths)), axis=-1
        ),
        {"x": (mean, np.sqrt(weights @ ((centers - mean) ** 2 + widths**2)))},
        -5 * np.log(16),
    )


def corner():
    """Twelve readings, most of which lie outside what the prior allows."""
    readings = np.linspace(-0.3, 1.3, 12)
    return hard.separable(box(np.zeros(12), 1), lambda x: log_normal(x, readings, 0.08), 0, 1)


def autoregressive():
    """Twenty readings whose errors have a correlation of 0.99 between neighbours."""
    lags = np.abs(np.subtract.outer(np.arange(20), np.arange(20)))
    return hard.gaussian(100, np.arange(20.0), np.linalg.cholesky(0.99**lags))


def student():
    freedom = np.array([6, 7, 8, 10, 12, 20])
    prior = stats.norm(np.zeros(6), 20)
    return hard.separable(prior, lambda x: stats.t.logpdf(x, freedom, 3), -100, 100)


HELD_OUT = {
    "three unequal modes, 3-D": lambda: hard.separated(
        [0.2, 0.5, 0.3], [[-5, 4, 0], [3, 3, 3], [1, -5, -4]], [0.15, 0.9, 0.4], 10
    ),
    "long and round modes, 5-D": long_and_round,
    "labels of three means": three_labels,
    "wave": wave,
    "turned Rosenbrock, 3-D": rosenbrock,
    "turned funnel, 6-D": turned_funnel,
    "turned wave, 4-D": lambda: turned_ridge(4, lambda a: 2 * np.sin(a), 13),
    "turned elbow, 7-D": lambda: turned_ridge(7, lambda a: 2 * np.logaddexp(0, 2 * a), 14),
    "quotient": quotient,
    "ring": ring,
    "saturation": saturation,
    "three factors": three_factors,
    "outliers": outliers,
    "corner, 12-D": corner,
    "autoregressive, 20-D": autoregressive,
    "heavy tails, 6-D": student,
    "funnel, 4-D": lambda: hard.funnel(4, 2.0),
    "signs, 16 modes": lambda: hard.separable(
        box(np.full(4, -3.0), 4), lambda x: log_normal(np.abs(x), [0.5, 1, 1.5, 2], 0.05), -3, 3
    ),
    "banana with solver noise, 6-D": lambda: hard.with_solver_noise(hard.bananas(6, 2, 3, 0.2)),
    "correlated bounds": lambda: curve(
        lambda a, b: {"y": a + b * (T + 20)},
        {"a": box(0, 5), "b": stats.expon()},
        [-0.2, 0.1],
        0.1,
        [(0, 0.6), (0.06, 0.11)],
        400,
    ),
}

"""Simulated calibrations of ODE models, with several noise levels, solver error and failed solves.

No closed form exists, so the answers in ``calibrations.json`` come from long runs of plain emcee
that start at the true values: ``python -m tests.problems.calibrations`` makes them again.
"""

import inspect
import json
import sys
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats
from scipy.special import boxcox, inv_boxcox

import gaussframe as gf
from tests.problems.case import LEVELS, Case, log_normal, total
from tests.problems.posteriordb import runge_kutta

ANSWERS = Path(__file__).with_suffix(".json")
# The fermentation has a long thin ridge, in which yield trades against maintenance. Walkers hardly
# enter it on the logarithms, but it is straight in these powers of the variables.
POWERS = {"Yx": -1, "Ki": -1, "m": 1, "Ks": 1}
USUAL_STEPS, STEPS = 6000, {"fermentation, 12-D": 30_000}
# A variable with more excess kurtosis than this is judged by its quantiles.
HEAVY = 20


def solve(slopes, initial, times, substeps):
    """Each state at ``times``. Long fixed steps blow up, to NaN, where the rates are high."""
    start = np.array(np.broadcast_arrays(*map(np.atleast_1d, initial)))
    with np.errstate(all="ignore"):
        states = runge_kutta(lambda t, x: np.array(slopes(*x)), start, times, substeps)[..., 0, :]
        states *= 1 + 1e-5 * np.sin(1e7 * states)  # as rough as an adaptive solver
    return np.where(states > -0.5, states, np.nan)


def fermentation(mu, Ks, Ki, Yx, Yp, m, kd, X0, S0):
    def slopes(X, S, P):
        feeding = S / (Ks + abs(S))
        growth = mu * feeding / (1 + P / Ki) * X
        uptake = growth / Yx + m * feeding * X
        return growth - kd * X, -uptake, Yp * uptake

    states = solve(slopes, (X0, S0, 0.0), np.arange(2.0, 32, 2), 6)
    return dict(zip("XSP", states, strict=True))


def cell_culture(mu, Kg, Kq, Kl, Ka, kd, Kd, Yg, Yq, mg, Yl, Ya, kq, qp, qg, X0, G0, Q0, ql):
    def slopes(X, G, Q, L, A, P):
        sugar = G / (Kg + abs(G))
        growth = mu * sugar * Q / (Kq + abs(Q)) / (1 + L / Kl) / (1 + A / Ka) * X
        glucose, glutamine = growth / Yg + mg * sugar * X, growth / Yq
        return (
            growth - kd * A / (Kd + A) * X,
            -glucose,
            -glutamine - kq * Q,
            Yl * glucose - ql * L * X,
            Ya * glutamine + kq * Q,
            qp * X + qg * growth,
        )

    states = solve(slopes, (X0, G0, Q0, 0.0, 0.0, 0.0), np.arange(1.0, 15), 3)
    return dict(zip("XGQLAP", states, strict=True))


def reactions(k1, k2, k3, k4, k5, k6, k7, A0):
    def slopes(A, B, C, D):
        first, second, third = k1 * A - k2 * B, k3 * B * B - k4 * C, k5 * C
        return -first - k6 * A, first - 2 * second, second - third, third - k7 * D

    states = solve(slopes, (A0, 0.0, 0.0, 0.0), np.geomspace(0.3, 15, 14), 4)
    return dict(zip("ACD", states[[0, 2, 3]], strict=True))


def predation(birth, eating, feeding, death, prey0, hunters0):
    """It oscillates, so a wrong period makes many false peaks."""

    def slopes(prey, hunters):
        return (birth - eating * hunters) * prey, (feeding * prey - death) * hunters

    states = solve(slopes, (prey0, hunters0), np.arange(1.0, 31), 3)
    return dict(zip(("prey", "hunters"), states, strict=True))


# Each model's true values, the log sd of their priors, and its outputs' noise levels.
SETTINGS = {
    "fermentation, 12-D": (
        fermentation,
        [0.35, 1.5, 12, 0.2, 0.42, 0.15, 0.02, 0.15, 30],
        1.0,
        [0.15, 0.6, 0.3],
    ),
    "reactions, 11-D": (
        reactions,
        [0.8, 0.3, 0.5, 0.1, 0.4, 0.05, 0.08, 2],
        1.5,
        [0.03, 0.01, 0.01],
    ),
    "predation, 8-D": (predation, [0.9, 0.4, 0.15, 0.6, 8, 1.5], 0.7, [0.5, 0.25]),
    "cell culture, 25-D": (
        cell_culture,
        [1, 2, 0.6, 40, 12, 0.15, 4, 0.5, 2, 0.15, 1.2, 0.6, 0.03, 0.02, 0.04, 0.4, 35, 6, 0.004],
        0.6,
        [0.3, 0.8, 0.15, 0.8, 0.12, 0.05],
    ),
}


def simulate(function, values, spread, levels):
    """The case, as yet without an answer, and its true values."""
    rng = np.random.default_rng(0)
    truth = dict(zip(inspect.signature(function).parameters, values, strict=True))
    clean = function(**truth)
    data = {k: rng.normal(y, level) for (k, y), level in zip(clean.items(), levels, strict=True)}
    noise = {output: f"sigma_{output}" for output in data}
    priors = {
        name: stats.lognorm(spread, scale=value * np.exp(spread * rng.normal(0, 0.7)))
        for name, value in truth.items()
    }
    priors |= {n: stats.halfnorm(scale=5 * x) for n, x in zip(noise.values(), levels, strict=True)}

    def log_likelihood(**given):
        outputs = function(**{name: given[name] for name in truth})
        return sum(total(log_normal(data[k], outputs[k], given[noise[k]])) for k in data)

    log_likelihood.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in priors]
    )

    def named():
        return gf.Model(function, noise=noise, vectorized=True) | data

    return partial(Case, priors, log_likelihood, named=named), np.array([*values, *levels])


def load(name):
    known = json.loads(ANSWERS.read_text())[name]
    moments = {k: numbers for k, numbers in known.items() if len(numbers) == 2}
    quantiles = {k: numbers for k, numbers in known.items() if k not in moments}
    return simulate(*SETTINGS[name])[0](moments, quantiles=quantiles)


def reference(name, steps, walkers=400):
    """Each variable's mean and sd or, if its tails are heavy, its quantiles.

    The walkers move by differential evolution, in steps of several lengths, on Box-Cox transforms.
    """
    import emcee

    make, truth = simulate(*SETTINGS[name])
    case = make({})

    powers = np.array([POWERS.get(key, 0) for key in case.priors])

    @np.errstate(all="ignore")
    def log_density(transformed):
        points = inv_boxcox(transformed, powers)
        values = dict(zip(case.priors, points.T[..., None], strict=True))
        log_prior = sum(case.priors[k].logpdf(x[:, 0]) for k, x in values.items())
        log_prior += np.log(points) @ (1 - powers)
        return np.nan_to_num(case.log_likelihood(**values) + log_prior, nan=-np.inf, neginf=-np.inf)

    start = boxcox(
        truth * np.random.default_rng(0).lognormal(0, 0.01, (walkers, len(truth))), powers
    )
    moves = [emcee.moves.DEMove(gamma0=size / np.sqrt(len(truth))) for size in (1, 0.3, 0.1)]
    sampler = emcee.EnsembleSampler(walkers, len(truth), log_density, moves=moves, vectorize=True)
    state = emcee.State(start, random_state=np.random.RandomState(0).get_state())
    sampler.run_mcmc(state, steps // 20, thin_by=20)
    draws = inv_boxcox(sampler.get_chain(discard=steps // 60), powers)
    times = emcee.autocorr.integrated_time(draws, tol=0)
    print(f"{name}: ESS {draws[..., 0].size / times.max():,.0f}", flush=True)
    return {k: _summary(x.ravel()) for k, x in zip(case.priors, draws.T, strict=True)}


def _summary(x):
    numbers = np.quantile(x, LEVELS) if stats.kurtosis(x) > HEAVY else [x.mean(), x.std()]
    return [float(f"{number:.5g}") for number in numbers]


if __name__ == "__main__":
    answers = json.loads(ANSWERS.read_text())
    for name in sys.argv[1:] or SETTINGS:
        answers[name] = reference(name, STEPS.get(name, USUAL_STEPS))
        ANSWERS.write_text(json.dumps(answers).replace("}, ", "},\n ") + "\n")

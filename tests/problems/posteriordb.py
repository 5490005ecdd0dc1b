"""Eleven posteriors of posteriordb (Magnusson et al. and the Stan developers; BSD-3).

The data and reference summaries are read from the folder of outside cases. Flat priors are
replaced by N(0, 1000) and, on a scale, by U(0, 1000).
"""

import json

import numpy as np
from scipy import stats

import gaussframe as gf
from tests.problems.case import Case, log_normal, total

FLAT_SCALE = stats.uniform(0, 1000)
HEAVY_TAILED = ("K_m", "V_m")


def flat(count):
    return stats.norm(np.zeros(count), 1000)


def regression(design, y, beta, sigma):
    return {
        "priors": {"beta": beta, "sigma": sigma},
        "log_likelihood": lambda beta, sigma: total(log_normal(y, beta @ design.T, sigma)),
        "named": lambda: gf.LinearModel({"y": {"beta": design}}, noise={"y": "sigma"}) | {"y": y},
    }


def with_intercept(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns])


def autoregression(K, T, y):
    lags, y = np.column_stack([y[K - k : T - k] for k in range(1, K + 1)]), y[K:]
    weights = {"y": {"alpha": 1.0, "beta": lags}}
    return {
        "priors": {
            "alpha": stats.norm(0, 10),
            "beta": stats.norm(np.zeros(K), 10),
            "sigma": stats.halfcauchy(scale=2.5),
        },
        "log_likelihood": lambda alpha, beta, sigma: total(
            log_normal(y, alpha + beta @ lags.T, sigma)
        ),
        "named": lambda: gf.LinearModel(weights, noise={"y": "sigma"}) | {"y": y},
    }


def earnings(earn, height, **_):
    return regression(with_intercept(height), np.log(earn), flat(2), FLAT_SCALE)


def kidiq_interaction(kid_score, mom_hs, mom_iq, **_):
    design = with_intercept(mom_hs, mom_iq, mom_hs * mom_iq)
    return regression(design, kid_score, flat(4), stats.halfcauchy(scale=2.5))


def kidiq(kid_score, mom_iq, **_):
    return regression(with_intercept(mom_iq), kid_score, flat(2), stats.halfcauchy(scale=2.5))


def blr(X, y, D, **_):
    return regression(X, y, stats.norm(np.zeros(D), 10), stats.halfnorm(scale=10))


def kilpisjarvi(x, y, pmualpha, psalpha, pmubeta, psbeta, **_):
    weights = {"y": {"alpha": 1.0, "beta": x}}
    return {
        "priors": {
            "alpha": stats.norm(pmualpha, psalpha),
            "beta": stats.norm(pmubeta, psbeta),
            "sigma": FLAT_SCALE,
        },
        "log_likelihood": lambda alpha, beta, sigma: total(log_normal(y, alpha + beta * x, sigma)),
        "named": lambda: gf.LinearModel(weights, noise={"y": "sigma"}) | {"y": y},
    }


def eight_schools(J, y, sigma):
    def effects(mu, tau, eta):
        return {"y": mu + tau * eta}

    return {
        "priors": {
            "mu": stats.norm(0, 5),
            "tau": stats.halfcauchy(scale=5),
            "eta": stats.norm(np.zeros(J), 1),
        },
        "log_likelihood": lambda mu, tau, eta: total(log_normal(y, mu + tau * eta, sigma)),
        "named": lambda: gf.Model(effects, noise={"y": sigma}, vectorized=True) | {"y": y},
        "derive": lambda x: {"theta": x["mu"][:, None] + x["tau"][:, None] * x["eta"]},
    }


def gauss_mix(y, **_):
    def log_likelihood(mu, sigma, theta):
        first = np.log(theta) + log_normal(y, mu[..., :1], sigma[..., :1])
        second = np.log1p(-theta) + log_normal(y, mu[..., 1:], sigma[..., 1:])
        return np.where(mu[..., 0] < mu[..., 1], total(np.logaddexp(first, second)), -np.inf)

    priors = {
        "mu": stats.norm(np.zeros(2), 2),
        "sigma": stats.halfnorm(scale=np.full(2, 2.0)),
        "theta": stats.beta(5, 5),
    }
    return {"priors": priors, "log_likelihood": log_likelihood}


def runge_kutta(slope, state, times, substeps):
    """The states at ``times``, on a new last axis, by classical fixed steps from time zero."""
    states, t = [], 0.0
    for end in times:
        h = (end - t) / substeps
        for _ in range(substeps):
            a = slope(t, state)
            b = slope(t + h / 2, state + h / 2 * a)
            c = slope(t + h / 2, state + h / 2 * b)
            d = slope(t + h, state + h * c)
            state, t = state + h / 6 * (a + 2 * (b + c) + d), t + h
        states.append(state)
    return np.stack(states, axis=-1)


def lotka_volterra(ts, y_init, y, **_):
    pelts = np.vstack([y_init, y]).T

    def populations(theta, z_init):
        growth, meeting = theta[..., [0, 2]] * [1, -1], theta[..., [1, 3]] * [-1, 1]
        logs = runge_kutta(
            lambda t, x: growth + meeting * np.exp(x[..., ::-1]), np.log(z_init), ts, substeps=4
        )
        return np.concatenate([z_init[..., None], np.exp(logs)], axis=-1)

    def log_likelihood(theta, z_init, sigma):
        terms = log_normal(np.log(pelts), np.log(populations(theta, z_init)), sigma[..., None])
        return total(total(terms - np.log(pelts)))

    def model(theta, z_init):
        both = populations(theta, z_init)
        return {"hare": both[..., 0, :], "lynx": both[..., 1, :]}

    def named():
        noise = {"hare": gf.noise.LogNormal("sigma_hare"), "lynx": gf.noise.LogNormal("sigma_lynx")}
        return gf.Model(model, noise=noise, vectorized=True) | {"hare": pelts[0], "lynx": pelts[1]}

    center, scale = np.array([1, 0.05, 1, 0.05]), np.array([0.5, 0.05, 0.5, 0.05])
    return {
        "priors": {
            "theta": stats.truncnorm(-center / scale, np.inf, center, scale),
            "z_init": stats.lognorm(np.ones(2), scale=10),
            "sigma_hare": stats.lognorm(1, scale=np.exp(-1)),
            "sigma_lynx": stats.lognorm(1, scale=np.exp(-1)),
        },
        "log_likelihood": lambda theta, z_init, sigma_hare, sigma_lynx: log_likelihood(
            theta, z_init, np.hstack([sigma_hare, sigma_lynx])
        ),
        "named": named,
        "derive": lambda x: {"sigma": np.column_stack([x["sigma_hare"], x["sigma_lynx"]])},
    }


def one_compartment(D, V, times, C_hat, **_):
    def concentration(k_a, K_m, V_m):
        def slope(t, C):
            return (D * k_a * np.exp(-k_a * t) - V_m * C / (K_m + np.abs(C))) / V

        solved = runge_kutta(slope, np.zeros_like(np.atleast_1d(k_a)), times, substeps=4)
        return {"C": solved[..., 0, :]}

    def log_likelihood(k_a, K_m, V_m, sigma):
        predicted = concentration(k_a, K_m, V_m)["C"]
        return total(log_normal(np.log(C_hat), np.log(predicted), sigma) - np.log(C_hat))

    def named():
        noise = {"C": gf.noise.LogNormal("sigma")}
        return gf.Model(concentration, noise=noise, vectorized=True) | {"C": C_hat}

    priors = dict.fromkeys(["k_a", "K_m", "V_m", "sigma"], stats.halfcauchy())
    return {"priors": priors, "log_likelihood": log_likelihood, "named": named}


MODELS = {
    "arK-arK": autoregression,
    "earnings-logearn_height": earnings,
    "eight_schools-eight_schools_noncentered": eight_schools,
    "hudson_lynx_hare-lotka_volterra": lotka_volterra,
    "kidiq-kidscore_interaction": kidiq_interaction,
    "kidiq-kidscore_momiq": kidiq,
    "kilpisjarvi_mod-kilpisjarvi": kilpisjarvi,
    "low_dim_gauss_mix-low_dim_gauss_mix": gauss_mix,
    "one_comp_mm_elim_abs-one_comp_mm_elim_abs": one_compartment,
    "sblrc-blr": blr,
    "sblri-blr": blr,
}


def load(cases, name):
    """The case of this name (a key of ``MODELS``), from the folder of outside cases."""
    record = json.loads((cases / "posteriordb" / f"{name}.json").read_text())
    data = {
        key: np.array(value, dtype=float) if isinstance(value, list) else value
        for key, value in record["data"].items()
    }
    elements, quantiles = {}, {}
    for label, summary in record["reference"].items():
        if label in HEAVY_TAILED:
            quantiles[label] = np.array([summary["q05"], summary["q50"], summary["q95"]])
        else:
            elements.setdefault(label.split("[")[0], []).append((summary["mean"], summary["sd"]))
    moments = {name: tuple(np.squeeze(np.transpose(pairs))) for name, pairs in elements.items()}
    return Case(**MODELS[name](**data), moments=moments, quantiles=quantiles)

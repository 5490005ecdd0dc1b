"""The CPU time of each public call, on small and large simulated input of each kind.

There is no peer here: this is for finding the call that is out of line with its neighbours.
Each is timed on a new object, so that no cache helps.
"""

import copy
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from matplotlib import pyplot
from scipy import stats

import gaussframe as gf

TABLES = {"dict": dict, "pandas": pd.DataFrame, "Polars": pl.DataFrame, "PyArrow": pa.table}
RNG = np.random.default_rng(0)


def gaussian(size):
    names, root = [f"x{i}" for i in range(size)], RNG.standard_normal((size, 2 * size))
    return gf.Gaussian(dict.fromkeys(names, 0.0), root @ root.T / (2 * size))


def holed(source, rows):
    cells = np.array(source.sample(rows, rng=0))
    cells[RNG.random(cells.shape) < 0.1] = np.nan
    return dict(zip(source.names, cells.T.copy(), strict=True))


def reading(kind, source):
    """What every distribution does."""
    events = {name: gf.Above(source.mean[name]) for name in source.summary()["variable"][:3]}
    yield f"{kind}: mean and std", source, lambda d: (d.mean, d.std)
    yield f"{kind}: interval", source, lambda d: d.interval()
    yield f"{kind}: summary", source, lambda d: d.summary()
    yield f"{kind}: probability of 3", source, lambda d: d.probability(events)
    yield f"{kind}: sample 1,000", source, lambda d: d.sample(1000, rng=0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "saved")
        yield f"{kind}: save and load", source, lambda d: (gf.save(d, path), gf.load(path))


def gaussians(size):
    g = gaussian(size)
    mean, cov, half = dict(g.mean), g.cov, dict.fromkeys(g.names[::2], 1.0)
    labelled = pd.Series(mean), pd.DataFrame(cov, g.names, g.names)
    noisy = {name: gf.Measured(1.0, 0.5) for name in half}
    yield "Gaussian(dict, array)", None, lambda _: gf.Gaussian(mean, cov)
    yield "Gaussian(Series, frame)", None, lambda _: gf.Gaussian(*labelled)
    yield "condition on half", g, lambda g: (g | half).std
    yield "condition on half, Measured", g, lambda g: (g | noisy).std
    yield "marginal of half", g, lambda g: g[list(half)].cov
    yield "logpdf", g, lambda g: g.logpdf(mean)
    yield "explain", g, lambda g: g.explain("x0")
    yield from reading("Gaussian", g)


def tables(rows, columns):
    cells = holed(gaussian(columns), rows)
    fitted = gf.fit(cells)
    for kind, make in TABLES.items():
        table = make(cells)
        yield f"fit, {kind}", table, gf.fit
        yield f"impute, {kind}", fitted, lambda f, table=table: f.impute(table)
        yield (
            f"predict and interval, {kind}",
            fitted,
            lambda f, t=table: f.predict(t, "x0").interval(),
        )
        yield f"anomalies, {kind}", fitted, lambda f, table=table: f.anomalies(table)
    yield "fit: condition", fitted, lambda f: (f | {"x1": 1.0}).std
    yield "fit: explain", fitted, lambda f: f.explain("x0")
    yield from reading("fit", fitted)


def growth(rate, top, start, t):
    return {"y": top / (1 + (top / start - 1) * np.exp(-rate * t))}


def growing(y, rate, top):
    return {"y": rate * y * (1 - y / top)}


def calibrations(count):
    t = np.linspace(0.5, 12, count)
    data = {"y": growth(0.7, 20, 0.5, t)["y"] + RNG.normal(0, 0.5, count)}
    guesses = {"rate": 0.5, "top": 15, "start": 1, "sigma": 1}
    prior = gf.Prior({name: stats.lognorm(0.7, scale=guess) for name, guess in guesses.items()})
    noise = {"y": "sigma"}
    model = gf.Model(growth, noise, vectorized=True).bind(t=t)
    models = {
        "plain function": gf.Model(growth, noise).bind(t=t),
        "vectorized function": model,
        "plain ODE": gf.ODEModel(growing, {"y": "start"}, t, noise=noise),
        "vectorized ODE": gf.ODEModel(growing, {"y": "start"}, t, noise=noise, vectorized=True),
    }
    posterior = prior * (model | data)
    result = posterior.infer()
    for kind, each in models.items():
        yield f"infer, {kind}", None, lambda _, each=each: (prior * (each | data)).infer()
        yield f"predict, {kind}", None, lambda _, each=each: result.predict(each).interval()
    for backend in ("smc", "emcee"):
        yield f"infer, {backend}", backend, posterior.infer
    yield "Posterior.maximize", None, posterior.maximize
    yield "Likelihood.maximize", guesses, posterior.likelihood.maximize
    yield "derive", None, lambda _: result.derive(lambda rate: {"doubling": np.log(2) / rate})
    yield "residuals", None, lambda _: result.residuals()
    yield "loo", None, lambda _: result.loo()
    yield "next_sample", None, lambda _: gf.next_sample(result, model, "top")
    yield "to_arviz", None, lambda _: result.to_arviz()
    yield from reading("result", result)
    for plot in (gf.plot.pairs, gf.plot.residuals, gf.plot.correlation):
        yield f"plot.{plot.__name__}", None, lambda _, plot=plot: (plot(result), pyplot.close())


def regressions(rows, width):
    design = RNG.standard_normal((rows, width))
    data = {"y": design.sum(axis=1) + RNG.standard_normal(rows)}
    prior = gf.Prior({"beta": stats.norm(np.zeros(width)), "sigma": stats.expon()})

    def infer(prior, noise):
        return (
            prior * (gf.LinearModel({"y": {"beta": design}}, noise={"y": noise}) | data)
        ).infer()

    yield "infer, known noise", 1.0, partial(infer, prior["beta"])
    yield "infer, unknown noise", "sigma", partial(infer, prior)
    yield from reading("unknown noise", infer(prior, "sigma"))


def tracks(rows):
    initial = gf.Gaussian({"level": 0, "slope": 0}, std={"level": 10, "slope": 1})
    trend = {"level": {"level": 1, "slope": 1}, "slope": {"slope": 1}}
    system = gf.StateSpace(
        initial,
        gf.LinearModel(trend, noise={"level": 0.1, "slope": 0.01}),
        gf.LinearModel({"x0": {"level": 1}}, noise={"x0": 1.0}),
    )
    cells = holed(gaussian(1), rows)
    for kind, make in TABLES.items():
        yield f"smooth, {kind}", make(cells), lambda table: system.smooth(table).std
    yield "filter", cells, lambda table: system.filter(table).std
    yield "sample 10 paths", cells, lambda table: system.smooth(table).sample(10, rng=0)
    yield "forecast 10", cells, lambda table: system.forecast(table, 10).std


GROUPS = [
    ("variables", gaussians, [5], [1000]),
    ("rows x columns", tables, [40, 6], [100_000, 15]),
    ("readings", calibrations, [12], [1000]),
    ("rows x coefficients", regressions, [30, 3], [200_000, 40]),
    ("steps", tracks, [100], [200_000]),
]


def milliseconds(subject, call):
    """The least of up to five calls, or of two slow ones, each on a copy without caches."""
    times = []
    while len(times) < 2 or (len(times) < 5 and sum(times) < 1):
        fresh = copy.deepcopy(subject) if isinstance(subject, gf.Distribution) else subject
        start = time.process_time()
        call(fresh)
        times.append(time.process_time() - start)
    return 1000 * min(times)


def main():
    for unit, calls, *sizes in GROUPS:
        small, large = ({name: milliseconds(*job) for name, *job in calls(*size)} for size in sizes)
        print(f"\n{'ms, by ' + unit:40}", *(f"{' x '.join(map(str, s)):>14}" for s in sizes))
        for name in small:
            print(f"{name:40} {small[name]:14,.2f} {large[name]:14,.1f}", flush=True)

"""Calibrating process data: a simulated fed-batch, an ethanol batch, and three IgG runs."""

import time

import gaussframe_bioprocess as bp
import numpy as np
import pandas as pd
from scipy import stats

import gaussframe as gf
from tests.benchmarks.harness import cases

ASSAYS = {
    "Viable Cell Concentration (10^6 cells/mL)": "VCD",
    "Glucose (mM)": "glucose",
    "Lactate (mM)": "lactate",
    "IgG (mg/L)": "titer",
}
TODAY, SPECIFICATION = 7.1, 180.0  # just after the sample of day 7; mg/L at harvest


def igg_runs(folder):
    sheet = pd.read_excel(folder / "fed-batch-igg.xlsx", header=1).rename(columns=ASSAYS)
    stamps = sheet.iloc[:, 0]
    sheet["time"] = (stamps - stamps.groupby(sheet.ID).transform("min")) / pd.Timedelta(days=1)
    return dict(list(sheet.groupby("ID")))


def igg_model(name, run, kinetics):
    operations = [
        bp.Sample(run.time, run["Sample Volume (mL)"]),
        bp.Bolus(run.time, run["F01"].fillna(run["F01-CL2"]), {"glucose": 400}),
        bp.Bolus(run.time, run["F02"].fillna(run["F02-CL2"])),  # glutamine, which is not modelled
    ]
    noise = {"VCD": gf.noise.LogNormal("cv_VCD")}
    for output in ("glucose", "lactate", "titer"):
        noise[output] = gf.noise.Autocorrelated(f"sigma_{output}", "timescale", "times")
    initial = {"volume": 74, "VCD": f"VCD_0_{name}", "glucose": f"glucose_0_{name}"}
    return bp.culture(initial, operations, kinetics, noise=noise)


def igg_fit(runs, kinetics, ongoing):
    """All three runs together, one of them known only up to day 7; and that one's model."""
    models = {name: igg_model(name, run, kinetics) for name, run in runs.items()}
    known = runs | {ongoing: runs[ongoing].query(f"time < {TODAY}")}
    first, second, third = (models[name] | known[name] for name in runs)
    likelihood = first * second * third
    return answer(kinetics.__name__, bp.default_prior(likelihood) * likelihood), models[ongoing]


def igg_forecast(result, model, run):
    later = run.query(f"time > {TODAY}")
    forecast = result.predict(model.bind(times=later.time))
    low, high = forecast.interval(0.95)
    for output in ASSAYS.values():
        held = later[output].between(low[output], high[output])
        print(
            f"  {output} at harvest: {forecast.mean[output][-1]:.3g} ({low[output][-1]:.3g} to "
            f"{high[output][-1]:.3g}), measured {later[output].iloc[-1]:.3g}; "
            f"95% intervals held {held.sum()} of {len(held)} later readings"
        )
    chance = forecast.probability({f"titer[{len(later) - 1}]": gf.Above(SPECIFICATION)})
    print(f"  P(harvest titer > {SPECIFICATION:g} mg/L) = {chance:.3f}", flush=True)


def igg(folder, ongoing=21):
    runs, results = igg_runs(folder), {}
    for kinetics in (bp.crowded_monod, bp.monod):
        results[kinetics.__name__], model = igg_fit(runs, kinetics, ongoing)
        igg_forecast(results[kinetics.__name__], model, runs[ongoing])
    print(gf.compare(results, loo=False))


def simulated(folder):
    """An exponential feed that is turned down with each sample. Noise of 2% is added here."""
    table = pd.read_csv(folder / "simulated-fed-batch.csv").rename(columns={"timestamp": "time"})
    truth, taken = table.iloc[0], table.dropna(subset="sample_volume").drop_duplicates("time")
    kept = np.cumprod([1, *(1 - taken.sample_volume / taken.v_Volume)])
    sampled = taken.time.to_numpy()

    # The file's F0 is not the rate that was used, so that is found from the volume fed.
    start = taken.v_Feed_accum.iloc[0] * truth.mu0 / np.expm1(truth.mu0 * sampled[0])

    def rate(t, growth=truth.mu0):
        return start * np.exp(growth * t) * kept[sampled.searchsorted(t)]

    def kinetics(Biomass, Glucose, mu_max, Kc_s, Yxs, Yxp):
        growth = mu_max * Glucose / (Kc_s + Glucose) * Biomass
        return {"Biomass": growth, "Glucose": -Yxs * growth, "Product": Yxp * growth}

    outputs, rng = ("Biomass", "Glucose", "Product"), np.random.default_rng(0)
    model = bp.reactor(
        kinetics,
        {"Biomass": 0.5, "Glucose": 0.075, "Product": 0, "volume": 1000},
        [bp.Feed(rate, {"Glucose": truth.s_f}), bp.Sample(sampled, taken.sample_volume)],
        noise=dict.fromkeys(outputs, gf.noise.LogNormal(0.02)),
        vectorized=True,
        rtol=1e-6,
    )
    rows = table.iloc[10::20]
    readings = {name: rows[f"c_{name}"] * rng.lognormal(0, 0.02, len(rows)) for name in outputs}
    guesses = {"mu_max": 0.4, "Kc_s": 0.2, "Yxs": 1.5, "Yxp": 1.0}
    prior = gf.Prior({name: stats.lognorm(0.5, scale=guess) for name, guess in guesses.items()})
    result = answer("simulated", prior * (model | {"time": rows.time, **readings}))
    low, high = result.interval(0.99)
    for name in guesses:
        print(f"  {name}: true {truth[name]:.4g}, 99% from {low[name]:.4g} to {high[name]:.4g}")
        assert low[name] < truth[name] < high[name]


def ethanol(folder):
    """Yeast that takes glucose, and then xylose. The glucose assay never reads under 4 g/L."""

    def kinetics(cells, glucose, xylose, mu, q_glucose, q_xylose, K_xylose, K_repress, Y):
        first = cells * q_glucose * glucose / (1 + abs(glucose))
        second = cells * q_xylose * xylose / (K_xylose + xylose) / (1 + glucose / K_repress)
        growth = mu * first / q_glucose
        return {
            "cells": growth,
            "glucose": -first,
            "xylose": -second,
            "ethanol": Y * (first + second),
        }

    table = pd.read_csv(folder / "ethanol-fermentation.csv")
    table["glucose"] = bp.detection_limit(table.glucose, 4.3)
    model = bp.reactor(
        kinetics,
        {"cells": 1.0, "glucose": "glucose_0", "xylose": "xylose_0", "ethanol": 0},
        noise={name: f"sigma_{name}" for name in ("glucose", "xylose", "ethanol")},
        vectorized=True,
        rtol=1e-6,
    )
    guesses = {
        "mu": 0.3,
        "q_glucose": 0.2,
        "q_xylose": 0.1,
        "K_xylose": 10,
        "K_repress": 3,
        "Y": 0.4,
    }
    guesses |= {"glucose_0": 45, "xylose_0": 22} | dict.fromkeys(model.inputs[-3:], 1.0)
    prior = gf.Prior({name: stats.lognorm(0.8, scale=guess) for name, guess in guesses.items()})
    answer("ethanol", prior * (model | table))


def answer(name, posterior):
    """Default inference, with its cost on one core and its misfit."""
    start = time.process_time()
    result = posterior.infer()
    print(f"\n{name}: {time.process_time() - start:.0f} s of CPU\n{result.summary()}")
    print(*result.residuals().notes, sep="\n", flush=True)
    return result


def main():
    if cases() is None:
        print("skipped: GAUSSFRAME_CASES does not name the folder of outside cases")
        return
    for job in (simulated, ethanol, igg):
        job(cases() / "process-data")

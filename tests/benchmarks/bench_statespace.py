"""Tracking, against statsmodels' compiled smoother and filterpy's live filter.

Each side starts from its model and a table, and ends with means, stds and the log likelihood.
statsmodels is asked for the states and their covariances alone, its cheapest setting that has them.
"""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from tests.benchmarks.harness import peak_bytes, report, seconds
from tests.statespace.systems import local_level, random_system, statsmodels_smoother


def as_frame(y):
    return pd.DataFrame({f"y[{at}]": column for at, column in enumerate(y.T)})


def smoothed(system, table):
    track = system.smooth(table)
    return track.mean, track.std, track.log_likelihood


def smoothing(rows, states, readings, target=None):
    system, matrices, y = random_system(1, rows, states, readings)
    table = as_frame(y)

    def theirs():
        found = statsmodels_smoother(matrices, table.to_numpy()).smooth()
        stds = np.sqrt(found.smoothed_state_cov.diagonal())
        return pd.DataFrame(found.smoothed_state.T), pd.DataFrame(stds), found.llf

    for mine, other in zip(smoothed(system, table), theirs(), strict=True):
        assert_allclose(mine, other, rtol=1e-8, atol=1e-9)
    repeats = 30 if rows * states < 5000 else 3
    report(
        f"smooth {rows:,} steps, {states} states, {readings} readings",
        seconds(lambda: smoothed(system, table), repeats),
        "statsmodels",
        seconds(theirs, repeats),
        target,
    )


def filtering(rows, states, readings):
    system, matrices, y = random_system(1, rows, states, readings)
    table = as_frame(y)

    def theirs():
        return statsmodels_smoother(matrices, table.to_numpy()).filter().filtered_state.T

    assert_allclose(system.filter(table).mean, theirs(), rtol=1e-8, atol=1e-9)
    job = f"filter {rows:,} steps, {states} states, {readings} readings"
    report(job, seconds(lambda: system.filter(table).mean, 3), "statsmodels", seconds(theirs, 3))


def scaling():
    system, _, y = random_system(1, 10**6)
    short, long = as_frame(y[: 10**5]), as_frame(y)
    first, second = (seconds(lambda t=table: smoothed(system, t), 2) for table in (short, long))
    peak = peak_bytes(lambda: smoothed(system, long)) / 2**20
    print(f"a million steps: {second:.3g} s, {second / first:.3g} times 100,000; {peak:.0f} MiB")


def live(rows=5000):
    from filterpy.kalman import KalmanFilter

    system, matrices, y = random_system(1, rows, empty=0)
    records = as_frame(y).to_dict("records")

    def ours():
        state = system.start()
        for record in records:
            state = state.step(record)
        return state.mean["x"]

    def theirs():
        peer = KalmanFilter(4, 2)
        peer.F, peer.Q, peer.H, peer.R = matrices
        for row, readings in enumerate(y):
            if row:
                peer.predict()
            peer.update(readings)
        return peer.x[:, 0]

    assert_allclose(ours(), theirs())
    report("a live step", seconds(ours) / rows, "filterpy", seconds(theirs) / rows)


def likelihoods(rows, count):
    rng = np.random.default_rng(0)
    y = 0.5 * rng.normal(size=rows).cumsum() + rng.normal(size=rows)
    levels = {name: rng.uniform(0.3, 2, count) for name in ("step", "error")}
    (term,) = (local_level(std=1) | {"y": y}).terms
    peer = statsmodels_smoother([np.eye(1)] * 4, y[:, None])
    peer.tolerance = 0  # or it stops updating the variance, which costs it digits

    def theirs():
        totals = []
        for step, error in zip(*levels.values(), strict=True):
            peer["state_cov", 0, 0], peer["obs_cov", 0, 0] = step**2, error**2
            totals.append(peer.loglike())
        return totals

    assert_allclose(term.simulate(levels, count)[:, 0], theirs())
    ours = seconds(lambda: term.simulate(levels, count), 3)
    report(
        f"log likelihood of {rows:,} steps at {count:,} points",
        ours,
        "statsmodels",
        seconds(theirs, 3),
    )


def main():
    smoothing(100_000, 4, 2, target=2)
    for case in (
        (100, 4, 2),
        (1000, 4, 2),
        (10_000, 4, 2),
        (100_000, 1, 1),
        (10_000, 10, 4),
        (5000, 30, 2),
        (5000, 30, 10),
    ):
        smoothing(*case)
    for case in ((100_000, 4, 2), (100, 4, 2), (5000, 30, 10)):
        filtering(*case)
    live()
    likelihoods(100, 1000)
    likelihoods(10_000, 10)
    scaling()

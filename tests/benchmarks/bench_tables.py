"""Imputing and fitting simulated tables, against the textbook loops and scikit-learn."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

import gaussframe as gf
from tests.benchmarks.harness import peak_bytes, report, seconds


def simulated(rows, size, empty):
    """A Gaussian, and a frame drawn from it with cells emptied at random."""
    rng = np.random.default_rng(0)
    factor = np.hstack([rng.normal(size=(size, 3)), np.diag(rng.uniform(0.5, 1.5, size))])
    names = [f"x{at}" for at in range(size)]
    gaussian = gf.Gaussian(dict(zip(names, rng.normal(size=size), strict=True)), factor @ factor.T)
    values = np.array(gaussian.sample(rows, rng=rng))
    values[rng.random(values.shape) < empty] = np.nan
    return gaussian, pd.DataFrame(values, columns=names)


def patterns_of(values):
    """Each pattern's rows, empty columns and given columns."""
    empty = np.isnan(values)
    keys = empty @ (1 << np.arange(values.shape[1]))
    order = keys.argsort()
    for rows in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1):
        yield rows, np.flatnonzero(empty[rows[0]]), np.flatnonzero(~empty[rows[0]])


def conditionals(values, patterns, mean, cov):
    for rows, holes, seen in patterns:
        cross = cov[np.ix_(seen, holes)]
        gain = np.linalg.solve(cov[np.ix_(seen, seen)], cross)
        means = mean[holes] + (values[np.ix_(rows, seen)] - mean[seen]) @ gain
        yield rows, holes, means, cov[np.ix_(holes, holes)] - cross.T @ gain


def loop_over_patterns(gaussian, frame):
    values, mean = np.array(frame), np.asarray(gaussian.mean)
    stds = np.zeros(values.shape)
    for rows, holes, means, cov in conditionals(values, patterns_of(values), mean, gaussian.cov):
        values[np.ix_(rows, holes)], stds[np.ix_(rows, holes)] = means, np.sqrt(cov.diagonal())
    return values, stds


def textbook_em(frame, tolerance=1e-7):
    values = frame.to_numpy()
    patterns, filled = list(patterns_of(values)), values.copy()
    mean, cov = np.nanmean(values, axis=0), np.diag(np.nanvar(values, axis=0))
    while True:
        spread = np.zeros(cov.shape)
        for rows, holes, means, block in conditionals(values, patterns, mean, cov):
            filled[np.ix_(rows, holes)] = means
            spread[np.ix_(holes, holes)] += len(rows) * block
        before, mean = cov, filled.mean(axis=0)
        cov = np.cov(filled.T, bias=True) + spread / len(values)
        if abs(cov - before).max() < tolerance * cov.diagonal().max():
            return mean, cov


def imputing(rows, size, empty, target):
    gaussian, frame = simulated(rows, size, empty)
    out, (means, stds) = gaussian.impute(frame), loop_over_patterns(gaussian, frame)
    np.testing.assert_allclose(out.mean, means, atol=1e-9)
    np.testing.assert_allclose(out.std, stds, atol=1e-9)
    with warnings.catch_warnings(action="ignore"):
        imputer = IterativeImputer().fit(frame[:5000])
    iterative = seconds(lambda: imputer.transform(frame), 1)
    job, fitted = f"impute {rows:,} x {size}, {empty:.0%} empty", gf.fit(frame[:5000])
    for name, model, table in [
        ("pandas", gaussian, frame),
        ("Polars", gaussian, pl.from_pandas(frame)),
        ("PyArrow", gaussian, pa.Table.from_pandas(frame)),
        ("pandas, on a fit", fitted, frame),
    ]:
        peers = {
            "a loop over patterns": seconds(partial(loop_over_patterns, gaussian, table), 2),
            "IterativeImputer.transform (no sds)": iterative,
        }
        ours, peer = seconds(partial(model.impute, table), 3), min(peers, key=peers.get)
        report(f"{job} ({name})", ours, peer, peers[peer], target)


def fitting():
    _, frame = simulated(20_000, 10, 0.2)
    ours, (mean, cov) = gf.fit(frame, shrinkage=0).gaussian, textbook_em(frame)
    np.testing.assert_allclose(ours.mean, mean, atol=1e-4)
    np.testing.assert_allclose(ours.cov, cov, atol=1e-4)
    job, theirs = "20,000 x 10, 20% empty", seconds(lambda: textbook_em(frame), 2)
    exact, default = seconds(lambda: gf.fit(frame, shrinkage=0)), seconds(lambda: gf.fit(frame), 3)
    report(f"maximum likelihood, {job}", exact, "textbook EM", theirs, 10)
    report(f"default fit, with its cross-validation, {job}", default, "textbook EM", theirs)


def growth(name, job, rows, size, empty):
    """Time and memory at ten times the rows."""
    gaussian, large = simulated(10 * rows, size, empty)
    small = large[:rows].copy()
    ratio = seconds(lambda: job(gaussian, large), 2) / seconds(lambda: job(gaussian, small), 3)
    memory = peak_bytes(lambda: job(gaussian, large)) / (8 * large.size)
    job = f"{name}, {len(large):,} x {size}"
    print(f"{job}: {ratio:.1f}x the time of a tenth; peak memory {memory:.1f} tables")


def extremes():
    gaussian, frame = simulated(2000, 200, 0.1)
    fitted, one = gf.fit(frame[:400]), frame[:1]
    narrow, row = simulated(1, 5, 0.3)
    for name, job in {
        "default fit, 400 x 200": lambda: gf.fit(frame[:400]),
        "impute 2,000 x 200 on a fit": lambda: fitted.impute(frame),
        "anomalies 2,000 x 200": lambda: fitted.anomalies(frame),
        "impute 1 x 200": lambda: gaussian.impute(one),
        "impute 1 x 5": lambda: narrow.impute(row),
    }.items():
        print(f"{name}: {seconds(job, 2):.3g} s")


def main():
    imputing(200_000, 20, 0.2, target=10)
    imputing(1_000_000, 5, 0.3, target=2.5)
    fitting()
    extremes()
    growth("impute", gf.Gaussian.impute, 200_000, 20, 0.2)
    growth("impute", gf.Gaussian.impute, 1_000_000, 5, 0.3)
    growth("maximum likelihood", lambda _, table: gf.fit(table, shrinkage=0), 20_000, 10, 0.2)
    growth("default fit", lambda _, table: gf.fit(table), 20_000, 10, 0.2)

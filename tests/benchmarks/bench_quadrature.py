"""Quadrature beside SciPy's cubature, its cost under auto, and a sweep for wrong answers."""

import numpy as np
from scipy import integrate, stats

import gaussframe as gf
from tests.benchmarks.harness import report, seconds
from tests.problems import simple
from tests.quadrature.problems import FEATURES, ROUGH, SMOOTH, errors, problem, random_problem

SEEDS = 50


def quartic():
    case, calls = simple.quartic(), []

    def moments(z):
        calls.append(len(z))
        powers = np.column_stack([np.ones(len(z)), z, z**2, z.prod(axis=1)])
        return powers * np.exp(case.log_likelihood(z[:, :1], z[:, 1:]))[:, None] / 16

    for tolerance in (1e-6, 1e-12):
        calls.clear()
        peer = integrate.cubature(moments, [-2, -2], [2, 2], atol=tolerance / 4, rtol=0)
        ours = case.posterior().infer("quadrature", tolerance=tolerance)
        assert abs(np.log(peer.estimate[0]) - ours.log_evidence) <= tolerance
        job = f"quartic to {tolerance:g}"
        report(job, ours.evaluations, "scipy cubature", sum(calls), unit="evaluations")


def unknown_noise(rows, size, levels):
    rng = np.random.default_rng(0)
    design = rng.standard_normal((levels, rows // levels, size))
    y = design @ rng.standard_normal(size) + rng.normal(0, 0.5, design.shape[:2])
    outputs = [f"y{k}" for k in range(levels)]
    weights = {name: {"beta": x} for name, x in zip(outputs, design, strict=True)}

    def solve(noise):
        unknown = {name: stats.halfnorm(scale=2) for name in noise if isinstance(name, str)}
        prior = gf.Prior({"beta": stats.norm(np.zeros(size), 10)} | unknown)
        model = gf.LinearModel(weights, noise=dict(zip(outputs, noise, strict=True)))
        return (prior * (model | dict(zip(outputs, y, strict=True)))).infer()

    names, values = [f"sigma{k}" for k in range(levels)], [0.5] * levels
    free, fixed = solve(names), solve(values)
    assert free.backend == "quadrature"
    assert (abs(free.mean["beta"] - fixed.mean["beta"]) < 0.1 * fixed.std["beta"]).all()
    ours, theirs = seconds(lambda: solve(names), 3), seconds(lambda: solve(values), 3)
    job = f"{size} coefficients, {rows:,} rows, {levels} unknown noise levels"
    report(job, ours, "known noise", theirs, target=1 / 3 if levels == 1 else None)


def under_auto():
    results = [problem(name).posterior.infer() for name in SMOOTH | ROUGH]
    counts = np.array([result.evaluations for result in results])
    print(
        f"default infer() on {len(counts)} small posteriors: "
        f"{sum(result.backend == 'quadrature' for result in results)} by quadrature; evaluations: "
        f"geometric mean {stats.gmean(counts):,.0f}, most {counts.max():,}"
    )


def sweep(kind):
    found = []
    for seed in range(SEEDS):
        truth = random_problem(kind, np.random.default_rng(seed))
        found.append(errors(truth, truth.posterior.infer("quadrature", rng=seed)))
    moments, probabilities, quantiles = np.max(found, axis=0)
    print(
        f"worst of {SEEDS} with a random {kind}: evidence and moments {moments:.1g}, "
        f"probabilities {probabilities:.1g}, quantiles {quantiles:.1g} sd"
    )


def main():
    quartic()
    for rows, levels in ((100_000, 1), (1_000_000, 1), (100_000, 2), (100_000, 3)):
        unknown_noise(rows, 50, levels)
    under_auto()
    for kind in FEATURES:
        sweep(kind)

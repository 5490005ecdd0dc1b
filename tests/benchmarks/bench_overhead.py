"""What the framework adds to each evaluation, beside a bare loop over the same function."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import gaussframe as gf
from tests.benchmarks.harness import seconds
from tests.problems.simple import COUNTS, DAYS, growth

PRIOR = gf.Prior(
    {
        "rate": stats.lognorm(0.5, scale=0.5),
        "capacity": stats.uniform(10, 20),
        "start": stats.lognorm(1.0, scale=0.5),
    }
)
NOISE = 0.6


def score(predicted):
    constant = len(DAYS) * np.log(2 * np.pi * NOISE**2)
    return -(np.square((predicted - COUNTS) / NOISE).sum(axis=-1) + constant) / 2


def curve(rate, capacity, start):
    return growth(rate, capacity, start, DAYS)


def density(rate, capacity, start):
    return score(curve(rate, capacity, start)["VCD"])


class Timer:
    """A backend that times the problem's log density beside ``bare``, in batches of one size."""

    name = "timer"

    def __init__(self, bare, size, total):
        self.bare, self.size, self.total = bare, size, total

    def refuses(self, problem):
        return None

    def run(self, problem, settings):
        z = settings.rng.standard_normal((self.total // self.size, self.size, problem.dim))
        points = [problem.from_normal(batch) for batch in z]
        np.testing.assert_allclose(problem.log_likelihood(points[0]), self.bare(points[0]))
        # By turns, so that both meet the same load on the machine.
        jobs = lambda: [*map(problem.log_density, z)], lambda: [*map(self.bare, points)]
        times = [[seconds(job, 1) for job in jobs] for _ in range(9)]
        self.ours, self.theirs = 1e6 * np.min(times, axis=0) / self.total
        yield gf.Exact(gf.Gaussian(problem.prior.mean, std=problem.prior.std))


def measure(title, likelihood, bare, size, total, target=None, **settings):
    timer = Timer(bare, size, total)
    (PRIOR * likelihood).infer(timer, max_evaluations=10**8, **settings)
    added = timer.ours - timer.theirs
    verdict = f" (target {target} µs: {'met' if added <= target else 'MISSED'})" if target else ""
    print(
        f"{title}, batches of {size:,}: {timer.ours:.3g} µs; bare {timer.theirs:.3g} µs; "
        f"adds {added:.2g} µs{verdict}",
        flush=True,
    )


def main():
    for vectorized in (False, True):
        kind = "vectorized" if vectorized else "plain"
        model = gf.Model(curve, noise={"VCD": NOISE}, vectorized=vectorized) | {"VCD": COUNTS}
        bare_density = gf.Likelihood.from_log(density, vectorized)
        if vectorized:
            sizes = (10_000, 100_000, 1), (100_000, 100_000, 1), (100, 10_000, None)
            loops = [lambda points: density(*points.T[..., None])] * 2
        else:
            sizes = (1000, 5000, 5), (50, 5000, 5), (1, 500, None)
            loops = (
                lambda points: score(np.array([curve(*row)["VCD"] for row in points.tolist()])),
                lambda points: np.array([density(*row) for row in points.tolist()]),
            )
        for size in sizes:
            measure(f"{kind} model", model, loops[0], *size)
            measure(f"{kind} log density", bare_density, loops[1], *size)
        with tempfile.TemporaryDirectory() as folder:
            title, path = f"{kind} model with a checkpoint", Path(folder, "run")
            measure(title, model, loops[0], *sizes[0][:2], checkpoint=path)

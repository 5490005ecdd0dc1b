"""Small posteriors whose models can be counted and interrupted, and a backend to run on them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import stats

import gaussframe as gf

ROOT = Path(__file__).parents[2]
PRIOR = gf.Prior({"rate": stats.uniform(0.1, 0.9), "sigma": stats.uniform(0.2, 0.5)})


class Counter:
    """Counts the points that a model is run at, and presses Ctrl-C at point ``stop``."""

    def __init__(self, stop=None):
        self.points, self.stop = 0, stop

    def note(self, rate):
        if self.stop is not None and self.points >= self.stop:
            self.stop = None
            raise KeyboardInterrupt
        self.points += np.size(rate)


def decay(counter=None, vectorized=False, readings=6, start=2.0, shift=0.0, prior=PRIOR):
    """A decay curve with unknown noise, through simulated readings."""
    counter, times = counter or Counter(), np.linspace(0, 5, readings)

    def curve(rate, t):
        counter.note(rate)
        return {"y": start * np.exp(-rate * t)}

    y = 2 * np.exp(-0.5 * times) + 0.4 * np.sin(7 * np.arange(readings)) + shift
    model = gf.Model(curve, noise={"y": "sigma"}, vectorized=vectorized).bind(t=times)
    return prior * (model | {"y": y})


class Batches:
    """A plugin's backend that knows nothing of workers or checkpoints: draws from the prior."""

    name = "batches"

    def __init__(self, size=100):
        self.size = size

    def refuses(self, problem):
        return None

    def run(self, problem, settings):
        points, logs = np.empty((0, problem.size)), np.empty(0)
        while True:
            new = problem.from_unit_cube(settings.rng.random((self.size, problem.dim)))
            points, logs = np.vstack([points, new]), np.append(logs, problem.log_likelihood(new))
            weights = np.exp(logs - logs.max())
            yield gf.Particles(
                points,
                logs,
                ess=weights.sum() ** 2 / (weights @ weights),
                log_evidence=np.log(weights.mean()) + logs.max(),
            )


def quick(posterior, size=100, **settings):
    return posterior.infer(Batches(size), **{"ess": 100} | settings)


def facts(result):
    """A result's numbers, to compare bit for bit."""
    numbers = np.asarray(result.mean).tobytes(), result.cov.tobytes(), result.log_evidence
    return *numbers, result.ess, result.evaluations, result.failures


def child(script, *arguments, **options):
    """A new Python that runs a script as ``__main__``, and can import the tests."""
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.Popen(command, cwd=ROOT, text=True, stdout=subprocess.PIPE, **options)

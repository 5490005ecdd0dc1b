"""Ways to look at a likelihood with no sampler in between."""

import numpy as np

import gaussframe as gf


def problem_of(posterior, **arguments):
    """The Problem that a backend would be handed."""

    class Capture:
        name = "capture"

        def refuses(self, problem):
            return None

        def run(self, problem, settings):
            self.problem = problem
            yield gf.Exact(gf.Gaussian(posterior.prior.quantile(0.5), std=posterior.prior.std))

    backend = Capture()
    posterior.infer(backend, **arguments)
    return backend.problem


def log_likelihood(likelihood, **values):
    """The log likelihood at one point."""
    prior = gf.Gaussian(values, std=dict.fromkeys(values, 1.0))
    return problem_of(prior * likelihood).log_likelihood(np.asarray(prior.mean)[None])[0]


class PriorSampling:
    name = "prior-sampling"

    def refuses(self, problem):
        return None

    def run(self, problem, settings):
        for n in (10_000, 100_000, 1_000_000):
            points = problem.from_unit_cube(settings.rng.random((n, problem.dim)))
            yield gf.Draws(points, log_weights=problem.log_likelihood(points))

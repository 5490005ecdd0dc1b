"""A posterior with an independently known answer, and the rule for being right about it."""

from collections.abc import Callable

import attrs
import numpy as np

import gaussframe as gf

# Right means each mean within 0.15 sd, each sd within 15%, and the log evidence within 0.1.
TOLERANCE = 0.15
EVIDENCE_TOLERANCE = 0.1
# A heavy-tailed variable is held to its quantiles instead, with the same tolerance on the
# probability below each, in units of that event's standard deviation.
LEVELS = np.array([0.05, 0.5, 0.95])


@attrs.frozen
class Case:
    """
    ``priors`` maps names to SciPy distributions. ``log_likelihood`` takes them by name, singly or
    in batches (scalars as (n, 1)); ``named`` makes the same likelihood from a model and its data.
    ``moments`` maps names to (mean, sd), and ``quantiles`` to the values at ``LEVELS``; those names
    are the posterior's own, or what ``derive`` returns from a mapping of draws.
    """

    priors: dict
    log_likelihood: Callable
    moments: dict
    log_evidence: float | None = None
    quantiles: dict = attrs.field(factory=dict)
    named: Callable | None = None
    derive: Callable | None = None

    def posterior(self, bare=False):
        """The posterior as a user would write it or, if ``bare``, from the log likelihood alone."""
        if bare or self.named is None:
            return gf.Prior(self.priors) * gf.Likelihood.from_log(
                self.log_likelihood, vectorized=True
            )
        return gf.Prior(self.priors) * self.named()

    def faults(self, result):
        """What is wrong with a result, a line each; empty if it is right."""
        draws = dict(result.sample(40_000, rng=0)) if self.derive or self.quantiles else {}
        derived = self.derive(draws) if self.derive else {}
        means = {**result.mean, **{name: x.mean(axis=0) for name, x in derived.items()}}
        stds = {**result.std, **{name: x.std(axis=0) for name, x in derived.items()}}
        errors = {}
        for name, (mean, std) in self.moments.items():
            errors[f"mean of {name}"] = (means[name] - mean) / std
            errors[f"sd of {name}"] = stds[name] / std - 1
        for name, values in self.quantiles.items():
            below = np.mean(draws[name][..., None] < values, axis=0)
            errors[f"quantiles of {name}"] = (below - LEVELS) / np.sqrt(LEVELS * (1 - LEVELS))
        faults = [
            f"{what} off by {np.max(np.abs(error)):.2f}"
            for what, error in errors.items()
            if not np.all(np.abs(error) <= TOLERANCE)
        ]
        if self.log_evidence is not None and result.log_evidence is not None:
            error = result.log_evidence - self.log_evidence
            faults += [f"log evidence off by {error:.2f}"] * (not abs(error) <= EVIDENCE_TOLERANCE)
        return faults


def total(terms):
    """Sum log likelihood terms over the last axis, for one point or a batch."""
    return np.sum(np.atleast_1d(terms), axis=-1)


def log_normal(x, mean, std):
    return -0.5 * ((x - mean) / std) ** 2 - np.log(std) - 0.5 * np.log(2 * np.pi)


def on_grid(priors, log_likelihood, ranges, points, **more):
    """A case of scalar variables, solved by the midpoint rule over ranges that hold its mass."""
    axes = [low + (high - low) * (np.arange(points) + 0.5) / points for low, high in ranges]
    grid = dict(zip(priors, (x.ravel() for x in np.meshgrid(*axes)), strict=True))
    with np.errstate(all="ignore"):
        log_weights = log_likelihood(**{name: x[:, None] for name, x in grid.items()})
    log_weights = np.nan_to_num(log_weights, nan=-np.inf)
    log_weights += sum(priors[name].logpdf(x) for name, x in grid.items())
    weights = np.exp(log_weights - log_weights.max())
    cell = np.prod(np.diff(ranges) / points)
    moments = {name: weighted_moments(x, weights) for name, x in grid.items()}
    log_evidence = log_weights.max() + np.log(weights.sum() * cell)
    return Case(priors, log_likelihood, moments, log_evidence, **more)


def weighted_moments(x, weights):
    mean = np.average(x, weights=weights, axis=0)
    return mean, np.sqrt(np.average((x - mean) ** 2, weights=weights, axis=0))

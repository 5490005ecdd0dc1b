"""Exact forecasts of a fitted run, whose autocorrelated errors carry on from its residuals."""

import functools
from typing import Any

import numpy as np

from gaussframe.bayes.correlated import Autocorrelated
from gaussframe.bayes.readings import Readings
from gaussframe.errors import InvalidValueError
from gaussframe.inference.result import Result
from gaussframe.linalg.conditioning import conditioning
from gaussframe.linalg.normal import Normal
from gaussframe.models.equations import error_normal
from gaussframe.variables import Array, Layout


def continued(
    model: Any, result: Result, layout: Layout, weights: Array, errors: Normal
) -> tuple[Array, Normal]:
    """A linear model's weights and errors, given the errors of the readings that were fitted.

    Those errors are linear in the inputs, so their pull on the new ones is a change of weights.
    """
    weights, parts = weights.copy(), []
    for output, (at, shape) in layout.places.items():
        part = errors.take(np.arange(at.start, at.stop))
        noise = model._noise_of(output)
        if isinstance(noise, Autocorrelated) and (past := _fitted(model, output, result)):
            new = noise.given(result.mean).select(shape, slice(None), repr(output))
            old: Any = past.noise
            gain, unexplained = _given_past(old.given(result.mean), new)
            affine = model._affine(output, result.layout, past.shape)
            weights[at] -= gain @ affine.matrix(past.where)
            shift = gain @ (past.values - affine.offset[past.where])
            part = unexplained._replace(mean=part.mean + shift)
        parts.append(part)
    return weights, functools.reduce(Normal.join, parts)


def _fitted(model: Any, output: str, result: Result) -> Readings | None:
    """The readings of this output by the same equations, if they were among the data."""
    if result.terms is None:
        raise InvalidValueError(
            f"a forecast of {output!r} under Autocorrelated noise needs the fitted data, which a "
            "loaded or derived result lacks; for a new run, write result.gaussian >> model"
        )
    equations = model._replace(noise=None)
    terms: Any = result.terms
    found = [
        part
        for term in terms
        if hasattr(term, "model") and term.model._replace(noise=None) == equations
        for part in term.readings
        if part.name == output and isinstance(part.noise, Autocorrelated) and len(part.values)
    ]
    if len(found) > 1:
        raise InvalidValueError(
            f"{len(found)} fitted runs have this model of {output!r}, so the forecast cannot tell "
            "whose residuals to follow; for a new run, write result.gaussian >> model"
        )
    return found[0] if found else None


def _given_past(past: Autocorrelated, new: Autocorrelated) -> tuple[Array, Normal]:
    """The regression of the new errors on the past ones, and what it leaves."""
    count, size = len(past.times), len(past.times) + len(new.times)
    stds = np.concatenate([noise.std * np.ones(len(noise.times)) for noise in (past, new)])
    both = Autocorrelated(stds, new.timescale, np.concatenate([past.times, new.times]))
    spread = error_normal(both, np.zeros(size)).spread
    plan = conditioning(spread, np.arange(count), np.arange(count, size))
    gain = np.zeros((size - count, count))
    gain[:, plan.pivots] = plan.gain
    return gain, Normal.of(np.zeros(size - count), plan.spread)

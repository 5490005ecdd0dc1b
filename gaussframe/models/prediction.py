"""A model's outputs, at given values or under a posterior."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussframe.bayes.correlated import Autocorrelated
from gaussframe.bayes.noise import Noise
from gaussframe.bayes.readings import Readings
from gaussframe.bayes.terms import Observed
from gaussframe.errors import InvalidValueError, unknown
from gaussframe.inference.propagation import Propagation, require_known
from gaussframe.inference.result import Result
from gaussframe.variables import Array, Layout, Values
from gaussframe.variables.function import Batch

# Model evaluations in a prediction: enough to add little to the error of a default result.
PREDICTED_POINTS = 4096
# Noise costs no evaluation, so each point is read several times over, up to this many numbers.
MOST_PASSES, MOST_NUMBERS = 8, 2**21


def simulate(
    model: Any, given: Mapping[str, Any], noise: bool, rng: "np.random.Generator"
) -> Values:
    """Run a model at one point, or at a row of draws, and add its noise if asked."""
    if not isinstance(given, Values):
        given = Values.of(given, "the value")
        model._require_names(given)
    require_known(_needed(model, noise), given.layout)
    flat = np.asarray(given)
    rows = np.atleast_2d(flat)
    values = given.layout.split(rows)
    if fixed := [name for name in values if name in model.bound]:
        raise InvalidValueError(f"{fixed[0]!r} is bound; to change it, use .bind({fixed[0]}=...)")
    used = {name: values[name] for name in model._uses(given.layout.names, None)}
    outputs = model._evaluate(used, len(rows), None)
    for name in _noisy(model, outputs) if noise else ():
        outputs[name] = add_noise(model, name, outputs[name], values, rng)
    layout = Layout.of({name: output.shape[1:] for name, output in outputs.items()})
    table = np.hstack([output.reshape(len(rows), -1) for output in outputs.values()])
    return Values(layout, table if flat.ndim > 1 else table[0])


def predict(model: Any, result: Result, noise: bool, rng: "np.random.Generator") -> Result:
    """Run a model at points of a result, and add its noise if asked."""
    forecast = Forecast(model, result, noise, rng)
    outputs = forecast.curves
    if noise and model.noise:
        outputs = {name: forecast.read(name) for name in outputs}
    return result._propagated(forecast.flow, outputs)


class Forecast:
    """A model's ``curves`` at the points of a result, and random readings about them."""

    def __init__(self, model: Any, result: Result, noise: bool, rng: "np.random.Generator") -> None:
        self.flow = Propagation(result.distribution, _needed(model, noise), PREDICTED_POINTS, rng)
        self.curves = self.flow.through(
            lambda values, count: model._evaluate(values, count, None),
            model._uses(result.names, None),
            model.vectorized,
        )
        size = sum(curve.size for curve in self.curves.values())
        self.passes = int(np.clip(MOST_NUMBERS // max(size, 1), 1, MOST_PASSES))
        self._terms, self._rng = result.terms, rng
        self._fitted = [term for term in result.terms or () if isinstance(term, Observed)]
        for term in self._fitted:
            if _same_equations(term.model, model):
                model = model._replace(noise=model._retimed(term.model, model.bound))
        self._model = model
        self._simulations: dict[int, Array] = {}

    def read(self, name: str, noise: bool = True) -> Array:
        """Several passes of random readings of one output, stacked."""
        curve = self.curves[name]
        if not noise or name not in _noisy(self._model, self.curves):
            return np.concatenate([curve] * self.passes)
        kind: Any = _noise_at(self._model, name, curve, self.flow.values)
        flat, passes = curve.reshape(len(curve), -1), range(self.passes)
        with np.errstate(all="ignore"):
            if isinstance(kind, Autocorrelated) and (history := self._history(name)):
                draws = [kind.sample_given(flat, *history, self._rng) for _ in passes]
            else:
                draws = [kind.sample(flat, self._rng) for _ in passes]
        return np.concatenate(draws).reshape(-1, *curve.shape[1:])

    def _history(self, name: str) -> tuple[Any, Array] | None:
        """The noise and errors of this run's past readings of an output, if it was fitted."""
        if self._terms is None:
            raise InvalidValueError(
                f"a forecast of {name!r} under Autocorrelated noise needs the data that were "
                "fitted, which a loaded or derived result lacks; infer again, or pass noise=False"
            )
        past = self._past(name)
        if len(past) > 1:
            raise InvalidValueError(
                f"{len(past)} fitted runs have this model of {name!r}, so the forecast cannot tell "
                "whose residuals to follow; give each run an input of its own with rename"
            )
        if not past:
            return None
        term, part = past[0]
        predicted = next(p for other, p in term.split(self._simulated(term)) if other is part)
        return part.noise_at(self.flow.values), part.values - predicted

    def _past(self, name: str) -> list[tuple[Observed, Readings]]:
        """The fitted runs that are this model at other times; failing that, those it retraces."""
        drifting = [
            (term, part)
            for term in self._fitted
            for part in term.readings
            if part.name == name and isinstance(part.noise, Autocorrelated) and len(part.values)
        ]
        heaviest = np.argsort(-self.flow.weights)[:2]
        trial = {key: batch[heaviest] for key, batch in self.flow.values.items()}
        return [pair for pair in drifting if self._is_retimed(pair[0].model, name)] or [
            pair for pair in drifting if self._model._retraces(pair[0].model, trial)
        ]

    def _is_retimed(self, fitted: Any, name: str) -> bool:
        """Whether the model is the fitted one at other times."""
        times = self._model.noise[name].times
        clock = times if isinstance(times, str) else None
        ours, theirs = (
            model._replace(noise=None, bound={k: v for k, v in model.bound.items() if k != clock})
            for model in (self._model, fitted)
        )
        return bool(ours == theirs)

    def _simulated(self, term: Observed) -> Array:
        if id(term) not in self._simulations:
            self._simulations[id(term)] = self.flow.through(
                lambda values, count: {"readings": term.simulate(values, count)},
                term.uses(self.flow.values),
                vectorized=False,
            )["readings"]
        return self._simulations[id(term)]


def add_noise(
    model: Any, name: str, curve: Array, values: Batch, rng: "np.random.Generator"
) -> Array:
    """A random reading of each element of an output, at a batch of points."""
    with np.errstate(all="ignore"):
        draws = _noise_at(model, name, curve, values).sample(curve.reshape(len(curve), -1), rng)
    return draws.reshape(curve.shape)


def _needed(model: Any, noise: bool) -> tuple[str, ...]:
    return model.inputs if noise else model._arguments(None)


def _noisy(model: Any, outputs: Batch) -> Mapping[str, Noise]:
    """The model's noise, all of which must be on outputs that it gave."""
    if strangers := model.noise.keys() - outputs.keys():
        raise unknown(min(strangers), outputs, "output")
    return model.noise


def _noise_at(model: Any, name: str, curve: Array, values: Batch) -> Noise:
    """An output's noise, for all its elements, at a batch of points."""
    shape, what = curve.shape[1:], repr(name)
    noise = model._noise_of(name).select(shape, slice(None), what)
    if isinstance(noise, Autocorrelated) and isinstance(noise.times, str):
        noise.check(curve, what)
    return noise.at(values, shape, slice(None), what)


def _same_equations(first: Any, second: Any) -> bool:
    """Whether two models differ at most in their noise and in what is bound."""
    return bool(first._replace(noise=None, bound=None) == second._replace(noise=None, bound=None))

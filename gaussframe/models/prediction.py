"""A model's outputs under a posterior."""

from typing import Any

import numpy as np

from gaussframe.bayes.correlated import Autocorrelated
from gaussframe.bayes.noise import Noise
from gaussframe.bayes.readings import Readings
from gaussframe.bayes.terms import Observed
from gaussframe.errors import InvalidValueError, unknown
from gaussframe.inference.propagation import Propagation
from gaussframe.inference.result import Result
from gaussframe.variables import Array

# Model evaluations in a prediction: enough to add little to the error of a default result.
PREDICTED_POINTS = 4096
# Noise costs no evaluation, so each point is read several times over, up to this many numbers.
MOST_PASSES, MOST_NUMBERS = 8, 2**21


def predict(model: Any, result: Result, noise: bool, rng: "np.random.Generator") -> Result:
    """Run a model at points of a result, and add its noise if asked."""
    needed = model.inputs if noise else model._arguments(None)
    flow = Propagation(result.distribution, needed, PREDICTED_POINTS, rng)
    outputs = flow.through(
        lambda values, count: model._evaluate(values, count, None),
        model._uses(result.names, None),
        model.vectorized,
    )
    if noise and model.noise:
        if strangers := model.noise.keys() - outputs.keys():
            raise unknown(min(strangers), outputs, "output")
        passes = np.clip(MOST_NUMBERS // sum(o.size for o in outputs.values()), 1, MOST_PASSES)
        reader = _Reader(model, result, flow, rng)
        outputs = {name: reader.read(name, curve, passes) for name, curve in outputs.items()}
    return result._propagated(flow, outputs)


class _Reader:
    """Draws readings about a model's outputs, at the points of a propagation."""

    def __init__(
        self, model: Any, result: Result, flow: Propagation, rng: "np.random.Generator"
    ) -> None:
        self._terms, self._flow, self._rng = result.terms, flow, rng
        self._fitted = [
            term
            for term in result.terms or ()
            if isinstance(term, Observed) and _same_equations(term.model, model)
        ]
        for term in self._fitted:
            model = model._replace(noise=model._retimed(term.model, model.bound))
        self._model = model
        self._simulations: dict[int, Array] = {}

    def read(self, name: str, curve: Array, passes: int) -> Array:
        """Several passes of random readings of one output, stacked."""
        noise, shape = self._model._noise_of(name), curve.shape[1:]
        if noise is None:
            return np.concatenate([curve] * passes)
        noise = noise.select(shape, slice(None), repr(name))
        if isinstance(noise, Autocorrelated) and isinstance(noise.times, str):
            noise.check(curve, repr(name))
        noise = noise.at(self._flow.values, shape, slice(None), repr(name))
        flat = curve.reshape(len(curve), -1)
        with np.errstate(all="ignore"):
            if history := self._history(name, noise):
                draws = [noise.sample_given(flat, *history, self._rng) for _ in range(passes)]
            else:
                draws = [noise.sample(flat, self._rng) for _ in range(passes)]
        return np.concatenate(draws).reshape(-1, *shape)

    def _history(self, name: str, noise: Noise) -> tuple[Noise, Array] | None:
        """The noise and errors of this run's past readings, where they bear on its next ones."""
        if not isinstance(noise, Autocorrelated):
            return None
        if self._terms is None:
            raise InvalidValueError(
                f"a forecast of {name!r} under Autocorrelated noise needs the data that were "
                "fitted, which a loaded or derived result lacks; infer again, or pass noise=False"
            )
        past = [
            (term, part)
            for term in self._fitted
            for part in term.readings
            if part.name == name and self._continues(term.model, part)
        ]
        if len(past) > 1:
            raise InvalidValueError(
                f"{len(past)} fitted runs have this model of {name!r}, so the forecast cannot tell "
                "whose residuals to follow; give each run an input of its own with rename"
            )
        if not past:
            return None
        term, part = past[0]
        predicted = next(p for other, p in term.split(self._simulated(term)) if other is part)
        return part.noise_at(self._flow.values), part.values - predicted

    def _continues(self, fitted: Any, part: Readings) -> bool:
        """Whether the model is the fitted one at other times."""
        if not isinstance(part.noise, Autocorrelated) or not len(part.values):
            return False
        times = self._model.noise[part.name].times
        ours, theirs = (
            model._replace(
                noise=None,
                bound={k: v for k, v in model.bound.items() if not _is_name(times, k)},
            )
            for model in (self._model, fitted)
        )
        return bool(ours == theirs)

    def _simulated(self, term: Observed) -> Array:
        if id(term) not in self._simulations:
            self._simulations[id(term)] = self._flow.through(
                lambda values, count: {"readings": term.simulate(values, count)},
                term.uses(self._flow.values),
                vectorized=False,
            )["readings"]
        return self._simulations[id(term)]


def _is_name(times: Any, name: str) -> bool:
    return isinstance(times, str) and times == name


def _same_equations(first: Any, second: Any) -> bool:
    """Whether two models differ at most in their noise and in what is bound."""
    return bool(first._replace(noise=None, bound=None) == second._replace(noise=None, bound=None))

"""Outputs that are linear in their inputs."""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from gaussframe.bayes.correlated import Autocorrelated, Correlated
from gaussframe.bayes.noise import Noise
from gaussframe.bayes.readings import Readings
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.errors import InvalidValueError, WrongTypeError, listing, unknown
from gaussframe.inference.propagation import require_known
from gaussframe.inference.result import Result
from gaussframe.linalg import chains
from gaussframe.linalg.normal import Normal
from gaussframe.models.base import BaseModel, as_noise
from gaussframe.models.continuation import continued
from gaussframe.models.equations import (
    Affine,
    Equation,
    as_matrix,
    error_normal,
    is_gaussian,
    output_shape,
    term_shape,
)
from gaussframe.variables import Array, FrozenMap, Layout, Shape, as_array, as_mapping, read_only
from gaussframe.variables.function import Batch


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class LinearModel(BaseModel):
    """Each output is an offset, plus weights times inputs, plus noise.

    A weight's shape is the output's followed by the input's. A single number multiplies each
    element of its input. An output with no noise is exact.

    >>> line = gf.LinearModel({"y": {"slope": [0, 1, 2], "intercept": 1.0}}, noise={"y": 0.3})
    >>> prior = gf.Gaussian({"slope": 2, "intercept": 1}, std={"slope": 1, "intercept": 0.4})
    >>> (prior >> line).mean["y"]
    array([1., 3., 5.])
    """

    weights: FrozenMap[FrozenMap[Array]]
    offset: FrozenMap[Array]
    noise: FrozenMap[Noise]
    bound: FrozenMap[Any]

    vectorized = True

    def __init__(
        self,
        weights: Mapping[str, Mapping[str, Any]],
        offset: Mapping[str, Any] | None = None,
        noise: Mapping[str, Any] | None = None,
    ) -> None:
        checked = {
            output: _arrays(terms, f"the weights of {output!r}")
            for output, terms in as_mapping(weights, "the weights").items()
        }
        if not checked:
            raise InvalidValueError("a linear model needs an output, as in {'y': {'slope': x}}")
        offsets = FrozenMap() if offset is None else _arrays(offset, "the offset")
        noises = as_noise(noise)
        for output in (*offsets, *noises):
            if output not in checked:
                raise unknown(output, checked, "output")
        self.__dict__.update(
            weights=FrozenMap(checked), offset=offsets, noise=noises, bound=FrozenMap()
        )

    @property
    def outputs(self) -> tuple[str, ...]:
        """The outputs, in order."""
        return tuple(self.weights)

    def joint(self, inputs: Gaussian) -> Gaussian:
        """A Gaussian's variables and this model's outputs together: ``inputs >> model``."""
        if not isinstance(inputs, Gaussian):
            raise WrongTypeError(
                f"a linear model's inputs must be a Gaussian, not a {type(inputs).__name__}; "
                "for a result, use result.predict(model) or result.gaussian >> model"
            )
        if clashes := [output for output in self.weights if output in inputs]:
            raise InvalidValueError(
                f"duplicate variable {listing(clashes)}: it is in the Gaussian, and an output of "
                "the model; give the output another name"
            )
        if stranger := self._not_gaussian(inputs):
            raise InvalidValueError(
                f"the noise of {stranger!r} is unknown or not Gaussian, so the joint distribution "
                "is not Gaussian; bind its level, or write (prior * (model | data)).infer()"
            )
        layout, weights, errors = self._as_map(inputs, noise=True)
        joint = chains.extend(inputs._normal, weights, errors)
        return Gaussian._of(inputs.layout.join(layout), joint)

    def __rrshift__(self, inputs: Any) -> Gaussian:
        return self.joint(inputs) if hasattr(inputs, "layout") else super().__rrshift__(inputs)

    def _predict(self, result: Result, noise: bool, rng: "np.random.Generator") -> Result:
        inputs = result.distribution
        if not isinstance(inputs, Gaussian) or (noise and self._not_gaussian(inputs)):
            return super()._predict(result, noise, rng)
        layout, weights, errors = self._as_map(inputs, noise)
        if noise and any(isinstance(kind, Autocorrelated) for kind in self.noise.values()):
            weights, errors = continued(self, result, layout, weights, errors)
        joint, size = chains.extend(inputs._normal, weights, errors), inputs.layout.size
        outputs = joint.take(np.arange(size, size + layout.size))
        return result._descendant(Gaussian._of(layout, outputs))

    def _not_gaussian(self, inputs: Gaussian) -> str | None:
        """An output whose noise is not Gaussian or not known, if there is one."""
        for output in self.noise:
            noise: Any = self._noise_of(output)
            require_known(noise.names, inputs.layout)
            if not is_gaussian(noise) or any(np.any(inputs.std[name]) for name in noise.names):
                return output
        return None

    def _as_map(self, inputs: Gaussian, noise: bool) -> tuple[Layout, Array, Normal]:
        """The outputs' layout, their weights on all the inputs, and the offsets plus the errors."""
        require_known(self._arguments(None), inputs.layout)
        shapes, weights, errors = {}, [], []
        for output in self.weights:
            kind = self._noise_of(output)
            if kind and noise and kind.names:
                kind = kind.given(inputs.mean)
            shape = shapes[output] = self._shape(output, inputs.layout, _readings_shape(kind))
            affine = self._affine(output, inputs.layout, shape)
            kind = kind.select(shape, slice(None), repr(output)) if kind and noise else None
            weights.append(affine.matrix())
            errors.append(error_normal(kind, affine.offset))
        stacked = weights[0] if len(weights) == 1 else np.vstack(weights)
        return Layout.of(shapes), stacked, functools.reduce(Normal.join, errors)

    def _equations(self, layout: Layout, readings: Sequence[Readings]) -> list[Equation] | None:
        """The readings as equations in these variables; None unless they are linear-Gaussian."""
        equations = []
        for part in readings:
            inputs = self.weights[part.name]
            if part.censored is not None or not is_gaussian(part.noise):
                return None
            if not all(name in layout.places or name in self.bound for name in inputs):
                return None
            if len(part.values):
                equations.append(Equation(self._affine(part.name, layout, part.shape), part))
        return equations

    def _affine(self, output: str, layout: Layout, shape: Shape) -> Affine:
        """An output as matrices, repeated to fill a shape that has been checked."""
        parts, spans, offset = [], [], np.zeros(math.prod(shape))
        if output in self.offset:
            offset += as_matrix(self.offset[output], (), shape)[:, 0]
        for name, weight in self.weights[output].items():
            if name in self.bound:
                value = self._value(name)
                offset += as_matrix(weight, value.shape, shape) @ value.ravel()
            else:
                span, variable = layout.places[name]
                parts.append(as_matrix(weight, variable, shape))
                spans.append(span)
        return Affine(parts, spans, offset, layout.size)

    def _shape(self, output: str, layout: Layout, repeats: Shape = ()) -> Shape:
        """An output's shape. A single number is repeated to the shape ``repeats``."""
        shapes = {"the offset": self.offset[output].shape} if output in self.offset else {}
        summed = {}
        for name, weight in self.weights[output].items():
            variable = self._value(name).shape if name in self.bound else layout.places[name][1]
            shapes[repr(name)] = term_shape(output, name, weight.shape, variable)
            if weight.size > 1 and weight.shape == variable:
                summed[variable] = name
        shape = output_shape(output, shapes) or repeats
        if shape in summed:
            raise InvalidValueError(
                f"the weight of {summed[shape]!r} in {output!r} sums its elements to one number, "
                f"but {output!r} has their shape {shape}; to weight each, give np.diag(weight)"
            )
        return shape

    def _value(self, name: str) -> Array:
        return as_array(self.bound[name], f"the value of {name!r}")

    def _check(self, layout: Layout, readings: Sequence[Readings]) -> None:
        for part in readings:
            shape = self._shape(part.name, layout, part.shape)
            if shape != (1,) and shape != part.shape[len(part.shape) - len(shape) :]:
                raise InvalidValueError(
                    f"the model gives {part.name!r} the shape {shape}, but its data has shape "
                    f"{part.shape}"
                )

    def _evaluate(
        self, values: Batch, count: int, outputs: Collection[str] | None
    ) -> dict[str, Array]:
        layout = Layout.of({name: batch.shape[1:] for name, batch in values.items()})
        found = {}
        for output in self.weights if outputs is None else outputs:
            repeats = _readings_shape(self._noise_of(output)) if outputs is None else ()
            shape = self._shape(output, layout, repeats)
            parts, spans, offset, _ = self._affine(output, layout, shape)
            total = np.tile(offset, (count, 1))
            for part, span in zip(parts, spans, strict=True):
                total += values[layout.owners[span.start]].reshape(count, -1) @ part.T
            found[output] = total.reshape(count, *shape)
        return found

    def _arguments(self, outputs: Collection[str] | None) -> tuple[str, ...]:
        chosen = self.weights if outputs is None else outputs
        names = {name: None for output in chosen for name in self.weights[output]}
        return tuple(name for name in names if name not in self.bound)

    def _renamed(self, names: Mapping[str, str]) -> Self:
        weights = {}
        for output, terms in self.weights.items():
            merged: dict[str, Array] = {}
            for old, weight in terms.items():
                new = names.get(old, old)
                if new in merged and merged[new].shape != weight.shape:
                    raise InvalidValueError(
                        f"two inputs of {output!r} cannot both be {new!r}: their weights have "
                        f"shapes {merged[new].shape} and {weight.shape}"
                    )
                merged[new] = read_only(np.array(merged[new] + weight)) if new in merged else weight
            weights[output] = FrozenMap(merged)
        return self._replace(weights=FrozenMap(weights))

    def _observable(self) -> Collection[str]:
        return self.weights.keys()


def _arrays(given: Any, what: str) -> FrozenMap[Array]:
    items = as_mapping(given, what).items()
    return FrozenMap({name: as_array(value, f"{name!r} in {what}") for name, value in items})


def _readings_shape(noise: Any) -> Shape:
    """The shape of the readings that a noise describes, where it shows one."""
    if isinstance(noise, Correlated):
        return np.shape(noise.cov)[:1] if np.size(noise.cov) > 1 else ()
    return np.shape(noise.times if isinstance(noise, Autocorrelated) else getattr(noise, "std", 0))

"""The two kinds of factor in a likelihood: a model with its data, and a bare log density."""

from collections.abc import Collection, Iterator
from typing import Any

import attrs
import numpy as np

from gaussframe.bayes.readings import Readings
from gaussframe.errors import InvalidValueError, listing
from gaussframe.variables import Array, Frozen, Layout
from gaussframe.variables.function import Batch, Function

LOG_LIKELIHOOD = "log likelihood"


@attrs.frozen(slots=False, eq=False)
class Observed(Frozen):
    """A model whose outputs were read. The methods are those of ``inference.term.Term``."""

    model: Any
    readings: tuple[Readings, ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        noises = (name for part in self.readings if part.noise for name in part.noise.names)
        return tuple(dict.fromkeys((*self.model._arguments(self.outputs), *noises)))

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(part.name for part in self.readings)

    @property
    def width(self) -> int:
        return sum(len(part.values) for part in self.readings)

    @property
    def vectorized(self) -> bool:
        return self.model.vectorized

    def uses(self, available: Collection[str]) -> tuple[str, ...]:
        return self.model._uses(available, self.outputs)

    def check(self, layout: Layout) -> None:
        self.model._check(layout, self.readings)

    def simulate(self, values: Batch, count: int) -> Array:
        outputs = self.model._evaluate(values, count, self.outputs)
        picked = [part.pick(outputs[part.name]) for part in self.readings]
        # Always a copy: a function may hand back the same array at its next call.
        return np.concatenate(picked, axis=1)

    def split(self, simulated: Array) -> Iterator[tuple[Readings, Array]]:
        """Each output's readings, with their columns of a simulation."""
        start = 0
        for part in self.readings:
            if len(part.values):
                yield part, simulated[:, start : start + len(part.values)]
            start += len(part.values)

    def without(self, position: int) -> "Observed":
        """This term less the reading in one column of its simulations."""
        readings = []
        for part in self.readings:
            readings.append(part.without(position) if 0 <= position < len(part.values) else part)
            position -= len(part.values)
        return self._replace(readings=tuple(readings))

    def log_likelihood(self, simulated: Array, values: Batch) -> Array:
        total = np.zeros(len(simulated))
        for part, predicted in self.split(simulated):
            # A product with ones sums short rows several times as fast as sum() does.
            total += part.log_terms(predicted, values) @ np.ones(len(part.values))
        return total

    def residuals(self, simulated: Array, values: Batch) -> Array:
        parts = [part.residuals(predicted, values) for part, predicted in self.split(simulated)]
        return np.concatenate([simulated[:, :0], *parts], axis=1)


@attrs.frozen(slots=False, eq=False)
class Density(Frozen):
    """A log likelihood that the user wrote. The methods are those of ``inference.term.Term``."""

    function: Function
    derivatives: Function | None

    width = 1

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.function.required

    @property
    def vectorized(self) -> bool:
        return self.function.vectorized

    def uses(self, available: Collection[str]) -> tuple[str, ...]:
        return self.function.uses(available)

    def check(self, layout: Layout) -> None:
        """A function's needs show only when it is called."""

    def simulate(self, values: Batch, count: int) -> Array:
        output = self.function(values, count)[LOG_LIKELIHOOD]
        if output.size != count:
            raise InvalidValueError(
                f"the log likelihood of {listing(values)} must be one number for each point, "
                f"but has shape {output.shape[1:]}; sum its terms"
            )
        return output.reshape(count, 1).copy()

    def log_likelihood(self, simulated: Array, values: Batch) -> Array:
        return simulated[:, 0]

    def residuals(self, simulated: Array, values: Batch) -> None:
        return None

"""The likelihood of a linear model's noise, with its Gaussian variables integrated out."""

from collections.abc import Collection

import numpy as np

from gaussframe.inference.linear import LinearForm
from gaussframe.variables import Array, Layout
from gaussframe.variables.function import Batch


class Collapsed:
    """A term over the variables of ``linear.noise_prior``. It has no model to simulate."""

    width, vectorized = 0, True

    def __init__(self, linear: LinearForm, inputs: tuple[str, ...]) -> None:
        self._linear, self.inputs = linear, inputs

    def uses(self, available: Collection[str]) -> tuple[str, ...]:
        return self.inputs

    def check(self, layout: Layout) -> None:
        """The variables are the prior's own, so there is nothing to check."""

    def simulate(self, values: Batch, count: int) -> Array:
        return np.empty((count, 0))

    def log_likelihood(self, simulated: Array, values: Batch) -> Array:
        columns = [values[name].reshape(len(simulated), -1) for name in self.inputs]
        return self._linear.log_evidence(np.hstack(columns))

    def residuals(self, simulated: Array, values: Batch) -> None:
        return None

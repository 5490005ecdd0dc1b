"""A system with its table, as a factor of a likelihood."""

from collections.abc import Collection
from functools import cached_property

import attrs
import numpy as np

from gaussframe.distributions.gaussian import Gaussian
from gaussframe.linalg.kalman.belief import Belief
from gaussframe.linalg.kalman.likelihood import log_likelihoods
from gaussframe.linalg.kalman.series import Series
from gaussframe.models.linear import LinearModel
from gaussframe.models.statespace.dynamics import Dynamics, Senseless
from gaussframe.models.statespace.sheet import Sheet
from gaussframe.variables import Array, Frozen, FrozenMap, Layout, read_only
from gaussframe.variables.function import Batch

# The floats in the matrices of all the rows, at the points that are filtered together.
BATCH_FLOATS = 2**23


@attrs.frozen(slots=False, eq=False)
class Filtered(Frozen):
    """The states are integrated out by the filter. The methods are those of ``term.Term``."""

    dynamics: Dynamics
    initial: Gaussian
    readings: FrozenMap[Array]

    width = 1
    vectorized = True

    @classmethod
    def of(cls, dynamics: Dynamics, initial: Gaussian, sheet: Sheet) -> "Filtered":
        """Copy what the models may use of a table."""
        # Which columns a function's model uses does not show until it is called.
        columns = sheet.numbers() if dynamics.functions else {}
        if isinstance(dynamics.observation, LinearModel):
            columns |= {name: sheet.read(name) for name in dynamics.observation.weights}
        columns |= {name: sheet.read(name) for name in dynamics.inputs if name in sheet}
        copies = {name: read_only(column.copy()) for name, column in columns.items()}
        return cls(dynamics, initial, FrozenMap(copies))

    @cached_property
    def _sheet(self) -> Sheet:
        return Sheet(self.readings)

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(name for name in self.dynamics.inputs if name not in self.readings)

    def uses(self, available: Collection[str]) -> tuple[str, ...]:
        return self.inputs

    def check(self, layout: Layout) -> None:
        if not self.dynamics.functions:
            ones = {name: np.ones((1, *layout.places[name][1])) for name in self.inputs}
            self.dynamics.series(self._sheet, ones)

    def simulate(self, values: Batch, count: int) -> Array:
        totals = np.full(count, np.nan)
        most = max(BATCH_FLOATS // ((self._sheet.rows + 1) * self.initial.layout.size**2), 1)
        start = Belief.of(self.initial._normal)
        with np.errstate(all="ignore"):
            for first in range(0, count, most):
                if found := self._series(values, np.arange(first, min(first + most, count))):
                    series, points = found
                    totals[points] = log_likelihoods(series, start, len(points))
        return totals[:, None]

    def _series(self, values: Batch, points: "np.ndarray") -> tuple[Series, "np.ndarray"] | None:
        """The series at those of these points that make sense, and which they are."""

        def at(chosen: "np.ndarray") -> Series:
            return self.dynamics.series(self._sheet, {n: values[n][chosen] for n in self.inputs})[0]

        if not self.dynamics.functions:
            return at(points), points
        each = {}
        for point in points.tolist():
            try:
                each[point] = at(np.array([point]))
            except Senseless:
                continue
        return (Series.stack([*each.values()]), np.array([*each])) if each else None

    def log_likelihood(self, simulated: Array, values: Batch) -> Array:
        return simulated[:, 0]

    def residuals(self, simulated: Array, values: Batch) -> None:
        return None

"""The data for one output: which cells were read, their values or bounds, and their noise."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from gaussframe.bayes.noise import Cells, Noise, Normal
from gaussframe.distributions.events import Between
from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.variables import Array, Frozen, Indices, Shape, as_array, read_only
from gaussframe.variables.function import Batch


@attrs.frozen(slots=False, eq=False)
class Readings(Frozen):
    """One output's data, without its missing cells.

    ``cells`` picks the readings out of the flattened output (None for all of it), ``values``
    holds them, and ``noise`` is selected for them (None for an exact output). The positions
    ``censored`` among them are known only to lie within ``bounds``, a row of lows over a row of
    highs; their ``values`` are stand-ins.
    """

    name: str
    shape: Shape
    cells: Indices | None
    values: Array
    censored: Indices | None
    bounds: Array | None
    noise: Noise | None

    @classmethod
    def of(cls, name: str, data: Any, noise: Noise | None) -> "Readings":
        what = f"the data for {name!r}"
        values, ranges = _parse(data, what)
        shape, values = values.shape, values.reshape(-1)
        cells = censored = bounds = None
        if np.count_nonzero(missing := np.isnan(values)):
            cells = np.flatnonzero(~missing)
            values = read_only(values[cells])
        if ranges:
            censored = np.flatnonzero(~missing).searchsorted(list(ranges))
            bounds = np.transpose([(event.low, event.high) for event in ranges.values()])
        if noise is not None:
            noise = noise.select(shape, slice(None) if cells is None else cells, repr(name))
            noise.check(values if censored is None else np.delete(values, censored), what)
        return cls(name, shape, cells, values, censored, bounds, noise)

    @property
    def where(self) -> Cells:
        """An index that picks the readings out of the flattened output."""
        return slice(None) if self.cells is None else self.cells

    def without(self, position: int) -> "Readings":
        """These readings less one."""
        kept = np.delete(np.arange(len(self.values)), position)
        changes: dict[str, Any] = {"censored": None, "bounds": None}
        if self.censored is not None and (others := self.censored != position).any():
            changes["censored"] = kept.searchsorted(self.censored[others])
            changes["bounds"] = self.bounds[:, others]  # type: ignore[index]
        return self._replace(
            cells=kept if self.cells is None else self.cells[kept],
            values=self.values[kept],
            noise=self.noise and self.noise.select(self.values.shape, kept, repr(self.name)),
            **changes,
        )

    def pick(self, output: Array) -> Array:
        """A batch of the model's output, as a column for each reading.

        An output may lack leading axes of the data, which then hold replicates.
        """
        count, own = len(output), output.shape[1:]
        if own != self.shape:
            if own == (1,):
                own = ()
            if own != self.shape[len(self.shape) - len(own) :]:
                raise InvalidValueError(
                    f"the model gives {self.name!r} the shape {own}, but its data has shape "
                    f"{self.shape}"
                )
            padded = output.reshape(count, *[1] * (len(self.shape) - len(own)), *own)
            output = np.broadcast_to(padded, (count, *self.shape))
        return output.reshape(count, -1)[:, self.where]

    @cached_property
    def _has_zero_noise(self) -> bool:
        noise = self.noise
        if not isinstance(noise, Normal) or noise.names:
            return False
        return bool(np.any((noise.std == 0) & (noise.relative == 0)))

    def noise_at(self, values: Batch) -> Noise:
        """The noise of these readings at a batch of points."""
        if self.noise is None or self._has_zero_noise:
            raise InvalidValueError(
                f"{self.name!r} has readings with no noise, which only a linear model with a "
                f"Gaussian prior can take; give the model noise={{{self.name!r}: std}}"
            )
        return self.noise.at(values, self.shape, self.where, repr(self.name))

    def log_terms(self, predicted: Array, values: Batch, held_out: bool = False) -> Array:
        """Each reading's share of the log likelihood, or its log density given all the others."""
        noise = self.noise_at(values)
        terms = (noise.log_held_out if held_out else noise.log_density)(self.values, predicted)
        if self.censored is not None:
            terms = np.array(terms)
            terms[:, self.censored] = self._log_masses(noise, predicted)
        return terms

    def residuals(self, predicted: Array, values: Batch) -> Array:
        """Standardised residuals. Half the square of a censored one is its misfit."""
        noise = self.noise_at(values)
        residuals = noise.residuals(self.values, predicted)
        if self.censored is not None:
            low, high = self.bounds  # type: ignore[misc]
            above = (high == np.inf) | (predicted[:, self.censored] < low)
            size = np.sqrt(-2 * self._log_masses(noise, predicted))
            residuals[:, self.censored] = np.where(above, size, -size)
        return residuals

    def _log_masses(self, noise: Noise, predicted: Array) -> Array:
        bounds = np.stack([self.values, self.values])
        bounds[:, self.censored] = self.bounds
        return noise.log_between(bounds[0], bounds[1], predicted)[:, self.censored]


def _parse(data: Any, what: str) -> tuple[Array, dict[int, Between]]:
    """Numbers, with NaN where missing, and the censored elements by flat position."""
    try:
        return as_array(data, what, missing=True), {}
    except WrongTypeError as error:
        cells = np.array(data, dtype=object)
        ranges = {i: cell for i, cell in enumerate(cells.flat) if isinstance(cell, Between)}
        if not ranges:
            raise WrongTypeError(
                f"{error}. Use NaN for a missing reading, and gf.Below(limit) for one under a limit"
            ) from None
    for position, event in ranges.items():
        if event.low.ndim or event.high.ndim or event.low == event.high:
            raise InvalidValueError(
                f"in {what}, each censored reading needs its own range: {event}"
            )
        ends = [end for end in (event.low, event.high) if np.isfinite(end)]
        cells.flat[position] = float(np.mean(ends)) if ends else None
    bounded = {i: event for i, event in ranges.items() if cells.flat[i] is not None}
    return as_array(cells, what, missing=True), bounded

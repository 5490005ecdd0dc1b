"""One output of a linear model as matrices, once the shapes of its inputs are known."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gaussframe.bayes import noise as noises
from gaussframe.bayes.correlated import Autocorrelated, Correlated, JointNoise
from gaussframe.bayes.readings import Readings
from gaussframe.distributions.matrices import from_covariance
from gaussframe.errors import InvalidValueError
from gaussframe.inference.linear import Reduced
from gaussframe.linalg.conditioning import conditioning
from gaussframe.linalg.constraints import Constraints
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rows import Rows, whitened
from gaussframe.linalg.spread import Factored
from gaussframe.variables import Array, Indices, Layout, Shape, require_memory


class Affine(NamedTuple):
    """A flat output: ``offset`` plus each of ``parts`` times its span of ``size`` variables."""

    parts: list[Array]
    spans: list[slice]
    offset: Array
    size: int

    def widened(self, weights: Array) -> Array:
        """Rows over the parts' columns, side by side, as rows over all the variables."""
        if self.spans == [slice(0, self.size)]:
            return weights
        wide, start = np.zeros((len(weights), self.size)), 0
        for span in self.spans:
            stop = start + span.stop - span.start
            wide[:, span], start = weights[:, start:stop], stop
        return wide

    def matrix(self, rows: Any = slice(None)) -> Array:
        """These rows of the weights, over all the variables."""
        if self.spans == [slice(0, self.size)]:
            return self.parts[0][rows]
        height = self.offset[rows].size
        require_memory(3 * height * self.size, "a linear model's weights")
        wide = np.zeros((height, self.size))
        for part, span in zip(self.parts, self.spans, strict=True):
            wide[:, span] = part[rows]
        return wide


def output_shape(output: str, shapes: Mapping[str, Shape]) -> Shape:
    """The shape that these parts of an output add up to; the shorter ones are repeated."""
    widest = max(shapes, key=lambda part: len(shapes[part]), default=None)
    shape = () if widest is None else shapes[widest]
    for part, own in shapes.items():
        if own != shape[len(shape) - len(own) :]:
            raise InvalidValueError(
                f"the shapes in {output!r} disagree: {widest} gives {shape}, but {part} gives {own}"
            )
    return shape


def term_shape(output: str, name: str, weight: Shape, variable: Shape) -> Shape:
    """The shape of a weight times its variable."""
    if not weight:
        return variable
    kept = len(weight) - len(variable)
    if kept < 0 or weight[kept:] != variable:
        raise InvalidValueError(
            f"the weight of {name!r} in {output!r} has shape {weight}, but {name!r} has shape "
            f"{variable}; a weight's shape is the output's followed by the input's"
        )
    return weight[:kept]


def as_matrix(weight: Array, variable: Shape, shape: Shape) -> Array:
    """A weight with a row for each element of an output of this shape; a view, where possible."""
    width, height = math.prod(variable), math.prod(shape)
    if variable and not weight.ndim:
        require_memory(4 * height * width, f"a weight on each of {width:,} elements")
        weight = weight * np.eye(width)
    if weight.size != height * width:
        weight = np.broadcast_to(weight.reshape(-1), (height * width // weight.size, weight.size))
    return weight.reshape(height, width)


def is_gaussian(noise: noises.Noise | None) -> bool:
    """Whether this noise is Gaussian, with a covariance that the output does not affect."""
    if type(noise) is noises.Normal:
        return not isinstance(noise.relative, str) and not np.count_nonzero(noise.relative)
    return noise is None or type(noise) in (Correlated, Autocorrelated)


def error_normal(noise: Any, offset: Array) -> Normal:
    """The distribution of an offset plus Gaussian noise that is selected and known."""
    count = len(offset)
    if isinstance(noise, JointNoise):
        cov = noise.covariance().reshape(count, count)
        return from_covariance(Layout.of({"noise": (count,)}), offset, cov, "the noise")
    stds = np.zeros(count) if noise is None else np.full(count, noise.std.reshape(-1))
    return Normal.of(offset, Factored.independent(stds))


class Equation(NamedTuple):
    """An output with its readings. The methods are those of ``inference.linear.Equation``."""

    affine: Affine
    readings: Readings

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.readings.values)

    @property
    def noise_names(self) -> tuple[str, ...]:
        return self.readings.noise.names if self.readings.noise else ()

    @property
    def level(self) -> str | None:
        std = getattr(self.readings.noise, "std", None)
        return std if isinstance(std, str) and len(self.noise_names) == 1 else None

    def reduce(self, noise: Mapping[str, Array]) -> Reduced:
        kind: Any = self.readings.noise
        if names := self.noise_names:
            kind = self.readings.noise_at({name: np.asarray(noise[name])[None] for name in names})
            self._require_sensible(kind)
        if isinstance(kind, Autocorrelated):
            return Reduced(self._in_sequence(kind))
        if isinstance(kind, Correlated):
            return self._together(error_normal(kind, np.zeros(self.count)))
        return self._independent(np.zeros(1) if kind is None else kind.std.reshape(-1))

    def _require_sensible(self, kind: Any) -> None:
        """Values that came from variables have not been through the noise's own checks."""
        for key in ("std", "timescale"):
            value = getattr(kind, key, np.ones(1))
            allowed = value > 0 if isinstance(kind, Autocorrelated) else value >= 0
            if not (allowed & (value < np.inf)).all():
                raise InvalidValueError(
                    f"the noise {key} of {self.readings.name!r} is {value.min():g}; "
                    "it must be positive"
                )

    def _independent(self, stds: Array) -> Reduced:
        """The weights are left whole, however many they are; NaN marks the rows to skip."""
        affine, readings, exact = self.affine, self.readings, Reduced(None)
        values = readings.values - affine.offset[readings.where]
        if np.count_nonzero(stds) < len(stds):
            chosen = np.flatnonzero(np.broadcast_to(stds, values.shape) == 0)
            exact = self._constraints(chosen, Normal.constant(np.zeros(len(chosen))))
            if len(chosen) == len(values):
                return exact
            values[chosen] = np.nan
        if readings.cells is not None:
            whole = np.full((2, len(affine.offset)), np.nan)
            whole[0, readings.cells], whole[1, readings.cells] = values, stds
            values, stds = whole
        weights, values, constant = whitened(affine.parts, values, stds)
        return Reduced(Rows(affine.widened(weights), values, constant), exact.exact, exact.labels)

    def _together(self, errors: Normal) -> Reduced:
        every = np.arange(self.count)
        if errors.spread.tied or not errors.spread.stds.all():
            return self._constraints(every, errors)
        plan = conditioning(errors.spread, every, every[:0])
        log_jacobian = -np.log(abs(plan.lower.diagonal())).sum()
        return Reduced(self._whitened(plan.standardise(self._table()), log_jacobian))

    def _in_sequence(self, noise: Autocorrelated) -> Rows:
        table = self._table()
        for start in range(0, table.shape[1], 8):  # a few columns at a time, to spare memory
            white, log_stds = noise.whiten(table[:, start : start + 8].T)
            table[:, start : start + 8] = white.T
        return self._whitened(table, -log_stds.sum())

    def _table(self) -> Array:
        """The weights of the readings, with the readings less the offset as a last column."""
        where = self.readings.where
        values = self.readings.values - self.affine.offset[where]
        return np.column_stack([*(part[where] for part in self.affine.parts), values])

    def _whitened(self, table: Array, log_jacobian: float) -> Rows:
        weights, values, constant = whitened([table[:, :-1]], table[:, -1], np.ones(1))
        return Rows(self.affine.widened(weights), values, constant + float(log_jacobian))

    def _constraints(self, chosen: Indices, errors: Normal) -> Reduced:
        readings = self.readings
        cells = chosen if readings.cells is None else readings.cells[chosen]
        errors = errors._replace(mean=self.affine.offset[cells])
        exact = Constraints(self.affine.matrix(cells), readings.values[chosen], errors)
        layout = Layout.of({readings.name: readings.shape})
        return Reduced(None, exact, lambda: [layout.labels[cell] for cell in cells])

"""A linear model as the matrices of each row, at a batch of points.

Every array here has two axes in front, as in :class:`~gaussframe.linalg.kalman.series.Map`: the
points and the rows, each of length 1 where nothing varies along it.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gaussframe.bayes.correlated import Autocorrelated, Correlated
from gaussframe.bayes.noise import positive
from gaussframe.distributions.matrices import from_covariance, read_matrix
from gaussframe.errors import GaussframeError, InvalidValueError, WrongTypeError
from gaussframe.linalg.kalman.series import Map
from gaussframe.linalg.rounding import tolerance
from gaussframe.linalg.spread import SAFE_EIGENVALUE
from gaussframe.models.equations import as_matrix, is_gaussian
from gaussframe.models.linear import LinearModel
from gaussframe.models.statespace.sheet import Sheet
from gaussframe.variables import Array, Layout, Shape, as_array, require_memory


class Matrices:
    """Reads one model against a sheet. A name is bound, or else in ``points``, or else a column.

    ``fresh`` says that the model was made for this sheet's rows alone. ``moves`` says that it is a
    transition, of which the very first row has no use.
    """

    def __init__(
        self,
        model: LinearModel,
        sheet: Sheet,
        bound: Mapping[str, Any],
        points: Mapping[str, Array],
        *,
        fresh: bool = False,
        moves: bool = False,
    ) -> None:
        self._model, self._sheet, self._points = model, sheet, points
        self._bound = {**model.bound, **bound}
        self._fresh, self._moves = fresh, moves
        self.varies = False
        """Whether any number that was read is given row by row."""

    def of(self, outputs: Layout, inputs: Layout) -> Map:
        """The map from the variables ``inputs`` to these outputs."""
        weights, offsets, noises = [], [], []
        for output, (at, shape) in outputs.places.items():
            if output in self._model.offset:
                offset = self._fixed(self._model.offset[output], shape, f"the offset of {output!r}")
                offsets.append(((at,), _flat(offset, shape)))
            for name, weight in self._model.weights[output].items():
                if name in inputs.places:
                    span, own = inputs.places[name]
                    weights.append(((at, span), self._weight(weight, output, shape, name, own)))
                else:
                    value = self._input(name, weight, output, shape)
                    matrix = self._weight(weight, output, shape, name, value.shape[2:])
                    term = matrix * _flat(value, value.shape[2:])[:, :, None]
                    offsets.append(((at,), term.sum(axis=-1)))
            if output in self._model.noise:
                noises.append(((at, at), self._noise(output, shape)))
        size = outputs.size
        return Map(
            _summed(weights, (size, inputs.size)),
            _summed(offsets, (size,)),
            _summed(noises, (size, size)),
        )

    def _input(self, name: str, weight: Array, output: str, shape: Shape) -> Array:
        if name not in self._bound:
            return self._named(name, output)
        value = as_array(self._bound[name], f"the value of {name!r}")
        by_row = value.shape == (self._sheet.rows,) and len(value) > 1
        if by_row and not shape and weight.shape in ((), value.shape):
            raise InvalidValueError(
                f"{name!r} is bound to a value for each row, but a bound input is the same in "
                f"every row; give {name!r} as a column of the table"
            )
        return value[None, None]

    def _named(self, name: str, output: str, by_cell: bool = False) -> Array:
        """What only a reading uses may be empty where that reading is."""
        sheet, idle = self._sheet, None
        if name in self._points:
            return self._points[name][:, None]
        if not self._moves:
            idle = np.isnan(sheet.read(output))
            if not (by_cell and idle.shape == sheet.read(name).shape):
                idle = np.logical_and.reduce(idle, axis=tuple(range(1, idle.ndim)))
        return sheet.known(name, self._moves and not sheet.first, idle)[None]

    def _weight(self, weight: Array, output: str, shape: Shape, name: str, own: Shape) -> Array:
        if weight.ndim > len(shape + own) and weight.shape[1:] == shape + own:
            rows = self._by_row(weight, f"the weight of {name!r} in {output!r}")
            return rows.reshape(1, len(rows), math.prod(shape), math.prod(own))
        if weight.ndim:
            fits = _ends_with(shape + own, weight.shape) and weight.ndim >= len(own)
            # A vector weight on a vector sums it, which an output of that shape cannot mean.
            fits &= not (weight.shape == shape == own and weight.size > 1)
        else:
            fits = _ends_with(shape, own)
        if not fits:
            raise InvalidValueError(
                f"the weight of {name!r} in {output!r} has shape {weight.shape}, but in each row "
                f"{output!r} has shape {shape} and {name!r} has shape {own}; give a weight of "
                f"shape {shape + own}, or with an axis of rows before that"
            )
        return as_matrix(weight, own, shape)[None, None]

    def _by_row(self, array: Array, what: str) -> Array:
        """The entries for the sheet's rows."""
        self.varies = True
        first, rows = 0 if self._fresh else self._sheet.first, self._sheet.rows
        if self._fresh or self._sheet.whole:
            if len(array) != rows:
                raise InvalidValueError(
                    f"{what} has {len(array):,} entries along its first axis, but the table has "
                    f"{rows:,} rows; give one a row. A transition's entry is for the step into its "
                    "row, as from np.diff(t, prepend=t[0])"
                )
        elif len(array) < first + rows:
            raise InvalidValueError(
                f"{what} is given for {len(array):,} rows, and cannot go on to {first + rows:,}; "
                "write the model as a function of the table's columns: lambda dt: LinearModel(...)"
            )
        return array[first : first + rows]

    def _fixed(self, array: Array, shape: Shape, what: str) -> Array:
        """An offset or noise parameter, which varies by row if it has an axis more than needed."""
        if array.ndim == len(shape) + 1:
            return _fitted(self._by_row(array, what)[None], shape, what)
        return _fitted(array[None, None], shape, what)

    def _noise(self, output: str, shape: Shape) -> Array:
        noise: Any = self._model.noise[output]
        size, correlated = math.prod(shape), isinstance(noise, Correlated)
        given, own = (noise.cov, (size, size)) if correlated else (noise.std, shape)
        name = given if isinstance(given, str) else None
        what = f"the noise of {output!r}" + ("" if name is None else f" ({name!r})")
        if name is None or name in self._bound:
            given = given if name is None else as_array(self._bound[name], what)
            values = self._fixed(given, own, what)
        else:
            values = _fitted(self._named(name, output, by_cell=not correlated), own, what)
        # A point that makes no sense has no likelihood; a known value that makes none is a mistake.
        strict = name not in self._points or name in self._bound
        if correlated:
            if values.shape[2:] != own:
                raise InvalidValueError(f"{what} must be a covariance matrix of shape {own}")
            return _factors(values, what, strict)
        if strict and values.min(initial=0) < 0:
            raise InvalidValueError(f"{what} must not be negative; got {values.min():g}")
        return _flat(positive(values), shape)[..., None] * np.eye(size)


def require_linear(model: Any, role: str) -> LinearModel:
    """A model that a Kalman filter can take exactly."""
    if not isinstance(model, LinearModel):
        raise WrongTypeError(
            f"the {role} must be a gf.LinearModel, or a function that returns one; "
            f"got {type(model).__name__}"
        )
    for output, noise in model.noise.items():
        if not is_gaussian(noise) or isinstance(noise, Autocorrelated):
            raise InvalidValueError(
                f"the noise of {output!r} must be Gaussian, independent from row to row, and not "
                "relative: a std, a name, or gf.noise.Correlated. Make a drifting error a state of "
                "its own; for relative noise, track logarithms or give a column of stds"
            )
    return model


def _ends_with(shape: Shape, end: Shape) -> bool:
    return len(end) <= len(shape) and shape[len(shape) - len(end) :] == end


def _fitted(values: Array, shape: Shape, what: str) -> Array:
    """These values with an axis for each of ``shape``, to which they must broadcast."""
    own = values.shape[2:]
    padded = (1,) * (len(shape) - len(own)) + own
    if len(own) > len(shape) or any(a not in (1, b) for a, b in zip(padded, shape, strict=True)):
        raise InvalidValueError(
            f"{what} has shape {own}, where each row needs {shape}; to vary it by row, put an "
            "axis of rows before that shape"
        )
    return values.reshape(values.shape[:2] + padded)


def _flat(values: Array, shape: Shape) -> Array:
    front = values.shape[:2]
    if values.shape[2:] != shape:
        values = np.broadcast_to(values, front + shape)
    return values.reshape(*front, math.prod(shape))


def _summed(blocks: Sequence[tuple[tuple[slice, ...], Array]], shape: Shape) -> Array:
    """Zeros of this shape, with each block added at its place."""
    front = [
        next((block.shape[axis] for _, block in blocks if block.shape[axis] != 1), 1)
        for axis in (0, 1)
    ]
    require_memory(4 * math.prod((*front, *shape)), "the matrices of all the rows")
    total = np.zeros((*front, *shape))
    for place, block in blocks:
        total[:, :, *place] += block
    return total


def _factors(covs: Array, what: str, strict: bool) -> Array:
    """Square factors of covariances, with a column of zeros for each exact relation.

    An invalid covariance is an error if ``strict``, and otherwise gives NaN.
    """
    size, factors = covs.shape[-1], np.zeros(covs.shape)
    with np.errstate(all="ignore"):
        stds = np.sqrt(covs.diagonal(axis1=2, axis2=3))
        corrs = np.nan_to_num(covs / stds[..., None] / stds[..., None, :], posinf=0, neginf=0)
    plain = (np.linalg.eigvalsh(corrs)[..., 0] > SAFE_EIGENVALUE) & (
        abs(corrs - corrs.mT).max(axis=(2, 3)) <= tolerance(size)
    )
    factors[plain] = np.linalg.cholesky(covs[plain])
    layout = Layout.of({"noise": (size,)})
    for at in map(tuple, np.argwhere(~plain)):
        try:
            cov = read_matrix(covs[at], layout, what)
            factor = from_covariance(layout, np.zeros(size), cov, what).spread.factored.minimal
            factors[at][:, : factor.shape[1]] = factor
        except GaussframeError:
            if strict:
                raise
            factors[at] = np.nan
    return factors

"""What every model does: take noise, be bound and renamed, meet data, and predict."""

import copy
import numbers
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self

import numpy as np

from gaussframe.bayes.correlated import Autocorrelated
from gaussframe.bayes.likelihood import Likelihood
from gaussframe.bayes.noise import Noise, Normal
from gaussframe.bayes.readings import Readings
from gaussframe.bayes.residuals import TIME_NAMES
from gaussframe.bayes.terms import Observed
from gaussframe.distributions import frames
from gaussframe.distributions.events import Between
from gaussframe.errors import (
    GaussframeError,
    InvalidValueError,
    UnknownNameError,
    WrongTypeError,
    listing,
    nearest,
    unknown,
)
from gaussframe.inference.result import Result
from gaussframe.inference.term import Term
from gaussframe.models.prediction import predict, simulate
from gaussframe.variables import (
    Array,
    Frozen,
    FrozenMap,
    Layout,
    Operand,
    Seed,
    Values,
    as_generator,
    as_mapping,
    read_only,
)
from gaussframe.variables.function import Batch


class BaseModel(Frozen, Operand, ABC):
    """The distribution of named outputs given named inputs.

    A subclass has the fields ``noise`` (from :func:`as_noise`) and ``bound``, the values given
    to :meth:`bind`, and says how to compute its outputs. Where a method takes ``outputs``,
    None means all of them.
    """

    noise: FrozenMap[Noise]
    bound: FrozenMap[Any]

    @property
    @abstractmethod
    def vectorized(self) -> bool:
        """Whether the user's code takes a batch in one call."""

    @abstractmethod
    def _arguments(self, outputs: Collection[str] | None) -> tuple[str, ...]:
        """The variables without which the outputs cannot be computed, less those bound."""

    @abstractmethod
    def _evaluate(
        self, values: Batch, count: int, outputs: Collection[str] | None
    ) -> dict[str, Array]:
        """The outputs, before noise, at ``count`` points."""

    @abstractmethod
    def _renamed(self, names: Mapping[str, str]) -> Self:
        """This model with new names in all but its ``noise`` and ``bound``."""

    def _observable(self) -> Collection[str]:
        """The outputs that may have data: by default, those with noise."""
        return self.noise.keys()

    def _uses(self, available: Collection[str], outputs: Collection[str] | None) -> tuple[str, ...]:
        """Those of the available variables that the outputs depend on."""
        return self._arguments(outputs)

    def _names(self) -> Collection[str]:
        """All that may be bound or renamed."""
        return (*self.inputs, *self.bound)

    def _check(self, layout: Layout, readings: Sequence[Readings]) -> None:
        """Raise if variables of these shapes cannot give these readings."""

    def _retraces(self, fitted: "BaseModel", values: Batch) -> bool:
        """Whether this model, though built otherwise, gives a fitted one's past at these points."""
        return False

    @property
    def _clock(self) -> str | None:
        """The input that gives the times of the outputs, if one is named like it."""
        return next((name for name in TIME_NAMES if name in self.bound), None)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The variables that have no value yet, those in the noise among them."""
        named = (name for noise in self.noise.values() for name in noise.names)
        free = (name for name in named if name not in self.bound)
        return tuple(dict.fromkeys((*self._arguments(None), *free)))

    def bind(self, /, **values: Any) -> Self:
        """This model with some inputs given, such as its times. A value may be bound again."""
        self._require_names(values)
        bound = {**self.bound, **{name: _kept(value) for name, value in values.items()}}
        return self._replace(bound=FrozenMap(bound), noise=self._retimed(self, bound))

    def rename(self, /, **names: str) -> Self:
        """This model with inputs under new names, as for one run among several."""
        self._require_names(names)
        if not all(isinstance(name, str) for name in names.values()):
            raise WrongTypeError("rename takes new names as text; to give a value, use bind")
        sources: dict[str, str] = {}
        for old in dict.fromkeys(self._names()):
            first = sources.setdefault(names.get(old, old), old)
            if first != old and (first in self.bound or old in self.bound):
                raise InvalidValueError(f"{first!r} and {old!r} cannot share a name: one is bound")
        return self._renamed(names)._replace(
            bound=FrozenMap({names.get(old, old): value for old, value in self.bound.items()}),
            noise=FrozenMap({output: noise.given(names) for output, noise in self.noise.items()}),
        )

    def simulate(
        self, values: Mapping[str, Any] | None = None, noise: bool = False, rng: Seed = 0
    ) -> Values:
        """The outputs at given values of the inputs, and with ``noise=True`` random readings.

        ``values`` is one point, or the draws of a distribution's ``sample``, which give each
        output a leading axis. A point at which the model fails gives NaN.
        """
        return simulate(self, {} if values is None else values, noise, as_generator(rng))

    def __or__(self, data: Any) -> Likelihood:
        return Likelihood(self, data)

    def _require_names(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self._names():
                raise unknown(name, self._names(), "input")

    def _noise_of(self, output: str) -> Noise | None:
        """An output's noise, with the names that are bound filled in."""
        noise = self.noise.get(output)
        return noise.given(self.bound) if noise and self.bound else noise

    def _retimed(self, earlier: "BaseModel", bound: Mapping[str, Any]) -> FrozenMap[Noise]:
        """The noise, where times that equalled an argument of ``earlier`` now follow it by name."""
        noises = dict(self.noise)
        for output, noise in noises.items():
            if isinstance(noise, Autocorrelated) and not isinstance(noise.times, str):
                for name, old in earlier.bound.items():
                    if _same(old, noise.times) and not _same(old, bound.get(name, old)):
                        noises[output] = noise._replace(times=name)
        return FrozenMap(noises)

    def _terms(self, data: Any) -> tuple[Term, ...]:
        """This model with its data, as factors of a likelihood."""
        if isinstance(data, Operand):
            super().__or__(data)
        table = frames.is_table(data)
        data = self._columns(data) if table else as_mapping(data, "the data", "{'y': readings}")
        if not data:
            raise InvalidValueError("the data are empty; give readings by output: {'y': values}")
        for name in data:
            if name not in self._observable():
                raise self._unobservable(name)
        readings = (
            Readings.of(name, column, self._noise_of(name)) for name, column in data.items()
        )
        return (Observed(self, tuple(readings)),)

    def _unobservable(self, name: str) -> GaussframeError:
        if self._observable() != self.noise.keys():
            return unknown(name, self._observable(), "output")
        if close := nearest(name, self.noise):
            return UnknownNameError(f"unknown output {name!r}; did you mean {close!r}?")
        return UnknownNameError(
            f"readings of {name!r} need a noise, as in noise={{{name!r}: 0.1}} or, for an unknown "
            f"level, noise={{{name!r}: 'sigma'}}; the outputs that have one: {listing(self.noise)}"
        )

    def _columns(self, table: Any) -> dict[str, Any]:
        """The columns of a table that are this model's outputs. Each must be there."""
        if not self._observable():
            raise self._unobservable(listing(frames.column_names(table)))
        return {name: read_column(table, name) for name in self._observable()}

    def _predict(self, result: Result, noise: bool, rng: "np.random.Generator") -> Result:
        return predict(self, result, noise, rng)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__} of {listing(self._observable())} given {listing(self.inputs)}"
        )


def as_noise(noise: Any) -> FrozenMap[Noise]:
    """The noise of each output that has any, from what users write."""
    given = {} if noise is None else as_mapping(noise, "noise", "{'output': 0.1}")
    noises: dict[str, Noise] = {}
    for output, kind in given.items():
        if isinstance(kind, type):
            raise WrongTypeError(
                f"the noise of {output!r} is a class; call it: {kind.__name__}(...)"
            )
        if isinstance(kind, Noise):
            noises[output] = kind if isinstance(kind, Frozen) else copy.deepcopy(kind)
        elif kind is not None:
            try:
                noises[output] = Normal(kind)
            except GaussframeError as error:
                raise type(error)(f"for {output!r}: {error}") from None
    return FrozenMap(noises)


def read_column(table: Any, name: str) -> Any:
    """One column of readings. Only pandas can hold censored ones, as objects."""
    if hasattr(table, "dtypes") and hasattr(table, "iloc") and name in table:
        column = table[name].to_numpy()
        if column.dtype == object and any(isinstance(cell, Between) for cell in column):
            return column
    return frames.read_columns(table, [name])[:, 0]


def _kept(value: Any) -> Any:
    """A bound value, safe from later changes: a sequence of numbers becomes a read-only array."""
    if isinstance(value, np.ndarray):
        return read_only(value.copy())
    if isinstance(value, list | range) or (hasattr(value, "to_numpy") and np.ndim(value) == 1):
        cells = list(value) if isinstance(value, list | range) else value.to_numpy()
        if all(isinstance(cell, numbers.Real) for cell in cells):
            return read_only(np.array(list(cells)))
    return (
        copy.deepcopy(value) if isinstance(value, list | dict) or frames.is_table(value) else value
    )


def _same(first: Any, second: Any) -> bool:
    return isinstance(first, np.ndarray) and np.array_equal(first, second)

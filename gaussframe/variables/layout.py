"""Where each named variable lies in a flat vector."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from gaussframe.errors import InvalidValueError, WrongTypeError, listing, unknown
from gaussframe.variables.frozen import Array, Frozen, FrozenMap, Indices
from gaussframe.variables.inputs import as_array, as_mapping

Shape = tuple[int, ...]


@attrs.frozen(slots=False, eq=False)
class Layout(Frozen):
    """Variables in order, each flattened in C order, with their shapes and unit labels."""

    names: tuple[str, ...]
    shapes: tuple[Shape, ...]
    units: FrozenMap[str] = attrs.field(factory=FrozenMap)

    @classmethod
    def of(cls, shapes: Mapping[str, Shape], units: Any = None) -> "Layout":
        """Lay out variables of these shapes; ``units`` is checked as user input."""
        labels = {} if units is None else as_mapping(units, "units")
        for name, unit in labels.items():
            if name not in shapes:
                raise unknown(name, shapes)
            if not isinstance(unit, str):
                raise WrongTypeError(f"the unit of {name!r} must be text, such as 'g/L'")
        given = FrozenMap({name: labels[name] for name in shapes if labels.get(name)})
        return cls(tuple(shapes), tuple(shapes.values()), given)

    @cached_property
    def places(self) -> Mapping[str, tuple[slice, Shape]]:
        """Each variable's slice of the flat vector, and its shape."""
        places, start = {}, 0
        for name, shape in zip(self.names, self.shapes, strict=True):
            stop = start + math.prod(shape)
            places[name] = slice(start, stop), shape
            start = stop
        return places

    @cached_property
    def size(self) -> int:
        """The length of the flat vector."""
        return sum(map(math.prod, self.shapes))

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """One label an element: ``rate`` for a scalar, ``beta[0]`` or ``W[0,1]`` in an array."""
        return tuple(
            f"{name}[{','.join(map(str, index))}]" if shape else name
            for name, shape in zip(self.names, self.shapes, strict=True)
            for index in np.ndindex(shape)
        )

    @cached_property
    def owners(self) -> tuple[str, ...]:
        """The variable that each element belongs to."""
        return tuple(
            name for name, (at, _) in self.places.items() for _ in range(at.start, at.stop)
        )

    @cached_property
    def _elements(self) -> dict[str, int]:
        return {label: index for index, label in enumerate(self.labels)}

    def locate(self, name: str) -> tuple[slice, Shape]:
        """The slice and shape of a variable, or of one element given by its label."""
        if not isinstance(name, str):
            raise WrongTypeError(
                f"variables go by name, not by {type(name).__name__}; "
                f"the names are {listing(self.names)}"
            )
        if name in self.places:
            return self.places[name]
        if name in self._elements:
            return slice(self._elements[name], self._elements[name] + 1), ()
        raise unknown(name, self.names)

    def indices(self, names: Iterable[str]) -> Indices:
        """The flat positions of variables or elements, in the order given."""
        spans = [self.locate(name)[0] for name in names]
        return np.array([i for at in spans for i in range(at.start, at.stop)], dtype=np.intp)

    def select(self, names: Iterable[str]) -> "Layout":
        """The layout of these variables alone; an element becomes a scalar named by its label."""
        names = tuple(names)
        places = [self.locate(name) for name in names]
        _require_distinct(names)
        units = {
            name: self.units[owner]
            for name, (at, _) in zip(names, places, strict=True)
            if (owner := name if name in self.places else self.owners[at.start]) in self.units
        }
        return Layout(names, tuple(shape for _, shape in places), FrozenMap(units))

    def join(self, other: "Layout") -> "Layout":
        """These variables followed by another layout's."""
        _require_distinct(self.names + other.names)
        units = FrozenMap({**self.units, **other.units})
        return Layout(self.names + other.names, self.shapes + other.shapes, units)

    def flatten(self, values: Any, what: str) -> Array:
        """The flat vector of a user's mapping, which must give every variable.

        A single number stands for every element of an array.
        """
        values = as_mapping(values, what)
        if strangers := [name for name in values if name not in self.places]:
            raise unknown(strangers[0], self.names)
        if absent := [name for name in self.names if name not in values]:
            raise InvalidValueError(f"{what} has no value for {listing(absent)}")
        flat = np.empty(self.size)
        for name, (at, shape) in self.places.items():
            array = as_array(values[name], f"{what} of {name!r}")
            if array.shape not in (shape, ()):
                raise InvalidValueError(
                    f"{what} of {name!r} has shape {array.shape}; the variable has shape {shape}"
                )
            flat[at] = array.ravel()
        return flat

    def split(self, flat: Array) -> dict[str, Array]:
        """Views of each variable in an array whose last axis is flat."""
        batch = flat.shape[:-1]
        return {
            name: flat[..., at].reshape(batch + shape) for name, (at, shape) in self.places.items()
        }


def _require_distinct(names: tuple[str, ...]) -> None:
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise InvalidValueError(f"duplicate variable {listing(repeated)}: each name may come once")

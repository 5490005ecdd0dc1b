"""Immutability for objects that hold arrays, which ``attrs.frozen`` alone does not give."""

from collections.abc import Hashable, ItemsView, Iterable, Iterator, Mapping, ValuesView
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
T = TypeVar("T")


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Lock an array that we own. The result is a view, whose flag NumPy will not turn back on."""
    array.setflags(write=False)
    if isinstance(array.base, np.ndarray):
        array.base.setflags(write=False)
    return array.view()


class FrozenMap(Mapping[str, T]):
    """A read-only dict that pickles."""

    __slots__ = ("_items",)

    def __init__(self, items: Mapping[str, T] | Iterable[tuple[str, T]] = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> T:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    # Mapping's own versions of these go through __getitem__, at several times the cost.
    def __contains__(self, key: object) -> bool:
        return key in self._items

    def items(self) -> ItemsView[str, T]:
        return self._items.items()

    def values(self) -> ValuesView[T]:
        return self._items.values()

    def __repr__(self) -> str:
        return repr(self._items)


class Frozen:
    """The base of values: they compare and hash by content, and stay read-only through pickle.

    Subclasses are ``@attrs.frozen(slots=False, eq=False)``. The instance dict lets
    ``functools.cached_property`` work; caches are neither compared nor pickled.
    """

    __attrs_attrs__: ClassVar[Any]

    @classmethod
    def _assemble(cls, **fields: Any) -> Self:
        """Build from fields that are already checked, past the constructor."""
        instance = object.__new__(cls)
        instance.__dict__.update(fields)
        return instance

    def _replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, unchecked, and with no caches."""
        return self._assemble(**self.__getstate__() | changes)

    def _content(self) -> Any:
        """What makes two objects equal: by default, the fields not marked ``eq=False``."""
        return [getattr(self, field.name) for field in self.__attrs_attrs__ if field.eq]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Frozen) or type(other) is not type(self):
            return NotImplemented
        return _key(self._content()) == _key(other._content())

    def __hash__(self) -> int:
        return hash(_key(self._content()))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in self.__attrs_attrs__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update({name: _locked(value) for name, value in state.items()})


def _key(value: Any) -> Hashable:
    """A hashable stand-in for nested content, in which NaN equals NaN and -0.0 equals 0.0."""
    if isinstance(value, Frozen):
        return value
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "f":
            return value.shape, np.where(np.isnan(value), np.nan, value + 0.0).tobytes()
        return value.shape, tuple(value.ravel().tolist())
    if isinstance(value, Mapping):
        return frozenset((name, _key(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(_key, value))
    # A user's object with no hash, such as a bound table, is equal only to itself.
    return value if isinstance(value, Hashable) else id(value)


def _locked(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return read_only(value)
    if isinstance(value, FrozenMap):
        return FrozenMap({name: _locked(item) for name, item in value.items()})
    if type(value) is tuple:
        return tuple(map(_locked, value))
    return value

"""Numbers by name."""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from gaussframe.variables.frozen import Array, Frozen, read_only
from gaussframe.variables.inputs import as_array, as_mapping
from gaussframe.variables.layout import Layout
from gaussframe.variables.table import Table


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class Values(Frozen, Mapping[str, Any]):
    """A read-only mapping of each variable to its number or array.

    ``values["beta[0]"]`` reads one element, and ``np.asarray(values)`` is the flat vector.
    Draws carry a leading axis, one row a draw.
    """

    layout: Layout
    _flat: Array

    def __init__(self, layout: Layout, flat: Array) -> None:
        fields = self.__dict__
        fields["layout"], fields["_flat"] = layout, flat

    @classmethod
    def of(cls, values: Any, what: str, units: Any = None) -> "Values":
        """Check and copy a user's mapping, taking the shapes from it."""
        arrays = {
            name: as_array(value, f"{what} of {name!r}")
            for name, value in as_mapping(values, what).items()
        }
        layout = Layout.of({name: array.shape for name, array in arrays.items()}, units)
        return cls(layout, np.concatenate([np.empty(0), *(a.ravel() for a in arrays.values())]))

    def __getitem__(self, name: str) -> Any:
        at, shape = self.layout.locate(name)
        flat = self._flat
        if not shape and flat.ndim == 1:
            return flat.item(at.start)
        return read_only(read_only(flat)[..., at].reshape(flat.shape[:-1] + shape))

    def __contains__(self, name: object) -> bool:
        return name in self.layout.places

    def __iter__(self) -> Iterator[str]:
        return iter(self.layout.names)

    def __len__(self) -> int:
        return len(self.layout.names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(read_only(self._flat), dtype=dtype, copy=copy)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return self.keys() == other.keys() and all(
            np.array_equal(self[name], other[name], equal_nan=True) for name in self
        )

    def __hash__(self) -> int:
        return hash(frozenset(self))

    def to_frame(self, library: str = "pandas") -> Any:
        """A "pandas", "polars" or "pyarrow" frame: a column an element, a row a draw."""
        columns = np.atleast_2d(self._flat).T
        return Table(dict(zip(self.layout.labels, columns, strict=True))).to_frame(library)

    def __repr__(self) -> str:
        def show(value: Any) -> str:
            if isinstance(value, float):
                return f"{value:.6g}"
            return np.array2string(value, precision=6, threshold=8, separator=", ")

        return "{" + ", ".join(f"{name!r}: {show(value)}" for name, value in self.items()) + "}"

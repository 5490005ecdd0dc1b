"""A table, or one live row, as arrays by variable."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussframe.distributions.frames import Columns
from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.variables import Array, Layout, as_array

_ELEMENT = re.compile(r"(.*)\[(\d{1,6}(?:,\d{1,6})*)\]", re.DOTALL)


class Sheet:
    """Variables with a leading axis of rows. An array is one column, or one for each element.

    ``first`` is the number of rows that came before these, and is None for a whole series.
    """

    def __init__(self, table: Any, first: int | None = None) -> None:
        self.columns, self.first, self.whole = Columns(table), first or 0, first is None
        self.rows = self.columns.rows
        self._nested = {
            str(name): column
            for name, column in (table.items() if isinstance(table, Mapping) else ())
            if len(column) and _is_array(next(iter(column)))
        }
        self._elements: dict[str, list[list[int]]] = {}
        for label in self.columns.names:
            if match := _ELEMENT.fullmatch(label):
                self._elements.setdefault(match[1], []).append([*map(int, match[2].split(","))])
        self._read: dict[str, Array] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.columns.names, *self._elements)

    def __contains__(self, name: str) -> bool:
        return name in self._elements or name in self.columns.names

    def row(self, position: int) -> str:
        return self.columns.row(position)

    def read(self, name: str) -> Array:
        """A variable, with NaN in its empty cells."""
        if name not in self._read:
            if name in self._nested:
                values = as_array(self._nested[name], f"column {name!r}", missing=True)
            elif name in self._elements and name not in self.columns.names:
                values = self._assembled(name)
            else:
                values = self.columns.read([name])[:, 0]
            self._read[name] = values
        return self._read[name]

    def _assembled(self, name: str) -> Array:
        places = self._elements[name]
        shape = tuple(max(axis) + 1 for axis in zip(*places, strict=False))
        if np.prod(shape, dtype=float) > 100 * len(places):
            raise InvalidValueError(f"the table lacks most of the columns {name}[...], from 0 on")
        return self.columns.read(Layout.of({name: shape}).labels).reshape(self.rows, *shape)

    def known(self, name: str, idle_first: bool, idle: "np.ndarray | None" = None) -> Array:
        """A variable with no empty cell, except where it has no effect and a stand-in will do.

        That is in the first row if ``idle_first``, and in the rows or cells marked ``idle``.
        """
        values = self.read(name)
        if idle is not None:
            values = values.copy()
            values[idle] = 1.0
        if idle_first:
            values = np.concatenate([values[1:2], values[1:]])
        if np.isnan(values).any():
            row = max(int(np.argwhere(np.isnan(values))[0, 0]), idle_first)
            raise InvalidValueError(
                f"the known input {name!r} is empty in {self.row(row)}; only readings may be "
                "empty. Fill it in, or make it a state if it is uncertain"
            )
        return values

    def numbers(self) -> dict[str, Array]:
        """Every variable that holds numbers."""
        found = {}
        for name in self.names:
            try:
                found[name] = self.read(name)
            except (WrongTypeError, InvalidValueError):
                continue
        return found


def _is_array(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


class Row(Sheet):
    """One row, from a mapping of names to values."""

    def __init__(self, cells: Mapping[str, Any], first: int) -> None:
        super().__init__({name: [value] for name, value in cells.items()}, first)

    def row(self, position: int) -> str:
        return f"row {self.first}"

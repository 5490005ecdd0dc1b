"""Users' tables in and out: pandas, Polars and PyArrow frames, and dicts of columns."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaussframe.distributions.cells import advice, are_labels, is_empty, is_number, parses
from gaussframe.errors import (
    InvalidValueError,
    UnknownNameError,
    WrongTypeError,
    listing,
    unknown,
)
from gaussframe.variables import Array, Values, read_only

_FRAMES = (
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
    ("pyarrow", "Table"),
    ("pyarrow", "RecordBatch"),
)


_TO_TABLE = {
    "LazyFrame": ". Call .collect() on it first",
    "Series": ". For one column, use .to_frame(), and for one row, frame.iloc[[row]]",
    "ndarray": ". Name its columns, as with pd.DataFrame(array, columns=[...])",
    "str": ". Read a file first, as with pd.read_csv(path)",
}


def is_table(obj: object) -> bool:
    """Whether this is a pandas, Polars or PyArrow frame. None of them is imported to find out."""
    return any(isinstance(obj, getattr(sys.modules.get(home), kind, ())) for home, kind in _FRAMES)


def column_names(table: Any) -> tuple[str, ...]:
    """The names of a table's columns, in order."""
    return Columns(table).names


def read_columns(table: Any, names: Iterable[str]) -> Array:
    """The named columns as floats, shaped (rows, columns), with NaN in the empty cells."""
    return Columns(table).read(names)


def like(table: Any, columns: Mapping[str, Any]) -> Any:
    """A new table of the same kind and index as ``table``, holding just these columns."""
    return Columns(table).like(columns)


class Columns:
    """One view of any kind of table. Labels that are not text go by their ``str``."""

    def __init__(self, table: Any) -> None:
        self._dict: dict[Any, Any] = {}
        self._frame: Any = None
        self._index: Any = None
        if is_table(table):
            self._frame = _wrapped(table)
            self._index = getattr(table, "index", None)
            labels, self.rows = self._frame.columns, len(self._frame)
        elif isinstance(table, Mapping):
            keys = table.layout.labels if isinstance(table, Values) else table
            self._dict = {key: table[key] for key in keys}
            labels, self.rows = list(self._dict), _common_length(self._dict)
        else:
            raise WrongTypeError(
                "a table is a pandas, Polars or PyArrow frame, or a dict of columns; "
                f"got {type(table).__name__}" + _TO_TABLE.get(type(table).__name__, "")
            )
        self.names = tuple(map(str, labels))
        _require_distinct(self.names)
        self._labels = dict(zip(self.names, labels, strict=True))

    def row(self, position: int) -> str:
        """A row as its owner knows it: by its pandas label, or else its position from 0."""
        label = position if self._index is None else self._index[position]
        return f"row {label!r}" if isinstance(label, str) else f"row {label}"

    def require(self, names: Iterable[str]) -> None:
        """Raise unless the table has all these columns."""
        names = tuple(names)
        if absent := [name for name in names if name not in self._labels]:
            spare = [name for name in self.names if name not in names] or self.names
            hint = str(unknown(absent[0], spare, "column")).partition("; ")[2]
            raise UnknownNameError(
                f"the table has no column {listing(absent)}; {hint.rstrip('?')}"
                f"{'?' if hint.endswith('?') else '.'} "
                "If a variable was not measured, give it a column of empty cells"
            )

    def cells(self, name: str) -> NDArray[Any]:
        """A column as it is, whatever it holds."""
        self.require([name])
        if self._frame is not None:
            return np.asarray(self._frame.get_column(self._labels[name]).to_numpy())
        column = self._dict[self._labels[name]]
        if hasattr(column, "mask") and isinstance(column, np.ndarray):
            column = column.tolist()  # masked elements become None
        try:
            cells = np.asarray(column)
        except ValueError:
            cells = np.empty((0, 0))
        if cells.ndim != 1:
            raise InvalidValueError(f"column {name!r} must hold one value a row")
        return np.array(column, dtype=object) if cells.dtype.kind in "US" else cells

    def read(self, names: Iterable[str]) -> Array:
        """The named columns as floats, shaped (rows, columns), with NaN in the empty cells."""
        names = tuple(names)
        self.require(names)
        values = np.empty((len(names), self.rows))
        for name, column in zip(names, values, strict=True):
            column[:] = self._numbers(name)
        if np.isinf(values).any():
            at, row = np.argwhere(np.isinf(values))[0]
            raise InvalidValueError(
                f"column {names[at]!r} is infinite in {self.row(row)}; correct or empty the cell"
            )
        return values.T

    def holds_labels(self, name: str) -> bool:
        """Whether a column holds words, dates or the like, and not numbers typed as text."""
        cells = self.cells(name)
        return are_labels(cells) if cells.dtype.kind == "O" else cells.dtype.kind not in "fiub"

    def _numbers(self, name: str) -> NDArray[Any]:
        cells = self.cells(name)
        if cells.dtype.kind in "fiub":
            return cells
        strangers = [row for row, cell in enumerate(cells) if not is_number(cell)]
        if not strangers:
            return np.array([np.nan if is_empty(cell) else float(cell) for cell in cells])
        row = next((row for row in strangers if not parses(cells[row])), strangers[0])
        cell = cells[row]
        if not isinstance(cell, str):
            raise WrongTypeError(
                f"column {name!r} holds {type(cell).__name__} values, such as {cell} in "
                f"{self.row(row)}; convert them to numbers, or leave the column out"
            )
        unnamed = [label for label in self.names if label.startswith("Unnamed: ")]
        nameless = name in unnamed or 2 * len(unnamed) > len(self.names)
        raise WrongTypeError(
            f"column {name!r} holds the text {str(cell)!r} in {self.row(row)}, where a number "
            f"is needed. {advice(str(cell), nameless, first=row == 0)}"
        )

    def like(self, columns: Mapping[str, Any]) -> Any:
        """A new table of this kind and index, holding just these columns."""
        if self._frame is None:
            return dict(columns)
        backend = self._frame.implementation.to_native_namespace()
        if self._index is not None:
            return backend.DataFrame(dict(columns), index=self._index, copy=False)
        import narwhals as nw

        plain = {
            name: cells.tolist() if getattr(cells, "dtype", None) == np.dtype(object) else cells
            for name, cells in columns.items()
        }
        return nw.from_dict(plain, backend=backend).to_native()

    def updated(self, columns: Mapping[str, Array]) -> Any:
        """A copy of the table with these columns replaced, or added at the end."""
        relabelled = {self._labels.get(name, name): cells for name, cells in columns.items()}
        if self._frame is None:
            return self._dict | {label: read_only(cells) for label, cells in relabelled.items()}
        import narwhals as nw

        fresh = nw.from_native(self.like(relabelled), eager_only=True)
        kept = [label for label in self._frame.columns if label not in relabelled]
        order = list(dict.fromkeys([*self._frame.columns, *relabelled]))
        if kept:
            fresh = nw.concat([self._frame[:, self._positions(kept)], fresh], how="horizontal")
        if fresh.columns != order:
            place = {label: at for at, label in enumerate(fresh.columns)}
            fresh = fresh[:, [place[label] for label in order]]
        return fresh.to_native()

    def _positions(self, labels: list[Any]) -> list[int]:
        place = {label: at for at, label in enumerate(self._labels.values())}
        return [place[label] for label in labels]


def _wrapped(table: Any) -> Any:
    import narwhals as nw

    if type(table).__name__ == "RecordBatch":
        table = sys.modules["pyarrow"].Table.from_batches([table])
    labels = table.column_names if hasattr(type(table), "column_names") else table.columns
    if getattr(labels, "nlevels", 1) > 1:
        raise InvalidValueError(
            "the table has several header rows; give each column one name, "
            "as with table.columns = table.columns.map(' '.join)"
        )
    _require_distinct(map(str, labels))
    if hasattr(table, "iloc"):
        table = table.copy(deep=False)  # its owner may go on to add or drop rows and columns
    return nw.from_native(table, eager_only=True)


def _require_distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InvalidValueError(
            f"the table has more than one column named {listing(repeated)}; rename or drop them"
        )


def _common_length(columns: Mapping[Any, Any]) -> int:
    """The length of a dict's columns, which must line up."""
    lengths: dict[int, Any] = {}
    index = None
    for name, column in columns.items():
        sized = hasattr(column, "__len__") and getattr(column, "ndim", 1) > 0
        if not sized or isinstance(column, str | bytes | Mapping | set):
            raise WrongTypeError(
                f"column {name!r} must be a list or array, one value a row; got "
                f"{type(column).__name__}. For a single row, put each value in a list"
            )
        lengths.setdefault(len(column), name)
        if hasattr(labels := getattr(column, "index", None), "equals"):
            if index is not None and not index.equals(labels):
                raise InvalidValueError(
                    f"column {name!r} has a different index from those before it; "
                    "align them with pd.DataFrame(columns)"
                )
            index = labels
    if len(lengths) > 1:
        counts = ", ".join(f"{name!r} has {length}" for length, name in lengths.items())
        raise InvalidValueError(f"the columns must have the same number of rows; {counts}")
    return next(iter(lengths), 0)

"""From a user's table to the numbers that are fitted: which columns, rows and replicates."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gaussframe.distributions.cells import is_empty, parses
from gaussframe.distributions.frames import Columns
from gaussframe.distributions.rowwise import RowNamer
from gaussframe.errors import InvalidValueError, TooLargeError, WrongTypeError, listing
from gaussframe.linalg.patterns import Mask
from gaussframe.variables import Array, Indices, as_names

# A mean, a spread, and one value left to check them against.
FEWEST_VALUES = 3

# Time grows with the cube of the number of columns.
MOST_COLUMNS = 1000

# What spreadsheets and people call a column that only numbers or dates the rows. NO is a gas.
_IDENTIFIER = re.compile(
    r"|unnamed: ?\d+|_*index(_level_\d+__)?|#|(?-i:[Nn]o)\.?|nr\.?|(.*[\W_])?id"
    r"|(row|run|batch|lot|sample|experiment)[\W_]*(id|no|nr|num|number|#)?\.?",
    re.IGNORECASE,
)
_DATE = re.compile(r"(.*[\W_])?(date|datetime|timestamp)", re.IGNORECASE)

_REREAD = (
    "If a file's columns ran together, or its header is not its first line, read it with sep=, "
    "decimal= or skiprows=, as in pd.read_csv(path, sep=';', decimal=',')"
)


class Runs(NamedTuple):
    """The values to fit, as (columns, rows), logged where asked. ``row`` names a row."""

    names: tuple[str, ...]
    values: Array
    logged: Mask
    groups: Indices | None
    row: RowNamer


def read_runs(table: Any, columns: Any, groups: Any, log: Any, notes: list[str]) -> Runs:
    """Check the arguments of ``fit`` against the table, noting whatever is left out."""
    source = Columns(table)
    if not isinstance(groups, str | None):
        raise WrongTypeError(f"groups must be the name of one column; got {type(groups).__name__}")
    logs = _names(() if log is None else log, "log")
    chosen = None if columns is None else _names(columns, "columns")
    source.require([*(chosen or ()), *logs, *([] if groups is None else [groups])])
    names = _numeric(source, groups, logs, notes) if chosen is None else chosen
    if len(names) > MOST_COLUMNS:
        raise TooLargeError(
            f"a fit takes at most {MOST_COLUMNS:,} columns, not {len(names):,}; choose some with "
            "columns=[...]. If each column is a run, transpose the table"
        )
    if strays := [name for name in logs if name not in names]:
        raise InvalidValueError(
            f"log names {listing(strays)}, which is not among the columns fitted"
        )

    values = source.read(names).T
    keep = _usable(names, values, set(chosen or logs), notes)
    names = [name for name, kept in zip(names, keep, strict=True) if kept]
    values = values if keep.all() else values[keep]
    if _names_are_readings(names, values):
        notes.append("The column names look like a row of values; if so, read with header=None.")
    logged = np.isin(names, logs)
    take_logs(values, logged, names, source.row)

    rows = np.flatnonzero(~np.isnan(values).all(axis=0))
    if len(rows) < source.rows:
        notes.append(f"Left out {source.rows - len(rows):,} of the rows, which hold no values.")
        values = values.take(rows, axis=1)
    codes = None if groups is None else _group_codes(source.cells(groups)[rows], groups)
    return Runs(tuple(names), values, logged, codes, lambda at: source.row(rows[at]))


def take_logs(values: Array, logged: Mask, names: Sequence[str], row: RowNamer) -> None:
    """Replace the logged variables, in a (variables, rows) table, by their logarithms."""
    for at in np.flatnonzero(logged).tolist():
        if (bad := np.flatnonzero(values[at] <= 0)).size:
            raise InvalidValueError(
                f"{names[at]!r} is modelled on the log scale, so it must be positive, but it is "
                f"{values[at, bad[0]]:g} in {row(bad[0])}; correct or empty that value, or fit "
                "without it in log="
            )
        values[at] = np.log(values[at])


def _names(given: Any, what: str) -> list[str]:
    names = as_names(given)
    if not all(isinstance(name, str | int) and not isinstance(name, bool) for name in names):
        raise WrongTypeError(f"{what} must be a list of column names; got {given!r}")
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InvalidValueError(f"{what} names {listing(repeated)} more than once")
    return list(map(str, names))


def _numeric(source: Columns, groups: str | None, logs: list[str], notes: list[str]) -> list[str]:
    """The columns that hold measurements, or look meant to."""
    if len(source.names) == 1 and re.search("[;|\t]", source.names[0]):
        raise InvalidValueError(f"the table's only column is {source.names[0]!r}. {_REREAD}")
    others = [name for name in source.names if name != groups and name not in logs]
    labels = [name for name in others if _DATE.fullmatch(name.strip()) or source.holds_labels(name)]
    numbering = [name for name in others if name not in labels and _numbers_rows(source, name)]
    if labels:
        notes.append(f"Left out as text, dates or categories: {listing(labels, len(labels))}.")
    if numbering:
        notes.append(
            f"Left out as identifiers: {listing(numbering)}. To fit one, name it in columns=."
        )
    return [name for name in source.names if name not in (groups, *labels, *numbering)]


def _numbers_rows(source: Columns, name: str) -> bool:
    """Whether a column has an identifier's name, and whole numbers or their digits."""
    if not _IDENTIFIER.fullmatch(name.strip()):
        return False
    cells = [cell for cell in source.cells(name).tolist() if not is_empty(cell)]
    return bool(cells) and all(str(cell).removesuffix(".0").isdigit() for cell in cells)


def _usable(names: list[str], values: Array, needed: set[str], notes: list[str]) -> Mask:
    """Which columns have enough values. One that was asked for by name must."""
    keep = (~np.isnan(values)).sum(axis=1) >= FEWEST_VALUES
    scarce = [name for name, kept in zip(names, keep, strict=True) if not kept]
    if not names:
        raise InvalidValueError(
            " ".join(["the table has no column of numbers to fit.", *notes, _REREAD])
        )
    if refused := [name for name in scarce if name in needed or not keep.any()]:
        raise InvalidValueError(
            f"a fit needs {FEWEST_VALUES} or more values in a column, and there are fewer in "
            f"{listing(refused)}; add rows, or leave such columns out"
        )
    if scarce:
        notes.append(
            f"Left out as empty, or with fewer than {FEWEST_VALUES} values: "
            f"{listing(scarce, len(scarce))}."
        )
    return keep


def _names_are_readings(names: list[str], values: Array) -> bool:
    """Whether the names are numbers, most of them near their own columns, and not positions."""
    if not all(map(parses, names)) or names == [str(at) for at in range(len(names))]:
        return False
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    offsets = abs(np.array(names, float) - (low / 2 + high / 2))
    return bool(np.mean(offsets / 2 <= high / 2 - low / 2) > 0.5)


def _group_codes(cells: Any, name: str) -> Indices:
    """A number for each row's group. A row with no label is a group of its own."""
    seen: dict[Any, int] = {}
    labels = (object() if is_empty(cell) else str(cell) for cell in cells.tolist())
    codes = np.array([seen.setdefault(label, len(seen)) for label in labels], np.intp)
    if len(seen) < FEWEST_VALUES:
        raise InvalidValueError(
            f"groups={name!r} makes only {len(seen)} group(s), and a fit needs {FEWEST_VALUES} or "
            "more; it should name a column whose value is shared by the replicates of one run"
        )
    return codes

"""Finding the times and the readings in a table."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gaussframe.distributions import frames
from gaussframe.errors import InvalidValueError, UnknownNameError, listing
from gaussframe.models.base import read_column
from gaussframe.variables import Array

TIME_COLUMNS = ("t", "time", "times")
# How alike a column's name must be to an output's, as difflib sees it, to be a slip of the pen.
MISSPELT = 0.8


def split_table(table: Any, clock: str, outputs: Collection[str], own: Any) -> tuple[Any, dict]:
    """A table's times, or ``own`` if it has no time column, and its readings by output."""
    if _time_column([str(getattr(getattr(table, "index", None), "name", ""))], clock, outputs):
        table = table.reset_index(drop=table.index.name in table.columns)
    names = frames.column_names(table)
    column = _time_column(names, clock, outputs)
    spare = {name.casefold().strip(): name for name in names if name not in (*outputs, column)}
    for output in outputs:
        close = difflib.get_close_matches(output.casefold(), spare, 1, MISSPELT)
        if output not in names and close:
            raise UnknownNameError(
                f"the table has no column {output!r}; rename {spare[close[0]]!r} if that is it, "
                "and drop it if not"
            )
    if not any(output in names for output in outputs):
        raise UnknownNameError(
            f"the table has a column for none of the outputs that have noise ({listing(outputs)}); "
            f"its columns are {listing(names)}"
        )
    readings = {name: read_column(table, name) for name in outputs if name in names}
    if column:
        return frames.read_columns(table, [column])[:, 0], readings
    if own is not None:
        _require_same_order(table, spare.values(), own)
    return own, readings


def split_mapping(
    data: Mapping[str, Any], clock: str, outputs: Collection[str], own: Any
) -> tuple[Any, dict]:
    """The same for a dict of columns."""
    column = _time_column(data, clock, outputs)
    readings = {name: values for name, values in data.items() if name != column}
    return (data[column] if column else own), readings


def _time_column(names: Collection[str], clock: str, outputs: Collection[str]) -> str | None:
    if clock in names:
        return clock
    # T is a temperature.
    found = [
        name
        for name in names
        if name not in outputs and name != "T" and name.casefold().strip() in TIME_COLUMNS
    ]
    if len(found) > 1:
        raise InvalidValueError(
            f"the columns {listing(found)} could each be the time; choose with times={found[0]!r}"
        )
    return next(iter(found), None)


def _require_same_order(table: Any, others: Collection[str], times: Array) -> None:
    """Refuse to pair rows with the model's times when a column has them in another order."""
    columns = frames.Columns(table)
    for name in others:
        cells = columns.cells(name)
        alike = cells.dtype.kind in "fiu" and np.array_equal(np.sort(cells), np.sort(times))
        if alike and not np.array_equal(cells, times):
            raise InvalidValueError(
                f"the column {name!r} holds the model's times in another order; "
                "rename it 'time', so that each row keeps its own"
            )

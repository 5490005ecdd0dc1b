"""Finding the times and the readings in a table."""

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from gaussframe.bayes.residuals import TIME_NAMES
from gaussframe.distributions import frames
from gaussframe.errors import InvalidValueError, UnknownNameError, listing
from gaussframe.models.base import read_column
from gaussframe.variables import Array

# How alike a column's name must be to an output's, as difflib sees it, to be a slip of the pen.
MISSPELT = 0.8
# Names that suggest a time, though not in which unit.
TIME_LIKE = re.compile(r"(time(stamp)?|days?|hours?|hrs?|minutes?|seconds?)(?![a-z])", re.I)


def split_table(table: Any, clock: str, outputs: Collection[str], own: Any) -> tuple[Any, dict]:
    """A table's times, or ``own`` if it has no time column, and its readings by output."""
    if _time_column([str(getattr(getattr(table, "index", None), "name", ""))], clock, outputs):
        table = table.reset_index(drop=table.index.name in table.columns)
    names = frames.column_names(table)
    column = _time_column(names, clock, outputs)
    readings = {name: read_column(table, name) for name in _measured(names, column, outputs)}
    if column:
        return frames.read_columns(table, [column])[:, 0], readings
    if own is not None:
        _require_same_times(table, [name for name in names if name not in outputs], own)
    return own, readings


def split_mapping(
    data: Mapping[str, Any], clock: str, outputs: Collection[str], own: Any
) -> tuple[Any, dict]:
    """The same for a dict. With a time column it is a table, and may hold other columns."""
    if column := _time_column(data, clock, outputs):
        return data[column], {name: data[name] for name in _measured(data, column, outputs)}
    return own, dict(data)


def _measured(names: Collection[str], time: str | None, outputs: Collection[str]) -> list[str]:
    """The outputs that have a column. One that seems to be there under another name is refused."""
    spare = {name.casefold().strip(): name for name in names if name not in (*outputs, time)}
    for output in outputs:
        close = difflib.get_close_matches(output.casefold(), spare, 1, MISSPELT)
        if output not in names and close:
            raise UnknownNameError(
                f"the table has no column {output!r}; rename {spare[close[0]]!r} if that is it, "
                "and drop it if not"
            )
    if not (found := [output for output in outputs if output in names]):
        raise UnknownNameError(
            f"the table has a column for none of the outputs that have noise ({listing(outputs)}); "
            f"its columns are {listing(names)}"
        )
    return found


def _time_column(names: Collection[str], clock: str, outputs: Collection[str]) -> str | None:
    if clock in names:
        return clock
    # T is a temperature.
    found = [
        name
        for name in names
        if name not in outputs and name != "T" and name.casefold().strip() in TIME_NAMES
    ]
    if len(found) > 1:
        raise InvalidValueError(
            f"the columns {listing(found)} could each be the time; choose with times={found[0]!r}"
        )
    return next(iter(found), None)


def _require_same_times(table: Any, others: Collection[str], times: Array) -> None:
    """Refuse to pair rows with the model's times when a column suggests that they have others."""
    columns = frames.Columns(table)
    for name in others:
        cells = columns.cells(name)
        if cells.dtype.kind not in "fiu" or cells.shape != times.shape:
            continue
        timely = TIME_LIKE.match(name) or np.array_equal(np.sort(cells), np.sort(times))
        if timely and not np.allclose(cells * times.max(), times * cells.max(), atol=0):
            raise InvalidValueError(
                f"the column {name!r} seems to hold other times than the model's, or another "
                "order; rename it 'time', so that each row keeps its own, or drop it"
            )

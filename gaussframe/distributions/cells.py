"""Cells that are not plain floats: which are numbers, and how to read the others as numbers."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.variables import as_array

# A number as people type it: "36,5", "<0.1", "1 200", "(3.5)", "$4", "45%", "7.2 g/L".
_TYPED_NUMBER = re.compile(
    r"[\s<>≤≥=~≈'($€£+\-−–]*(\d{1,3}([ .,'’\xa0\u202f]\d{3})+|\d*)([.,]\d+|(?<=\d)\.?)"
    r"([eE][-+]?\d+)?([-*)%]|\s+[^\d\s]{1,8}|\s*[°µ€]\S*|[a-zA-Z]+/\S+)?\s*"
)


def is_empty(cell: Any) -> bool:
    """Whether a cell is None, NaN, or pandas' NA or NaT."""
    if cell is None or type(cell).__name__ == "NAType":
        return True
    return not isinstance(cell, np.ndarray) and bool(cell != cell)


def is_number(cell: Any) -> bool:
    """Whether a cell is a real number or empty."""
    if isinstance(cell, str):
        return False
    try:
        return isinstance(cell, float | int) or not as_array(cell, "", missing=True).ndim
    except (WrongTypeError, InvalidValueError):
        return type(cell).__name__ == "NaTType"


def are_labels(cells: Iterable[Any]) -> bool:
    """Whether a column holds words, dates or the like, and not numbers typed as text."""
    given = [cell for cell in cells if not is_empty(cell)]
    others = Counter(str(cell) for cell in given if not is_number(cell))
    words = [count for text, count in others.items() if not _TYPED_NUMBER.fullmatch(text)]
    # Stand-ins for a number, such as "n.d.", may be many but are of few kinds.
    return len(given) - sum(words) < len(words)


def parses(cell: Any) -> bool:
    """Whether a cell would be read from a file as a number."""
    try:
        float(cell)
    except (TypeError, ValueError):
        return False
    return str(cell).isascii()


def advice(cell: str, nameless: bool, first: bool) -> str:
    """How to read a file, whose columns may be nameless, so that a cell like this is a number."""
    if nameless and not _TYPED_NUMBER.fullmatch(cell):
        return "If the names are not in the file's first line, read it with skiprows= or header="
    if parses(cell):
        return "Convert the column, as with pd.to_numeric, or leave it out if it is a label"
    if not cell.strip():
        return "To read blanks as empty, use pd.read_csv(path, skipinitialspace=True)"
    as_empty = f"pd.read_csv(path, na_values=[{cell!r}])"
    if re.match(r"\s*[<>≤≥]", cell):
        return f"That is a limit: put a number in its place, or read it as empty with {as_empty}"
    if re.fullmatch(r"\s*-?[0-9.,'’ \xa0\u202f]*[0-9]([eE][-+]?\d+)?\s*", cell):
        return (
            "Say how the file writes numbers, as in pd.read_csv(path, decimal=',') "
            "or pd.read_csv(path, thousands=',')"
        )
    if _TYPED_NUMBER.fullmatch(cell) or re.search(r"\d[.,]\d", cell):
        return (
            "Rewrite such cells as plain numbers, like 7.2 or -0.5, then convert the column with "
            "pd.to_numeric"
        )
    if first:
        return (
            "If that row holds units or headings, pass over it with pd.read_csv(path, "
            f"skiprows=[1]). If the cell stands for no value, use {as_empty}"
        )
    return (
        f"If it stands for no value, read the file with {as_empty}; if the row is not a run, "
        "drop it; if the column is a label, leave it out"
    )

"""What assays report."""

import math
from collections.abc import Iterable
from typing import Any

import gaussframe as gf


def detection_limit(readings: Iterable[Any], limit: float) -> list[Any]:
    """Readings in which each one under ``limit`` says only that: it is ``gf.Below(limit)``.

    Text such as ``"<0.5"`` carries a limit of its own. Empty cells stay missing.

    >>> detection_limit([0.0, "<0.5", None, "3.2"], 1.0)
    [Below(1...), Below(0.5), nan, 3.2]
    """
    under = gf.Below(limit)
    cells = [_reading(cell) for cell in readings]
    return [under if isinstance(cell, float) and cell < limit else cell for cell in cells]


def _reading(cell: Any) -> Any:
    if isinstance(cell, gf.Between):
        return cell
    text = str(cell).strip()
    if text in ("", "None", "<NA>"):
        return math.nan
    try:
        return gf.Below(float(text[1:])) if text.startswith("<") else float(text)
    except ValueError:
        raise gf.InvalidValueError(
            f"the reading {text!r} is not a number, a limit such as '<0.5', or empty"
        ) from None

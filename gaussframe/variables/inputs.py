"""The one place where what users pass in is checked and converted."""

import math
import numbers
import os
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np

from gaussframe.errors import InvalidValueError, TooLargeError, WrongTypeError, listing
from gaussframe.variables.frozen import Array, read_only

Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"


def as_array(value: Any, what: str, *, missing: bool = False, infinite: bool = False) -> Array:
    """Copy numbers into a read-only float array. ``what`` names them in errors.

    With ``missing``, None, NaN, pandas' NA and masked elements all become NaN.
    """
    if type(value) is float and math.isfinite(value):
        return read_only(np.array(value))
    if isinstance(value, np.ndarray) and hasattr(value, "mask"):
        value = value.tolist()  # masked elements become None
    try:
        array = np.array(value, order="C")
    except ValueError:
        raise InvalidValueError(f"{what} is ragged: its rows must have one length") from None
    if array.dtype.kind not in "fiub":
        cells = np.array(value, dtype=object) if array.dtype.kind in "US" else array
        array = np.reshape([_as_number(cell, what) for cell in cells.flat], array.shape)
    array = array.astype(np.float64, copy=False)
    if np.count_nonzero(np.isfinite(array)) < array.size:
        if not infinite and np.isinf(array).any():
            raise InvalidValueError(f"{what} holds an infinite value; it must be finite")
        if not missing and np.isnan(array).any():
            raise InvalidValueError(f"{what} holds NaN or None; it needs a number in every place")
    return read_only(array)


def _as_number(cell: Any, what: str) -> float:
    if cell is None or type(cell).__name__ == "NAType":
        return np.nan
    if isinstance(cell, str | bytes):
        raise WrongTypeError(f"{what} holds the text {str(cell)!r}; it must be numbers")
    if isinstance(cell, np.timedelta64) or not isinstance(cell, numbers.Real | Decimal | np.bool_):
        raise WrongTypeError(f"{what} must be real numbers, not {type(cell).__name__}")
    return float(cell)


def as_names(names: Any) -> list[str]:
    """One name, or several, as a list. ``Layout.locate`` judges each."""
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def as_mapping(value: Any, what: str, example: str = "{'name': 1.0}") -> Mapping[str, Any]:
    """A mapping of names to values, from a mapping or a labelled pandas Series."""
    if not isinstance(value, dict | Mapping):
        if not (hasattr(value, "index") and getattr(value, "ndim", None) == 1):
            raise WrongTypeError(
                f"{what} must map names to values, as in {example}; got {type(value).__name__}"
            )
        if repeated := [name for name, count in Counter(value.index).items() if count > 1]:
            raise InvalidValueError(f"{what} has duplicate names: {listing(repeated)}")
        value = dict(value.items())
    for name in value:
        if not isinstance(name, str):
            raise WrongTypeError(f"the names in {what} must be strings; got {name!r}")
    return value


def as_fraction(value: Any, what: str) -> float:
    """A number strictly between 0 and 1."""
    fraction = as_array(value, what)
    if fraction.ndim or not 0 < fraction < 1:
        raise InvalidValueError(
            f"{what} must be one number between 0 and 1, such as 0.95; got {value!r}"
        )
    return float(fraction)


def as_central(level: Any) -> tuple[float, float]:
    """The fractions below the two ends of a central interval."""
    tail = (1 - as_fraction(level, "the interval's level")) / 2
    return tail, 1 - tail


def as_count(value: Any, what: str, least: int = 1) -> int:
    """A whole number, ``least`` or more; 1e5 counts as one."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise WrongTypeError(f"{what} must be a whole number; got {value!r}")
    if not float(value).is_integer() or value < least:
        raise InvalidValueError(f"{what} must be a whole number, {least} or more; got {value!r}")
    return int(float(value))


def as_generator(rng: Seed) -> "np.random.Generator":
    """The generator for a seed. A Generator passes through; None draws a fresh seed."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise WrongTypeError(
            f"rng must be a non-negative integer seed or a numpy Generator; got {rng!r}"
        ) from None


def require_memory(count: float, what: str) -> None:
    """Refuse, before allocating, a job whose ``count`` floats exceed the machine's memory."""
    if 8 * count > _MEMORY:
        raise TooLargeError(
            f"{what} needs about {8 * count / 2**30:,.0f} GiB, and this machine has "
            f"{_MEMORY / 2**30:,.0f} GiB of memory; work with fewer variables, rows or draws"
        )


# Windows has no sysconf; there the limit only stops what no workstation could hold.
_MEMORY = (
    2**39 if sys.platform == "win32" else os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
)

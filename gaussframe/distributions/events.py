"""Ranges that a value may lie in: events for ``probability``, and censored readings."""

from typing import Any

import attrs
import numpy as np

from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.variables import Array, Frozen, Layout, as_array, as_mapping


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class Between(Frozen):
    """A value from ``low`` to ``high``. Bounds may be arrays, for an array variable."""

    low: Array
    high: Array

    def __init__(self, low: Any, high: Any) -> None:
        low, high = (as_array(bound, "a bound", infinite=True) for bound in (low, high))
        if low.shape != high.shape and low.ndim and high.ndim:
            raise InvalidValueError(f"the bounds have shapes {low.shape} and {high.shape}")
        if (low > high).any():
            raise InvalidValueError(f"Between({low}, {high}) is empty: put the lower bound first")
        self.__dict__.update(low=low, high=high)

    def __repr__(self) -> str:
        return f"Between({self.low}, {self.high})"


class Above(Between):
    """A value above ``low``."""

    def __init__(self, low: Any) -> None:
        super().__init__(low, np.inf)

    def __repr__(self) -> str:
        return f"Above({self.low})"


class Below(Between):
    """A value below ``high``, such as a reading under a detection limit."""

    def __init__(self, high: Any) -> None:
        super().__init__(-np.inf, high)

    def __repr__(self) -> str:
        return f"Below({self.high})"


def box(layout: Layout, events: Any) -> tuple[Array, Array]:
    """The flat lower and upper bounds that a mapping of names to events describes."""
    low, high = np.full(layout.size, -np.inf), np.full(layout.size, np.inf)
    for name, event in as_mapping(events, "the events", "{'name': gf.Above(4)}").items():
        at, shape = layout.locate(name)
        if not isinstance(event, Between):
            raise WrongTypeError(
                f"the event for {name!r} must be gf.Above(x), gf.Below(x) or gf.Between(a, b); "
                f"got {event!r}"
            )
        if {event.low.shape, event.high.shape} - {shape, ()}:
            raise InvalidValueError(
                f"the bounds for {name!r} must be numbers, or arrays of its shape {shape}"
            )
        low[at] = np.maximum(low[at], event.low.ravel())
        high[at] = np.minimum(high[at], event.high.ravel())
    return low, high

"""Checking what an ODE model is built from."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.models.ode.system import Rule
from gaussframe.variables import Array, as_array

# LSODA cannot work much closer to the precision of floats, nor be trusted much further from it.
TOLERANCES = 1e-13, 1e-3

Event = tuple[Array | str, Rule]
"""The times of an event, or the input that gives them, and what it does to the states."""


def as_number(value: Any, what: str) -> float:
    number = as_array(value, what)
    if number.ndim:
        raise InvalidValueError(f"{what} must be one number; it has shape {number.shape}")
    return float(number)


def as_tolerance(value: Any) -> float:
    low, high = TOLERANCES
    if not low <= (rtol := as_number(value, "rtol")) <= high:
        raise InvalidValueError(f"rtol must be from {low:g} to {high:g}; got {rtol:g}")
    return rtol


def as_times(value: Any, what: str, t0: float) -> Array:
    times = np.atleast_1d(as_array(value, what))
    if times.ndim > 1:
        raise InvalidValueError(f"{what} must be a vector; it has shape {times.shape}")
    if (times < t0).any():
        raise InvalidValueError(
            f"{what} holds {times.min():g}, before the start at t0={t0:g}; set t0 to the time of "
            "the initial values"
        )
    return times


def as_events(
    events: Any, states: Mapping[str, Any], t0: float, vectorized: bool
) -> tuple[Event, ...]:
    """Events from pairs of a time and a function, or from a mapping of one to the other."""
    pairs = events.items() if isinstance(events, Mapping) else () if events is None else events
    found = []
    for pair in pairs if isinstance(pairs, Iterable) else [pairs]:
        if not (isinstance(pair, tuple | list) and len(pair) == 2 and callable(pair[1])):
            raise WrongTypeError(
                f"events must be pairs of a time and a function, as in [(2.0, feed)]; got {pair!r}"
            )
        when = pair[0] if isinstance(pair[0], str) else as_times(pair[0], "an event's time", t0)
        found.append((when, Rule.of(pair[1], states, vectorized)))
    return tuple(found)


def as_start(value: Any, state: str) -> Array:
    """A state's initial value."""
    start = as_array(value, f"the initial value of {state!r}")
    if not start.size:
        raise InvalidValueError(f"the initial value of {state!r} is empty")
    return start

"""What stands to the right of ``gaussian |``: exact values, noisy readings and gaps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from gaussframe.distributions.events import Between
from gaussframe.errors import ContradictionError, InvalidValueError, WrongTypeError, listing
from gaussframe.linalg.conditioning import Contradiction
from gaussframe.variables import Array, Frozen, Indices, Layout, Shape, as_array


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class Measured(Frozen):
    """A reading with independent Gaussian error. The variable stays, narrowed.

    >>> g = gf.Gaussian({"VCD": 15.0}, std={"VCD": 4.0})
    >>> (g | {"VCD": gf.Measured(20, std=3.0)}).std
    {'VCD': 2.4}
    """

    value: Array
    std: Array

    def __init__(self, value: Any, std: Any) -> None:
        value = as_array(value, "a Measured value", missing=True)
        std = as_array(std, "the std of a Measured value", missing=True)
        if std.shape not in (value.shape, ()):
            raise InvalidValueError(
                f"a Measured value of shape {value.shape} has a std of shape {std.shape}; "
                "give one std, or one an element"
            )
        if (std < 0).any():
            raise InvalidValueError(f"the std of a Measured value is negative: {std}")
        if (np.isnan(std) & ~np.isnan(value)).any():
            raise InvalidValueError("the std of a Measured value is NaN or None; give a number")
        self.__dict__.update(value=value, std=std)

    def __repr__(self) -> str:
        return f"Measured({self.value}, std={self.std})"


class Observations(NamedTuple):
    """Flat readings in the layout's order. ``leaves`` marks those given as plain values."""

    indices: Indices
    values: Array
    stds: Array
    leaves: "np.ndarray"


def read_observations(layout: Layout, observations: Mapping[str, Any]) -> Observations:
    """Check a user's mapping of variables or elements to values, and drop what is missing."""
    values, noise = np.full(layout.size, np.nan), np.full(layout.size, np.nan)
    for name, given in observations.items():
        at, shape = layout.locate(name)
        plain = isinstance(given, float) and not shape and not math.isinf(given)
        if plain and math.isnan(values[at.start]):
            values[at.start] = given
            continue
        measured = isinstance(given, Measured)
        flat = _flat(given.value if measured else _exact(given, name), name, shape)
        seen = ~np.isnan(flat)
        if np.count_nonzero(twice := seen & ~np.isnan(values[at])):
            raise InvalidValueError(
                f"{layout.labels[at.start + twice.argmax()]!r} is observed twice, alone and with "
                "its array; give it once"
            )
        np.copyto(values[at], flat, where=seen)
        if measured:
            np.copyto(noise[at], given.std.ravel(), where=seen)

    indices = np.flatnonzero(~np.isnan(values))
    stds = noise[indices]
    leaves = np.isnan(stds)
    stds[leaves] = 0.0
    return Observations(indices, values[indices], stds, leaves)


def _exact(given: Any, name: str) -> Array:
    cells = given if isinstance(given, list | tuple) else [given]
    if any(isinstance(cell, Between) for cell in cells):
        raise WrongTypeError(
            f"{name!r} is given as a range, and a Gaussian cut to a range is not Gaussian. Use a "
            f"censored likelihood: prior * (model | {{{name!r}: {given!r}}}); or ask for the "
            "range's probability with .probability(...)"
        )
    if any(isinstance(cell, Measured) for cell in cells):
        raise WrongTypeError(f"give the readings of {name!r} as one gf.Measured(values, std=stds)")
    return as_array(given, f"the value of {name!r}", missing=True)


def _flat(array: Array, name: str, shape: Shape) -> Array:
    if array.shape != shape and (array.ndim or not np.isnan(array)):
        raise InvalidValueError(
            f"the value of {name!r} has shape {array.shape}; the variable has shape {shape}. "
            + ("Put NaN where an element was not observed" if shape else "Give one number")
        )
    return array.ravel()


def contradiction(error: Contradiction, labels: Sequence[str]) -> ContradictionError:
    """The error that users see, given a label for each exact observation."""
    causes = listing(labels[cause] for cause in error.causes)
    given = f"given {causes}, " if error.causes.size else ""
    implied = "another value" if np.isnan(error.implied) else f"{error.implied:.15g}"
    return ContradictionError(
        f"{labels[error.index]!r} = {error.value:.15g} contradicts an exact constraint: {given}it "
        f"can only be {implied}. Leave it out, or allow for the error of the readings with "
        "gf.Measured(value, std=...) or a model's noise"
    )

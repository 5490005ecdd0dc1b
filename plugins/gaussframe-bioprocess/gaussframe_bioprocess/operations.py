"""What is done to a vessel during a run: boluses, continuous feeds and samples."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import gaussframe as gf


class Sample:
    """Broth that is taken out. ``time`` and ``volume`` are numbers, or columns of them.

    An empty cell or a zero among the volumes means that nothing was taken then.
    """

    def __init__(self, time: ArrayLike, volume: ArrayLike) -> None:
        self.doses = _doses(time, volume, "sample")


class Bolus:
    """Feed that goes in all at once. ``time`` and ``volume`` are as for :class:`Sample`.

    ``contents`` gives the feed's concentration of each species that it holds.
    """

    def __init__(
        self, time: ArrayLike, volume: ArrayLike, contents: Mapping[str, float] | None = None
    ) -> None:
        self.doses, self.contents = _doses(time, volume, "bolus"), _contents(contents)


class Feed:
    """Feed that flows in from ``start`` to ``stop``.

    ``rate`` is a volume per unit of time, or a function of the time that returns one.
    ``contents`` is as for :class:`Bolus`.
    """

    def __init__(
        self,
        rate: float | Callable[[float], float],
        contents: Mapping[str, float] | None = None,
        start: float = -math.inf,
        stop: float = math.inf,
    ) -> None:
        if not start < stop:
            raise gf.InvalidValueError(f"a feed must start before it stops; got {start} to {stop}")
        self.rate = rate if callable(rate) else _amount(rate, "a feed's rate")
        self.contents, self.start, self.stop = _contents(contents), start, stop

    def flow(self, t: Any) -> Any:
        """The volume per unit of time that flows in at ``t``."""
        inside = np.minimum(np.maximum(t, self.start), self.stop)
        rate = self.rate(inside) if callable(self.rate) else self.rate
        return rate * (self.start <= t) * (t < self.stop)


def _doses(time: ArrayLike, volume: ArrayLike, kind: str) -> list[tuple[float, float]]:
    try:
        columns = np.broadcast_arrays(np.ravel(time).astype(float), np.ravel(volume).astype(float))
    except (TypeError, ValueError):
        raise gf.InvalidValueError(
            f"a {kind} takes a time and a volume: numbers, or columns of one length"
        ) from None
    return [
        (float(when), _amount(amount, f"the volume of the {kind} at time {when:g}"))
        for when, amount in zip(*columns, strict=True)
        if amount != 0 and not np.isnan(amount)
    ]


def _contents(contents: Mapping[str, float] | None) -> dict[str, float]:
    if not isinstance(contents, Mapping | None):
        raise gf.WrongTypeError(
            f"a feed's contents go by species, as in {{'glucose': 400}}; got {contents!r}"
        )
    return {name: _amount(c, f"{name!r} in a feed") for name, c in (contents or {}).items()}


def _amount(value: Any, what: str) -> float:
    if not (isinstance(value, int | float | np.number) and 0 <= value < math.inf):
        raise gf.InvalidValueError(f"{what} must be a number, zero or more; got {value}")
    return float(value)

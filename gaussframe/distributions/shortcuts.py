"""Remembered gains, so that new values of the same variables cost one small product."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from gaussframe.linalg.chains import Updated
from gaussframe.linalg.extended import Extended
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.spread import Spread, scattered
from gaussframe.variables import Array, Indices, Layout

# The most variables for which a gain is formed and kept, and the floats that may be kept in all.
LARGEST, BUDGET = 512, 2**22

# Values that need no checking: of these types, and too small for a product to overflow.
PLAIN_TYPES, PLAIN_SIZE = frozenset({float, int, np.float64, np.int64}), 1e100

Reader = Callable[[Mapping[str, Any]], Sequence[Any]]


class Shortcut(NamedTuple):
    """Conditioning on ``observed``, for any normal with the spread ``prior``.

    Elements of an array observed in part stay: ``fixed`` holds their places among the variables
    ``kept``, and among those observed. Readings of a model's outputs start a chain of updates.
    """

    prior: Spread
    observed: Indices
    kept: Indices
    fixed: tuple[Indices, Indices] | None
    gain: Array
    layout: Layout
    spread: Spread
    slack: Array
    starts_chain: bool

    @classmethod
    def of(cls, layout: Layout, normal: Normal, observed: Indices) -> "Shortcut | None":
        """The shortcut, if any values can go straight through one gain."""
        remaining, kept = without(layout, observed)
        stays = scattered(np.ones(len(observed)), observed, layout.size)[kept] > 0
        plan = normal.shortcut(observed, kept[~stays])
        if plan is None:
            return None
        gain, spread, fixed = plan.gain[:, plan.pivots.argsort()], plan.spread, None
        if np.count_nonzero(stays):
            free = np.flatnonzero(~stays)
            gain, spread = scattered(gain, free, len(kept)), spread.padded(free, len(kept))
            fixed = np.flatnonzero(stays), observed.searchsorted(kept[stays])
        slack, joint = normal.slack[kept], isinstance(normal, Extended)
        return cls(normal.spread, observed, kept, fixed, gain, remaining, spread, slack, joint)

    def apply(self, mean: Array, values: Array) -> tuple[Layout, Normal]:
        _, observed, kept, fixed, gain, layout, spread, slack, starts_chain = self
        mean = mean[kept] + gain.dot(values - mean[observed])
        if fixed:
            mean[fixed[0]] = values[fixed[1]]
        normal = Normal(mean, spread, slack)
        return layout, normal.following(Updated(normal)) if starts_chain else normal


class Shortcuts:
    """Shared by a Gaussian and those conditioned from it, and emptied when over budget.

    Keys hold the ``id`` of a spread, which is safe because the shortcut keeps that spread alive.
    """

    def __init__(self) -> None:
        self._by_place: dict[Hashable, Shortcut] = {}
        self._by_name: dict[Hashable, tuple[Reader, Shortcut]] = {}
        self._held = 0

    def recall(self, normal: Normal, observations: Any) -> tuple[Layout, Normal] | None:
        """The answer, if these are plain numbers for names that were observed together before."""
        if type(observations) is not dict or not self._by_name:
            return None
        known = self._by_name.get((id(normal.spread), *observations))
        if known is None:
            return None
        read, shortcut = known
        values = read(observations)
        if PLAIN_TYPES.issuperset(map(type, values)) and math.hypot(*values) < PLAIN_SIZE:
            return shortcut.apply(normal.mean, np.array(values, float))
        return None

    def find(
        self, layout: Layout, normal: Normal, observed: Indices, given: Mapping[str, Any]
    ) -> Shortcut | None:
        """The shortcut for exact values of these variables, made now if need be; None if unfit."""
        if layout.size > LARGEST or (isinstance(normal, Extended) and not normal.reusable):
            return None
        key = id(normal.spread), observed.tobytes()
        shortcut = self._by_place.get(key)
        if shortcut is None:
            shortcut = Shortcut.of(layout, normal, observed)
            if shortcut is None:
                return None
            self._make_room(3 * layout.size**2)
            self._by_place[key] = shortcut
        if read := _reader(layout, given, len(observed)):
            self._make_room(len(given))
            self._by_name[(key[0], *given)] = read, shortcut
        return shortcut

    def _make_room(self, floats: int, overhead: int = 256) -> None:
        self._held += floats + overhead
        if self._held > BUDGET:
            self._by_place, self._by_name, self._held = {}, {}, floats + overhead


def _reader(layout: Layout, given: Mapping[str, Any], count: int) -> Reader | None:
    """A function that lists the values of a mapping like this one, in the layout's order."""
    absent = [name for name, value in given.items() if value is None]
    places = [(*layout.locate(name), name) for name, value in given.items() if value is not None]
    if sum(at.stop - at.start for at, _, _ in places) != count:
        return None
    shapes = {name: shape for _, shape, name in sorted(places)}
    if absent or len(shapes) == 1 or any(shapes.values()):
        return partial(_read, shapes, absent)
    return itemgetter(*shapes)


def _read(shapes: Mapping[str, Any], absent: list[str], given: Mapping[str, Any]) -> list[Any]:
    """The values, with None among them if the mapping is not of the remembered form."""
    values: list[Any] = []
    for name, shape in shapes.items():
        value = given[name]
        if not shape:
            values.append(value)
        elif type(value) is np.ndarray and value.shape == shape and value.dtype.kind in "fi":
            values += value.ravel().tolist()
        else:
            values += value if type(value) is list and (len(value),) == shape else [None]
    for name in absent:
        if given[name] is not None:
            values.append(None)
    return values


def without(layout: Layout, observed: Indices) -> tuple[Layout, Indices]:
    """The layout and positions of the variables that are not observed whole."""
    unseen = np.ones(layout.size, bool)
    unseen[observed] = False
    flags = unseen.tobytes()  # which are searched several times as fast as an array's slices
    names = [name for name, (at, _) in layout.places.items() if 1 in flags[at]]
    if len(names) == len(layout.names):
        return layout, np.arange(layout.size)
    return layout.select(names), layout.indices(names)

"""Remembered gains, so that new values of the same variables cost one small product."""

import math
from collections.abc import Hashable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from gaussframe.linalg.normal import Normal
from gaussframe.linalg.spread import Spread
from gaussframe.variables import Array, Indices, Layout

# The most variables for which a gain is formed and kept, and the floats that may be kept in all.
LARGEST, BUDGET = 512, 2**22

# Values that need no checking: of these types, and too small for a product to overflow.
PLAIN_TYPES, PLAIN_SIZE = frozenset({float, int, np.float64, np.int64}), 1e100


class Shortcut(NamedTuple):
    """Conditioning on ``observed``, for any normal with the spread ``prior``."""

    prior: Spread
    observed: Indices
    rest: Indices
    gain: Array
    layout: Layout
    spread: Spread
    slack: Array

    def apply(self, mean: Array, values: Any) -> tuple[Layout, Normal]:
        _, observed, rest, gain, layout, spread, slack = self
        return layout, Normal(mean[rest] + gain.dot(values - mean[observed]), spread, slack)


class Shortcuts:
    """Shared by a Gaussian and those conditioned from it, and emptied when over budget.

    Keys hold the ``id`` of a spread, which is safe because the shortcut keeps that spread alive.
    """

    def __init__(self) -> None:
        self._by_place: dict[Hashable, Shortcut] = {}
        self._by_name: dict[Hashable, tuple[Any, Shortcut]] = {}
        self._held = 0

    def recall(self, normal: Normal, observations: Any) -> tuple[Layout, Normal] | None:
        """The answer, if these are plain numbers for scalars that were observed together before."""
        if type(observations) is not dict:
            return None
        known = self._by_name.get((id(normal.spread), *observations))
        if known is None:
            return None
        read, shortcut = known
        values = read(observations) if len(observations) > 1 else (read(observations),)
        if PLAIN_TYPES.issuperset(map(type, values)) and math.hypot(*values) < PLAIN_SIZE:
            return shortcut.apply(normal.mean, np.array(values, float))
        return None

    def find(
        self, layout: Layout, normal: Normal, observed: Indices, names: Mapping[str, Any]
    ) -> Shortcut | None:
        """The shortcut for exact values of whole variables, made now if need be; None if unfit."""
        key = id(normal.spread), observed.tobytes()
        shortcut = self._by_place.get(key)
        if shortcut is None and layout.size <= LARGEST:
            remaining, rest = without(layout, observed)
            plan = len(rest) + len(observed) == layout.size and normal.shortcut(observed, rest)
            if not plan or plan.redundant.size:
                return None
            gain, slack = plan.gain[:, np.argsort(plan.pivots)], normal.slack[rest]
            shortcut = Shortcut(normal.spread, observed, rest, gain, remaining, plan.spread, slack)
            self._make_room(3 * layout.size**2)
            self._by_place[key] = shortcut
        if shortcut and len(names) == len(observed):
            labels = [layout.labels[index] for index in observed.tolist()]
            if names.keys() == set(labels):
                self._make_room(len(names))
                self._by_name[(key[0], *names)] = itemgetter(*labels), shortcut
        return shortcut

    def _make_room(self, floats: int, overhead: int = 256) -> None:
        self._held += floats + overhead
        if self._held > BUDGET:
            self._by_place, self._by_name, self._held = {}, {}, floats + overhead


def without(layout: Layout, observed: Indices) -> tuple[Layout, Indices]:
    """The layout and positions of the variables that are not observed whole."""
    gone = set(observed.tolist())
    spans = {name: range(at.start, at.stop) for name, (at, _) in layout.places.items()}
    names = [name for name, span in spans.items() if not gone.issuperset(span)]
    return layout.select(names), np.array([i for name in names for i in spans[name]], np.intp)

"""A linear-Gaussian system with its readings."""

from typing import NamedTuple

import numpy as np

from gaussframe.variables import Array


class Map(NamedTuple):
    """``weights @ x + offset + noise @ e``, for a standard normal vector e.

    ``noise`` is square, with a column of zeros for each exact relation. In a series, every array
    has two more axes in front: the points (sets of parameters) and the rows. Either has length 1
    where nothing varies along it.
    """

    weights: Array
    offset: Array
    noise: Array

    @classmethod
    def still(cls, size: int) -> "Map":
        """The transition that changes nothing."""
        return cls(np.eye(size)[None, None], np.zeros((1, 1, size)), np.zeros((1, 1, size, size)))

    def at(self, row: int) -> "Map":
        """One row's matrices, at the first point."""
        return Map(*(part[0, row if part.shape[1] > 1 else 0] for part in self))

    def between(self, start: int, stop: int) -> "Map":
        return Map(*(part[:, start:stop] if part.shape[1] > 1 else part for part in self))

    def points(self, which: "np.ndarray | slice") -> "Map":
        return Map(*(part[which] if len(part) > 1 else part for part in self))


class Series(NamedTuple):
    """Each row's state is its ``transition`` of the state before, and is read by ``observation``.

    ``readings`` has a line for each row, with NaN in the empty cells.
    """

    transition: Map
    observation: Map
    readings: Array

    @classmethod
    def unread(cls, transition: Map, rows: int) -> "Series":
        """Rows with nothing but an empty cell."""
        weights = np.zeros((1, 1, 1, transition.weights.shape[-1]))
        observation = Map(weights, np.zeros((1, 1, 1)), np.ones((1, 1, 1, 1)))
        return cls(transition, observation, np.full((rows, 1), np.nan))

    @classmethod
    def stack(cls, points: list["Series"]) -> "Series":
        """From the series at each point."""
        transition, observation = (
            Map(*(np.concatenate(np.broadcast_arrays(*parts)) for parts in zip(*maps, strict=True)))
            for maps in (
                [each.transition for each in points],
                [each.observation for each in points],
            )
        )
        return cls(transition, observation, points[0].readings)

    @property
    def rows(self) -> int:
        return len(self.readings)

    @property
    def states(self) -> int:
        return self.transition.weights.shape[-1]

    def between(self, start: int, stop: int) -> "Series":
        transition, observation, readings = self
        return Series(
            transition.between(start, stop), observation.between(start, stop), readings[start:stop]
        )

    def points(self, which: "np.ndarray | slice") -> "Series":
        return Series(self.transition.points(which), self.observation.points(which), self.readings)


class Contradicted(Exception):
    """An exact reading that the earlier ones rule out. The layer above puts names to it."""

    def __init__(self, row: int, reading: int, value: float, implied: float) -> None:
        self.row, self.reading, self.value, self.implied = row, reading, value, implied


class Overflowed(Exception):
    """A state whose mean or variance has outgrown floating point."""

    def __init__(self, row: int, state: int) -> None:
        self.row, self.state = row, state

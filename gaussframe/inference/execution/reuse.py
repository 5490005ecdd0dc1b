"""Sparing a model the points that it has just seen."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from gaussframe.variables import Array


def row_hashes(rows: Array) -> NDArray[np.uint64]:
    """A 64-bit digest of each row, alike for equal rows."""
    bits = np.ascontiguousarray(rows).view(np.uint64)
    mixed = bits ^ (bits >> np.uint64(31))
    odd = np.full(rows.shape[1], 0x9E3779B97F4A7C15, dtype=np.uint64).cumprod()
    return mixed @ odd


class Reuse:
    """One model's last batch. Points that differ only in variables that it ignores repeat a row."""

    def __init__(self, columns: int, width: int) -> None:
        self._rows, self._outputs = np.empty((0, columns)), np.empty((0, width))

    def plan(self, rows: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The rows that are new, and a function from their outputs to those of all the rows."""
        known = len(self._rows)
        both = np.concatenate([self._rows, rows])
        first = _first_occurrences(both)
        if first is None:
            return rows, lambda outputs: self._keep(rows, outputs)
        new = np.flatnonzero(first[known:] == np.arange(known, len(both)))
        place = np.arange(len(both))
        place[known + new] = known + np.arange(len(new))

        def complete(outputs: Array) -> Array:
            return self._keep(rows, np.concatenate([self._outputs, outputs])[place[first[known:]]])

        return rows[new], complete

    @property
    def memory(self) -> tuple[Array, Array]:
        """The last batch's rows and outputs."""
        return self._rows, self._outputs

    def restore(self, memory: tuple[Array, Array] | None) -> None:
        """Take up a :attr:`memory`, or forget the last batch."""
        self._keep(*(memory or (self._rows[:0], self._outputs[:0])))

    def _keep(self, rows: Array, outputs: Array) -> Array:
        self._rows, self._outputs = rows, outputs
        return outputs


def _first_occurrences(rows: Array) -> NDArray[np.intp] | None:
    """For each row, the position of the first that equals it; None if all differ."""
    hashes = row_hashes(rows)
    ranked = np.sort(hashes)
    if not (ranked[1:] == ranked[:-1]).any():
        return None
    _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    first = firsts[kinds]
    # A digest shared by chance must not share an output.
    return np.where((rows[first] == rows).all(axis=1), first, np.arange(len(rows)))

"""A normal and linear functions of it, whose joint factor is formed only if it is read."""

from functools import cached_property
from typing import Any

import numpy as np

from gaussframe.linalg.normal import FEW, Normal
from gaussframe.linalg.rounding import no_overflow, product, refuse_overflow
from gaussframe.variables import Array, Indices


class Extended(Normal):
    """The variables x of ``origin``, followed by the outputs ``weights @ x + noise``.

    Readings of the outputs can update the origin, which is cheaper and more accurate than
    conditioning the joint normal.
    """

    origin: Normal
    weights: Array
    noise: Normal

    mean: Any = property(lambda self: self.formed.mean)
    spread: Any = property(lambda self: self.formed.spread)
    slack: Any = property(lambda self: self.formed.slack)
    past = None

    def __init__(self, origin: Normal, weights: Array, noise: Normal) -> None:
        self.__dict__.update(origin=origin, weights=weights, noise=noise)

    @cached_property
    def formed(self) -> Normal:
        used = np.flatnonzero(self.weights.any(axis=0))
        weights = self.weights if len(used) == self.origin.size else self.weights[:, used]
        with no_overflow():
            joint = self.origin.extend(weights, used, self.noise)
        if not np.isfinite(joint.spread.stds).all():
            refuse_overflow()
        return joint

    @property
    def size(self) -> int:
        return self.origin.size + len(self.weights)

    @property
    def reusable(self) -> bool:
        """Whether a gain is worth forming. A link in a chain of updates is conditioned once."""
        return self.size <= FEW and not self.origin.past

    def equations(self, indices: Indices) -> tuple[Array, Array, Array]:
        """The weights on the origin, offsets and noise stds of these variables, in rising order."""
        size, noise = self.origin.size, self.noise
        if len(indices) == len(self.weights) > 0 and indices[0] == size:
            return self.weights, noise.mean, noise.spread.stds
        inputs, outputs = indices[indices < size], indices[indices >= size] - size
        units, zeros = np.zeros((len(inputs), size)), np.zeros(len(inputs))
        units[np.arange(len(inputs)), inputs] = 1.0
        weights = self.weights[outputs]
        if inputs.size:
            weights = np.vstack([units, weights])
        offsets, stds = noise.mean[outputs], noise.spread.stds[outputs]
        return weights, np.append(zeros, offsets), np.append(zeros, stds)

    def compose(self, outer: Array) -> tuple[Array, Array] | None:
        """``outer @ variables`` as weights on the origin and offsets; None if noise is involved."""
        read = np.flatnonzero(outer.any(axis=0))
        weights, offsets, stds = self.equations(read)
        if stds.any():
            return None
        with no_overflow():
            return product(outer[:, read], weights), outer[:, read] @ offsets

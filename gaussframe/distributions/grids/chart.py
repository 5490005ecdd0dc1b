"""The map from a grid's coordinates to the user's variables, as plain data."""

import attrs
import numpy as np

from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.prior import Prior
from gaussframe.variables import Array, Frozen, Indices

# A curve is tabulated at this many even knots, and at up to as many that follow the nodes.
KNOTS = 2048


@attrs.frozen(slots=False, eq=False)
class Chart(Frozen):
    """Each element is an increasing function of its score, ``offsets + loadings @ coordinates``.

    A Gaussian element is its own score. For the ``curved`` ones, the function is tabulated:
    a row of ``values`` at a row of ``knots``.
    """

    offsets: Array
    loadings: Array
    curved: Indices
    knots: Array
    values: Array

    @classmethod
    def of(cls, prior: Prior, center: Array, shear: Array, z: Array) -> "Chart":
        """For the prior's ``z = center + shear @ coordinates``, over the range of these rows."""
        offsets, loadings = np.zeros(prior.layout.size), np.zeros((prior.layout.size, prior.dim))
        curved: list[int] = []
        sources: list[int] = []
        for block, (axes, at) in zip(prior.blocks, prior.spans, strict=True):
            if isinstance(block, Gaussian):
                offsets[at], loadings[at, axes] = block._means(), block.factor
            else:
                loadings[at, axes] = np.eye(block.dim)
                curved += range(at.start, at.stop)
                sources += range(axes.start, axes.stop)
        ranked = np.sort(z, axis=0)
        following = ranked[np.linspace(0, len(z) - 1, min(len(z), KNOTS)).astype(int)]
        knots = np.sort(np.vstack([np.linspace(ranked[0], ranked[-1], KNOTS), following]), axis=0)
        values = np.clip(prior.from_normal(knots)[:, curved], -1e300, 1e300)
        return cls(
            offsets + loadings @ center,
            loadings @ shear,
            np.array(curved, dtype=np.intp),
            knots[:, sources].T,
            values.T,
        )

    def points(self, coordinates: Array) -> Array:
        return self.from_scores(self.offsets + coordinates @ self.loadings.T)

    def from_scores(self, scores: Array) -> Array:
        points = scores.copy()
        for element, knots, values in zip(self.curved, self.knots, self.values, strict=True):
            points[..., element] = np.interp(scores[..., element], knots, values)
        return points

    def to_scores(self, point: Array) -> Array:
        """The inverse of ``from_scores``; infinite beyond the tables."""
        scores = point.copy()
        for element, knots, values in zip(self.curved, self.knots, self.values, strict=True):
            scores[element] = np.interp(point[element], values, knots, -np.inf, np.inf)
        return scores

    def along(self, axis: int, coordinates: Array) -> Array:
        """The values of the curved element that this axis alone moves."""
        alone = np.count_nonzero(self.loadings[self.curved], axis=1) == 1
        (row,) = np.flatnonzero(alone & (self.loadings[self.curved, axis] != 0))
        return np.interp(
            self.offsets[self.curved[row]] + coordinates, self.knots[row], self.values[row]
        )

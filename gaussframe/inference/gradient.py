"""The gradient of a problem's log density: from the user's derivatives, or by differences."""

from collections.abc import Sequence
from typing import Protocol

import attrs
import numpy as np

from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.prior import Prior
from gaussframe.errors import InvalidValueError
from gaussframe.inference.execution.evaluator import Evaluator
from gaussframe.inference.execution.simulator import Simulator
from gaussframe.inference.term import Term
from gaussframe.variables import Array, Indices, Layout
from gaussframe.variables.function import Batch, Function

# The default step in z: small beside most posteriors, and large beside rounding.
STEP = 1e-6
# The user's derivatives are held against central differences of each of these steps in z. A slope
# is wrong if it is this far from all of them, since no one step suits every model.
CHECK_STEPS = (1e-4, 1e-6, 1e-8, 1e-2)
CHECK_TOLERANCE = 1e-3
# The relative rounding error of a log likelihood, which its differences inherit.
ROUNDING = 1e-14


class Target(Protocol):
    """What a gradient needs of a ``Problem``."""

    prior: Prior

    def log_likelihood(self, points: Array) -> Array: ...


@attrs.frozen(eq=False)
class Derivatives:
    """A user's gradient as a costly function, with a column for each element of ``layout``."""

    function: Function
    layout: Layout

    @classmethod
    def of(cls, terms: Sequence[Term], layout: Layout) -> list[tuple[Simulator, Indices]]:
        """A simulator of each term's gradient, and its columns; none unless every term has one."""
        simulators = []
        for index, term in enumerate(terms, len(terms)):
            function = getattr(term, "derivatives", None)
            if function is None:
                return []
            own = layout.select(term.uses(layout.names))
            simulators.append(
                (Simulator(cls(function, own), own, index), layout.indices(own.names))
            )
        return simulators

    @property
    def width(self) -> int:
        return self.layout.size

    @property
    def vectorized(self) -> bool:
        return self.function.vectorized

    def simulate(self, values: Batch, count: int) -> Array:
        slopes, flat = self.function(values, count, wanted=values), np.empty((count, self.width))
        for name, (at, shape) in self.layout.places.items():
            if slopes[name].size != values[name].size:
                raise InvalidValueError(
                    f"the gradient by {name!r} has shape {slopes[name].shape[1:]} at each point, "
                    f"but the variable has shape {shape}; return one derivative for each element"
                )
            flat[:, at] = slopes[name].reshape(count, -1)
        return flat


class Gradient:
    """The log density in z, where the prior is standard normal, and its gradient."""

    def __init__(
        self, target: Target, derivatives: list[tuple[Simulator, Indices]], evaluator: Evaluator
    ) -> None:
        self._target, self._prior = target, target.prior
        self._derivatives, self._evaluator = derivatives, evaluator
        self._checked = False

    def __call__(self, z: Array, steps: Array | float) -> tuple[Array, Array]:
        values, slopes = self._chained(z) if self._derivatives else self._differenced(z, steps)
        values = values - (np.square(z).sum(axis=1) + z.shape[1] * np.log(2 * np.pi)) / 2
        # Beside a point of zero likelihood there is no slope to be had.
        return values, np.where(np.isfinite(slopes) & np.isfinite(values)[:, None], slopes - z, 0)

    def _log_likelihood(self, z: Array) -> Array:
        rows = z.reshape(-1, z.shape[-1])
        return self._target.log_likelihood(self._prior.from_normal(rows)).reshape(z.shape[:-1])

    def _differenced(self, z: Array, steps: Array | float) -> tuple[Array, Array]:
        moved, axes = z + steps, np.arange(z.shape[1])
        stencil = np.repeat(z[:, None], len(axes) + 1, axis=1)
        stencil[:, axes + 1, axes] = moved
        values = self._log_likelihood(stencil)
        with np.errstate(all="ignore"):
            return values[:, 0], (values[:, 1:] - values[:, :1]) / (moved - z)

    def _chained(self, z: Array) -> tuple[Array, Array]:
        """The user's derivatives, carried through the prior's map from z."""
        points, above, below = self._prior.from_normal(z + np.array([[[0]], [[STEP]], [[-STEP]]]))
        values = self._target.log_likelihood(points)
        alive = np.flatnonzero(values > -np.inf)[:, None]
        requests = [(simulator, points[alive, at]) for simulator, at in self._derivatives]
        by_points, slopes = np.zeros_like(points), np.empty_like(z)
        with np.errstate(all="ignore"):
            parts = self._evaluator.run(requests)
            for (_, columns), part in zip(self._derivatives, parts, strict=True):
                by_points[alive, columns] += part
            for block, (axes, at) in zip(self._prior.blocks, self._prior.spans, strict=True):
                if isinstance(block, Gaussian):
                    slopes[:, axes] = by_points[:, at] @ block.factor
                else:
                    slopes[:, axes] = by_points[:, at] * (above - below)[:, at] / (2 * STEP)
        if len(alive) and not self._checked:
            first = alive[0, 0]
            self._check(z[first], values[first], slopes[first])
            self._checked = True
        return values, slopes

    def _check(self, z: Array, value: float, slopes: Array) -> None:
        """Refuse derivatives that are not those of the log likelihood at one point."""
        doubted, tried = np.arange(len(z)), np.empty((0, len(z)))
        for step in CHECK_STEPS:
            moves = step * (doubted[:, None] == np.arange(len(z)))
            above, below = self._log_likelihood(z + np.stack([moves, -moves]))
            with np.errstate(all="ignore"):
                found = (above - below) / (2 * step)
                allowed = CHECK_TOLERANCE * np.abs(found) + ROUNDING * (1 + abs(value)) / step
                wrong = np.isfinite(found) & ~(np.abs(slopes[doubted] - found) <= allowed)
            doubted, tried = doubted[wrong], np.vstack([tried, found])[:, wrong]
            if not len(doubted):
                return
        axis, prior = doubted[0], self._prior
        label = prior.layout.labels[prior.influence()[:, axis].argmax()]
        raise InvalidValueError(
            f"the gradient is not that of the log likelihood: along {label!r}, per prior standard "
            f"deviation, it gives {slopes[axis]:.6g} where differences give {tried[0, 0]:.6g}. "
            "Mend it, or leave gradient= out"
        )

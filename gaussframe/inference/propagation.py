"""Carrying a distribution through a function, point by point."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.empirical import Empirical
from gaussframe.errors import InvalidValueError, UnknownNameError, WrongTypeError, listing, nearest
from gaussframe.variables import Array, Layout, require_memory
from gaussframe.variables.function import Batch, require_same, trial_size

# The share of the mass where a function may fail, and be left out, without moving an interval.
MOST_LOST = 1e-3
# Points go through a function in blocks of this many, which bounds its working memory.
BLOCK_POINTS = 2048


class Propagation:
    """Weighted points that stand for a distribution, as ``values`` by variable."""

    def __init__(
        self, source: Distribution, needed: Iterable[str], count: int, rng: "np.random.Generator"
    ) -> None:
        require_known(needed, source.layout)
        points, self.weights = source._representatives(count, rng)
        self.values, self.evaluations = source.layout.split(points), 0

    def through(
        self, function: Callable[[Batch, int], Batch], names: Iterable[str], vectorized: bool
    ) -> dict[str, Array]:
        """A function's outputs at every point, given these variables."""
        values, count = {name: self.values[name] for name in names}, len(self.weights)

        def at(start: int, stop: int) -> Batch:
            stop = min(stop, count)
            self.evaluations += stop - start
            return function({name: v[start:stop] for name, v in values.items()}, stop - start)

        first = at(0, 1)
        if not first or not all(isinstance(name, str) for name in first):
            raise WrongTypeError("the function must return outputs by name, as in {'y': values}")
        require_memory(4 * count * sum(v.size for v in first.values()), "this prediction")
        if vectorized:
            trial = min(count, trial_size(v.shape[1:] for v in (*values.values(), *first.values())))
            apart = [_flat(at(row, row + 1)) for row in range(trial)]
            require_same(_flat(at(0, trial)), np.concatenate(apart))
        blocks = [at(start, start + BLOCK_POINTS) for start in range(0, count, BLOCK_POINTS)]
        return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}

    def collect(self, outputs: Mapping[str, Array]) -> tuple[Empirical, int]:
        """The distribution of outputs, and the number of points left out for NaN or infinity.

        The outputs may hold several rows for each point, in whole passes over the points.
        """
        layout = Layout.of({name: output.shape[1:] for name, output in outputs.items()})
        points = _flat(outputs)
        passes = len(points) // len(self.weights)
        weights = np.tile(self.weights / passes, passes)
        finite = np.isfinite(points)
        kept = finite.all(axis=1)
        if (lost := weights[~kept].sum()) > MOST_LOST:
            culprits = np.array(layout.labels)[~finite.all(axis=0)]
            raise InvalidValueError(
                f"{listing(culprits, 3)} is NaN or infinite over {lost:.1%} of the posterior, so "
                "it has no distribution; check the function there, or narrow the prior"
            )
        distribution = Empirical(layout, points[kept], weights[kept] / weights[kept].sum())
        return distribution, int((~kept).sum()) // passes


def require_known(names: Iterable[str], layout: Layout) -> None:
    """Refuse a model or function that needs a variable which the result lacks."""
    for name in names:
        if name not in layout.places:
            close = nearest(name, layout.names)
            raise UnknownNameError(
                f"no value for {name!r} among {listing(layout.names)}; "
                + (f"did you mean {close!r}?" if close else f"to give one, use .bind({name}=...)")
            )


def _flat(outputs: Batch) -> Array:
    return np.concatenate([output.reshape(len(output), -1) for output in outputs.values()], axis=1)

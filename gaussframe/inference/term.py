"""What inference needs of a likelihood: a product of terms, each in a costly and a cheap half."""

from collections.abc import Collection
from typing import Protocol

from gaussframe.variables import Array, Layout
from gaussframe.variables.function import Batch


class Costly(Protocol):
    """The user's code, as far as running it goes."""

    @property
    def width(self) -> int:
        """The number of columns that ``simulate`` returns."""

    @property
    def vectorized(self) -> bool:
        """Whether the user's code takes a batch in one call."""

    def simulate(self, values: Batch, count: int) -> Array:
        """The model's outputs where there are readings, a row for each of ``count`` points."""


class Term(Costly, Protocol):
    """One factor of a likelihood.

    ``simulate`` runs the user's code and is what counts as an evaluation. The other methods
    compare its result with the data, and may use variables, such as noise levels, that it does not.
    """

    @property
    def inputs(self) -> tuple[str, ...]:
        """The variables that must have a value."""

    def uses(self, available: Collection[str]) -> tuple[str, ...]:
        """Those of the available variables that ``simulate`` depends on."""

    def check(self, layout: Layout) -> None:
        """Raise if variables of these shapes cannot serve as the inputs."""

    def log_likelihood(self, simulated: Array, values: Batch) -> Array:
        """The log likelihood of each row."""

    def residuals(self, simulated: Array, values: Batch) -> Array | None:
        """The standardised residuals of each row, or None for a bare density."""

"""What the data say about a model's inputs."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from gaussframe.bayes.maximize import maximize_likelihood
from gaussframe.bayes.posterior import Posterior
from gaussframe.bayes.terms import LOG_LIKELIHOOD, Density
from gaussframe.distributions.base import Distribution
from gaussframe.errors import WrongTypeError, listing
from gaussframe.inference.term import Term
from gaussframe.variables import Frozen, Operand, Values
from gaussframe.variables.function import Function


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class Likelihood(Frozen, Operand):
    """A model whose outputs were seen: ``model | data``.

    ``data`` maps outputs to their readings, or is a table with a column for each. NaN or None is
    a missing reading, and ``gf.Below(0.1)``, ``gf.Above`` or ``gf.Between`` a censored one.
    Likelihoods of independent data multiply.
    """

    terms: tuple[Term, ...]

    def __init__(self, model: Any, data: Any) -> None:
        if not hasattr(model, "_terms"):
            raise WrongTypeError(
                f"a likelihood needs a model, not a {type(model).__name__}; wrap a function in "
                "gf.Model, or a log density in gf.Likelihood.from_log"
            )
        self.__dict__["terms"] = model._terms(data)

    @classmethod
    def from_log(
        cls,
        function: Callable[..., Any],
        vectorized: bool = False,
        gradient: Callable[..., Mapping[str, Any]] | None = None,
    ) -> "Likelihood":
        """A likelihood from its logarithm, a function of the variables that it names.

        ``gradient`` takes the same arguments and returns the derivative by each, by name.
        Backends that follow gradients use it in place of finite differences.
        """
        derivatives = None if gradient is None else Function.of(gradient, vectorized)
        density = Density(Function.of(function, vectorized, LOG_LIKELIHOOD), derivatives)
        return cls._assemble(terms=(density,))

    @property
    def inputs(self) -> tuple[str, ...]:
        """The variables that need a prior."""
        return tuple(dict.fromkeys(name for term in self.terms for name in term.inputs))

    def join(self, other: "Likelihood") -> "Likelihood":
        """The likelihood of these data and of other, independent data."""
        return self._assemble(terms=self.terms + other.terms)

    def maximize(self, start: Mapping[str, Any]) -> Values:
        """The inputs that make the data most likely, climbing from ``start``."""
        return maximize_likelihood(self.terms, start)

    def __mul__(self, other: Any) -> Any:
        return self.join(other) if isinstance(other, Likelihood) else super().__mul__(other)

    def __rmul__(self, other: Any) -> Any:
        return (
            Posterior(other, self) if isinstance(other, Distribution) else super().__rmul__(other)
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            hint = "; give it a prior: (prior * likelihood).infer()" if name == "infer" else ""
            raise AttributeError(f"a Likelihood has no {name!r}{hint}")

    def __repr__(self) -> str:
        return f"Likelihood of {listing(self.inputs)}"

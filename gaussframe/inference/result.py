"""The answer to a posterior."""

import pickle
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.errors import WrongTypeError
from gaussframe.inference.propagation import Propagation
from gaussframe.inference.term import Term
from gaussframe.variables import Array, Layout, Seed, Table, as_generator
from gaussframe.variables.function import Function

# Points carried through a derived function, which is taken to be cheap.
DERIVED_POINTS = 2**15


class Terms(tuple[Term, ...]):
    """The likelihood behind a result. It pickles even where its model is a lambda."""

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        return _unpickled_terms, (cloudpickle.dumps(tuple(self)),)


def _unpickled_terms(content: bytes) -> Terms:
    return Terms(pickle.loads(content))


@attrs.frozen(slots=False, eq=False, repr=False)
class Result(Distribution):
    """A posterior, or a prediction from one. It reads as a :class:`Gaussian` does.

    ``backend`` names who answered. ``ess`` is the smallest effective sample size, and is
    infinite where nothing was sampled. ``evaluations`` counts the points at which a model ran,
    and ``failures`` those where it gave NaN or could not be solved. ``log_evidence`` and
    ``log_evidence_error`` are None where the backend has none. ``notes`` say what ran and why.
    """

    distribution: Distribution
    backend: str = attrs.field(kw_only=True)
    ess: float = attrs.field(kw_only=True)
    evaluations: int = attrs.field(kw_only=True)
    failures: int = attrs.field(kw_only=True, default=0)
    log_evidence: float | None = attrs.field(kw_only=True, default=None)
    log_evidence_error: float | None = attrs.field(kw_only=True, default=None)
    notes: tuple[str, ...] = attrs.field(kw_only=True, default=())
    prior_spreads: Array | None = attrs.field(kw_only=True, default=None)
    terms: Terms | None = attrs.field(kw_only=True, default=None, eq=False)

    @property
    def layout(self) -> Layout:  # type: ignore[override]
        return self.distribution.layout

    @cached_property
    def gaussian(self) -> Gaussian:
        """The posterior itself where it is Gaussian, and otherwise one with its moments."""
        if isinstance(self.distribution, Gaussian):
            return self.distribution
        return Gaussian.from_moments(self.layout, self._means(), self.cov)

    def predict(self, model: Any, noise: bool = True, rng: Seed = 0) -> "Result":
        """The joint distribution of a model's outputs: new readings, or with ``noise=False`` the
        curve beneath them.

        Under :class:`~gaussframe.noise.Autocorrelated` noise, readings of a run that was fitted
        follow on from that run's own residuals.
        """
        if not hasattr(model, "_predict"):
            raise WrongTypeError(
                f"predict takes a model, not a {type(model).__name__}; "
                "for a plain function of the variables, use derive"
            )
        return model._predict(self, noise, as_generator(rng))

    def derive(
        self, function: Callable[..., Mapping[str, Any]], vectorized: bool = False, rng: Seed = 0
    ) -> "Result":
        """The distribution of what a function returns, by name, from the variables it names."""
        call = Function.of(function, vectorized)
        flow = Propagation(self.distribution, call.required, DERIVED_POINTS, as_generator(rng))
        return self._propagated(flow, flow.through(call, call.uses(self.names), vectorized))

    def _propagated(self, flow: Propagation, outputs: Mapping[str, Array]) -> "Result":
        """A result for new variables, from their values at the points of a propagation."""
        distribution, failures = flow.collect(outputs)
        ess = min(self.ess, 1 / np.square(flow.weights).sum())
        return self._descendant(
            distribution, ess=ess, evaluations=flow.evaluations, failures=failures
        )

    def _descendant(self, distribution: Distribution, **changes: Any) -> "Result":
        """A result that follows from this one, and inherits any warning that it carries."""
        warnings = tuple(note for note in self.notes if note.startswith("NOT CONVERGED"))
        fields = {"backend": self.backend, "ess": self.ess, "evaluations": 0, "notes": warnings}
        return Result(distribution, **fields | changes)  # type: ignore[arg-type]

    def explain(self, target: str, *given: Any, **options: Any) -> Table:
        """Which variables would, if read, most narrow ``target``: see :meth:`Gaussian.explain`."""
        return self.gaussian.explain(target, *given, **options)

    def _means(self) -> Array:
        return self.distribution._means()

    def _stds(self) -> Array:
        return self.distribution._stds()

    def _covariance(self) -> Array:
        return self.distribution._covariance()

    def _quantiles(self, fraction: float) -> Array:
        return self.distribution._quantiles(fraction)

    def _probability(self, low: Array, high: Array) -> float:
        return self.distribution._probability(low, high)

    def _draw(self, count: int, rng: "np.random.Generator") -> Array:
        return self.distribution._draw(count, rng)

    def _summary_notes(self) -> tuple[str, ...]:
        facts = [f"backend {self.backend}"]
        if np.isfinite(self.ess):
            facts.append(f"ESS {self.ess:,.0f}")
        if self.evaluations:
            facts.append(f"{self.evaluations:,} evaluations")
        if self.failures:
            facts.append(f"{self.failures:,} failed (NaN or no solution)")
        if self.log_evidence is not None:
            error = f" ± {self.log_evidence_error:.2g}" if self.log_evidence_error else ""
            facts.append(f"log evidence {self.log_evidence:.7g}{error}")
        return ", ".join(facts), *self.notes

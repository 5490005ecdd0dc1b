"""The answer to a posterior."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.errors import InvalidValueError, WrongTypeError, listing
from gaussframe.inference import export
from gaussframe.inference.origin import Origin
from gaussframe.inference.propagation import Propagation
from gaussframe.inference.term import Term
from gaussframe.variables import Array, Indices, Layout, Seed, Table, as_count, as_generator
from gaussframe.variables.function import Function

# Points carried through a derived function, which is taken to be cheap.
DERIVED_POINTS = 2**15
# The mass below one standard deviation above the mean of a normal.
ONE_STD = 0.8413447460685429
# A variable that has lost less of its prior variance than this was hardly informed.
HARDLY_INFORMED = 0.2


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
    origin: Origin = attrs.field(kw_only=True, factory=Origin, eq=False)

    @property
    def layout(self) -> Layout:  # type: ignore[override]
        return self.distribution.layout

    @property
    def terms(self) -> tuple[Term, ...] | None:
        """The factors of the fitted likelihood; None for a prediction or a loaded result."""
        posterior = self.origin.open()
        return None if posterior is None else posterior.likelihood.terms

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

    def residuals(self, rng: Seed = 0) -> Table:
        """A row a reading, with what the model ``predicted`` and the standardised ``residual``.

        Notes beneath give each output's RMS and autocorrelation, and say where they show misfit.
        Under correlated noise the residuals are the innovations, which should show no pattern.
        """
        return self._posterior("residuals")._residuals(self, as_generator(rng))

    def loo(self, max_refits: int = 10, rng: Seed = 0) -> Table:
        """A row a reading, with its log density given all the others (``elpd``).

        It is found by reweighting (PSIS). Where ``pareto_k`` says that this cannot be trusted,
        the posterior is inferred again without that reading, up to ``max_refits`` times.
        """
        limit = as_count(max_refits, "max_refits", least=0)
        return self._posterior("loo")._loo(self, limit, as_generator(rng))

    def _posterior(self, purpose: str) -> Any:
        if (posterior := self.origin.open()) is None:
            raise InvalidValueError(
                f"{purpose} needs the model and data, which a prediction or a loaded result lacks; "
                "give them back with gf.load(path, posterior=prior * likelihood)"
            )
        return posterior

    def to_arviz(self, rng: Seed = 0) -> Any:
        """The draws for ArviZ: an ``InferenceData`` in its 0.x, and a ``DataTree`` from 1.0."""
        facts = {"backend": self.backend, "log_evidence": self.log_evidence}
        known = {name: fact for name, fact in facts.items() if fact is not None}
        return export.to_arviz(self.distribution, self.ess, known, as_generator(rng))

    def _marginal(self, layout: Layout, indices: Indices) -> "Result":
        return self._replace(
            distribution=self.distribution._marginal(layout, indices),
            prior_spreads=None if self.prior_spreads is None else self.prior_spreads[indices],
            origin=Origin(),
        )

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

    @cached_property
    def _informed(self) -> Array:
        """The share of each element's prior variance that the data removed; NaN if it had none.

        Both variances are read from the central 68%, since a prior may have no moments.
        """
        assert self.prior_spreads is not None
        spreads = (self._quantiles(ONE_STD) - self._quantiles(1 - ONE_STD)) / 2
        before = np.where(self.prior_spreads > 0, self.prior_spreads, np.nan)
        return np.maximum(1 - np.square(spreads / before), 0).round(3)

    def _summary_columns(self, level: float) -> dict[str, Any]:
        extra = {} if self.prior_spreads is None else {"informed": self._informed}
        return super()._summary_columns(level) | extra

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
        lines = [", ".join(facts), *self.notes]
        if self.prior_spreads is not None and (weak := self._informed < HARDLY_INFORMED).any():
            lines.append(f"The data hardly narrowed {listing(np.array(self.layout.labels)[weak])}.")
        return tuple(lines)

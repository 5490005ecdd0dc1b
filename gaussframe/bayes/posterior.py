"""Bayes' rule, as a question that a backend answers."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from gaussframe.bayes.loo import loo
from gaussframe.bayes.maximize import maximize_posterior
from gaussframe.bayes.residuals import residuals
from gaussframe.distributions.base import Distribution
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.prior import Prior
from gaussframe.errors import UnknownNameError, WrongTypeError, listing, nearest
from gaussframe.inference.driver import Run
from gaussframe.inference.execution.checkpoint import Checkpoint
from gaussframe.inference.execution.evaluator import Evaluator
from gaussframe.inference.execution.workers import Workers
from gaussframe.inference.result import Result
from gaussframe.variables import Frozen, Operand, Seed, Table, Values, as_count, as_generator

# The default budget. Past this many parameters it grows with them, as a gradient's cost does.
MAX_EVALUATIONS, MANY_PARAMETERS, EVALUATIONS_PER_PARAMETER = 2_000_000, 50, 200_000
# With fewer effective draws than this, the checks themselves are noise.
LEAST_ESS = 10


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class Posterior(Frozen, Operand):
    """``prior * likelihood``. It costs nothing to build; :meth:`infer` does the work."""

    prior: Gaussian | Prior
    likelihood: Any

    def __init__(self, prior: Distribution, likelihood: Any) -> None:
        layout = Prior.of(prior).layout
        if not _is_likelihood(likelihood):
            raise WrongTypeError(
                f"a posterior needs a likelihood, not a {type(likelihood).__name__}; "
                "write prior * (model | data)"
            )
        for term in likelihood.terms:
            if absent := [name for name in term.inputs if name not in layout.places]:
                close = nearest(absent[0], set(layout.names) - set(likelihood.inputs))
                raise UnknownNameError(
                    f"no prior for {listing(absent)}: add to the prior, or give a known value with "
                    f"model.bind({absent[0]}=...)"
                    + (f". The prior has {close!r}: did you mean that?" if close else "")
                )
            term.check(layout)
        self.__dict__.update(prior=prior, likelihood=likelihood)

    def __mul__(self, other: Any) -> Any:
        if _is_likelihood(other):
            return Posterior(self.prior, self.likelihood.join(other))
        return super().__mul__(other)

    def infer(
        self,
        backend: Any = "auto",
        *,
        ess: float = 1000,
        rng: Seed = 0,
        max_evaluations: int | None = None,
        executor: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        progress: bool | None = None,
        **options: Any,
    ) -> Result:
        """Run until an answer passes its checks, or raise :class:`ConvergenceError`.

        :param backend: a name from ``gf.plugins.backends()``; ``"auto"`` chooses, and falls back.
        :param ess: the effective sample size that a sampler must reach.
        :param rng: a seed or Generator. One seed gives one answer, with or without an executor.
        :param max_evaluations: the most model evaluations to spend; by default 2,000,000 or, with
            more than 50 parameters, 200,000 for each.
        :param executor: a ``concurrent.futures.Executor`` or Dask client to run the model on.
        :param checkpoint: a file that keeps the evaluations, so that a rerun resumes.
        :param progress: whether to show a progress bar; by default, in a terminal or notebook.
        :param options: the backend's own options.
        """
        ess = as_count(ess, "ess", LEAST_ESS)
        if max_evaluations is None:
            max_evaluations = _usual_budget(self.prior)
        budget = as_count(max_evaluations, "max_evaluations")
        if type(rng) is not int or rng < 0:
            rng = as_generator(rng)
        workers = None if executor is None else Workers(executor)
        terms = self.likelihood.terms
        record = None if checkpoint is None else Checkpoint(checkpoint, self.prior, terms, rng)
        with Evaluator(budget, progress, workers, record) as evaluator:
            return Run(self, evaluator).infer(backend, ess, rng, options)

    def maximize(self, start: Mapping[str, Any] | None = None, rng: Seed = 0) -> Values:
        """The mode of the density in the user's own variables, from many starts and ``start``."""
        prior, terms = Prior.of(self.prior), self.likelihood.terms
        return maximize_posterior(prior, terms, start, as_generator(rng))

    def _residuals(self, result: Result, rng: "np.random.Generator") -> Table:
        return residuals(result, self.likelihood.terms, rng)

    def _loo(self, result: Result, max_refits: int, rng: "np.random.Generator") -> Table:
        return loo(result, self, max_refits, rng)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            asked = not name.startswith("_") and hasattr(Result, name)
            hint = f"; it is a question, and its answer has: .infer().{name}" if asked else ""
            raise AttributeError(f"a Posterior has no {name!r}{hint}")

    def __repr__(self) -> str:
        return f"Posterior of {listing(self.prior.names)}; infer() answers it"


def _usual_budget(prior: Gaussian | Prior) -> int:
    size = prior.layout.size  # counting only the free ones would factorise a Gaussian prior
    return EVALUATIONS_PER_PARAMETER * size if size > MANY_PARAMETERS else MAX_EVALUATIONS


def _is_likelihood(candidate: Any) -> bool:
    return hasattr(candidate, "terms") and hasattr(candidate, "from_log")

"""Choosing a backend, and running it until an answer passes."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from gaussframe.distributions.prior import Prior
from gaussframe.errors import (
    ConvergenceError,
    InvalidValueError,
    PluginError,
    listing,
    unknown,
)
from gaussframe.inference.answers import Answer, Exact, Verdict
from gaussframe.inference.execution.evaluator import BudgetError, Evaluator
from gaussframe.inference.modes.search import NoDensityError
from gaussframe.inference.origin import Origin
from gaussframe.inference.problem import Problem
from gaussframe.inference.registry import registry
from gaussframe.inference.result import Result
from gaussframe.inference.settings import ARGUMENTS, Options, Settings
from gaussframe.variables import Seed

# No bid can beat an exact answer, so the other backends need not be asked.
EXACT_BID = 100


class Run:
    """One call of ``infer``: the backends in turn, and what became of each."""

    def __init__(self, posterior: Any, evaluator: Evaluator) -> None:
        self._posterior, self._terms = posterior, posterior.likelihood.terms
        self._problem = Problem(Prior.of(posterior.prior), self._terms, evaluator)
        self._progress = evaluator.progress
        self._last: tuple[str, Answer, Verdict] | None = None
        self._notes: list[str] = []

    def infer(self, choice: Any, ess: float, rng: Seed, options: Mapping[str, Any]) -> Result:
        """The first answer that passes, from one backend or from those that ``auto`` picks."""
        auto = isinstance(choice, str) and choice == "auto"
        faults = []
        for backend, reason in self._bidders(options) if auto else [self._named(choice)]:
            own = {k: v for k, v in options.items() if not auto or k in _declared(backend)}
            try:
                fault = self._attempt(backend, Settings(rng, ess, Options(backend, own), auto))
            except BudgetError as error:
                faults.append(f"{backend.name}: {error}{self._so_far()}. Raise max_evaluations")
                break
            except NoDensityError as error:
                faults.append(str(error))
                break
            except ConvergenceError as error:
                fault = str(error)
            if fault is None:
                self._notes += [f"auto chose {backend.name}: {reason}."] if auto else []
                return self._result()
            faults.append(f"{backend.name}: {fault}")
            self._notes.append(f"{backend.name} was tried, and failed: {fault}.")
        if not faults:
            raise InvalidValueError(f"no backend can take this problem. {self._refusals()}")
        raise self._failure(faults)

    def _named(self, choice: Any) -> tuple[Any, str]:
        backend = registry().find(choice)
        if refusal := backend.refuses(self._problem):
            raise InvalidValueError(
                f"the {backend.name!r} backend cannot take this problem: {refusal}. "
                "Leave backend= out to have one chosen"
            )
        return backend, ""

    def _bidders(self, options: Mapping[str, Any]) -> Iterator[tuple[Any, str]]:
        """The backends that offer to take the problem, the highest bid first."""
        backends = registry().backends.values()
        for name in options:
            known = [key for b in backends if hasattr(b, "bid") for key in _declared(b)]
            if name not in known:
                raise unknown(name, [*known, *ARGUMENTS], "option")
        bids = []
        for backend in sorted(backends, key=lambda backend: backend.name != "exact"):
            if bid := self._bid(backend):
                if bid[0] >= EXACT_BID and backend.name == "exact":
                    yield backend, bid[1]
                else:
                    bids.append((-bid[0], backend.name, backend, bid[1]))
        for *_, backend, reason in sorted(bids):
            yield backend, reason

    def _bid(self, backend: Any) -> tuple[float, str] | None:
        if not hasattr(backend, "bid") or backend.refuses(self._problem):
            return None
        return backend.bid(self._problem)

    def _refusals(self) -> str:
        reasons = ((name, b.refuses(self._problem)) for name, b in registry().backends.items())
        return "; ".join(f"{name}: {reason}" for name, reason in reasons if reason)

    def _attempt(self, backend: Any, settings: Settings) -> str | None:
        """Run a backend until an answer passes; otherwise say what was wrong with its last."""
        fault: str | None = "it gave no answer"
        self._progress.label = backend.name
        answers = backend.run(self._problem, settings)
        if not hasattr(answers, "close"):
            raise PluginError(f"the {backend.name!r} backend's run() must yield its answers")
        with closing(answers):
            for answer in answers:
                if not isinstance(answer, Answer):
                    raise PluginError(
                        f"the {backend.name!r} backend yielded a {type(answer).__name__}; wrap it "
                        "in gf.Draws, gf.Chains, gf.Particles, gf.Grid or gf.Exact"
                    )
                settings.options.require_taken()
                verdict = answer.judge(self._problem.prior, settings.ess)
                fault = answer.doubt or verdict.fault
                self._last = backend.name, answer, Verdict(verdict.ess, fault)
                if fault is None:
                    break
                self._progress.label = f"{backend.name} (ESS {verdict.ess:,.0f})"
        return fault

    def _so_far(self) -> str:
        if self._last is None:
            return "; there was no answer yet"
        return f"; the last answer, from {self._last[0]}, failed because {self._last[2].fault}"

    def _failure(self, faults: list[str]) -> ConvergenceError:
        problem = self._problem
        message = f"no answer passed its checks in {problem.evaluations:,} evaluations. "
        message += ". ".join(faults)
        if problem.failures:
            message += f". The model gave NaN or failed to solve at {problem.failures:,} points"
        self._notes = [f"NOT CONVERGED: {message}."]
        return ConvergenceError(message, self._last and self._result())

    def _result(self) -> Any:
        assert self._last is not None
        problem, (name, answer, verdict) = self._problem, self._last
        distribution = answer.distribution(problem.prior)
        if distribution is None:
            return None
        if not isinstance(answer, Exact) and (idle := self._idle()):
            self._notes.append(f"The likelihood does not use {listing(idle)}.")
        return Result(
            distribution,
            backend=name,
            ess=float(verdict.ess),
            evaluations=problem.evaluations,
            failures=problem.failures,
            log_evidence=_number(answer.log_evidence),
            log_evidence_error=_number(answer.log_evidence_error),
            notes=(*self._notes, *([answer.note] if answer.note else [])),
            prior_spreads=problem.prior._spreads(),
            origin=Origin(self._posterior),
        )

    def _idle(self) -> list[str]:
        names = self._problem.layout.names
        used = {name for term in self._terms for name in (*term.inputs, *term.uses(names))}
        return [name for name in names if name not in used]


def _declared(backend: Any) -> Mapping[str, Any]:
    return getattr(backend, "options", {})


def _number(value: Any) -> float | None:
    return None if value is None else float(value)

"""Holding a backend against posteriors with known answers."""

import pickle
import random
from collections.abc import Iterator
from typing import Any

import numpy as np

import gaussframe as gf
from gaussframe.inference.registry import registry
from gaussframe.testing.posteriors import Known, known_posteriors
from gaussframe.variables import as_generator

# Standard errors allowed. Chance would pass 4.5 once in a thousand checks of a hundred numbers, and
# an ESS is itself an estimate.
STANDARD_ERRORS = 5.5
# Allowed besides, in sds or in probability, since a grid interpolates to about half of this.
SLACK = 2e-3
# The evidence's error in units of 1 / √ESS: the least that is believed, and that assumed if the
# backend states none.
LEAST_EVIDENCE_ERROR, USUAL_EVIDENCE_ERROR = 0.5, 1.5
# An evidence this uncertain could not rank two models, and would pass any test.
MOST_EVIDENCE_ERROR = 0.5
# Probabilities are checked near these; further out, too few draws fall for a normal error.
LEVELS = 0.1, 0.5, 0.9


def check_backend(backend: Any, ess: float = 2000, rng: Any = 0, **options: Any) -> None:
    """Raise ``AssertionError``, saying what is wrong, unless a backend can be trusted.

    ``backend`` is a name or an instance. It runs, with ``ess`` and any other ``options`` of
    ``infer``, on six posteriors of one to three dimensions. It may refuse some, but not all.

    - Means, standard deviations, correlations, probabilities and any evidence must be right within
      the error that the result claims. A larger ``ess`` therefore makes a sharper check.
    - It must converge, except on a model that is NaN over part of its prior.
    - The same seed must give the same answer and, if it samples, another seed another.
    - The global random states of NumPy and Python must be left alone.

    >>> gf.testing.check_backend("exact")
    """
    watched = _Watched(registry().find(backend))
    seed, faults, answered = int(as_generator(rng).integers(2**31)), [], False
    for known in known_posteriors():
        try:
            if (result := watched.infer(known, ess=ess, rng=seed, **options)) is None:
                continue
            found = list(_errors(known, result))
            if not answered:
                again, other = (
                    watched.infer(known, ess=ess, rng=seed + k, **options) for k in (0, 1)
                )
                found += _seed_faults(result, again, other)
        except Exception as error:
            raise AssertionError(
                f"the {watched.name!r} backend failed on {known.title}: "
                f"{type(error).__name__}: {error}"
            ) from error
        answered = True
        faults += [f"on {known.title}: {fault}" for fault in found]
    if watched.touched_global_state:
        faults.append("it changed the global random state; draw only from settings.rng")
    if not answered:
        faults.append(f"it took none of the posteriors: {'; '.join(sorted(watched.refusals))}")
    if faults:
        raise AssertionError("\n- ".join([f"the {watched.name!r} backend is wrong:", *faults]))


class _Watched:
    """A backend, with a record of what it refused and of its use of global random state."""

    def __init__(self, backend: Any) -> None:
        self._backend, self._refusal = backend, None
        self.refusals: set[str] = set()
        self.touched_global_state = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)

    def refuses(self, problem: "gf.Problem") -> str | None:
        self._refusal = self._backend.refuses(problem)
        return self._refusal

    def infer(self, known: Known, **settings: Any) -> "gf.Result | None":
        """The result, or None if the backend declines in a way that it may."""
        before, self._refusal = _global_random_state(), None
        settings.setdefault("progress", False)
        try:
            return known.posterior.infer(self, **settings)
        except gf.GaussframeError as error:
            if not (self._refusal or (known.hard and isinstance(error, gf.ConvergenceError))):
                raise
            self.refusals.add(str(self._refusal or error))
            return None
        finally:
            self.touched_global_state |= before != _global_random_state()


def _global_random_state() -> bytes:
    return pickle.dumps((np.random.get_state(legacy=False), random.getstate()))  # noqa: NPY002


def _seed_faults(result: "gf.Result", again: Any, other: Any) -> Iterator[str]:
    def digest(found: Any) -> Any:
        return found and (np.asarray(found.mean).tolist(), found.cov.tolist(), found.log_evidence)

    if digest(again) != digest(result):
        yield "the same seed gave two answers; draw only from settings.rng, and keep no state"
    elif result.ess < np.inf and digest(other) == digest(result):
        yield "two seeds gave the same draws; draw from settings.rng"


def _errors(known: Known, result: "gf.Result") -> Iterator[str]:
    """A line for each number that is further from the truth than the result's claims allow."""
    noise = 1 / np.sqrt(result.ess)
    for what, found, truth, spread, unit in _comparisons(known, result):
        allowed = unit * (STANDARD_ERRORS * noise * spread + SLACK)
        if not abs(found - truth) <= allowed:
            yield f"{what} is {found:.4g}, not {truth:.4g} ± {allowed:.2g} (ESS {result.ess:,.0f})"
    if result.log_evidence is None:
        return
    claimed = result.log_evidence_error
    error = USUAL_EVIDENCE_ERROR * noise if claimed is None else claimed
    allowed = STANDARD_ERRORS * max(error, LEAST_EVIDENCE_ERROR * noise) + SLACK
    if not 0 <= error <= MOST_EVIDENCE_ERROR:
        yield f"the log evidence's error is {error:.2g}, not from 0 to {MOST_EVIDENCE_ERROR}"
    elif not abs(result.log_evidence - known.log_evidence) <= allowed:
        yield (
            f"the log evidence is {result.log_evidence:.4f}, "
            f"not {known.log_evidence:.4f} ± {allowed:.2g}"
        )


def _comparisons(known: Known, result: "gf.Result") -> Iterator[tuple[str, Any, Any, Any, Any]]:
    """What is compared, its value, the truth, the error of one draw in some unit, and that unit."""
    labels, means, stds = result.layout.labels, np.asarray(result.mean), np.asarray(result.std)
    for k, std in enumerate(known.std):
        yield f"the mean of {labels[k]}", means[k], known.mean[k], 1, std
        yield (
            f"the sd of {labels[k]}",
            stds[k],
            std,
            np.sqrt(known.fourth_moments[k, k] - 1) / 2,
            std,
        )
        for j in range(k):
            what, spread = (
                f"the correlation of {labels[j]} and {labels[k]}",
                known.fourth_moments[j, k],
            )
            yield what, result.corr[j, k], known.corr[j, k], np.sqrt(spread), 1
        for at in {np.abs(known.below[k] - level).argmin() for level in LEVELS}:
            high, truth = np.full(len(labels), np.inf), known.below[k][at]
            high[k] = known.edges[k][at]
            found = result._probability(np.full(len(labels), -np.inf), high)
            yield f"P({labels[k]} < {high[k]:.3g})", found, truth, np.sqrt(truth * (1 - truth)), 1
    for k, value in enumerate(known.fixed, start=len(known.std)):
        yield f"the fixed {labels[k]}", means[k] + stds[k], value, 0, 1e-9

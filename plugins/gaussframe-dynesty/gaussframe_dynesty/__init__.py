"""Nested sampling (Skilling 2006) for gaussframe, through dynesty (Speagle 2020)."""

import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from functools import partial
from numbers import Integral, Real
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

import gaussframe as gf

__all__ = ["Dynesty", "gaussframe_backends"]

MOST_DIMENSIONS = 50
# dynesty's own default, and its advice for each dimension where that comes to more.
LIVE_POINTS, LIVE_POINTS_PER_DIMENSION = 500, 25
# A later run has at most this many times the live points of the first.
MOST_GROWTH = 8
# New points that are sought together. The threshold overtakes SEEKERS / (2 × live points) of them.
SEEKERS = 48
# A run ends when its live points could add no more than this to the log evidence.
REMAINDER = 0.1
# Kish's ESS takes the weights as exact. Their random volumes add up to as much variance again.
VOLUME_NOISE = 2.0
# The ways that dynesty has to draw a new point.
METHODS = ("auto", "unif", "rwalk", "slice", "rslice")


class Dynesty:
    """Independent runs of nested sampling, pooled until the ESS and the evidence are good enough.

    It makes no bid, so it runs only when it is named.
    """

    name = "dynesty"
    options: Mapping[str, Any] = MappingProxyType(
        {"live_points": None, "sample": "auto", "evidence_error": 0.1}
    )

    def refuses(self, problem: gf.Problem) -> str | None:
        """Why it cannot take this problem, or None."""
        if not 1 <= problem.dim <= MOST_DIMENSIONS:
            return f"it takes 1 to {MOST_DIMENSIONS} free parameters, not {problem.dim}"
        return None

    def run(self, problem: gf.Problem, settings: gf.Settings) -> Iterator[gf.Particles]:
        """An answer after each run, from all the runs so far."""
        first, method, wanted = _read(settings.options, problem.dim)
        runs, live = [], first
        while True:
            runs.append(_nest(problem, live, method, settings.rng))
            yield (answer := _pooled(runs, wanted))
            lack = max(settings.ess / answer.ess, (_evidence_error(runs) / wanted) ** 2)
            more = (1.1 * lack - 1) * sum(run.live for run in runs)
            live = int(np.clip(more, first, MOST_GROWTH * first))


def _read(options: Mapping[str, Any], dim: int) -> tuple[int, str, float]:
    live, method, error = (options[name] for name in Dynesty.options)
    least = 2 * max(SEEKERS, dim)
    if live is None:
        live = max(LIVE_POINTS, LIVE_POINTS_PER_DIMENSION * dim)
    if not isinstance(live, Integral) or int(live) < least:
        raise gf.InvalidValueError(f"live_points must be a whole number, {least} or more: {live!r}")
    if method not in METHODS:
        raise gf.InvalidValueError(f"sample must be one of {METHODS}; got {method!r}")
    if not isinstance(error, Real) or not float(error) > 0:
        raise gf.InvalidValueError(f"evidence_error must be a positive number; got {error!r}")
    return int(live), method, float(error)


class Run(NamedTuple):
    """One run's points, whose weights sum to its evidence."""

    live: int
    points: np.ndarray
    log_weights: np.ndarray
    log_evidence: float
    error: float


class Pool:
    """A pool for dynesty whose tasks run in step, so that the problem gets batches."""

    def __init__(self, problem: gf.Problem) -> None:
        self._problem, self._local = problem, threading.local()
        self.in_model = False

    def log_likelihood(self, cube: np.ndarray) -> float:
        try:
            return float(self._local.ask(cube))
        except CancelledError:
            # dynesty would print an exception. A point that passes any threshold ends its task.
            return np.inf

    def map(self, task: Callable[[Any], Any], arguments: Iterable[Any]) -> list[Any]:
        jobs = [partial(self._work, task, argument) for argument in arguments]
        groups = (jobs[start : start + SEEKERS] for start in range(0, len(jobs), SEEKERS))
        return [result for group in groups for result in gf.in_step(group, self._score)]

    def _work(self, task: Callable[[Any], Any], argument: Any, ask: Callable[..., Any]) -> Any:
        self._local.ask = ask
        return task(argument)

    def _score(self, cube: np.ndarray) -> np.ndarray:
        self.in_model = True
        values = self._problem.log_likelihood(self._problem.from_unit_cube(cube))
        self.in_model = False
        return values


def _nest(problem: gf.Problem, live: int, method: str, rng: np.random.Generator) -> Run:
    import dynesty

    pool = Pool(problem)
    try:
        with warnings.catch_warnings():
            # Its warnings are of plateaus, which it allows for, and of its own efficiency.
            warnings.filterwarnings("ignore", module="dynesty")
            sampler = dynesty.NestedSampler(
                pool.log_likelihood,
                np.array,
                problem.dim,
                nlive=live,
                sample=method,
                rstate=rng,
                pool=pool,
                queue_size=SEEKERS,
                use_pool={"prior_transform": False, "update_bound": False},
            )
            sampler.run_nested(dlogz=REMAINDER, print_progress=False, save_bounds=False)
    except RuntimeError as error:
        if pool.in_model:
            raise
        raise gf.ConvergenceError(f"it could not go on: {error}") from error
    found = sampler.results
    points = problem.from_unit_cube(found.samples_u)
    return Run(live, points, found.logwt, found.logz[-1], found.logzerr[-1])


def _shares(runs: Sequence[Run]) -> np.ndarray:
    return np.array([run.live for run in runs]) / sum(run.live for run in runs)


def _evidence_error(runs: Sequence[Run]) -> float:
    """The error that the runs claim, or that which their scatter shows if it is larger."""
    shares, logs = _shares(runs), np.array([run.log_evidence for run in runs])
    claimed = np.linalg.norm(shares * [run.error for run in runs])
    scatter = np.sqrt(shares @ (logs - shares @ logs) ** 2 / max(len(runs) - 1, 1))
    return float(max(claimed, scatter))


def _pooled(runs: Sequence[Run], wanted_error: float) -> gf.Particles:
    pairs = zip(runs, _shares(runs), strict=True)
    log_weights = np.concatenate([run.log_weights + np.log(share) for run, share in pairs])
    log_evidence, error = np.logaddexp.reduce(log_weights), _evidence_error(runs)
    doubt = f"its log evidence had a standard error of {error:.2g}, not {wanted_error:g} or less"
    return gf.Particles(
        np.vstack([run.points for run in runs]),
        log_weights,
        ess=1 / np.exp(2 * (log_weights - log_evidence)).sum() / VOLUME_NOISE,
        log_evidence=log_evidence,
        log_evidence_error=error,
        doubt=None if error <= wanted_error else doubt,
    )


@gf.hookimpl
def gaussframe_backends() -> list[Dynesty]:
    """The hook by which gaussframe finds the backend."""
    return [Dynesty()]

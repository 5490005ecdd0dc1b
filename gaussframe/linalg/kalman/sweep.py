"""Filter or smooth a whole series: in blocks where that is sound, and stepwise elsewhere."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from gaussframe.linalg.kalman import stacks
from gaussframe.linalg.kalman.banded import Banded
from gaussframe.linalg.kalman.belief import RESIDUE, Belief
from gaussframe.linalg.kalman.blocked import MOST_CANCELLED, Blocked, Moments, shape
from gaussframe.linalg.kalman.series import Series
from gaussframe.linalg.kalman.stacks import Element
from gaussframe.linalg.kalman.stepwise import Stepwise
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rounding import solve_lower
from gaussframe.linalg.spread import Factored, from_covariance, scattered
from gaussframe.variables import Array, Indices

# Fewer rows than this are quicker one at a time.
FEW_ROWS = 12

# A long series is first tried on this many rows, to find how long its prior stays vague.
TRIAL_ROWS = 128


class Doubt(Exception):
    """The blocked form cannot be trusted at these rows."""

    def __init__(self, rows: Indices) -> None:
        self.rows = rows


class Covariances:
    """The results of a blocked run, which read like those of a stepwise one."""

    def __init__(self, run: Blocked, moments: list[Element]) -> None:
        self.means = stacks.unstacked([mean[:, 0] for mean, _ in moments])
        self._covs = [cov for _, cov in moments]
        self.stds = np.sqrt(stacks.unstacked([stacks.diagonal(cov) for cov in self._covs]))
        self.innovations, self.log_likelihood = run.innovations, run.log_likelihoods.item()

    def normal(self, row: int) -> Normal:
        block, step = divmod(row, len(self._covs))
        return _as_normal(self.means[row], self._covs[step][:, :, block, 0])


class Path:
    """The results of a banded solve, which read alike. It knows no innovations."""

    def __init__(self, solved: Banded) -> None:
        self.means, self._covs = solved.means[0], solved.covariances()
        self.stds = np.sqrt(self._covs.diagonal(0, 1, 2))
        self.log_likelihood = solved.log_likelihoods.item()

    def normal(self, row: int) -> Normal:
        return _as_normal(self.means[row], self._covs[row])


def _as_normal(mean: Array, cov: Array) -> Normal:
    stds = np.sqrt(cov.diagonal())
    cov = np.where(np.outer(stds > 0, stds > 0), (cov + cov.T) / 2, 0.0)
    spread = from_covariance(cov)
    if spread is None:  # singular, and rounding has tipped it over
        units = np.where(stds > 0, stds, 1.0)
        values, vectors = np.linalg.eigh(cov / units / units[:, None])
        kept = values > -4 * values.min()
        spread = Factored.of(stds[:, None] * vectors[:, kept] * np.sqrt(values[kept]))
    return Normal.of(mean.copy(), spread)


class Sweep(NamedTuple):
    """A series' results, run by run. ``end`` is None if it was not asked for and is unsound."""

    runs: Sequence[Stepwise | Covariances | Path]
    end: Belief | None

    def gather(self, name: str, width: int) -> Array:
        """The "means", "stds" or "innovations" of all the rows, with a line for each variable."""
        parts = [np.empty((width, 0)), *(getattr(run, name).T for run in self.runs)]
        return np.concatenate(parts, axis=1, out=np.empty((width, sum(p.shape[1] for p in parts))))

    @property
    def log_likelihood(self) -> float:
        return float(sum(run.log_likelihood for run in self.runs))

    def normal(self, row: int) -> Normal:
        firsts = [0, *itertools.accumulate(len(run.means) for run in self.runs)]
        at = bisect.bisect_right(firsts, row) - 1
        return self.runs[at].normal(row - firsts[at])


def sweep(series: Series, start: Belief, smooth: bool, end: bool = False) -> Sweep:
    """Filter or smooth. With ``end``, the last state is made fit to go on from."""
    delicate = np.zeros(series.rows, bool)
    delicate[:1] = True
    delicate[-1:] |= end
    with np.errstate(all="ignore"):
        if smooth and (solved := _solved(series, start)):
            return Sweep([Path(solved)], None)
        if series.rows > 16 * TRIAL_ROWS:
            _settle(series.between(0, TRIAL_ROWS), start, smooth, delicate[:TRIAL_ROWS])
        return _settle(series, start, smooth, delicate)


def draw(series: Series, start: Belief, count: int, rng: "np.random.Generator") -> Array:
    """Paths given all the readings, shaped (draws, rows, states)."""
    with np.errstate(all="ignore"):
        return (_solved(series, start) or Stepwise(series, start, remember=True)).draw(count, rng)


def _solved(series: Series, start: Belief) -> Banded | None:
    """The banded solution, if it is sound. A long series is first tried on its opening rows."""
    if not Banded.suitable(series, start):
        return None
    opening = series.between(0, series.rows // 32)
    if opening.rows > TRIAL_ROWS and not Banded(opening, start, 1).sound.all():
        return None
    solved = Banded(series, start, 1)
    return solved if solved.sound.all() else None


def _settle(series: Series, start: Belief, smooth: bool, delicate: "np.ndarray") -> Sweep:
    """Mark rows as ``delicate``, ever more widely about each doubt, until no doubt is left."""
    margin = max(series.states // 2, 1)
    while True:
        try:
            return _attempt(series, start, smooth, delicate)
        except Doubt as doubt:
            edges = np.bincount(np.maximum(doubt.rows - margin, 0), minlength=series.rows + 1)
            edges -= np.bincount(
                np.minimum(doubt.rows + margin + 1, series.rows), minlength=series.rows + 1
            )
            delicate |= edges.cumsum()[:-1] > 0
            margin *= 4


def _stretches(series: Series, delicate: "np.ndarray") -> Iterator[tuple[int, int, int]]:
    """The start and stop of each run, and the steps in its blocks: 0 for a stepwise run."""
    edges = np.flatnonzero(np.diff(delicate, prepend=True, append=True)).reshape(-1, 2)
    done = 0
    for start, stop in edges[edges[:, 1] - edges[:, 0] >= FEW_ROWS].tolist():
        yield done, start, 0
        while start < stop:
            steps, blocks = shape(series, stop - start, 1)
            yield start, start + steps * blocks, steps
            start += steps * blocks
        done = stop
    if done < series.rows:
        yield done, series.rows, 0


def _attempt(series: Series, start: Belief, smooth: bool, delicate: "np.ndarray") -> Sweep:
    runs: list[tuple[int, Any]] = []  # a Blocked run stays one only until it is smoothed
    doubts, state, sizes = [np.empty(0, np.intp)], start, np.zeros(series.states)
    moments = None
    for first, stop, steps in _stretches(series, delicate):
        part = series.between(first, stop)
        if not steps:
            if moments is not None:
                belief = _as_belief(moments, sizes)
                if belief is None or any(map(len, doubts)):
                    raise Doubt(np.concatenate([*doubts, np.full(int(belief is None), first - 1)]))
                state = belief
            run = Stepwise(part, state, smooth)
            runs.append((first, run))
            state, moments = run.end, None
            continue
        fresh = moments is None
        blocked = Blocked(part, moments or as_moments([state]), steps)
        filtered, doubtful = blocked.filtered()
        moments, rows = blocked.end, np.flatnonzero(doubtful)
        sizes = np.maximum(sizes, abs(filtered[-1][0]).max(axis=(1, 2, 3)))
        if rows.size and ((fresh and rows[0] < FEW_ROWS) or not np.isfinite(moments.cov).all()):
            # What follows is spoilt by this row, and says nothing of its own.
            raise Doubt(np.concatenate([*doubts, first + rows[:1]]))
        doubts.append(first + rows)
        runs.append((first, blocked if smooth or rows.size else Covariances(blocked, filtered)))
    if any(map(len, doubts)):
        raise Doubt(np.concatenate(doubts))
    end = state if moments is None else _as_belief(moments, sizes)
    return Sweep(_smoothed(runs, series.states) if smooth else [run for _, run in runs], end)


def _smoothed(runs: list, size: int) -> Sequence[Stepwise | Covariances]:
    """Go back through the runs, passing on r and N, as ``Blocked.smoothed`` defines them."""
    later: Element = np.zeros((size, 1, 1, 1)), np.zeros((size, size, 1, 1))
    done, doubts = [], []
    while runs:
        first, run = runs.pop()
        if isinstance(run, Blocked):
            moments, doubtful, later = run.smoothed(later)
            doubts.append(first + np.flatnonzero(doubtful))
            done.append(Covariances(run, moments))
            continue
        latent = _as_latent(run.end, later)
        if latent is None:
            doubts.append(np.array([first + len(run.means)]))
            break
        latent = run.smooth(*latent)
        later = _as_information(run.start, *latent) if runs else later
        done.append(run)
    if any(map(len, doubts)):
        raise Doubt(np.concatenate(doubts))
    return done[::-1]


def as_moments(beliefs: list[Belief]) -> Moments:
    """Square-root states in covariance form, one a point."""
    means = np.array([belief.mean for belief in beliefs])
    covs = np.array([belief.factor @ belief.factor.T for belief in beliefs])
    return Moments.of(means, covs, beliefs[0].rows)


def _as_belief(moments: Moments, sizes: Array) -> Belief | None:
    """A state in square-root form, unless rounding outweighs its variance in some direction."""
    mean, cov, rounding = (part[..., 0, 0] for part in moments[:3])
    free = np.flatnonzero(cov.diagonal())
    lower = cov[np.ix_(free, free)]
    if free.size:
        lower, failed = lapack.dpotrf(lower, lower=1)
        whitened = solve_lower(lower, solve_lower(lower, rounding[np.ix_(free, free)]).T)
        if failed or not whitened.trace() <= MOST_CANCELLED:
            return None
    factor = scattered(lower, free, len(cov))
    return Belief(mean[:, 0].copy(), factor, moments.rows, RESIDUE * sizes)


def _as_latent(belief: Belief, later: Element) -> tuple[Array, Array] | None:
    """The mean and factor of a state's latent variables given r and N, unless they cancel."""
    score, information, factor = later[0][:, 0, 0, 0], later[1][:, :, 0, 0], belief.factor
    cov = np.eye(len(belief.centre)) - factor.T @ information @ factor
    terms = 1 + np.square(np.sqrt(abs(information.diagonal())) @ abs(factor)).sum()
    if not np.isfinite(cov).all() or terms > MOST_CANCELLED * np.linalg.eigvalsh(cov).min(
        initial=1
    ):
        return None
    return belief.centre + score @ factor, np.linalg.cholesky(cov).astype(np.float64)


def _as_information(belief: Belief, centre: Array, spread: Array) -> Element:
    """The inverse of ``_as_latent``, for a state from ``_as_belief``."""
    free = np.flatnonzero(belief.factor.any(axis=1))
    inverse = solve_lower(belief.factor[free], np.eye(len(free)))
    back = scattered(inverse.T, free, belief.size)
    information = back @ (np.eye(len(free)) - spread @ spread.T) @ back.T
    return (back @ centre)[:, None, None, None], information[:, :, None, None]

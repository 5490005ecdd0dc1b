"""Run chains in rounds, refitting their guide between rounds, until one round is an answer.

The kernel is fixed within a round, and an answer holds the states of one round only, so adapting
the guide cannot bias it.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

import gaussframe as gf
from gaussframe.backends.mcmc.basins import Basins
from gaussframe.backends.mcmc.bridge import bridge
from gaussframe.backends.mcmc.kernel import Kernel, State

Walk = Callable[[Kernel, State], Iterator[State]]

# Beyond this, chains without gradients cannot learn a covariance within any likely budget.
MOST_DIMENSIONS = 200
# The standard error wanted of the log evidence at an ESS of 1,000 or more: a quarter of 0.1.
EVIDENCE_ERROR = 0.025
# The leading share of a round that is dropped, as the guide was fitted to where it began.
BURN_IN = 0.1
# The evidence is weighed on at most this many states of each chain.
BRIDGE_STATES = 128
# A round is thinned to keep at most this many states, or this many for each effective draw wanted.
MOST_STATES, STATES_PER_DRAW = 512, 8
# An ensemble passes only once each of its chains holds this many effective draws.
LEAST_DRAWS_PER_CHAIN = 20
# A standard deviation's error grows with the variance of the standardised squares, 2 for a
# Gaussian. Their ESS must be the one wanted at the first figure, and at most the second times that.
USUAL_VARIANCE_OF_SQUARES, MOST_EXTRA = 4.0, 6.0
# The least of many quick estimates of an ESS is low by about this factor.
QUICK_ESS_NOISE = 1.5
# Chains that fall short by more than this factor are neither judged closely nor let pass.
NEARLY = 2.0
# A round goes on, and is not given a new guide, if it needs at most this many times all the steps
# before it: a new guide may be no better, and starts from nothing.
PATIENCE = 2.5
# When the budget allows fewer steps than this, the chains answer as they are.
LAST_STEPS = 16
# Each round is at least this share of all the steps before it.
GROWTH = 0.6
# Chains aim this far past the length that they seem to need, and further after a refused answer.
MARGIN, AFTER_REFUSAL = 1.05, 1.25


def too_large(problem: gf.Problem) -> str | None:
    """Why chains cannot take this problem, if they cannot."""
    if 1 <= problem.dim <= MOST_DIMENSIONS:
        return None
    return f"it takes 1 to {MOST_DIMENSIONS} free parameters, not {problem.dim}"


def sample(
    problem: gf.Problem,
    settings: gf.Settings,
    basins: Basins,
    start: np.ndarray,
    walk: Walk,
    needs_evidence: bool,
) -> Iterator[gf.Chains]:
    """Ever better answers from chains that begin at ``start`` and move by ``walk``."""
    state, guide, angle = State(start, problem.log_density(start)), basins.first_guide(start), 1.0
    steps, spent = 8 + 2 * problem.dim, 0
    while True:
        kernel = Kernel(problem, guide, angle, settings.rng)
        # Until each mode has a fitted guide, jumps would empty those that Laplace describes badly.
        joined = spent > 0 or len(basins) == 1
        chains = Round(kernel, walk(kernel, kernel.tune(state, joined)), len(start), settings.ess)
        chains.extend(steps)
        while joined:
            shortfall = chains.shortfall()
            if shortfall <= 1 or chains.affordable < max(chains.steps / 4, LAST_STEPS):
                yield chains.answer(basins, shortfall, needs_evidence)
                shortfall = max(shortfall, AFTER_REFUSAL)
            needed = chains.steps * shortfall * MARGIN
            if PATIENCE * (spent + steps) < needed < 2 * chains.affordable:
                break
            # Short chains misjudge what they lack, so they are looked at again before long.
            chains.extend(min(needed - chains.steps, 2 * chains.steps))
        state, angle, spent = chains.last, kernel.angle, spent + chains.steps
        guide = basins.fit_guide(chains.z, guide, settings.rng)
        steps = max(steps, int(GROWTH * spent))


class Round:
    """The states of ``count`` chains under one kernel, thinned as they grow.

    ``z`` (draws, chains, dim), ``points`` and ``values`` hold those after the burn-in.
    """

    def __init__(self, kernel: Kernel, states: Iterator[State], count: int, ess: float) -> None:
        self._kernel, self._problem, self._states = kernel, kernel.problem, states
        self._count, self._ess = count, ess
        self._capacity = max(MOST_STATES, STATES_PER_DRAW * ess / count)
        self._evidence_error = EVIDENCE_ERROR * np.sqrt(max(1000 / ess, 1))
        self._kept: list[State] = []
        self._stride, self.steps = 1, 0

    @property
    def affordable(self) -> float:
        """The steps that the budget allows."""
        return self._problem.remaining / self._count

    def extend(self, steps: float) -> None:
        for state in islice(self._states, max(int(min(steps, self.affordable)), 1)):
            if self.steps % self._stride == 0:
                self._kept.append(state)
            if len(self._kept) > self._capacity:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
            self.last, self.steps = state, self.steps + 1
        kept = self._kept[int(BURN_IN * len(self._kept)) :]
        self.z, self.values = map(np.array, zip(*kept, strict=True))
        self.points = self._problem.from_normal(np.vstack(self.z)).reshape(*self.values.shape, -1)

    @np.errstate(all="ignore")
    def shortfall(self) -> float:
        """About how many times as long the chains must be, for means and standard deviations."""
        x = self.points - self.points[0, 0]
        x = (x - x.mean(axis=(0, 1))) / x.std(axis=(0, 1))
        x = x[..., np.isfinite(x).all(axis=(0, 1))]
        wanted = max(self._ess, LEAST_DRAWS_PER_CHAIN * self._count)
        for_means = np.max(wanted / _quick_ess(x), initial=0)
        extra = np.minimum(np.var(x**2, axis=(0, 1)) / USUAL_VARIANCE_OF_SQUARES, MOST_EXTRA)
        for_spreads = np.max(self._ess * extra / _quick_ess(x**2), initial=0)
        # Near the end, the dearer and steadier estimate that will judge the answer has most say.
        if for_means < NEARLY and (found := self._chains().judge(self._problem.prior, 0).ess):
            for_means = max(wanted / found, for_means / QUICK_ESS_NOISE)
        return float(max(for_means, for_spreads))

    def answer(self, basins: Basins, shortfall: float, needs_evidence: bool) -> gf.Chains:
        """The chains, with their evidence if it is good enough or ``needs_evidence``."""
        stride = len(self.z) // BRIDGE_STATES + 1
        z, values = np.vstack(self.z[::stride]), self.values[::stride]
        along = values - self._kernel.guide.log_density(z).reshape(values.shape)
        log_evidence, error = bridge(along, np.concatenate(self._kernel.log_weights))
        doubt = basins.lost(z, log_evidence) if error < np.inf else None
        # Evidence that is nearly good enough is worth waiting for. With none at all, nothing shows
        # that the modes have their right shares.
        waits = error < NEARLY * self._evidence_error or (error == np.inf and len(basins) > 1)
        if error > self._evidence_error and (needs_evidence or waits):
            doubt = doubt or f"its log evidence had a standard error of {error:.2g}"
        if shortfall > NEARLY:
            doubt = doubt or f"its chains needed to be about {shortfall:.0f} times as long"
        known = error <= self._evidence_error or (needs_evidence and error < np.inf)
        return self._chains(
            log_evidence=log_evidence if known else None,
            log_evidence_error=error if known else None,
            doubt=doubt,
        )

    def _chains(self, **findings: Any) -> gf.Chains:
        return gf.Chains(self.points.swapaxes(0, 1), ensemble=True, **findings)


def _quick_ess(series: np.ndarray) -> np.ndarray:
    """The ESS of each of ``series`` (draws, chains, k), from the spread of the chains' means."""
    between = series.mean(axis=0).var(axis=0, ddof=1)
    return series.shape[1] * np.fmax(series.var(axis=(0, 1)) / between, 1)

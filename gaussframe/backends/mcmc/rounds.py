"""A round: the states of chains under one fixed kernel, and what they are worth."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

import gaussframe as gf
from gaussframe.backends.importance.weights import effective_size, is_bent, normalized
from gaussframe.backends.mcmc.bridge import bridge
from gaussframe.backends.mcmc.kernel import Kernel, State

# The leading share of a round that is dropped, as the guide was fitted to where it began.
BURN_IN = 0.1
# A round is thinned to keep at most this many states, or this many for each effective draw wanted.
MOST_STATES, STATES_PER_DRAW = 512, 8
# The evidence and the modes are weighed on at most this many states of each chain.
WEIGHED_STATES = 128
# An ensemble passes only once each of its chains holds this many effective draws.
LEAST_DRAWS_PER_CHAIN = 20
# A standard deviation's error grows with the variance of the standardised squares, 2 for a
# Gaussian. Their ESS must be the one wanted at the first figure, and at most the second times that.
USUAL_VARIANCE_OF_SQUARES, MOST_EXTRA = 4.0, 6.0
# The least of many quick estimates of an ESS is low by about this factor.
QUICK_ESS_NOISE = 1.5
# Chains that fall short by more than this factor are neither judged closely nor let pass.
NEARLY = 2.0


class Round:
    """The states of ``count`` chains under one kernel, thinned as they grow.

    ``z`` (draws, chains, dim), ``points`` and ``values`` hold those after the burn-in.
    """

    def __init__(self, kernel: Kernel, states: Iterator[State], count: int, ess: float) -> None:
        self._kernel, self._problem, self._states = kernel, kernel.problem, states
        self._count, self._ess = count, ess
        self._capacity = max(MOST_STATES, STATES_PER_DRAW * ess / count)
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
        vars(self).pop("evidence", None)
        kept = self._kept[int(BURN_IN * len(self._kept)) :]
        self.z, self.values = map(np.array, zip(*kept, strict=True))
        points = self._problem.from_normal(np.concatenate(self.z))
        self.points = points.reshape(*self.values.shape, -1)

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
        if for_means < NEARLY and (found := self.as_answer().judge(self._problem.prior, 0).ess):
            for_means = max(wanted / found, for_means / QUICK_ESS_NOISE)
        return float(max(for_means, for_spreads))

    def some(self) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spaced states (n, dim), and their log densities (draws, chains)."""
        stride = len(self.z) // WEIGHED_STATES + 1
        return np.concatenate(self.z[::stride]), self.values[::stride]

    @cached_property
    def evidence(self) -> tuple[float, float]:
        """The log evidence and its standard error."""
        z, values = self.some()
        along = values - self._kernel.guide.log_density(z).reshape(values.shape)
        return bridge(along, np.concatenate(self._kernel.log_weights))

    def stds(self) -> np.ndarray:
        return self.z.std(axis=(0, 1))

    def is_bent(self) -> bool:
        z, values = self.some()
        return is_bent(z, np.full(len(z), 1 / len(z)), values.ravel() - self.evidence[0])

    def efficiency(self) -> float:
        """The independent draws that each jump is worth, as an importance sample."""
        weights = normalized(np.concatenate(self._kernel.log_weights))
        return effective_size(weights) / len(weights)

    def as_answer(self, **findings: Any) -> gf.Chains:
        return gf.Chains(self.points.swapaxes(0, 1), ensemble=True, **findings)


def _quick_ess(series: np.ndarray) -> np.ndarray:
    """The ESS of each of ``series`` (draws, chains, k), from the spread of the chains' means."""
    between = series.mean(axis=0).var(axis=0, ddof=1)
    return series.shape[1] * np.fmax(series.var(axis=(0, 1)) / between, 1)

"""Run chains in rounds, refitting their guide between rounds, until one round is an answer.

The kernel is fixed within a round, and an answer holds the states of one round only, so adapting
the guide cannot bias it.
"""

from collections.abc import Callable, Iterator

import numpy as np

import gaussframe as gf
from gaussframe.backends.importance.weights import WIDER
from gaussframe.backends.mcmc.basins import Basins
from gaussframe.backends.mcmc.kernel import Kernel, State
from gaussframe.backends.mcmc.rounds import NEARLY, Round

Walk = Callable[[Kernel, State], Iterator[State]]

# Beyond this, chains without gradients cannot learn a covariance within any likely budget.
MOST_DIMENSIONS = 200
# The standard error wanted of the log evidence at an ESS of 1,000 or more: a quarter of 0.1.
EVIDENCE_ERROR = 0.025
# A round goes on, and is not given a new guide, if it needs at most this many times all the steps
# before it: a new guide may be no better, and starts from nothing.
PATIENCE = 2.5
# Each round is at least this share of all the steps before it.
GROWTH = 0.6
# Chains aim this far past the length that they seem to need, and further after a refused answer.
MARGIN, AFTER_REFUSAL = 1.05, 1.25
# When the budget allows fewer steps than this, the chains answer as they are.
LAST_STEPS = 16
# Chains are still spreading if a new guide gains this much in mean log density. Each guide reaches
# only a little further, so rounds must stay short: such a round counts for this share of its steps.
SPREADING, SPREADING_SHARE = 0.15, 0.1
# A round must be confirmed by the one before if the chains spread more often than this, or if each
# jump was worth less than this many independent draws.
USUAL_SPREADS, SOUND_GUIDE = 3, 0.05
# In units of the evidence's wanted error, the most that it may then have changed, noise included.
# In a funnel a refit finds a quarter or more of the missing mass, and up to a tenth does no harm.
CONFIRMED = 1.2


def too_large(problem: gf.Problem) -> str | None:
    """Why chains cannot take this problem, if they cannot."""
    if 1 <= problem.dim <= MOST_DIMENSIONS:
        return None
    return f"it takes 1 to {MOST_DIMENSIONS} free parameters, not {problem.dim}"


class Sampler:
    """Chains that move by ``walk``. Unless it ``needs_evidence``, a poor one is left out."""

    def __init__(
        self,
        problem: gf.Problem,
        settings: gf.Settings,
        basins: Basins,
        walk: Walk,
        needs_evidence: bool,
    ) -> None:
        self._problem, self._rng, self._ess = problem, settings.rng, settings.ess
        self._basins, self._walk, self._needs_evidence = basins, walk, needs_evidence
        self._tolerance = EVIDENCE_ERROR * np.sqrt(max(1000 / settings.ess, 1))
        self._earlier: Round | None = None
        self._spreads = 0

    def answers(self, start: np.ndarray) -> Iterator[gf.Chains]:
        """Ever better answers, from chains that begin at ``start``."""
        problem, basins = self._problem, self._basins
        state, guide = State(start, problem.log_density(start)), basins.first_guide(start)
        steps, spent, angle = 8.0 + 2 * problem.dim, 0.0, 1.0
        # Until each mode has a fitted guide, jumps would empty those that Laplace describes badly.
        jumps = len(basins) == 1
        while True:
            kernel = Kernel(problem, guide, angle, self._rng)
            states = self._walk(kernel, kernel.tune(state, jumps))
            chains = Round(kernel, states, len(start), self._ess)
            chains.extend(steps)
            if jumps:
                yield from self._finish(chains, patience=PATIENCE * (spent + steps))
                self._earlier = chains
            guide, gain = basins.fit_guide(chains.z, guide, self._rng)
            self._spreads += gain > SPREADING
            spent += chains.steps * (SPREADING_SHARE if gain > SPREADING else 1)
            state, angle, jumps = chains.last, kernel.angle, True
            steps = max(steps, GROWTH * spent)

    def _finish(self, chains: Round, patience: float) -> Iterator[gf.Chains]:
        """Lengthen a round and answer from it, until a new guide looks the cheaper way on."""
        while True:
            shortfall = chains.shortfall()
            if shortfall <= 1 or chains.affordable < max(chains.steps / 4, LAST_STEPS):
                yield self._answer(chains, shortfall)
                if not self._is_confirmed(chains) and chains.affordable > chains.steps:
                    return
                shortfall = max(shortfall, AFTER_REFUSAL)
            needed = chains.steps * shortfall * MARGIN
            if patience < needed < 2 * chains.affordable:
                return
            # Short chains misjudge what they lack, so they are looked at again before long.
            chains.extend(min(needed - chains.steps, 2 * chains.steps))

    def _is_confirmed(self, chains: Round) -> bool:
        """Whether there is no sign of mass beyond the guide's reach.

        Chains can mix well within part of a funnel, and pass every check on their own. What
        betrays them is an evidence or a width that grows each time that the guide is refitted.
        """
        readily = self._spreads <= USUAL_SPREADS and chains.efficiency() > SOUND_GUIDE
        if readily and not chains.is_bent():
            return True
        if self._earlier is None or (chains.stds() > WIDER * self._earlier.stds()).any():
            return False
        (now, error), (before, earlier_error) = chains.evidence, self._earlier.evidence
        return abs(now - before) + np.hypot(error, earlier_error) < CONFIRMED * self._tolerance

    def _answer(self, chains: Round, shortfall: float) -> gf.Chains:
        log_evidence, error = chains.evidence
        doubt = self._doubt(chains, shortfall, log_evidence, error)
        if error > self._tolerance:
            return chains.as_answer(doubt=doubt)
        return chains.as_answer(doubt=doubt, log_evidence=log_evidence, log_evidence_error=error)

    def _doubt(
        self, chains: Round, shortfall: float, log_evidence: float, error: float
    ) -> str | None:
        if shortfall > NEARLY:
            return f"its chains needed to be about {shortfall:.0f} times as long"
        if error < np.inf and (lost := self._basins.lost(chains.some()[0], log_evidence)):
            return lost
        if not self._is_confirmed(chains):
            return "its chains may still have been finding new mass"
        # Evidence that is nearly good enough is worth waiting for.
        if error > self._tolerance and (self._needs_evidence or error < NEARLY * self._tolerance):
            return f"its log evidence had a standard error of {error:.2g}"
        return None

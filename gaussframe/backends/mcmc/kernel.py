"""Metropolis-Hastings steps of many chains at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import gaussframe as gf
from gaussframe.backends.importance.weights import log_sum
from gaussframe.backends.mcmc.guide import Guide

# The share of nudges that tuning aims to have accepted (Roberts et al. 1997 find 0.234 best).
ACCEPTANCE = 0.3
MOST_TUNING_STEPS = 20
# Each nudge's angle is spread about the tuned one by this, in logs: a posterior has many scales.
ANGLE_SPREAD = 1.0
RIGHT_ANGLE = np.pi / 2
# Neither kind of step is ever left out: jumps join the modes, and nudges reach past the guide.
JUMP_SHARES = 0.2, 0.85
# Within those limits, the share of steps that jump is this times the share of jumps accepted.
JUMP_EAGERNESS = 1.3
# Jumps do not depend on the chains, so they are drawn about this many at a time.
JUMP_STOCK = 1024


class State(NamedTuple):
    """The chains' positions (chains, dim), and the problem's log density at each."""

    z: np.ndarray
    values: np.ndarray

    @property
    def log_likelihood(self) -> np.ndarray:
        """Up to a constant."""
        return self.values + np.sum(self.z**2, axis=1) / 2


class Kernel:
    """Jumps, which are independent draws from a guide, and nudges, which stay near the start.

    Both are reversible with respect to the guide. Each returns the proposed points and the log
    of the Hastings ratio, which is -inf for a point outside the prior's support. The steps made
    of them leave invariant the prior times the likelihood to the ``power``.
    """

    def __init__(
        self,
        problem: gf.Problem,
        guide: Guide,
        angle: float,
        rng: np.random.Generator,
        power: float = 1.0,
    ) -> None:
        self.problem, self.guide, self.rng, self.power = problem, guide, rng, power
        self.angle, self.jump_share = angle, 0.0
        self.log_weights: list[np.ndarray] = []
        """The importance weights of all jumps, accepted or not, which weigh the evidence."""
        self._stock: list[tuple[np.ndarray, np.ndarray]] = []
        self._known: list[tuple[np.ndarray, np.ndarray]] = []
        self._log_guide_of_jump: np.ndarray | None = None

    def jump(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self._stock:
            steps = JUMP_STOCK // len(z) + 1
            drawn = self.guide.draw(steps * len(z), self.rng)
            log_parts = np.split(self.guide.log_parts(drawn), steps, axis=1)
            self._stock = list(zip(np.split(drawn, steps), log_parts, strict=True))
        moved, log_ratios, self._log_guide_of_jump = self._offer(
            z, self._log_parts(z), *self._stock.pop()
        )
        return moved, log_ratios

    def nudge(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        angles = self.angle * self.rng.lognormal(0, ANGLE_SPREAD, (len(z), 1))
        log_parts = self._log_parts(z)
        moved = self.guide.nudge(z, log_parts, np.minimum(angles, RIGHT_ANGLE), self.rng)
        return self._offer(z, log_parts, moved, self.guide.log_parts(moved))[:2]

    def log_density(self, z: np.ndarray) -> np.ndarray:
        """The problem's log density at the points just proposed."""
        values = self.problem.log_density(z)
        if self._log_guide_of_jump is not None:
            self.log_weights.append(values - self._log_guide_of_jump)
            self._log_guide_of_jump = None
        return values

    def _offer(
        self, z: np.ndarray, log_parts: np.ndarray, moved: np.ndarray, moved_parts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The proposals, their log ratios, and the guide at each: infinite, if it is invalid."""
        self._known = [(z.copy(), log_parts), (moved, moved_parts)]
        log_guide = log_sum(moved_parts)
        valid = np.isfinite(log_guide) & np.isfinite(moved).all(axis=1)
        log_guide = np.where(valid, log_guide, np.inf)
        return np.where(valid[:, None], moved, z), log_sum(log_parts) - log_guide, log_guide

    def _log_parts(self, z: np.ndarray) -> np.ndarray:
        """The guide at ``z``. After one of our steps, each point is an old one or its proposal."""
        if self._known:
            (old, old_parts), (moved, moved_parts) = self._known
            stayed = (z == old).all(axis=1)
            if (stayed | (z == moved).all(axis=1)).all():
                return np.where(stayed, old_parts, moved_parts)
        return self.guide.log_parts(z)

    def step(self, state: State, jump: bool) -> tuple[State, float]:
        """The next state, and the share of the chains that moved."""
        z, log_ratios = (self.jump if jump else self.nudge)(state.z)
        offer = State(z, self.log_density(z))
        log_ratios += self.power * (offer.log_likelihood - state.log_likelihood)
        log_ratios += np.sum(state.z**2 - z**2, axis=1) / 2
        accepted = log_ratios > -self.rng.exponential(size=len(z))
        values = np.where(accepted, offer.values, state.values)
        return State(np.where(accepted[:, None], z, state.z), values), accepted.mean()

    def tune(self, state: State, jumps: bool = True) -> State:
        """Set the nudges' angle and the share of jumps by trial steps; return the last state."""
        for _ in range(MOST_TUNING_STEPS):
            state, rate = self.step(state, jump=False)
            change = np.clip((rate + 0.02) / ACCEPTANCE, 0.2, 2) ** 0.7
            self.angle = min(self.angle * change, RIGHT_ANGLE)
            if 0.7 < change < 1.4 or self.angle == RIGHT_ANGLE:
                break
        if jumps:
            state, rate = self.step(state, jump=True)
            self.jump_share = float(np.clip(JUMP_EAGERNESS * rate, *JUMP_SHARES))
        return state

    def walk(self, state: State) -> Iterator[State]:
        """Steps without end, with jumps spread evenly among nudges."""
        due = 0.0
        while True:
            jump, due = divmod(due + self.jump_share, 1)
            state = self.step(state, bool(jump))[0]
            yield state

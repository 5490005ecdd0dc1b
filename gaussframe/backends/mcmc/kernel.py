"""Metropolis-Hastings steps of many chains at once."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import attrs
import numpy as np

from gaussframe.backends.importance.weights import log_sum
from gaussframe.backends.mcmc.guide import Guide

Density = Callable[[np.ndarray], np.ndarray]

# The share of nudges that tuning aims to have accepted (Roberts et al. 1997 find 0.234 best).
ACCEPTANCE = 0.3
# Each nudge's angle is spread about the tuned one by this, in logs: a posterior has many scales.
ANGLE_SPREAD = 0.7
# Neither kind of step is ever left out: jumps join the modes, and nudges reach past the guide.
JUMP_SHARES = 0.2, 0.8
# Jumps do not depend on the chains, so they are drawn about this many at a time.
JUMP_STOCK = 1024


class State(NamedTuple):
    """The chains' positions (chains, dim), and the target's log density at each."""

    z: np.ndarray
    values: np.ndarray


class Proposals:
    """Jumps, which are independent draws from a guide, and nudges, which stay near the start.

    Both are reversible with respect to the guide. Each returns the proposed points and the log
    of the Hastings ratio, which is -inf for a point outside the prior's support.
    """

    def __init__(self, guide: Guide, angle: float, rng: np.random.Generator) -> None:
        self.guide, self.angle, self.rng = guide, angle, rng
        self.jump_share = 0.0
        self._stock: list[tuple[np.ndarray, np.ndarray]] = []
        self._known: list[tuple[np.ndarray, np.ndarray]] = []

    def jump(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self._stock:
            steps = JUMP_STOCK // len(z) + 1
            drawn = self.guide.draw(steps * len(z), self.rng)
            log_parts = np.split(self.guide.log_parts(drawn), steps, axis=1)
            self._stock = list(zip(np.split(drawn, steps), log_parts, strict=True))
        return self._offer(z, self._log_parts(z), *self._stock.pop())

    def nudge(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        angles = np.minimum(
            self.angle * self.rng.lognormal(0, ANGLE_SPREAD, (len(z), 1)), np.pi / 2
        )
        log_parts = self._log_parts(z)
        moved = self.guide.nudge(z, log_parts, angles, self.rng)
        return self._offer(z, log_parts, moved, self.guide.log_parts(moved))

    def _offer(
        self, z: np.ndarray, log_parts: np.ndarray, moved: np.ndarray, moved_parts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        self._known = [(z.copy(), log_parts), (moved, moved_parts)]
        log_guide = log_sum(moved_parts)
        valid = np.isfinite(log_guide) & np.isfinite(moved).all(axis=1)
        log_ratios = np.where(valid, log_sum(log_parts) - log_guide, -np.inf)
        return np.where(valid[:, None], moved, z), log_ratios

    def _log_parts(self, z: np.ndarray) -> np.ndarray:
        """The guide at ``z``. After one of our steps, each point is an old one or its proposal."""
        if self._known:
            (old, old_parts), (moved, moved_parts) = self._known
            stayed = (z == old).all(axis=1)
            if (stayed | (z == moved).all(axis=1)).all():
                return np.where(stayed, old_parts, moved_parts)
        return self.guide.log_parts(z)


@attrs.frozen
class Kernel:
    """Steps that leave the density ``exp(target(z))`` invariant."""

    target: Density
    proposals: Proposals

    def step(self, state: State, jump: bool) -> tuple[State, float]:
        """The next state, and the share of the chains that moved."""
        moved, log_ratios = (self.proposals.jump if jump else self.proposals.nudge)(state.z)
        values = self.target(moved)
        accepted = values - state.values + log_ratios > -self.proposals.rng.exponential(
            size=len(values)
        )
        z, values = (
            np.where(accepted[:, None], moved, state.z),
            np.where(accepted, values, state.values),
        )
        return State(z, values), accepted.mean()

    def tune(self, state: State, jumps: bool = True) -> State:
        """Set the nudges' angle and the share of jumps by trial steps; return the last state."""
        proposals = self.proposals
        for _ in range(20):
            state, rate = self.step(state, jump=False)
            change = np.clip((rate + 0.02) / ACCEPTANCE, 0.2, 2) ** 0.7
            proposals.angle = min(proposals.angle * change, np.pi / 2)
            if 0.7 < change < 1.4 or proposals.angle == np.pi / 2:
                break
        if jumps:
            state, rate = self.step(state, jump=True)
            proposals.jump_share = float(np.clip(2 * rate, *JUMP_SHARES))
        return state

    def walk(self, state: State) -> Iterator[State]:
        """Steps without end, with jumps spread evenly among nudges."""
        due = 0.0
        while True:
            jump, due = divmod(due + self.proposals.jump_share, 1)
            state = self.step(state, bool(jump))[0]
            yield state

"""The No-U-Turn sampler (Hoffman and Gelman 2014) for gaussframe, through nutpie."""

from collections.abc import Iterator, Mapping
from numbers import Real
from types import MappingProxyType
from typing import Any

import numpy as np

import gaussframe as gf
from gaussframe_nuts.chains import Frame, advance

__all__ = ["Nuts", "gaussframe_backends"]

# Past this many dimensions, following gradients beats fitting a proposal.
HIGH_DIMENSION = 50
# The mode search differences every pair of axes, which costs too much past this many.
SEARCHED_DIMENSIONS = 150
# Without it, the first differences suit a posterior that is this share of its prior's width.
GUESSED_WIDTH = 0.01
MOST_DIMENSIONS = 2000
CHAINS, MOST_CHAINS = 4, 16
# A mode with more than exp(-this) of the best one's mass gets a chain.
MINOR_MODE = 7.0
# Tuning draws: where the scales are about known, and from the prior.
BRIEF_TUNING, LONG_TUNING = 100, 400
# Draws for each effective one, in the tails of the worst of many variables; and the fewest a chain.
DRAWS_PER_ESS, LEAST_DRAWS = 2.0, 200
# Each further round adds this share of the draws so far.
GROWTH = 0.5
# It gives up at this many draws for each effective one wanted, or with chains this many sds apart.
PATIENCE, APART = 50, 4.0
# After a divergence the chains start afresh with shorter steps, at these acceptance rates in turn.
CAUTIOUS = (0.95, 0.99)


class Nuts:
    """Chains that start at the known modes, in coordinates where the posterior is about white."""

    name = "nuts"
    options: Mapping[str, Any] = MappingProxyType({"target_accept": 0.8})

    def refuses(self, problem: gf.Problem) -> str | None:
        """Why it cannot take this problem, or None."""
        if not 1 <= problem.dim <= MOST_DIMENSIONS:
            return f"it takes 1 to {MOST_DIMENSIONS:,} free parameters, not {problem.dim:,}"
        return None

    def bid(self, problem: gf.Problem) -> tuple[float, str]:
        """First of the samplers in high dimensions, and otherwise a fallback."""
        if problem.dim > HIGH_DIMENSION:
            return 60, f"following gradients pays with {problem.dim} free parameters"
        return 25, "following gradients needs no fitted proposal"

    def run(self, problem: gf.Problem, settings: gf.Settings) -> Iterator[gf.Chains]:
        """Ever longer chains, which start afresh with shorter steps if any diverges."""
        rate = settings.options["target_accept"]
        if not isinstance(rate, Real) or not 0 < float(rate) < 1:
            raise gf.InvalidValueError(f"target_accept must lie between 0 and 1; got {rate!r}")
        rng, rates = settings.rng, [float(rate), *(r for r in CAUTIOUS if r > float(rate))]
        frame, starts = _outset(problem, rng)
        tuning = BRIEF_TUNING if problem.dim <= SEARCHED_DIMENSIONS else LONG_TUNING
        draws = max(LEAST_DRAWS, DRAWS_PER_ESS * settings.ess / len(starts))
        z = none = np.empty((len(starts), 0, problem.dim))
        while rates and len(starts) * z.shape[1] < PATIENCE * max(settings.ess, 1000):
            count = int(max(draws - z.shape[1], GROWTH * z.shape[1]))
            new, divergences = advance(problem, frame, starts, tuning, count, rates[0], rng)
            z = np.concatenate([z, new], axis=1)
            points = problem.from_normal(z.reshape(-1, problem.dim)).reshape(*z.shape[:2], -1)
            yield gf.Chains(points, divergences=divergences)
            if (np.ptp(z.mean(axis=1), axis=0) >= APART * z.std(axis=1).mean(axis=0)).any():
                return
            frame, starts, tuning = frame.fitted(z), z[:, -1], BRIEF_TUNING
            if divergences:
                z, rates = none, rates[1:]


def _outset(problem: gf.Problem, rng: np.random.Generator) -> tuple[Frame, np.ndarray]:
    """The best mode's frame, and a start for each chain: every heavy mode gets one."""
    if problem.dim > SEARCHED_DIMENSIONS:
        candidates = rng.uniform(-1, 1, (64 * CHAINS, problem.dim))
        starts = candidates[np.argsort(-problem.log_density(candidates))[:CHAINS]]
        return Frame(np.zeros(problem.dim), GUESSED_WIDTH * np.eye(problem.dim)), starts
    modes = problem.modes(rng)
    heavy = [mode for mode in modes if mode.log_mass > modes[0].log_mass - MINOR_MODE][:MOST_CHAINS]
    homes = [heavy[chain % len(heavy)] for chain in range(max(CHAINS, len(heavy)))]
    centers = np.array([mode.center for mode in homes])
    starts = centers + [mode.factor @ rng.standard_normal(problem.dim) for mode in homes]
    starts = np.where(np.isfinite(problem.log_density(starts))[:, None], starts, centers)
    return Frame(modes[0].center, modes[0].factor), starts


@gf.hookimpl
def gaussframe_backends() -> list[Nuts]:
    """The hook by which gaussframe finds the backend."""
    return [Nuts()]

"""Sequential Monte Carlo: particles are led from the prior to the posterior by tempering.

The scheme is waste-free (Dau and Chopin 2022): at each temperature a few particles are resampled,
each starts a Markov chain, and every state of every chain is a particle for the next.
"""

from collections.abc import Iterator
from functools import partial

import attrs
import numpy as np

import gaussframe as gf
from gaussframe.backends.importance.weights import effective_size, normalized
from gaussframe.backends.mcmc.basins import Basins
from gaussframe.backends.mcmc.guide import Guide, defence, fit_patch
from gaussframe.backends.mcmc.kernel import Kernel, Proposals, State
from gaussframe.backends.mcmc.rounds import sample

MOST_DIMENSIONS = 200
# The prior is drawn in batches of this size, until enough draws have some likelihood.
PRIOR_BATCH = 2048
# Each rise in the likelihood's power keeps this share of the particles' effective size.
KEPT = 0.4
# The chains at each temperature, and at the last, where they are few and long.
CHAINS, FINAL_CHAINS = 256, 128
# A temperature's chains stop once they are this weakly correlated with their starts.
FORGOTTEN = 0.3
# The share of the budget that tempering may spend, and the share of that for any one temperature.
TEMPERING_SHARE, TEMPERATURE_SHARE = 0.35, 0.03


class SMC:
    """Adaptive tempering, then long chains at the posterior, which also give the evidence."""

    name = "smc"

    def refuses(self, problem: gf.Problem) -> str | None:
        if not 1 <= problem.dim <= MOST_DIMENSIONS:
            return f"it takes 1 to {MOST_DIMENSIONS} free parameters, not {problem.dim}"
        return None

    def bid(self, problem: gf.Problem) -> tuple[float, str]:
        return 30, "tempering from the prior assumes little about the posterior's shape"

    def run(self, problem: gf.Problem, settings: gf.Settings) -> Iterator[gf.Chains]:
        rng = settings.rng
        basins = Basins(problem, rng)
        particles, powers = temper(problem, rng)
        count = max(FINAL_CHAINS, 8 * len(basins))
        # Tempering can lose a mode that is narrow, so some chains start at each that is known.
        start = basins.seeds(count // 2 if powers[-1] == 1 else count)
        start = np.vstack([start, rng.permutation(particles)[: count - len(start)]])
        note = f"smc tempered in {len(powers) - 1} steps."
        if powers[-1] < 1:
            note = f"smc stopped tempering at a power of {powers[-1]:.2g}, and began at the modes."
        for answer in sample(
            problem, settings, basins, start, Kernel.walk, insist_on_evidence=True
        ):
            yield attrs.evolve(answer, note=note)


def temper(problem: gf.Problem, rng: np.random.Generator) -> tuple[np.ndarray, list[float]]:
    """Particles, and the powers of the likelihood that led to them: up to 1, if affordable."""
    allowance = TEMPERING_SHARE * problem.remaining
    reserve, count = problem.remaining - allowance, max(CHAINS, 8 * problem.dim)
    most_steps = np.clip(TEMPERATURE_SHARE * allowance / count, 4, 8 + 2 * problem.dim)
    z, log_likelihood = _from_prior(problem, 2 * count, allowance / 4, rng)
    powers, angle = [0.0], 1.0
    import os

    V = os.environ.get("V")
    while len(z) and problem.remaining > reserve:
        rise = next_rise(log_likelihood, 1 - powers[-1])
        power = 1.0 if rise == 1 - powers[-1] else powers[-1] + rise
        weights = normalized(rise * log_likelihood)
        chosen = resample(weights, count, rng)
        if power == 1:
            return z[chosen], [*powers, power]
        patch = fit_patch(problem, z, weights, rng)
        if patch is None:
            break
        guide = Guide.defended([1], [patch], defence([], [], z[chosen]))
        kernel = Kernel(partial(_tempered, problem, power), Proposals(guide, angle, rng))
        start = State(z[chosen], power * log_likelihood[chosen] + _log_prior(z[chosen]))
        z, values = _move(kernel, start, most_steps)
        log_likelihood, angle = (values - _log_prior(z)) / power, kernel.proposals.angle
        powers.append(power)
        if V:
            print(
                problem.evaluations,
                f"power {power:.3g} n {len(z)} angle {angle:.2f} jump {kernel.proposals.jump_share:.2f}",
            )
    return z, powers


def next_rise(log_likelihood: np.ndarray, most: float) -> float:
    """The rise in power, up to ``most``, whose weights keep the share ``KEPT`` of the particles."""
    gaps = log_likelihood - log_likelihood.max()

    def keeps_enough(rise: float) -> bool:
        return effective_size(np.exp(rise * gaps)) >= KEPT * len(gaps)

    if keeps_enough(most):
        return most
    low, high = np.log(np.finfo(float).tiny), np.log(most)
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if keeps_enough(np.exp(middle)) else (low, middle)
    return float(np.exp(low))


def resample(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """The indices that systematic resampling picks (Kitagawa 1996)."""
    cumulative = weights.cumsum()
    return cumulative.searchsorted((rng.random() + np.arange(count)) / count * cumulative[-1])


def _from_prior(
    problem: gf.Problem, wanted: int, allowance: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of the prior that have some likelihood, and their log likelihoods."""
    z, values = np.empty((0, problem.dim)), np.empty(0)
    for _ in range(int(allowance / PRIOR_BATCH)):
        drawn = rng.standard_normal((PRIOR_BATCH, problem.dim))
        found = problem.log_likelihood(problem.from_normal(drawn))
        z, values = (
            np.vstack([z, drawn[found > -np.inf]]),
            np.append(values, found[found > -np.inf]),
        )
        if len(z) >= wanted:
            break
    return z, values


def _move(kernel: Kernel, start: State, most_steps: float) -> tuple[np.ndarray, np.ndarray]:
    """All the states of chains that run until they forget their starts."""
    states = [kernel.tune(start)]
    first = _standardised(start)
    for state in kernel.walk(states[0]):
        states.append(state)
        memory = np.mean(first * _standardised(state), axis=0).max()
        if len(states) >= most_steps or (len(states) >= 4 and memory < FORGOTTEN):
            break
    z, values = zip(*states, strict=True)
    return np.vstack(z), np.concatenate(values)


def _standardised(state: State) -> np.ndarray:
    x = np.column_stack(state)
    return (x - x.mean(axis=0)) / (x.std(axis=0) + np.finfo(float).tiny)


def _log_prior(z: np.ndarray) -> np.ndarray:
    return -np.sum(z**2, axis=1) / 2


def _tempered(problem: gf.Problem, power: float, z: np.ndarray) -> np.ndarray:
    return power * problem.log_likelihood(problem.from_normal(z)) + _log_prior(z)


@gf.hookimpl
def gaussframe_backends() -> list[SMC]:
    return [SMC()]

"""Sequential Monte Carlo: particles are led from the prior to the posterior by tempering.

The scheme is waste-free (Dau and Chopin 2022): at each temperature a few particles are resampled,
each starts a Markov chain, and every state of every chain is a particle for the next. The
answer comes from long chains that start at the last particles. Their evidence, by bridge sampling,
has an error that does not grow with the number of temperatures, as the product of weights does.
"""

from collections.abc import Iterator

import attrs
import numpy as np

import gaussframe as gf
from gaussframe.backends.importance.weights import effective_size, normalized
from gaussframe.backends.mcmc.adaptation import Sampler, too_large
from gaussframe.backends.mcmc.basins import Basins
from gaussframe.backends.mcmc.guide import Guide, defence, fit_patch, plain_patch
from gaussframe.backends.mcmc.kernel import Kernel, State

# The prior is drawn in batches of this size, until enough draws have some likelihood.
PRIOR_BATCH = 2048
# Each rise in the likelihood's power keeps this share of the particles' effective size.
KEPT = 0.4
# The chains at each temperature, and at the last, where they are few and long.
CHAINS, FINAL_CHAINS = 256, 128
# A temperature's chains stop once they are this weakly correlated with their starts, and this long.
FORGOTTEN, LEAST_STEPS = 0.3, 4
# Beyond this, a chart for each of the many temperatures takes more time than it saves.
CHARTED_DIMENSIONS = 16
# The share of the budget that tempering may spend, and the share of that for any one temperature.
TEMPERING_SHARE, TEMPERATURE_SHARE = 0.35, 0.03


class SMC:
    """Adaptive tempering, then long chains at the posterior, which also give the evidence."""

    name = "smc"

    def refuses(self, problem: gf.Problem) -> str | None:
        return too_large(problem)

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
        note = f"smc tempered in {len(powers) - 1} step{'s' * (len(powers) > 2)}."
        if powers[-1] < 1:
            note = f"smc stopped tempering at a power of {powers[-1]:.2g}, and began at the modes."
        sampler = Sampler(problem, settings, basins, Kernel.walk, needs_evidence=True)
        for answer in sampler.answers(start):
            yield attrs.evolve(answer, note=note)


def temper(problem: gf.Problem, rng: np.random.Generator) -> tuple[np.ndarray, list[float]]:
    """Particles, and the powers of the likelihood that led to them: up to 1, if affordable."""
    allowance = TEMPERING_SHARE * problem.remaining
    reserve, count = problem.remaining - allowance, max(CHAINS, 8 * problem.dim)
    most_steps = np.clip(TEMPERATURE_SHARE * allowance / count, LEAST_STEPS, 8 + 2 * problem.dim)
    particles = _from_prior(problem, 2 * count, allowance / 4, rng)
    powers, angle = [0.0], 1.0
    while len(particles.z) and problem.remaining - LEAST_STEPS * count > reserve:
        rise = next_rise(particles.log_likelihood, 1 - powers[-1])
        weights = normalized(rise * particles.log_likelihood)
        chosen = rng.choice(len(weights), count, p=weights)
        start = State(particles.z[chosen], particles.values[chosen])
        if rise == 1 - powers[-1]:
            return start.z, [*powers, 1.0]
        powers.append(powers[-1] + rise)
        kernel = Kernel(problem, _guide(problem, particles.z, weights, rng), angle, rng, powers[-1])
        particles, angle = _move(kernel, start, most_steps), kernel.angle
    return particles.z, powers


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


def _from_prior(
    problem: gf.Problem, wanted: int, allowance: float, rng: np.random.Generator
) -> State:
    """Draws of the prior that have some likelihood."""
    batch, found = int(np.clip(allowance, 1, PRIOR_BATCH)), []
    for _ in range(max(int(allowance / batch), 1)):
        z = rng.standard_normal((batch, problem.dim))
        values = problem.log_density(z)
        found.append(State(z[values > -np.inf], values[values > -np.inf]))
        if sum(len(state.z) for state in found) >= wanted:
            break
    return _pooled(found)


def _guide(
    problem: gf.Problem, z: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Guide:
    charted = fit_patch(problem, z, weights, rng) if problem.dim <= CHARTED_DIMENSIONS else None
    z = rng.choice(z, 2 * len(z), p=weights)
    return Guide.defended([1], [charted or plain_patch(z)], defence([], [], z))


def _move(kernel: Kernel, start: State, most_steps: float) -> State:
    """All the states of chains that run until they forget their starts."""
    states, first = [kernel.tune(start)], _standardised(start)
    for state in kernel.walk(states[0]):
        states.append(state)
        memory = np.mean(first * _standardised(state), axis=0).max()
        if len(states) >= (LEAST_STEPS if memory < FORGOTTEN else most_steps):
            break
    return _pooled(states)


def _pooled(states: list[State]) -> State:
    return State(*map(np.concatenate, zip(*states, strict=True)))


def _standardised(state: State) -> np.ndarray:
    """The positions and the rank of the likelihood, which may span many orders of magnitude."""
    x = np.column_stack([state.z, state.log_likelihood.argsort().argsort()])
    return (x - x.mean(axis=0)) / (x.std(axis=0) + np.finfo(float).tiny)


@gf.hookimpl
def gaussframe_backends() -> list[SMC]:
    return [SMC()]

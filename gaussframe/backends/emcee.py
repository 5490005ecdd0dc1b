"""The emcee ensemble sampler (Foreman-Mackey et al. 2013), set up and run with no tuning."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from types import MappingProxyType
from typing import Any

import numpy as np

import gaussframe as gf
from gaussframe.backends.mcmc.adaptation import Sampler, too_large
from gaussframe.backends.mcmc.basins import Basins
from gaussframe.backends.mcmc.kernel import Kernel, State

# For an ESS of 1,000. More walkers make larger batches, but each must forget its start, so more
# than this would run past that ESS. The number grows with the square root of the ESS.
WALKERS = 36
LEAST_WALKERS, MOST_WALKERS = 16, 4096


class Emcee:
    """Walkers that start at the known modes, and move by differential evolution and a guide."""

    name = "emcee"
    options: Mapping[str, Any] = MappingProxyType({"walkers": None})

    def refuses(self, problem: gf.Problem) -> str | None:
        return too_large(problem)

    def bid(self, problem: gf.Problem) -> tuple[float, str]:
        return 20, "it needs no path from the prior to the posterior"

    def run(self, problem: gf.Problem, settings: gf.Settings) -> Iterator[gf.Chains]:
        walkers, least = settings.options["walkers"], max(LEAST_WALKERS, 2 * problem.dim)
        if walkers is not None and not (
            isinstance(walkers, Integral) and least <= int(walkers) <= MOST_WALKERS
        ):
            raise gf.InvalidValueError(
                f"walkers must be a whole number from {least} to {MOST_WALKERS:,} for "
                f"{problem.dim} parameters, not {walkers!r}; leave it out to have it chosen"
            )
        basins = Basins(problem, settings.rng)
        usual = int(min(WALKERS * np.sqrt(settings.ess / 1000), MOST_WALKERS))
        start = basins.seeds(int(walkers or max(usual, least, 4 * len(basins))))
        yield from Sampler(problem, settings, basins, walk, needs_evidence=False).answers(start)


def schedule(kernel: Kernel) -> list[tuple[Any, float]]:
    """emcee's moves, each with its share of the steps.

    ``DESnookerMove`` is left out: in emcee 3.1.6 it samples the wrong distribution.
    """
    from emcee.moves import DEMove, MHMove

    local = (1 - kernel.jump_share) / 2
    return [
        (MHMove(lambda z, _: kernel.jump(z)), kernel.jump_share),
        (MHMove(lambda z, _: kernel.nudge(z)), local),
        # Steps between two modes' walkers land nowhere, so this waits until the modes are joined.
        (DEMove(), local if kernel.jump_share else 0.0),
    ]


def walk(kernel: Kernel, state: State) -> Iterator[State]:
    """emcee's steps, without end."""
    import emcee

    # emcee copies NumPy's global random state unless it finds one in a backend already in use.
    store = emcee.backends.Backend()
    store.reset(*state.z.shape)
    store.random_state = np.random.RandomState(kernel.rng.integers(2**32)).get_state()
    sampler = emcee.EnsembleSampler(
        *state.z.shape, kernel.log_density, moves=schedule(kernel), backend=store, vectorize=True
    )
    # emcee's wrapper prints every exception that passes through it, with all the walkers.
    sampler.log_prob_fn = kernel.log_density
    first = emcee.State(state.z, log_prob=state.values, random_state=store.random_state)
    for step in sampler.sample(first, iterations=None, store=False, skip_initial_state_check=True):
        yield State(step.coords.copy(), step.log_prob.copy())


@gf.hookimpl
def gaussframe_backends() -> list[Emcee]:
    return [Emcee()]

"""The emcee ensemble sampler (Foreman-Mackey et al. 2013), set up and run with no tuning."""

from collections.abc import Iterator, Mapping
from numbers import Integral
from types import MappingProxyType
from typing import Any

import numpy as np

import gaussframe as gf
from gaussframe.backends.mcmc.basins import Basins
from gaussframe.backends.mcmc.kernel import Kernel, State
from gaussframe.backends.mcmc.rounds import sample

# Fewer walkers than this would have to run longer than the default ESS needs.
WALKERS = 48
LEAST_WALKERS = 16
MOST_DIMENSIONS = 200


class Emcee:
    """Walkers that start at the known modes, and move by differential evolution and a guide."""

    name = "emcee"
    options: Mapping[str, Any] = MappingProxyType({"walkers": None})

    def refuses(self, problem: gf.Problem) -> str | None:
        if not 1 <= problem.dim <= MOST_DIMENSIONS:
            return f"it takes 1 to {MOST_DIMENSIONS} free parameters, not {problem.dim}"
        return None

    def bid(self, problem: gf.Problem) -> tuple[float, str]:
        return 20, "it needs no path from the prior to the posterior"

    def run(self, problem: gf.Problem, settings: gf.Settings) -> Iterator[gf.Chains]:
        walkers, least = settings.options["walkers"], max(LEAST_WALKERS, 2 * problem.dim)
        if walkers is not None and not (isinstance(walkers, Integral) and walkers >= least):
            raise gf.InvalidValueError(
                f"walkers must be a whole number, at least {least} for {problem.dim} parameters, "
                f"not {walkers!r}; leave it out to have it chosen"
            )
        basins = Basins(problem, settings.rng)
        start = basins.seeds(walkers or max(WALKERS, least, 4 * len(basins)))
        yield from sample(problem, settings, basins, start, walk, insist_on_evidence=False)


def schedule(kernel: Kernel) -> list[tuple[Any, float]]:
    """emcee's moves, each with its share of the steps.

    ``DESnookerMove`` is left out: in emcee 3.1.6 it samples the wrong distribution.
    """
    from emcee.moves import DEMove, MHMove

    proposals = kernel.proposals
    local = (1 - proposals.jump_share) / 2
    return [
        (MHMove(lambda z, _: proposals.jump(z)), proposals.jump_share),
        (MHMove(lambda z, _: proposals.nudge(z)), local),
        # Steps between two modes' walkers land nowhere, so this waits until the modes are joined.
        (DEMove(), local if proposals.jump_share else 0.0),
    ]


def walk(kernel: Kernel, state: State) -> Iterator[State]:
    """emcee's steps, without end."""
    import emcee

    # emcee copies NumPy's global random state unless it finds one in a backend already in use.
    store = emcee.backends.Backend()
    store.reset(*state.z.shape)
    store.random_state = np.random.RandomState(kernel.proposals.rng.integers(2**32)).get_state()
    sampler = emcee.EnsembleSampler(
        *state.z.shape, kernel.target, moves=schedule(kernel), backend=store, vectorize=True
    )
    first = emcee.State(state.z, log_prob=state.values, random_state=store.random_state)
    for step in sampler.sample(first, iterations=None, store=False, skip_initial_state_check=True):
        yield State(step.coords.copy(), step.log_prob.copy())


@gf.hookimpl
def gaussframe_backends() -> list[Emcee]:
    return [Emcee()]

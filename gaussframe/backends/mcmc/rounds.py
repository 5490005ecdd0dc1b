"""Run chains in rounds, refitting their guide between rounds, until one round is an answer."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

import gaussframe as gf
from gaussframe.backends.mcmc.basins import Basins
from gaussframe.backends.mcmc.bridge import bridge
from gaussframe.backends.mcmc.guide import Guide
from gaussframe.backends.mcmc.kernel import Kernel, Proposals, State

Walk = Callable[[Kernel, State], Iterator[State]]

# The standard error wanted of the log evidence, at an ESS of 1,000 or more.
EVIDENCE_ERROR = 0.025
# The leading share of a round that is dropped, as the guide was fitted to where it began.
BURN_IN = 0.1
# A round is thinned to keep at most this many states, or this many for each effective draw wanted.
MOST_STATES, STATES_PER_DRAW = 512, 8
# An ensemble passes only once each of its chains holds about this many effective draws.
DRAWS_PER_CHAIN = 22
# Heavy tails make a standard deviation noisy; for its sake a round runs up to this much longer.
MOST_EXTRA = 6.0


class Round:
    """The states of chains under one fixed kernel, thinned as they grow."""

    def __init__(self, states: Iterator[State], capacity: float) -> None:
        self._states, self._capacity = states, capacity
        self._kept: list[State] = []
        self._stride, self.steps = 1, 0

    def extend(self, steps: float) -> None:
        for self.last in islice(self._states, max(int(steps), 1)):
            if self.steps % self._stride == 0:
                self._kept.append(self.last)
            if len(self._kept) > self._capacity:
                self._kept, self._stride = self._kept[::2], 2 * self._stride
            self.steps += 1
        kept = self._kept[int(BURN_IN * len(self._kept)) :]
        self.z, self.values = map(np.array, zip(*kept, strict=True))


def effective_sizes(series: np.ndarray) -> np.ndarray:
    """A quick ESS of each of ``series`` (draws, chains, k), from the spread of the chains' means."""
    between = series.mean(axis=0).var(axis=0, ddof=1)
    with np.errstate(all="ignore"):
        return series.shape[1] * np.fmax(series.var(axis=(0, 1)) / between, 1)


@np.errstate(all="ignore")
def shortfall(points: np.ndarray, ess: float) -> float:
    """About how many times as long the chains ``points`` (draws, chains, size) need to be."""
    x = (points - points.mean(axis=(0, 1))) / points.std(axis=(0, 1))
    x = x[..., np.isfinite(x).all(axis=(0, 1))]
    wanted = max(ess, DRAWS_PER_CHAIN * x.shape[1])
    # Squares of a Gaussian have a variance of 2; up to twice that is let pass.
    extra = np.clip(np.var(x**2, axis=(0, 1)) / 4 * ess / wanted, 1, MOST_EXTRA)
    ratios = np.append(wanted / effective_sizes(x), wanted * extra / effective_sizes(x**2))
    return float(np.max(ratios, initial=0))


def sample(
    problem: gf.Problem,
    settings: gf.Settings,
    basins: Basins,
    start: np.ndarray,
    walk: Walk,
    insist_on_evidence: bool,
) -> Iterator[gf.Chains]:
    """Ever better answers from chains that begin at ``start`` and move by ``walk``."""
    rng, count = settings.rng, len(start)
    capacity = max(MOST_STATES, STATES_PER_DRAW * settings.ess / count)
    state, guide, angle = State(start, problem.log_density(start)), basins.first_guide(start), 1.0
    steps, spent = 8 + 2 * problem.dim, 0
    import os

    V = os.environ.get("V")
    while True:
        kernel = Kernel(problem.log_density, Proposals(guide, angle, rng))
        # Until each mode has a fitted guide, jumps would empty those that Laplace describes badly.
        state = kernel.tune(state, jumps=spent > 0 or len(basins) == 1)
        chains = Round(walk(kernel, state), capacity)
        chains.extend(min(steps, _affordable(problem, count)))
        # Another round costs as much as all before it, so this one goes on if that is no dearer.
        patience = 4 * (spent + steps)
        while kernel.proposals.jump_share:
            points = problem.from_normal(np.vstack(chains.z)).reshape(len(chains.z), count, -1)
            lack, affordable = shortfall(points, settings.ess), _affordable(problem, count)
            if V:
                print(
                    " ",
                    problem.evaluations,
                    "steps",
                    chains.steps,
                    f"lack {lack:.2f} jump {kernel.proposals.jump_share:.2f} angle {kernel.proposals.angle:.2f}",
                    [len(p.chart.mixture.shares) for p in guide.patches][:9],
                )
            if lack <= 1 or affordable < chains.steps / 4:
                yield _answer(problem, basins, guide, chains, points, rng, insist_on_evidence, lack)
                if V:
                    print("  rejected")
            # Short chains understate what they lack.
            needed = chains.steps * max(1.05 * lack, 1.25)
            if needed > patience and affordable > needed / 2:
                break
            chains.extend(min(needed - chains.steps, 2 * chains.steps, max(affordable, 8)))
        state, angle, spent = chains.last, kernel.proposals.angle, spent + chains.steps
        guide, steps = basins.fit_guide(chains.z, guide, rng), max(steps, int(0.6 * spent))


def _affordable(problem: gf.Problem, chains: int) -> float:
    """The steps that the budget allows, with some left to weigh the evidence."""
    return max(0.8 * problem.remaining / chains, 4)


def _answer(
    problem: gf.Problem,
    basins: Basins,
    guide: Guide,
    chains: Round,
    points: np.ndarray,
    rng: np.random.Generator,
    insist_on_evidence: bool,
    lack: float,
) -> gf.Chains:
    stride = len(chains.z) // 64 + 1
    z, values = np.vstack(chains.z[::stride]), chains.values[::stride]
    along = values - guide.log_density(z).reshape(values.shape)
    fresh, error = np.empty(0), np.inf
    most = min(chains.steps * along.shape[1] / 2, problem.remaining / 2)
    while error > EVIDENCE_ERROR and len(fresh) <= most / 2:
        drawn = guide.draw(int(min(max(len(fresh), 384), most)) + 1, rng)
        log_guide = guide.log_density(drawn)
        valid = np.isfinite(log_guide)
        ratios = np.full(len(drawn), -np.inf)
        ratios[valid] = problem.log_density(drawn[valid]) - log_guide[valid]
        fresh = np.append(fresh, ratios)
        log_evidence, error = bridge(along, fresh)
    doubt = basins.lost(z, log_evidence) if error < np.inf else None
    if error > EVIDENCE_ERROR and (insist_on_evidence or (error == np.inf and len(basins) > 1)):
        doubt = doubt or f"its log evidence had a standard error of {error:.2g}"
    if lack > 2:
        doubt = doubt or f"its chains needed to be about {lack:.0f} times as long"
    known = error <= EVIDENCE_ERROR or insist_on_evidence
    return gf.Chains(
        points.swapaxes(0, 1),
        ensemble=True,
        log_evidence=log_evidence if known else None,
        log_evidence_error=error if known else None,
        doubt=doubt,
    )

"""The loop: draw, refit until the proposal is good enough, draw afresh, and probe."""

import os
from collections.abc import Iterator

import numpy as np

import gaussframe as gf
from gaussframe.backends.importance.adaptation import POOLED, first_proposal, refit, reinforce
from gaussframe.backends.importance.probe import probe
from gaussframe.backends.importance.proposal import Proposal
from gaussframe.backends.importance.sample import Sample

# It bids for problems up to the first size, and refuses those past the second.
BIDDING_DIMENSIONS, MOST_DIMENSIONS = 50, 100
# With this many effective draws a draw, a Laplace approximation or a fitted proposal is kept.
GOOD_LAPLACE, GOOD_FIT = 0.7, 0.5
# Below this efficiency, the weights are too wild to answer from at any sample size.
POOR_FIT = 0.02
# Each trial sample is this share of all the draws before it, so that little is spent on poor fits.
GROWTH = 0.3
# The share of mass that the probe may find uncovered: tiny at first, since a short chain sees only
# the edge of what is missing, and more after each time that the proposal has been reinforced.
MISSED_LIMITS = (2e-4, 6e-4, 2e-3)
# It gives up once it has spent both this many evaluations and this share of the budget.
PATIENCE, BUDGET_SHARE = 50_000, 0.3
V = os.environ.get("IMPV")


class Importance:
    """Importance sampling from a proposal that is fitted to the posterior, and then probed."""

    name = "importance"

    def refuses(self, problem: gf.Problem) -> str | None:
        if not 0 < problem.dim <= MOST_DIMENSIONS:
            return f"it takes from 1 to {MOST_DIMENSIONS} free parameters, not {problem.dim}"
        return None

    def bid(self, problem: gf.Problem) -> tuple[float, str] | None:
        if problem.dim > BIDDING_DIMENSIONS:
            return None
        return 50, f"of the samplers, it needs the fewest evaluations at dimension {problem.dim}"

    def run(self, problem: gf.Problem, settings: gf.Settings) -> Iterator[gf.Draws]:
        limit = problem.evaluations + max(PATIENCE, BUDGET_SHARE * problem.remaining)
        sampler = Sampler(problem, settings.ess, settings.rng)
        while problem.evaluations < limit:
            # Far draws overflow in the maps, and come out with zero weight.
            with np.errstate(all="ignore"):
                doubt = sampler.advance()
            yield sampler.answer(doubt)


class Sampler:
    """The samples so far, of which only the last, drawn after its proposal was fixed, answers."""

    def __init__(self, problem: gf.Problem, ess: float, rng: np.random.Generator) -> None:
        self.problem, self.wanted, self.rng = problem, ess, rng
        self.modes = problem.modes(rng)
        if V:
            print("modes", problem.evaluations, [round(m.log_mass, 1) for m in self.modes])
        self.samples: list[Sample] = []
        self.probes = 0
        self.uncovered: np.ndarray | None = None

    @property
    def drawn(self) -> int:
        return sum(map(len, self.samples))

    def advance(self) -> str | None:
        """Draw once more. Returns the reason, if there is one, not to trust the last sample yet."""
        if not self.samples:
            self.start(first_proposal(self.modes))
        elif self.uncovered is not None or self.is_worth_refitting():
            if self.uncovered is not None and len(self.uncovered):
                self.start(reinforce(self.samples[-1].proposal, self.uncovered))
            self.start(refit(self.samples, self.rng))
        else:
            self.draw(min(self.shortfall(), 2 * self.drawn + 2 * self.wanted) + 16)
        sample, self.uncovered = self.samples[-1], None
        if V:
            print(
                len(self.samples),
                self.problem.evaluations,
                len(sample),
                f"eff {sample.ess / len(sample):.3f} {sample.worth / len(sample):.3f} logZ {sample.log_evidence:.2f}",
                [(len(c.maps), len(c.mixture.shares)) for c in sample.proposal.charts],
            )
        if sample.worth < max(self.wanted, POOR_FIT * len(sample)):
            return (
                f"its last {len(sample):,} draws were worth {sample.worth:,.0f} independent ones, "
                f"and {self.wanted:,.0f} were wanted"
            )
        return self.look_for_missed_mass()

    def start(self, proposal: Proposal) -> None:
        count = max(384, 48 * self.problem.dim, GROWTH * self.drawn)
        self.samples.append(Sample(self.problem, proposal, self.rng))
        self.draw(count)

    def draw(self, count: float) -> None:
        # Spend the last of the budget on an answer, even one that must fail.
        self.samples[-1].extend(max(min(int(count), self.problem.remaining), 16))

    def shortfall(self) -> float:
        """How many more draws of the present proposal would do, with a margin."""
        sample = self.samples[-1]
        return (1.03 * self.wanted / max(sample.worth, 1e-9) - 1) * len(sample)

    def is_worth_refitting(self) -> bool:
        """Adapt for as long as finishing would cost more than has been drawn so far."""
        efficiency = self.samples[-1].worth / len(self.samples[-1])
        good = GOOD_LAPLACE if len(self.samples) == 1 else GOOD_FIT
        return efficiency < POOR_FIT or (efficiency < good and self.shortfall() > self.drawn)

    def look_for_missed_mass(self) -> str | None:
        """Probe, the harder the more trouble the posterior has given."""
        first = self.samples[0]
        effort = np.sqrt(np.clip(self.drawn / (3 * max(self.wanted, 1000)), 1, 16))
        effort *= 1 if first.ess > GOOD_FIT * len(first) else 1.5
        findings = probe(self.samples[-POOLED:], 16 * round(2 * effort), int(10 * effort), self.rng)
        if V:
            print("probe", findings.missed, len(findings.places))
        limit = MISSED_LIMITS[min(self.probes, len(MISSED_LIMITS) - 1)]
        self.probes, self.uncovered = self.probes + 1, findings.places
        return None if findings.missed < limit else "a probe found mass that its draws had missed"

    def answer(self, doubt: str | None) -> gf.Draws:
        sample, count = self.samples[-1], len(self.samples[-1].proposal.charts)
        return gf.Draws(
            sample.points,
            sample.log_weights,
            log_evidence=sample.log_evidence,
            log_evidence_error=sample.log_evidence_error,
            note=f"The draws cover {count} separate modes or regions." if count > 1 else None,
            doubt=doubt,
        )

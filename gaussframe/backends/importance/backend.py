"""The loop: draw, refit until the proposal is good enough, draw afresh, and probe."""

from collections.abc import Iterator

import numpy as np

import gaussframe as gf
from gaussframe.backends.importance.adaptation import POOLED, first_proposal, refit, reinforce
from gaussframe.backends.importance.natural import log_prior
from gaussframe.backends.importance.probe import probe
from gaussframe.backends.importance.proposal import Proposal
from gaussframe.backends.importance.sample import Sample, reach
from gaussframe.backends.importance.weights import WIDER, is_bent, log_sum

# It bids for problems up to the first size, and refuses those past the second.
BIDDING_DIMENSIONS, MOST_DIMENSIONS = 50, 100
# The checks were calibrated at this effective size, and their own samples scale with it.
USUAL_ESS = 1000
# With this many effective draws a draw, a Laplace approximation or a fitted proposal is kept.
GOOD_LAPLACE, GOOD_FIT = 0.7, 0.5
# Below this efficiency, the weights are too wild to answer from at any sample size.
POOR_FIT = 0.02
# A trial sample has this many draws a dimension, and at least this many, to fit a covariance to.
TRIAL_EACH, LEAST_TRIAL = 48, 384
# Later ones are this share of all the draws before them, so that little is spent on poor fits.
GROWTH = 0.3
# A proposal may still be spreading into the posterior if it is less efficient than this, came after
# this many others, or found this much more log evidence than the modes promised.
SURE_FIT, MANY_FITS, SURPRISE = 0.2, 6, 2.0
# Then its log evidence must be within this of the last sound sample's: a little over one standard
# error, since a false alarm costs only one more sample.
STEADY = 0.06
# The share of mass that the probe may find uncovered: tiny at first, since a short chain sees only
# the edge of what is missing, and more after each time that the proposal has been reinforced.
MISSED_LIMITS = (2e-5, 3e-4, 1e-3)
# It gives up if the fit is still poor after this many draws, and this many more a dimension.
PATIENCE, PATIENCE_EACH = 20_000, 4_000
# Under ``auto``, it hands over after this many times as many, by when tempering would be done.
HANDOVER = 6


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
        patience = PATIENCE + PATIENCE_EACH * problem.dim
        limit = HANDOVER * patience * max(settings.ess / USUAL_ESS, 1) if settings.auto else np.inf
        sampler = Sampler(problem, settings.ess, settings.rng)
        while sampler.drawn < (limit if sampler.shows_promise() else patience):
            # Far draws overflow in the maps, and come out with zero weight.
            with np.errstate(all="ignore"):
                doubt = sampler.advance()
            yield sampler.answer(doubt)


class Sampler:
    """The samples so far, of which only the last, drawn after its proposal was fixed, answers."""

    def __init__(self, problem: gf.Problem, ess: float, rng: np.random.Generator) -> None:
        self.problem, self.wanted, self.rng = problem, ess, rng
        self.modes = problem.modes(rng)
        self.samples: list[Sample] = []
        self.probes = 0
        self.is_spent = False  # whether the last sample was large enough, and yet did not pass
        self.uncovered = np.empty((0, problem.dim))

    @property
    def drawn(self) -> int:
        return sum(map(len, self.samples))

    def shows_promise(self) -> bool:
        """Whether any recent proposal came near to being of use."""
        return any(sample.ess > POOR_FIT * len(sample) for sample in self.samples[-POOLED:])

    def advance(self) -> str | None:
        """Draw once more. Returns the reason, if there is one, not to trust the last sample yet."""
        if not self.samples:
            self.start(first_proposal(self.modes))
        elif self.is_spent or self.is_worth_refitting():
            if len(self.uncovered):
                self.start(reinforce(self.samples[-1].proposal, self.uncovered), GROWTH / 2)
            self.start(refit(self.samples, self.rng))
        else:
            self.draw(min(self.shortfall(), 2 * self.drawn + 2 * self.wanted) + 16)
        sample, self.uncovered = self.samples[-1], self.uncovered[:0]
        if sample.efficiency < POOR_FIT or sample.worth < self.wanted:
            self.is_spent = False
            return (
                f"its last {len(sample):,} draws were worth {sample.worth:,.0f} independent ones, "
                f"of the {max(self.wanted, POOR_FIT * len(sample)):,.0f} needed"
            )
        self.is_spent = True
        if not self.is_steady():
            return "its draws were still spreading into more of the posterior"
        return self.look_for_missed_mass()

    def start(self, proposal: Proposal, growth: float = GROWTH) -> None:
        count = max(LEAST_TRIAL, TRIAL_EACH * self.problem.dim, growth * self.drawn)
        self.samples.append(Sample(self.problem, proposal, self.reach(), self.rng))
        self.draw(count)

    def reach(self) -> float:
        """How far out to evaluate, given the best likelihood and the lower of two evidences."""
        seen = [(mode.center[None], np.array([mode.log_density])) for mode in self.modes]
        seen += [(sample.z, sample.log_density) for sample in self.samples]
        best = max(np.max(values - log_prior(z), initial=-np.inf) for z, values in seen)
        evidences = [sample.log_evidence for sample in self.samples[-1:]]
        return reach(self.problem.dim, min([self.modes[0].log_mass, *evidences]), best)

    def draw(self, count: float) -> None:
        # Spend the last of the budget on an answer, even one that must fail.
        self.samples[-1].extend(max(min(int(count), self.problem.remaining), 16))

    def shortfall(self) -> float:
        """How many more draws of the present proposal would do, with a margin."""
        sample = self.samples[-1]
        return (1.03 * self.wanted / max(sample.worth, 1e-9) - 1) * len(sample)

    def is_worth_refitting(self) -> bool:
        """Adapt for as long as finishing would cost more than has been drawn so far."""
        efficiency = self.samples[-1].efficiency
        if efficiency < POOR_FIT or not self.is_steady():
            return True
        good = GOOD_LAPLACE if len(self.samples) == 1 else GOOD_FIT
        return efficiency < good and self.shortfall() > self.drawn

    def is_steady(self) -> bool:
        """Whether the proposal fitted readily, or else reached no further than the one before."""
        *earlier, sample = self.samples[-POOLED:]
        promised = log_sum(np.array([mode.log_mass for mode in self.modes]))
        readily = len(self.samples) <= MANY_FITS and sample.ess > SURE_FIT * len(sample)
        readily = readily and sample.log_evidence < promised + SURPRISE
        log_density = sample.log_density - sample.log_evidence
        if readily and not (earlier and is_bent(sample.z, sample.weights, log_density)):
            return True
        sound = [other for other in earlier if other.ess > USUAL_ESS / 2]
        return (
            bool(sound)
            and sample.log_evidence < sound[-1].log_evidence + STEADY
            and bool(np.all(sample.stds <= WIDER * sound[-1].stds))
        )

    def look_for_missed_mass(self) -> str | None:
        """Probe, the harder the more trouble the posterior has given."""
        first = self.samples[0]
        effort = np.sqrt(np.clip(self.drawn / (3 * max(self.wanted, USUAL_ESS)), 1, 16))
        effort *= 1 if first.ess > GOOD_FIT * len(first) else 1.5
        findings = probe(self.samples[-POOLED:], 16 * round(2 * effort), int(10 * effort), self.rng)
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

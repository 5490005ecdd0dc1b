"""A multivariate normal on bare arrays, and the operations that keep it one."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from gaussframe.linalg.boxes import MOST_VARIABLES, box_probability, require_few
from gaussframe.linalg.conditioning import Conditioning, conditioning, renumbered
from gaussframe.linalg.rounding import (
    EPS,
    LOG_2PI,
    product,
    row_norms,
    row_squares,
    solve_lower,
    tolerance,
)
from gaussframe.linalg.rows import Rows, whitened
from gaussframe.linalg.spread import Factored, Spread, from_covariance, scattered, side_by_side
from gaussframe.linalg.truncated import log_mass
from gaussframe.linalg.update import graded, update
from gaussframe.variables import Array, Frozen, Indices, require_memory

# Up to this many variables, a square matrix costs too little to be worth avoiding.
FEW = 32


@attrs.frozen(slots=False, eq=False)
class Normal(Frozen):
    """A mean and a spread.

    ``slack`` is how far rounding may have moved each mean off the exact relations, if there are
    any. ``past`` belongs to ``chains``, and is saved only if it is a value itself.
    """

    mean: Array
    spread: Spread
    slack: Array
    past: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | ({} if isinstance(self.past, Frozen) else {"past": None})

    @property
    def size(self) -> int:
        return len(self.mean)

    @property
    def formed(self) -> "Normal":
        """This normal as plain data, which a subclass may have put off computing."""
        return self

    def following(self, past: Any) -> "Normal":
        return Normal(self.mean, self.spread, self.slack, past)

    @classmethod
    def of(cls, mean: Array, spread: Spread) -> "Normal":
        return cls(mean, spread, np.zeros(len(mean)))

    @classmethod
    def constant(cls, values: Array) -> "Normal":
        return cls.of(values, Factored.independent(np.zeros(len(values))))

    @classmethod
    def from_covariance(cls, mean: Array, cov: Array) -> "Normal | None":
        """From a symmetric matrix with no negative variance; None if it is indefinite."""
        spread = from_covariance(cov)
        if spread is None:
            return None
        # A matrix cannot tell an exact relation from one whose variance is lost in its rounding.
        return cls(mean, spread, spread.tied * np.sqrt(tolerance(len(mean))) * spread.stds)

    def shifted(self, offsets: Array) -> "Normal":
        return Normal(self.mean + offsets, self.spread, self.slack)

    def take(self, indices: Indices) -> "Normal":
        """The marginal of these variables, none of them repeated."""
        return Normal(self.mean[indices], self.spread.take(indices), self.slack[indices])

    def join(self, other: "Normal") -> "Normal":
        """These variables followed by independent ones."""
        return Normal(
            np.concatenate([self.mean, other.mean]),
            side_by_side(self.spread, other.spread),
            np.concatenate([self.slack, other.slack]),
        )

    def extend(self, weights: Array, columns: Indices, noise: "Normal") -> "Normal":
        """These variables x followed by ``weights @ x[columns] + noise``."""
        size = len(self.mean)
        inputs = self.spread.factored.shared(columns)
        added = noise.spread.factored
        require_memory(
            4 * (size + len(weights)) * (inputs.factor.shape[1] + added.factor.shape[1]),
            f"a dense Gaussian of {size + len(weights):,} variables",
        )
        joint = side_by_side(inputs, added).factored
        source = inputs.factor[columns]
        joint.factor[size:, : source.shape[1]] = loadings = product(weights, source)

        exact = (added.stds == 0) | (added.resolution > 0)
        terms = (abs(weights[exact]) @ abs(source)) * (loadings[exact] != 0)
        inherited = abs(weights[exact]) @ inputs.resolution[columns]
        joint.resolution[size:][exact] += inherited + tolerance(len(columns)) * row_norms(terms)
        slack = noise.slack + EPS * abs(noise.mean)
        slack[exact] += abs(weights[exact]) @ (self.slack + EPS * abs(self.mean))[columns]
        mean = np.concatenate([self.mean, weights @ self.mean[columns] + noise.mean])
        return Normal(mean, joint, np.concatenate([self.slack, slack]))

    def update(self, rows: Rows) -> tuple["Normal", float, float]:
        """Given noisy readings: the posterior, the log evidence and the log of the narrowing."""
        prior = self.spread.factored
        if np.count_nonzero(prior.own):
            prior = prior.shared(np.flatnonzero(rows.weights.any(axis=0)))
        mean, factor, log_evidence, narrowing = update(self.mean, prior.factor, rows)
        slack = self.slack
        if np.count_nonzero(prior.resolution):
            moved = abs(mean - self.mean) / np.where(prior.stds > 0, prior.stds, np.inf)
            slack = np.hypot(slack, prior.resolution * moved.max() + EPS * abs(self.mean))
        posterior = Normal(mean, Factored(factor, prior.own, prior.resolution), slack)
        return posterior, log_evidence, narrowing

    def update_afresh(self, rows: Rows) -> tuple["Normal", float]:
        """The posterior and log evidence, from a factor that no earlier readings have shaped."""
        prior = self.spread.factored
        spread = Factored(graded(prior.factor, rows), prior.own, prior.resolution)
        return Normal(self.mean, spread, self.slack).update(rows)[:2]

    def measured_apart(self, indices: Indices, values: Array, stds: Array) -> "Normal | None":
        """Given noisy readings of these variables, if each is independent of all the others."""
        spread = self.spread
        if not isinstance(spread, Factored) or not spread.alone[indices].all():
            return None
        mean, own = self.mean.copy(), spread.own.copy()
        totals = np.hypot(own[indices], stds)
        kept, gain = stds / totals, own[indices] / totals
        mean[indices] = kept**2 * mean[indices] + gain**2 * values
        own[indices] *= kept
        return Normal(mean, Factored(spread.factor, own, spread.resolution), self.slack)

    def observe(self, observed: Indices, values: Array, kept: Indices) -> tuple["Normal", float]:
        """The variables ``kept`` given exact values of those ``observed``, and the values' log
        density. The two sets may overlap.
        """
        seen = scattered(np.ones(len(observed)), observed, len(self.mean))
        rest, noisy = kept[seen[kept] == 0], self._noisy(observed)
        if noisy.any():
            posterior, log_density = self._observe_noisy(observed, values, rest, noisy)
        else:
            posterior, log_density = self._observe_exact(observed, values, rest)
        return posterior.with_constants(observed, values, kept), log_density

    def with_constants(self, observed: Indices, values: Array, kept: Indices) -> "Normal":
        """From a normal of the unobserved among ``kept``, that of them all."""
        if len(kept) == self.size:
            return self
        given = np.full(1 + max(kept.max(), observed.max()), np.nan)
        given[observed] = values
        mean = given[kept]
        places = np.flatnonzero(np.isnan(mean))
        mean[places] = self.mean
        spread = self.spread.padded(places, len(kept))
        return Normal(mean, spread, scattered(self.slack, places, len(kept)))

    def _noisy(self, observed: Indices) -> "np.ndarray":
        """Which of these variables have an own part, and so are noisy readings of the others."""
        if isinstance(self.spread, Factored):
            return self.spread.own[observed] > 0
        return np.zeros(len(observed), bool)

    def _observe_exact(
        self, observed: Indices, values: Array, rest: Indices
    ) -> tuple["Normal", float]:
        plan = conditioning(self.spread, observed, rest)
        means = self.mean[observed]
        z = plan.standardise(values - means)
        slack = self.slack[rest]
        if self.spread.tied or plan.redundant.size:
            errors = self._errors(observed, values[:, None], z[:, None])[:, 0]
            if (violated := plan.violations(values - means, z, errors)).any():
                raise plan.contradiction(int(violated.argmax()), values, means, z)
            inherited = row_norms(plan.gain * errors[plan.pivots])
            slack = np.hypot(slack + EPS * abs(self.mean[rest]), inherited)
        posterior = Normal(self.mean[rest] + plan.cross @ z, plan.spread, slack)
        return posterior, plan.log_normaliser - float(z @ z) / 2

    def _observe_noisy(
        self, observed: Indices, values: Array, rest: Indices, noisy: "np.ndarray"
    ) -> tuple["Normal", float]:
        """Condition on the exact ones; the noisy ones are then readings of the latent variables."""
        readings, exact = observed[noisy], np.flatnonzero(~noisy)
        with renumbered(exact):
            both, log_density = self._observe_exact(
                observed[exact], values[exact], np.concatenate([rest, readings])
            )
        spread, count = both.spread.factored, len(rest)
        rows = whitened(
            [spread.factor[count:]], values[noisy] - both.mean[count:], spread.own[count:]
        )
        width = spread.factor.shape[1]
        z, shrinkage, log_evidence, _ = update(np.zeros(width), np.eye(width), rows)
        factor, resolution = spread.factor[:count], spread.resolution[:count]
        posterior = Normal(
            both.mean[:count] + factor @ z,
            Factored(product(factor, shrinkage), spread.own[:count], resolution),
            both.slack[:count] + resolution * np.linalg.norm(z) + EPS * abs(both.mean[:count]),
        )
        return posterior, log_density + log_evidence

    def _errors(self, observed: Indices, values: Array, z: Array) -> Array:
        """How far rounding may put each observed value off an exact relation, a column a point."""
        errors = (self.slack + EPS * abs(self.mean))[observed, None] + EPS * abs(values)
        if self.spread.tied:
            errors += self.spread.factored.resolution[observed, None] * row_norms(z.T)
        return errors

    def shortcut(self, observed: Indices, rest: Indices) -> Conditioning | None:
        """The conditioning, if any values of ``observed`` can go straight through its gain."""
        spread: Spread | None = self.spread
        if self._noisy(observed).any():
            spread = self.spread.factored.shared().dense if self.size <= FEW else None
        if spread is None or spread.tied or not spread.stds[observed].all():
            return None
        plan = conditioning(spread, observed, rest)
        return None if plan.redundant.size else plan

    def log_density(self, points: Array) -> Array:
        """At each row of ``points``: on the support if that is a subspace, and -inf off it."""
        alone, others, plan = self._whitening
        deviations = points - self.mean
        z = solve_lower(plan.lower, deviations.take(others[plan.pivots], axis=1).T)
        log_density = plan.log_normaliser - row_squares(z.T) / 2
        if alone.size:
            own = self.spread.stds[alone]
            squares = row_squares(deviations.take(alone, axis=1) / own)
            log_density -= np.log(own).sum() + (squares + len(own) * LOG_2PI) / 2
        if plan.redundant.size:
            errors = self._errors(others, points.T[others], z)
            log_density[plan.violations(deviations.T[others], z, errors).any(axis=0)] = -np.inf
        return log_density

    @cached_property
    def _whitening(self) -> tuple[Indices, Indices, Conditioning]:
        """The independent variables, the others, and how to standardise those."""
        spread, alone = self.spread, np.zeros(len(self.mean), bool)
        if isinstance(spread, Factored):
            alone = spread.alone
            spread = spread.take(np.flatnonzero(~alone)).shared()
        every = np.arange(np.count_nonzero(~alone))
        return np.flatnonzero(alone), np.flatnonzero(~alone), conditioning(spread, every, every[:0])

    def probability(self, low: Array, high: Array) -> float:
        """The mass of a box, whose free sides are infinite."""
        bounded = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
        low, high = (low - self.mean)[bounded], (high - self.mean)[bounded]
        if len(bounded) == 1 and (std := self.spread.stds[bounded].item()):
            return float(np.exp(log_mass(low / std, high / std).item()))
        spread = self.spread.take(bounded).factored
        alone = spread.alone
        own, others = spread.own[alone], np.flatnonzero(~alone)
        require_few(len(others), 10 * MOST_VARIABLES)  # they may yet fall into independent groups
        separate = np.exp(log_mass(low[alone] / own, high[alone] / own).sum())
        return separate * box_probability(spread.take(others).minimal, low[others], high[others])

    def draw(self, count: int, rng: "np.random.Generator") -> Array:
        """Random points, one a row."""
        spread = self.spread.factored
        points = rng.standard_normal((count, spread.factor.shape[1])) @ spread.factor.T
        if spread.own.any():
            points += rng.standard_normal(points.shape) * spread.own
        points += self.mean
        return points

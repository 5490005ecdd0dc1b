"""Operations that remember where a normal came from, so that a chain is as accurate as a batch.

A mean and a factor are rounded at each step, and a later step may magnify that rounding. Where
it would, the chain is redone from its origin in one go. Memory does not grow with its length.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import attrs
import numpy as np

from gaussframe.linalg.conditioning import Contradiction, renumbered
from gaussframe.linalg.constraints import Constraints
from gaussframe.linalg.extended import Extended
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rows import Rows, compressed, whitened
from gaussframe.variables import Array, Frozen, Indices, require_memory

# Once rounding is this share of a standard deviation, the order of exact observations matters.
BLURRED = 1e-10

# Noisy readings are redone when they have narrowed the normal's volume by this log factor.
NARROWED = math.log(1e3)

# Redoing them takes a QR, which beyond this many variables is too dear to repeat.
MOST_REDONE = 128

# Among more variables than that, eliminating more exact readings than this is too slow.
MOST_ELIMINATED = 128

# A joint normal is kept behind what is conditioned from it only up to this many variables.
MOST_REMEMBERED = 1024

# Remembered readings are compressed when there are this many more than needed.
MOST_PARTS = 128


@attrs.frozen(slots=False, eq=False)
class Conditioned(Frozen):
    """The variables ``kept`` of ``origin``, given ``values`` of those ``observed``."""

    origin: Normal
    kept: Indices
    observed: Indices
    values: Array

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"origin": self.origin.formed}


class Updated(NamedTuple):
    """``origin`` given readings, with how far the noisy ones have narrowed it since a batch."""

    origin: Normal
    parts: tuple[Rows, ...] = ()
    narrowing: float = 0.0
    exact: Constraints | None = None

    def redone(self) -> tuple[Normal, float]:
        """The posterior and the log evidence of the whole chain."""
        normal, log_evidence = self.origin, 0.0
        rows = Rows.stack(self.parts) if self.parts else None
        if self.exact and not normal.spread.tied:
            normal, log_evidence = self.exact.eliminate(normal, rows)
        else:
            if rows:
                normal, log_evidence = normal.update_afresh(rows)
            if self.exact:  # after the noisy ones, so as to be judged on a finer scale
                normal, log_density = self.exact.impose(normal)
                log_evidence += log_density
        return normal.following(self._replace(narrowing=0.0)), log_evidence


def take(normal: Normal, indices: Indices) -> Normal:
    """The marginal of these variables, none of them repeated."""
    marginal, past = normal.take(indices), normal.past
    if isinstance(past, Conditioned):
        return marginal.following(attrs.evolve(past, kept=past.kept[indices]))
    return marginal


def extend(normal: Normal, weights: Array, noise: Normal) -> Normal:
    """The variables x followed by ``weights @ x + noise``."""
    if isinstance(normal, Extended) and (pulled := normal.compose(weights)):
        noise = normal.noise.join(noise.shifted(pulled[1]))
        return Extended(normal.origin, np.vstack([normal.weights, pulled[0]]), noise)
    origin = normal if isinstance(normal.past, Updated) else normal.following(None)
    return Extended(origin, weights, noise)


def update(normal: Normal, rows: Rows) -> tuple[Normal, float]:
    """The posterior and log evidence, for noisy readings."""
    past = normal.past
    if isinstance(normal, Extended) and (pulled := normal.compose(rows.weights)):
        rows = Rows(pulled[0], rows.values - pulled[1], rows.constant)
        posterior, log_evidence = update(normal.origin, rows)
        return extend(posterior, normal.weights, normal.noise), log_evidence
    if normal.size > MOST_REDONE:
        posterior, log_evidence = normal.update(rows)[:2] if past else normal.update_afresh(rows)
        return posterior.following(Updated(posterior)), log_evidence  # nothing is remembered
    if not isinstance(past, Updated):
        return Updated(normal.following(None), (rows,)).redone()

    posterior, log_evidence, narrowing = normal.update(rows)
    parts = (*past.parts, rows)
    if len(parts) > MOST_PARTS:
        parts = (compressed(Rows.stack(parts)),)
    chain = Updated(past.origin, parts, past.narrowing + narrowing, past.exact)
    if chain.narrowing < NARROWED:
        return posterior.following(chain), log_evidence
    posterior, total = chain.redone()
    # The evidence of a step that sharp has lost as many digits as its posterior.
    return posterior, total - past.redone()[1] if narrowing > NARROWED else log_evidence


def measure(normal: Normal, indices: Indices, values: Array, stds: Array) -> Normal:
    """The posterior, for noisy readings of single variables."""
    if normal.size > MOST_REDONE and (narrowed := normal.measured_apart(indices, values, stds)):
        return narrowed
    require_memory(8 * len(indices) * normal.size, f"taking in {len(indices):,} Measured values")
    weights = np.zeros((len(indices), normal.size))
    weights[np.arange(len(indices)), indices] = 1.0
    return update(normal, whitened([weights], values, stds))[0]


def constrain(normal: Normal, exact: Constraints) -> tuple[Normal, float]:
    """The posterior and log evidence, for exact readings of all the variables."""
    if exact.errors.spread.stds.any():
        return exact.impose(normal)
    if isinstance(normal, Extended) and (pulled := normal.compose(exact.weights)):
        exact = Constraints(pulled[0], exact.values, exact.errors.shifted(pulled[1]))
        posterior, log_evidence = constrain(normal.origin, exact)
        return extend(posterior, normal.weights, normal.noise), log_evidence
    if normal.size > MOST_REDONE:
        few = len(exact.values) <= MOST_ELIMINATED and not normal.spread.tied
        return exact.eliminate(normal, None) if few else exact.impose(normal)
    past = normal.past if isinstance(normal.past, Updated) else Updated(normal.following(None))
    earlier = past.exact
    if earlier and len(earlier.values) > normal.size + MOST_PARTS:
        earlier = earlier.essential(past.origin.spread.stds)
    with _latest(len(earlier.values) if earlier else 0, exact.values):
        posterior, total = past._replace(exact=earlier.join(exact) if earlier else exact).redone()
    return posterior, total - past._replace(exact=earlier).redone()[1]


def condition(normal: Normal, observed: Indices, values: Array, kept: Indices) -> Normal:
    """The variables ``kept``, given exact values of those ``observed``; the two may overlap.

    Both are in increasing order, and every variable is in one or the other.
    """
    if isinstance(normal.past, Conditioned):
        return _continue(normal, normal.past, observed, values, kept)
    posterior = _observe(normal, observed, values, kept)
    if posterior.past or isinstance(posterior, Extended) or not _worth_keeping(normal):
        return posterior
    return posterior.following(Conditioned(normal, kept, observed, values))


def _continue(
    normal: Normal, past: Conditioned, observed: Indices, values: Array, kept: Indices
) -> Normal:
    """In one batch, pivoting can choose which of nearly dependent observations to rely on."""
    new = np.flatnonzero(~np.isin(past.kept[observed], past.observed))
    chain = Conditioned(
        past.origin,
        past.kept[kept],
        np.concatenate([past.observed, past.kept[observed[new]]]),
        np.concatenate([past.values, values[new]]),
    )
    stds, resolution = normal.spread.stds, normal.spread.factored.resolution
    if not _derived(past.origin) and not (resolution > BLURRED * stds)[stds > 0].any():
        return normal.observe(observed, values, kept)[0].following(chain)

    if (again := np.delete(np.arange(len(observed)), new)).size:
        with renumbered(again):  # elements that were observed before must have the same values
            normal.observe(observed[again], values[again], kept[:0])
    with renumbered(new), _latest(len(past.values), values[new]):
        return _observe(chain.origin, chain.observed, chain.values, chain.kept).following(chain)


def _derived(normal: Normal) -> bool:
    """Whether a normal comes from linear equations few enough to solve again at each step."""
    if isinstance(normal, Extended):
        return normal.origin.size <= MOST_REDONE and normal.size <= MOST_REMEMBERED
    return isinstance(normal.past, Updated) and normal.past.exact is not None


def _worth_keeping(normal: Normal) -> bool:
    """Whether further observations may have to be redone from this normal."""
    large = isinstance(normal, Extended) and normal.size > MOST_REMEMBERED
    return not large and (_derived(normal) or normal.spread.tied)


def _observe(normal: Normal, observed: Indices, values: Array, kept: Indices) -> Normal:
    """Condition, where possible by updating the variables from which the others were derived."""
    if _derived(normal) and not isinstance(normal, Extended):
        normal = Extended(normal, np.empty((0, normal.size)), Normal.constant(values[:0]))
    if isinstance(normal, Extended) and _separable(normal, observed):
        return _observe_through(normal, observed, values, kept)
    return normal.observe(observed, values, kept)[0]


def _separable(joint: Extended, observed: Indices) -> bool:
    """Whether these have independent noise, or none."""
    outputs = observed[observed >= joint.origin.size] - joint.origin.size
    return not np.count_nonzero(joint.noise.spread.factored.factor[outputs])


def _observe_through(joint: Extended, observed: Indices, values: Array, kept: Indices) -> Normal:
    """Update the inputs, and only then derive the other outputs from them."""
    normal, size, order = joint.origin, joint.origin.size, observed.argsort(kind="stable")
    weights, offsets, stds = joint.equations(observed[order])
    readings, exact = values[order], np.flatnonzero(stds == 0)
    if len(exact) < len(observed):
        noisy = readings - offsets
        noisy[exact] = np.nan
        normal, _ = update(normal, whitened([weights], noisy, stds))
    if exact.size:
        constraints = Constraints(weights[exact], readings[exact], Normal.constant(offsets[exact]))
        with renumbered(order[exact]):
            normal, _ = constrain(normal, constraints)

    unseen = np.ones(joint.size, bool)
    unseen[observed] = False
    if (others := np.flatnonzero(unseen[size:])).size:
        normal = extend(normal, joint.weights[others], joint.noise.take(others))
    rest = kept[unseen[kept]]
    if others.size:
        rest = np.append(np.arange(size), size + others).searchsorted(rest)
    if rest.tolist() != list(range(normal.size)):
        normal = normal.take(rest)
    return normal.with_constants(observed, values, kept)


@contextmanager
def _latest(earlier: int, values: Array) -> Iterator[None]:
    """Restate a whole chain's contradiction for its last link, which must be the cause."""
    try:
        yield
    except Contradiction as error:
        if not earlier:
            raise
        involved = np.append(error.causes, error.index) - earlier
        latest = involved[involved >= 0]
        index = int(latest[-1]) if latest.size else 0
        implied = error.implied if index + earlier == error.index else np.nan
        raise Contradiction(index, float(values[index]), implied, latest[:-1]) from None

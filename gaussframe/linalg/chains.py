"""Operations that remember where a normal came from, so that a chain is as accurate as a batch.

A mean and a factor are rounded at each step, and a later step may magnify that rounding. Where
it would, the chain is redone from its origin in one go. Memory does not grow with its length.
"""

import math
from typing import NamedTuple

import attrs
import numpy as np

from gaussframe.linalg.conditioning import Contradiction
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rounding import PivotedQR, row_norms
from gaussframe.linalg.rows import Rows, compressed, whitened
from gaussframe.linalg.spread import scattered
from gaussframe.variables import Array, Frozen, Indices

# Once rounding is this share of a standard deviation, the order of exact observations matters.
BLURRED = 1e-10

# Noisy readings are redone when they have narrowed the normal's volume by this log factor.
NARROWED = math.log(1e3)

# Redoing them takes a QR, which beyond this many variables is too dear to repeat.
MOST_REDONE = 128

# Remembered readings are compressed when there are this many more than needed.
MOST_PARTS = 128


@attrs.frozen(slots=False, eq=False)
class Conditioned(Frozen):
    """The variables ``kept`` of ``origin``, given ``values`` of those ``observed``."""

    origin: Normal
    kept: Indices
    observed: Indices
    values: Array


class Constraints(NamedTuple):
    """Exact readings ``values = weights @ x + errors``, whose errors are constant or singular."""

    weights: Array
    values: Array
    errors: Normal

    def join(self, other: "Constraints") -> "Constraints":
        weights, values = (
            np.vstack([self.weights, other.weights]),
            np.append(self.values, other.values),
        )
        return Constraints(weights, values, self.errors.join(other.errors))

    def impose(self, normal: Normal) -> tuple[Normal, float]:
        """The posterior and the log density of the values."""
        inputs = np.arange(len(normal.mean))
        joint = normal.extend(self.weights, inputs, self.errors)
        return joint.observe(np.arange(len(inputs), len(joint.mean)), self.values, inputs)

    def essential(self, stds: Array) -> "Constraints":
        """As many readings as there are variables, chosen to be far from dependent."""
        scaled = self.weights * stds
        lengths = row_norms(scaled)
        best = PivotedQR.of(scaled.T / np.where(lengths > 0, lengths, 1.0)).columns[: len(stds)]
        return Constraints(self.weights[best], self.values[best], self.errors.take(best))


class Updated(NamedTuple):
    """``origin`` given readings, with how far the noisy ones have narrowed it since a batch."""

    origin: Normal
    parts: tuple[Rows, ...] = ()
    narrowing: float = 0.0
    exact: Constraints | None = None

    def redone(self) -> Normal:
        normal = self.origin.update(Rows.stack(self.parts))[0] if self.parts else self.origin
        if self.exact:
            normal = self.exact.impose(normal)[0]
        return normal.following(self._replace(narrowing=0.0))


class Extended(NamedTuple):
    """The arguments of ``Normal.extend``."""

    origin: Normal
    weights: Array
    columns: Indices
    noise: Normal


def take(normal: Normal, indices: Indices) -> Normal:
    """The marginal of these variables, none of them repeated."""
    marginal, past = normal.take(indices), normal.past
    if isinstance(past, Conditioned):
        return marginal.following(past._replace(kept=past.kept[indices]))
    return marginal


def extend(normal: Normal, weights: Array, columns: Indices, noise: Normal) -> Normal:
    """The variables x followed by ``weights @ x[columns] + noise``."""
    joint = normal.extend(weights, columns, noise)
    origin = normal if isinstance(normal.past, Updated) else normal.following(None)
    return joint.following(Extended(origin, weights, columns, noise))


def update(normal: Normal, rows: Rows, columns: Indices | None = None) -> tuple[Normal, float]:
    """The posterior and log evidence, for noisy readings of all the variables or of ``columns``."""
    size, past = len(normal.mean), normal.past
    if columns is not None:
        rows = rows._replace(weights=scattered(rows.weights.T, columns, size).T)
    posterior, log_evidence, narrowing = normal.update(rows)
    if size > MOST_REDONE:
        return posterior, log_evidence
    if not isinstance(past, Updated):
        return posterior.following(Updated(normal.following(None), (rows,))), log_evidence
    parts, narrowing = (*past.parts, rows), past.narrowing + narrowing
    if len(parts) > MOST_PARTS:
        parts = (compressed(Rows.stack(parts)),)
    chain = Updated(past.origin, parts, narrowing, past.exact)
    return chain.redone() if narrowing > NARROWED else posterior.following(chain), log_evidence


def constrain(normal: Normal, exact: Constraints) -> tuple[Normal, float]:
    """The posterior and log evidence, for exact readings of all the variables."""
    posterior, log_evidence = exact.impose(normal)
    size, past = len(normal.mean), normal.past
    if size > MOST_REDONE or exact.errors.spread.stds.any():
        return posterior, log_evidence
    past = past if isinstance(past, Updated) else Updated(normal.following(None))
    if past.exact is None:
        return posterior.following(past._replace(exact=exact)), log_evidence
    earlier = past.exact
    if len(earlier.values) > size + MOST_PARTS:
        earlier = earlier.essential(past.origin.spread.stds)
    try:
        return past._replace(exact=earlier.join(exact)).redone(), log_evidence
    except Contradiction as error:
        raise _among_latest(error, len(earlier.values), exact.values) from None


def condition(normal: Normal, observed: Indices, values: Array, kept: Indices) -> Normal:
    """The variables ``kept``, given exact values of those ``observed``; the two may overlap.

    Both are in increasing order, and every variable is in one or the other.
    """
    past = normal.past
    if normal.spread.tied:
        return _condition_tied(normal, observed, values, kept)
    if isinstance(past, Extended) and observed[0] >= len(past.origin.mean):
        outputs = observed - len(past.origin.mean)
        if past.noise.spread.factored.alone[outputs].all():
            return _read_outputs(past, outputs, values).with_constants(observed, values, kept)
    return normal.observe(observed, values, kept)[0]


def _read_outputs(joint: Extended, outputs: Indices, values: Array) -> Normal:
    """Update the inputs, and only then derive the other outputs from them."""
    origin, weights, columns, noise = joint
    rows = whitened([weights[outputs]], values - noise.mean[outputs], noise.spread.stds[outputs])
    posterior, _ = update(origin, rows, columns)
    others = np.delete(np.arange(len(weights)), outputs)
    return (
        extend(posterior, weights[others], columns, noise.take(others))
        if others.size
        else posterior
    )


def _condition_tied(normal: Normal, observed: Indices, values: Array, kept: Indices) -> Normal:
    """In one batch, QR can choose which of nearly dependent observations to rely on."""
    past = normal.past
    if not isinstance(past, Conditioned):
        chain = Conditioned(normal.following(None), kept, observed, values)
        return normal.observe(observed, values, kept)[0].following(chain)
    chain = Conditioned(
        past.origin,
        past.kept[kept],
        np.concatenate([past.observed, past.kept[observed]]),
        np.concatenate([past.values, values]),
    )
    stds, resolution = normal.spread.stds, normal.spread.factored.resolution
    if not (resolution > BLURRED * stds)[stds > 0].any():
        return normal.observe(observed, values, kept)[0].following(chain)
    try:
        return chain.origin.observe(chain.observed, chain.values, chain.kept)[0].following(chain)
    except Contradiction as error:
        raise _among_latest(error, len(past.values), values) from None


def _among_latest(error: Contradiction, earlier: int, values: Array) -> Contradiction:
    """Restate a whole chain's contradiction for its last link, which must be the cause."""
    involved = np.append(error.causes, error.index) - earlier
    latest = involved[involved >= 0]
    index = int(latest[-1]) if latest.size else 0
    implied = error.implied if index + earlier == error.index else np.nan
    return Contradiction(index, float(values[index]), implied, latest[:-1])

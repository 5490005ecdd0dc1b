"""The filter in covariance form on stacks: one step, a block of steps, and two blocks joined."""

from typing import NamedTuple

import numpy as np

from gaussframe.linalg.kalman import stacks
from gaussframe.linalg.kalman.series import Series
from gaussframe.linalg.kalman.stacks import Element, diagonal, flip, mul, sandwich
from gaussframe.linalg.rounding import CANCELLED
from gaussframe.variables import Array


class Row(NamedTuple):
    """One step's matrices, with covariances for noise. An empty cell reads 0 = 0 ± 1."""

    transition: Array
    drift: Array
    shocks: Array
    observation: Array
    readings: Array
    noise: Array


class Update(NamedTuple):
    """A step's posterior, and how it came about: ``kept`` is I - KH."""

    mean: Array
    cov: Array
    kept: Array
    whitener: Array
    errors: Array
    variances: Array


def arranged(series: Series, seen: "np.ndarray", steps: int, first: bool) -> list[Row]:
    """Each step's matrices. The ``first`` row, which must come alone, has no transition."""
    (weights, drift, shocks), (observation, offset, noise), readings = series
    if first:
        weights = np.eye(series.states)[None, None]
        drift, shocks = np.zeros_like(weights[..., 0]), np.zeros_like(weights)
    parts = (
        weights,
        drift[..., None],
        shocks @ shocks.mT,
        observation,
        (readings - offset)[..., None],
        noise @ noise.mT,
        seen[None, ..., None],
    )
    stack = [stacks.stacked(part, steps, series.states) for part in parts]
    rows = []
    for step in range(steps):
        move, drift, shocks, observation, readings, noise, mask = (p[step % len(p)] for p in stack)
        noise, readings = stacks.masked(noise, mask[:, 0]), np.where(mask, readings, 0.0)
        rows.append(Row(move, drift, shocks, observation * mask, readings, noise))
    return rows


def predicted(row: Row, mean: Array, cov: Array) -> tuple[Array, Array]:
    return mul(row.transition, mean) + row.drift, sandwich(row.transition, cov) + row.shocks


def updated(row: Row, mean: Array, cov: Array) -> Update:
    """Bayes' rule in Joseph's form."""
    cross = mul(row.observation, cov)
    total = mul(cross, flip(row.observation)) + row.noise
    whitener = stacks.whitener(total)
    gain = mul(flip(mul(whitener, cross)), whitener)
    kept = mul(-gain, row.observation)
    remains = diagonal(kept)
    remains += 1
    remains[abs(remains) < CANCELLED] = 0.0
    return Update(
        mul(kept, mean) + mul(gain, row.readings),
        sandwich(kept, cov) + sandwich(gain, row.noise),
        kept,
        whitener,
        row.readings - mul(row.observation, mean),
        diagonal(total),
    )


def summary(rows: list[Row]) -> Element:
    """Each block given the state x before it, as (G, m, P, r, N).

    The block ends at N(G x + m, P), and its readings have log density r'x - x'Nx/2 + a constant.
    """
    closed, mean, cov = rows[0][:3]
    score = information = np.zeros(())
    for step, row in enumerate(rows):
        if step:
            closed, (mean, cov) = mul(row.transition, closed), predicted(row, mean, cov)
        mean, cov, kept, whitener, errors, _ = updated(row, mean, cov)
        loadings = flip(mul(whitener, mul(row.observation, closed)))
        score = score + mul(loadings, mul(whitener, errors))
        information = information + mul(loadings, flip(loadings))
        closed = mul(kept, closed)
    return closed, mean, cov, score, information


def join(earlier: Element, later: Element) -> Element:
    """The summary of two blocks in a row."""
    closed, mean, cov, score, information = earlier
    onward, drift, shocks, later_score, later_information = later
    # The inverse is taken in units of the stds, so that its pivots do not depend on the user's.
    stds = np.sqrt(abs(diagonal(cov)))
    ratios = np.where((stds > 0) & (stds[:, None] > 0), stds / stds[:, None], 1.0)
    narrowing = mul(cov, later_information) * ratios
    diagonal(narrowing)[...] += 1
    kept = stacks.inverse(narrowing) / ratios
    forward, backward = mul(onward, kept), flip(mul(kept, closed))
    spread = mul(mul(forward, cov), flip(onward))
    return (
        mul(forward, closed),
        mul(forward, mean + mul(cov, later_score)) + drift,
        (spread + flip(spread)) / 2 + shocks,
        mul(backward, later_score - mul(later_information, mean)) + score,
        mul(backward, mul(later_information, closed)) + information,
    )

"""The highest point of a likelihood or a posterior."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.prior import Prior
from gaussframe.errors import ConvergenceError, InvalidValueError, listing, unknown
from gaussframe.inference.execution.evaluator import Evaluator
from gaussframe.inference.modes import Objective, climb
from gaussframe.inference.problem import Problem
from gaussframe.inference.term import Term
from gaussframe.variables import Array, Values, as_mapping

BUDGET = 5_000_000
# Each climb measures the variables by their size where the last one ended.
MOST_CLIMBS = 8
# A rise in log density below this is no rise: it moves a peak by about 1e-4 of its width.
LEVEL = 1e-8
# The relative rounding error of a log density.
ROUNDING = 1e-13
# The step in z for central differences, about the cube root of the machine's precision.
DIFFERENCE = 1e-6
MOST_STEPS = 3000
# A relative change in log density that differences can still resolve, and the steps tried for it.
FELT = 1e-6
STRETCHES = 100.0 ** np.arange(25)


def maximize_likelihood(terms: Sequence[Term], start: Any) -> Values:
    """The peak above ``start``. With no prior, the variables' own sizes give the scale."""
    first = Values.of(start, "start")
    _require_inputs(terms, first)
    evaluator, point = Evaluator(BUDGET), np.asarray(first)

    def around(scales: Array) -> Problem:
        """A problem whose z is the change from the point, in scales. Its prior does no more."""
        frame = Gaussian(Values(first.layout, point), std=Values(first.layout, scales))
        return Problem(Prior.of(frame), terms, evaluator)

    for _ in range(MOST_CLIMBS):
        sizes = np.where(np.abs(point) > 1e-100, np.abs(point), 1.0)
        problem = around(sizes)
        before = float(problem.log_likelihood(point))
        if before == -np.inf:
            raise InvalidValueError(
                f"the likelihood is zero, or the model gives NaN, at the start {first}; "
                "start from values at which the model can give the data"
            )
        stretches = _stretches(problem, before)
        problem = around(sizes * np.nan_to_num(stretches, nan=1.0))
        z, height = _summit(problem, _objective(problem, with_prior=False), np.zeros(problem.dim))
        point = problem.from_normal(z)
        if height - before > max(LEVEL, ROUNDING * abs(before)):
            continue
        if np.isnan(stretches).any():
            level = np.array(first.layout.labels)[np.isnan(stretches)]
            raise ConvergenceError(
                f"the likelihood does not change with {listing(level)} at "
                f"{Values(first.layout, point)}; start elsewhere, or bind it"
            )
        return Values(first.layout, point)
    raise ConvergenceError(
        f"the likelihood was still rising at {Values(first.layout, point)}, and may have no "
        "maximum; start nearer, or bound the variables with a prior and maximize the posterior"
    )


def _require_inputs(terms: Sequence[Term], start: Values) -> None:
    needed = [name for term in terms for name in term.inputs]
    used = {*needed, *(name for term in terms for name in term.uses(tuple(start)))}
    if strangers := [name for name in start if name not in used]:
        raise unknown(strangers[0], needed)
    if absent := [name for name in dict.fromkeys(needed) if name not in start]:
        raise InvalidValueError(f"start has no value for {listing(absent)}")
    for term in terms:
        term.check(start.layout)


def _stretches(problem: Problem, height: float) -> Array:
    """For each axis, the shortest step that the likelihood plainly feels; NaN if there is none.

    A variable at or near 0 has a size that says nothing of its scale.
    """
    stretches = np.full(problem.dim, np.nan)
    for stretch in STRETCHES:
        if (axes := np.flatnonzero(np.isnan(stretches))).size:
            steps = stretch * np.eye(problem.dim)[axes]
            heights = problem.log_likelihood(problem.from_normal(np.vstack([steps, -steps])))
            felt = np.abs(heights - height) > FELT * max(1, abs(height))
            stretches[axes[felt.reshape(2, -1).any(axis=0)]] = stretch
    return stretches


def _summit(problem: Problem, objective: Objective, start: Array) -> tuple[Array, float]:
    """The peak above ``start`` and its height, by least squares as far as that goes."""
    options = [start, _least_squares(problem, start)]
    heights = objective(np.array(options))[0]
    z, height = options[int(heights[1] >= heights[0])], heights.max()
    peak = climb(objective, z[None], problem.noise_axes, precise=True)[0]
    # Least squares resolves a peak more finely than the rounding of a log density can.
    if z is not start and peak.log_density - height <= ROUNDING * max(1, abs(height)):
        return z, height
    return peak.center, peak.log_density


def _least_squares(problem: Problem, start: Array) -> Array:
    """Where the residuals are least, with the noise held; ``start`` if there are none."""
    from scipy.optimize import least_squares

    free = np.setdiff1d(np.arange(problem.dim), problem.noise_axes)

    def place(rows: Array) -> Array:
        z = np.tile(start, (len(rows), 1))
        z[:, free] = rows
        return z

    def residuals(rows: Array) -> Any:
        return problem.fit(problem.from_normal(place(rows)))[1]

    def jacobian(row: Array) -> Array:
        ahead, behind = np.split(residuals(row + DIFFERENCE * np.vstack([axes, -axes])), 2)
        return np.nan_to_num((ahead - behind).T / (2 * DIFFERENCE), posinf=0, neginf=0)

    first, axes = residuals(start[None, free]), np.eye(len(free))
    if first is None or not first.size or not free.size or not np.isfinite(first).all():
        return start
    # Residuals of unit length make the path, and the tolerances, the same at any noise level.
    length = np.abs(first).max() or 1.0
    with np.errstate(all="ignore"):
        # The first trust region is as long as the start, so start from ones, not from zeros.
        shift = start[free] - 1
        fit = least_squares(
            lambda row: residuals(row[None] + shift)[0] / length,
            np.ones(len(free)),
            lambda row: jacobian(row + shift) / length,
            ftol=1e-15,
            xtol=1e-15,
            gtol=None,
            max_nfev=MOST_STEPS,
        )
    return place(fit.x[None] + shift)[0]


def maximize_posterior(
    prior: Prior, terms: Sequence[Term], start: Any, rng: "np.random.Generator"
) -> Values:
    """The highest of the peaks above ``start`` and above the modes that the search finds."""
    problem = Problem(prior, terms, Evaluator(BUDGET))
    if not problem.dim:
        return Values(prior.layout, problem.from_normal(np.empty(0)))
    objective = _objective(problem, with_prior=True)
    starts = [] if start is None else [_as_start(problem, start)]
    starts = [z for z in starts if problem.log_density(z) > -np.inf]
    try:
        centers = np.array([mode.center for mode in problem.modes(rng)])
        starts.append(climb(objective, centers, problem.noise_axes)[0].center)
    except ConvergenceError:
        if not starts:
            raise
    (z, height), *others = (_summit(problem, objective, z) for z in starts)
    # Of peaks that are equally high, as under a symmetry, the user's start picks one.
    if others and others[0][1] > height + LEVEL:
        z = others[0][0]
    return Values(prior.layout, problem.from_normal(z))


def _objective(problem: Problem, with_prior: bool) -> Objective:
    """The log density in the user's own variables, as a function of z."""

    def objective(z: Array) -> tuple[Array, Array | None]:
        points = problem.from_normal(z)
        log_likelihood, residuals = problem.fit(points)
        with np.errstate(all="ignore"):
            return log_likelihood + (problem.log_prior(points) if with_prior else 0), residuals

    return objective


def _as_start(problem: Problem, start: Any) -> Array:
    """The z of a user's start. Variables that it leaves out begin at the prior's median."""
    medians = Values(problem.layout, problem.from_normal(np.zeros(problem.dim)))
    point = problem.layout.flatten({**medians, **as_mapping(start, "start")}, "start")
    if not problem.log_prior(point) > -np.inf:
        raise InvalidValueError(f"the start {start} lies where the prior is zero")
    z = problem.to_normal(point)
    # A start on a bound of the prior moves just inside it.
    return np.where(np.isinf(z), 5 * np.sign(z), z)

"""The probability of a box under a normal or Student-t distribution, to relative accuracy."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.special import expit

from gaussframe.errors import ConvergenceError, TooLargeError
from gaussframe.linalg import tilting
from gaussframe.linalg.rounding import CANCELLED, row_norms
from gaussframe.linalg.truncated import log_mass
from gaussframe.variables import Array, Indices

MOST_VARIABLES = 200

# Relative errors: where a product rule stops, where sampling stops, and past which we refuse.
RULE_ERROR, SAMPLING_ERROR, WORST_ERROR = 1e-9, 1e-5, 3e-3

# On a smooth integrand each rule doubles the digits, so after a change this small it is right.
SMOOTH_CHANGE = 1e-6

# The most dimensions for a product rule, and a probability that it can find without tilting.
MOST_BY_RULE, CENTRAL = 3, 1e-2

# The work allowed, in points times variables: for the usual error, and to avoid a refusal.
BUDGET, LAST_BUDGET = 2**21, 2**25

LogIntegrand = Callable[[Array], Array]


def box_probability(factor: Array, low: Array, high: Array, df: float | None = None) -> float:
    """The probability of ``low <= factor @ z <= high``. The same input gives the same answer.

    z is standard normal or, with ``df``, standard Student-t. The factor may have any rank.
    """
    stds = row_norms(factor)
    if not constants_inside(low[stds == 0], high[stds == 0]):
        return 0.0
    bounded = (stds > 0) & (np.isfinite(low) | np.isfinite(high))
    stds = stds[bounded]
    factor, low, high = factor[bounded] / stds[:, None], low[bounded] / stds, high[bounded] / stds
    if (low >= high).any():
        return 0.0
    df = None if df == math.inf else df
    groups = _independent_groups(factor) if df is None else np.zeros(len(factor), int)
    members = (groups == group for group in set(groups.tolist()))
    return math.exp(min(0.0, sum(_log_box(factor[m], low[m], high[m], df) for m in members)))


def _independent_groups(factor: Array) -> Indices:
    """A label for each row, shared by those that a path of correlations links."""
    linked = abs(factor @ factor.T) > CANCELLED
    if linked.all():
        return np.zeros(len(factor), np.intp)
    from scipy.sparse.csgraph import connected_components

    return connected_components(linked)[1]


def constants_inside(low: Array, high: Array) -> bool:
    """Whether zero is within all these bounds. As with a CDF, it is below zero but not above."""
    return bool((np.where(np.isinf(high), low < 0, low <= 0) & (high >= 0)).all())


def require_few(count: int, most: int = MOST_VARIABLES) -> None:
    """Refuse a box on more than ``most`` dependent variables."""
    if count > most:
        raise TooLargeError(
            f"the events bound {count:,} dependent variables, and the limit is {MOST_VARIABLES}; "
            "count the draws of .sample() that lie in the box instead"
        )


def _log_box(factor: Array, low: Array, high: Array, df: float | None) -> float:
    require_few(len(factor))
    if df is None:
        marginal = float(log_mass(low, high).min())
        if len(factor) == 1 or math.exp(marginal) == 0:
            return marginal
    stages = tilting.separate(factor, low, high)
    smooth = all(len(stage.low) == 1 for stage in stages)
    if df is None and smooth and len(stages) <= MOST_BY_RULE + 1:
        plain = partial(tilting.log_weights, stages, np.zeros(len(stages)), scale=1.0)
        central = plain(np.full((len(stages), 1), 0.5)).item() > math.log(CENTRAL)
        if central and (found := _product_rule(plain, len(stages) - 1, smooth)) is not None:
            return found
    nearest = tilting.nearest_point(stages)
    if nearest is None:
        return -math.inf
    distance = float(np.linalg.norm(nearest[0]))
    if df is None and math.exp(-(distance**2) / 2) == 0:
        return -math.inf
    # The tilt is found for the box at the scale that matters most, and scales with it.
    typical = 1.0 if df is None else math.sqrt(df / (df + distance**2))
    scaled = [s._replace(low=s.low * typical, high=s.high * typical) for s in stages]
    tilt = tilting.minimax_tilt(scaled, nearest[0] * typical, nearest[1] * typical) / typical

    def log_integrand(cube: Array) -> Array:
        if df is None:
            return tilting.log_weights(stages, tilt, cube, 1.0)
        scales, log_weights = tilting.student_scales(cube[-1], df, distance)
        return log_weights + tilting.log_weights(stages, tilt, cube, scales)

    dim = len(stages) - (df is None)
    if dim == 0:
        return float(log_integrand(np.empty((0, 1)))[0])
    by_rule = _product_rule(log_integrand, dim, smooth) if dim <= MOST_BY_RULE else None
    return _sobol(log_integrand, dim) if by_rule is None else by_rule


def _product_rule(log_integrand: LogIntegrand, dim: int, smooth: bool) -> float | None:
    """Ever finer tanh-sinh rules; None if kinks keep them from settling."""
    estimates: list[float] = []
    count, agreed = 17, SMOOTH_CHANGE if smooth else RULE_ERROR
    while count**dim <= BUDGET // 4:
        t, step = np.linspace(-3.1, 3.1, count, retstep=True)
        nodes = expit(np.pi * np.sinh(t))
        log_sizes = np.log(step * np.pi * np.cosh(t) * nodes * nodes[::-1])
        grid = np.indices((count,) * dim).reshape(dim, -1)
        estimates.append(_log_sum(log_integrand(nodes[grid]) + log_sizes[grid].sum(axis=0)))
        if len(estimates) > 1 and abs(estimates[-1] - estimates[-2]) < agreed:
            return estimates[-1]
        count = 2 * count - 1
    return estimates[-1] if abs(estimates[-1] - estimates[-2]) < SAMPLING_ERROR else None


def _log_sum(logs: Array) -> float:
    """As SciPy's ``logsumexp``, whose fixed cost exceeds that of a whole small rule."""
    top = float(logs.max())
    return top + math.log(np.exp(logs - top).sum()) if top > -math.inf else top


def _sobol(log_integrand: LogIntegrand, dim: int, replicates: int = 8) -> float:
    """Scrambled Sobol points with fixed seeds, doubled until the replicates agree."""
    from scipy.stats import qmc

    engines = [qmc.Sobol(dim, rng=seed) for seed in range(replicates)]
    totals, used = np.full(replicates, -np.inf), 0
    while True:
        count = min(max(used, 512), 8192)
        # Half a cell keeps the points off the cube's faces.
        cubes = (engine.random(count).T + 2.0**-31 for engine in engines)
        totals = np.logaddexp(totals, [_log_sum(log_integrand(cube)) for cube in cubes])
        used += count
        estimate = _log_sum(totals) - math.log(replicates)
        shares = np.exp(totals - estimate) if estimate > -math.inf else np.arange(replicates)
        error, work = shares.std(ddof=1) / math.sqrt(replicates), used * replicates * dim
        if error < SAMPLING_ERROR or (work >= BUDGET and error < WORST_ERROR):
            return estimate - math.log(used)
        if work >= LAST_BUDGET:
            raise ConvergenceError(
                f"the probability, about {math.exp(estimate) / used:.1g}, is still uncertain by "
                f"{error:.1%} of itself; bound fewer variables at once"
            )

"""``fit``: screen a table, set aside what is exact, estimate the rest, and say what was met."""

import numbers
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.tables import estimation, remarks, replicates, screening
from gaussframe.distributions.tables.calibration import Calibration
from gaussframe.distributions.tables.fitted import FittedGaussian
from gaussframe.distributions.tables.predictor import Predictor
from gaussframe.distributions.tables.runs import Runs, read_runs
from gaussframe.errors import InvalidValueError, WrongTypeError, listing
from gaussframe.linalg.identities import Identity, find_identities
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.patterns import Mask
from gaussframe.linalg.rounding import EPS
from gaussframe.linalg.spread import Factored
from gaussframe.variables import Array, Indices, Layout

# The relative error that a few arithmetic steps, or 15 digits in a file, leave in a number.
ROUNDING = 32 * EPS

# Standard deviations whose squares a float can hold.
SMALLEST_STD, LARGEST_STD = 1e-140, 1e140


def fit(
    table: Any,
    columns: Iterable[str] | None = None,
    groups: str | None = None,
    log: Iterable[str] = (),
    shrinkage: str | float = "auto",
    *,
    screen: bool = True,
) -> FittedGaussian:
    """Fit a joint Gaussian to a table of past runs, in which cells may be empty.

    ``columns`` defaults to all that hold measurements. ``groups`` names a column that marks
    replicates. ``log`` names positive columns to model on the log scale. ``shrinkage`` is "auto",
    0 for maximum likelihood, or the fraction by which to shrink every correlation. A shrunk fit
    treats a few wild cells as empty, unless ``screen`` is False. Read the fit's ``notes``.

    >>> runs = {"feed": [1.0, 2, 3, 4, 5, 6], "titer": [2.1, 3.9, None, 8.2, 9.8, 12.1]}
    >>> low, high = (gf.fit(runs) | {"feed": 3.5}).interval(0.95)
    >>> 6 < low["titer"] < 7 < high["titer"] < 8
    True
    """
    share = _share(shrinkage)
    notes: list[str] = []
    runs = read_runs(table, columns, groups, log, notes)
    cleaning = screen and share != 0

    wild, omit, gross, fences = screening.screen(runs.values)
    omit &= cleaning
    notes += remarks.suspects(runs, wild, omit & wild, "far from the rest of its column")
    notes += remarks.suspects(runs, omit & ~wild, omit & ~wild, "in a row of wild cells")

    solution = _solve(runs, omit, gross, share)
    if solution.scores is not None:
        misfits, slips = screening.misfits(runs.values, solution.scores)
        slips &= cleaning & ~wild & ~omit
        notes += remarks.suspects(runs, misfits & ~wild, slips, "at odds with its row")
        if slips.any():
            solution = _solve(runs, omit | slips, gross, share)

    family = solution.calibration.family
    exempt = (np.bincount(family)[family] > 1) | (not cleaning)
    fences[:, exempt] = [[-np.inf], [np.inf]]
    units = {name: "log" for name, logged in zip(runs.names, runs.logged, strict=True) if logged}
    gaussian = Gaussian._of(Layout.of(dict.fromkeys(runs.names, ()), units), solution.normal)
    predictor = Predictor(gaussian, runs.logged, fences, solution.calibration)
    return FittedGaussian.of(predictor, (*notes, *solution.notes))


def _share(shrinkage: Any) -> float | None:
    if isinstance(shrinkage, str) and shrinkage == "auto":
        return None
    message = f"shrinkage must be 'auto', or a number from 0 (none) to 1; got {shrinkage!r}"
    if isinstance(shrinkage, bool) or not isinstance(shrinkage, numbers.Real | str):
        raise WrongTypeError(message)
    if isinstance(shrinkage, str) or not 0 <= float(shrinkage) <= 1:
        raise InvalidValueError(message)
    return float(shrinkage)


class Solution(NamedTuple):
    normal: Normal
    calibration: Calibration
    scores: Array | None
    notes: list[str]


def _solve(runs: Runs, omit: Mask, gross: Mask, share: float | None) -> Solution:
    """Fit the columns that are neither constant nor derived, then put the others back."""
    usual = screening.usual(runs.values, omit, gross)
    if omit.any():
        runs = runs._replace(values=np.where(omit, np.nan, runs.values))
    centres, stds, sizes = _scales(runs)
    # Taken in the order of their names, so that the order of the columns cannot break a tie.
    free = np.array([at for at in np.argsort(runs.names) if stds[at]], np.intp)
    table = (runs.values[free] - centres[free, None]) / stds[free, None]
    identities = [
        found._replace(column=free[found.column], terms=free[found.terms])
        for found in find_identities(table, ROUNDING * sizes[free] / stds[free])
    ]
    independent = ~np.isin(free, [found.column for found in identities])
    basis, table = free[independent], table[independent]
    rows = np.flatnonzero(~np.isnan(table).all(axis=0))
    table = table.take(rows, axis=1)
    notes = remarks.exact(runs, centres, stds, identities)
    notes += remarks.never_together([runs.names[at] for at in basis], table)

    groups = None if runs.groups is None else np.unique(runs.groups[rows], return_inverse=True)[1]
    if groups is None and (groups := replicates.unmarked(table)) is not None:
        notes.append(remarks.repeats(len(rows) - groups.max() - 1))
    if share == 0:
        estimate = estimation.maximum_likelihood(table, groups, [runs.names[at] for at in basis])
    else:
        if usual is not None:
            usual = ((usual[basis] - centres[basis, None]) / stds[basis, None])[:, rows]
        estimate = estimation.cross_validated(table, groups, share, usual)
    scores = None
    if estimate.scores is not None:
        scores = np.full(runs.values.shape, np.nan)
        scores[np.ix_(basis, rows)] = estimate.scores

    # Each row is a variable's standardised mean, then its slack, then its row of the factor.
    parts = np.zeros((len(stds), 2 + len(basis)))
    parts[basis, 0], parts[basis, 2:] = (
        estimate.moments.mean,
        np.linalg.cholesky(estimate.moments.cov),
    )
    for found in reversed(identities):
        parts[found.column] = found.weights @ parts[found.terms]
        parts[found.column, 0] += found.offset
        parts[found.column, 1] = found.slack + abs(found.weights) @ parts[found.terms, 1]
    parts *= stds[:, None]
    normal = Normal(
        centres + parts[:, 0], Factored.of(parts[:, 2:]), parts[:, 1] + ROUNDING * sizes
    )
    calibration = _extended(estimate.calibration, basis, identities, stds)
    return Solution(normal, calibration, scores, notes)


def _scales(runs: Runs) -> tuple[Array, Array, Array]:
    """Each column's mean, its standard deviation (0 if constant), and the size of its numbers."""
    low, high = np.fmin.reduce(runs.values, axis=1), np.fmax.reduce(runs.values, axis=1)
    # Rounding in a logarithm is absolute, since it was relative in the value.
    sizes = np.maximum(abs(low), abs(high)) + runs.logged
    varies = high / 2 - low / 2 > 2 * EPS * sizes
    extreme = (sizes > LARGEST_STD) | (varies & (high / 2 - low / 2 < SMALLEST_STD))
    if extreme.any():
        raise InvalidValueError(
            f"the numbers in {listing(np.array(runs.names)[extreme])} are too large or too small "
            "to square; change their units"
        )
    if not varies.any():
        raise InvalidValueError(f"there is nothing to fit: {listing(runs.names)} never vary")
    centres = np.nanmean(runs.values, axis=1)
    centres[~varies] = low[~varies]
    return centres, np.nanstd(runs.values, axis=1) * varies, sizes


def _extended(
    calibration: Calibration, basis: Indices, identities: list[Identity], stds: Array
) -> Calibration:
    """The calibration of all the columns, in their own units, from that of the basis."""
    family = np.arange(len(stds))
    for found in identities:
        family[np.isin(family, family[found.terms])] = family[found.column]
    members = family[:, None] == family[basis]

    def pooled(values: Array, default: float) -> Array:
        sizes = members.sum(axis=1)
        return np.where(sizes > 0, members @ values / sizes.clip(1), default)

    # A derived column counts as fully informed, which leaves its family's basis to decide.
    widest, narrowest = np.full((2, len(stds)), LARGEST_STD**2)
    widest[basis] = calibration.widest * stds[basis] ** 2
    narrowest[basis] = calibration.narrowest * stds[basis] ** 2
    return calibration._replace(
        rows=pooled(calibration.rows, calibration.rows.max()),
        widest=widest,
        narrowest=narrowest,
        alone=pooled(calibration.alone, 1.0),
        informed=pooled(calibration.informed, 1.0),
        family=family,
    )

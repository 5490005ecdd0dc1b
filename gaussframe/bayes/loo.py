"""Leave-one-out cross-validation by Pareto-smoothed importance sampling.

Vehtari, Gelman and Gabry (2017), Statistics and Computing 27, 1413.
"""

from typing import Any

import numpy as np
from scipy.special import logsumexp

from gaussframe.bayes.residuals import identify, observed_terms, simulations
from gaussframe.bayes.terms import Observed
from gaussframe.errors import ConvergenceError, TooLargeError
from gaussframe.inference.answers import MOST_PARETO_K, pareto_smoothed
from gaussframe.inference.propagation import Propagation
from gaussframe.variables import Array, Table

POINTS = 4096
# The points by readings must fit in memory, and each reading has its own tail to fit.
MOST_READINGS = 20_000


def loo(result: Any, posterior: Any, max_refits: int, rng: "np.random.Generator") -> Table:
    """A row a reading: its log density given all the others, and how far that can be trusted."""
    terms = observed_terms(posterior.likelihood.terms, "leave-one-out")
    owners = [(term, position) for term in terms for position in range(term.width)]
    if len(owners) > MOST_READINGS:
        raise TooLargeError(
            f"leave-one-out takes up to {MOST_READINGS:,} readings, and these data have "
            f"{len(owners):,}; compare by evidence, or predict a held-out part"
        )
    flow = Propagation(result.distribution, (), POINTS, rng)
    scores = [
        _smoothed(column, flow.weights) for term in terms for column in _held_out(term, flow).T
    ]
    elpd, shapes = np.transpose(scores).copy()
    unreliable = np.flatnonzero(~(shapes <= MOST_PARETO_K))
    if len(unreliable) > max_refits:
        raise ConvergenceError(
            f"{len(unreliable)} readings sway the fit too much to be left out by reweighting "
            f"(Pareto k above {MOST_PARETO_K}); pass max_refits={len(unreliable)} to infer again "
            "without each"
        )
    for row in unreliable:
        elpd[row] = _refitted(result, posterior, *owners[row], rng)
    notes = [f"elpd {elpd.sum():.2f} ± {standard_error(elpd):.2f}, from {len(elpd):,} readings"]
    if unreliable.size:
        notes.append(f"{len(unreliable)} with Pareto k above {MOST_PARETO_K} were refitted.")
    return Table(identify(terms) | {"elpd": elpd, "pareto_k": shapes}, notes)


def standard_error(terms: Array) -> float:
    """Of a sum over readings, as they would vary from one data set to the next."""
    return float(np.sqrt(len(terms)) * terms.std(ddof=1)) if len(terms) > 1 else np.nan


def _held_out(term: Observed, flow: Propagation) -> Array:
    """Each reading's log density given the others (columns), at each point (rows)."""
    densities = np.empty((len(flow.weights), term.width), order="F")
    for rows, simulated, values in simulations(term, flow):
        with np.errstate(all="ignore"):
            parts = [part.log_terms(p, values, held_out=True) for part, p in term.split(simulated)]
        densities[rows] = np.hstack(parts)
    return densities


def _smoothed(densities: Array, weights: Array) -> tuple[float, float]:
    solved = np.isfinite(densities)
    log_weights, shape = pareto_smoothed(np.log(weights[solved]) - densities[solved])
    return logsumexp(log_weights + densities[solved]), shape


def _refitted(
    result: Any, posterior: Any, term: Observed, position: int, rng: "np.random.Generator"
) -> float:
    """One reading's log density given the others, from a posterior that has not seen it."""
    terms = list(posterior.likelihood.terms)
    terms[[other is term for other in terms].index(True)] = term.without(position)
    likelihood = posterior.likelihood._replace(terms=tuple(terms))
    refit = posterior._replace(likelihood=likelihood).infer(rng=rng)
    if result.log_evidence is not None and refit.log_evidence is not None:
        return result.log_evidence - refit.log_evidence
    flow = Propagation(refit.distribution, (), POINTS, rng)
    densities = np.nan_to_num(_held_out(term, flow)[:, position], nan=-np.inf)
    return logsumexp(densities, b=flow.weights)

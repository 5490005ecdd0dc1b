"""Which of several models the same data favour."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax

from gaussframe.bayes.loo import standard_error
from gaussframe.bayes.terms import Observed
from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.inference.result import Result
from gaussframe.variables import Array, Seed, Table, as_mapping


def compare(
    results: Mapping[str, Result], *, loo: bool = True, max_refits: int = 10, rng: Seed = 0
) -> Table:
    """A row for each named result, the best first, by evidence and by leave-one-out.

    ``probability`` is a model's share of the evidence, if they were equally likely before.
    ``elpd`` is the sum from :meth:`Result.loo`, and ``elpd_loss`` how far it falls short of the
    best one's. Each ``_error`` column is a standard error. With ``loo=False``, no model is run.
    """
    results = as_mapping(results, "the results", "{'line': first, 'curve': second}")
    if len(results) < 2 or not all(isinstance(result, Result) for result in results.values()):
        raise WrongTypeError("compare takes two or more results by name: {'monod': result, ...}")
    orders = _alignments(results)
    evidence, errors = np.array(
        [(result.log_evidence, result.log_evidence_error) for result in results.values()], float
    ).T
    columns = {"model": np.array(list(results)), "log_evidence": evidence, "evidence_error": errors}
    columns["probability"], notes = softmax(evidence), []
    if np.isnan(evidence).any():
        notes.append("A backend gave no evidence, so there are no probabilities.")
    if loo and len(orders) == len(results):
        pointwise = np.array(
            [r.loo(max_refits=max_refits, rng=rng)["elpd"][orders[n]] for n, r in results.items()]
        )
        losses = pointwise[pointwise.sum(axis=1).argmax()] - pointwise
        for name, terms in (("elpd", pointwise), ("elpd_loss", losses)):
            columns[name] = terms.sum(axis=1)
            columns[f"{name}_error"] = np.array([standard_error(row) for row in terms])
    elif loo:
        notes.append("No leave-one-out: a result was loaded, or is of a bare log density.")
    rank = columns["elpd"] if "elpd" in columns and np.isnan(evidence).any() else evidence
    best_first = np.argsort(-rank, kind="stable")
    return Table({name: column[best_first] for name, column in columns.items()}, notes)


def _alignments(results: Mapping[str, Result]) -> dict[str, Any]:
    """For each result that holds its data, the order that pairs its readings with the others'."""
    orders: dict[str, Any] = {}
    reference: tuple[str, Array] | None = None
    for name, result in results.items():
        terms = [term for term in result.terms or () if isinstance(term, Observed)]
        if not terms:
            continue
        values = np.concatenate([part.values for term in terms for part in term.readings])
        orders[name] = np.argsort(values, kind="stable")
        reference = reference or (name, values[orders[name]])
        if not np.array_equal(reference[1], values[orders[name]]):
            raise InvalidValueError(
                f"{name!r} and {reference[0]!r} were fitted to different readings, so they cannot "
                "be compared; in place of taking logs of the data, use LogNormal noise"
            )
    return orders

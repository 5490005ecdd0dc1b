"""Which measurements tell the most about a target."""

from typing import Any

import numpy as np

from gaussframe.distributions.matrices import check_stds
from gaussframe.errors import InvalidValueError, TooLargeError, listing
from gaussframe.linalg.explained import shapley_shares, variances_in_turn
from gaussframe.linalg.spread import Factored, Spread
from gaussframe.variables import Array, Layout, Table, as_array, as_mapping, require_memory

# Shapley shares visit every subset of the variables.
MOST_FOR_SHAPLEY = 20


def explain(
    layout: Layout, spread: Spread, target: str, names: list[str] | None, noise: Any, shapley: bool
) -> Table:
    """The table of ``Gaussian.explain``."""
    at, shape = layout.locate(target)
    if at.stop - at.start != 1:
        raise InvalidValueError(
            f"the target {target!r} has shape {shape}; explain one element at a time, "
            f"such as {layout.labels[at.start]!r}"
        )
    prior_std = spread.stds[at.start]
    if not prior_std:
        raise InvalidValueError(f"{target!r} is known exactly, so it has no variance to explain")
    greedy = names is None
    names = _others(layout, at.start) if names is None else names
    sizes = [len(layout.indices([name])) for name in layout.select(names).names]
    indices = np.append(layout.indices(names), at.start)
    if len(np.unique(indices)) < len(indices):
        raise InvalidValueError(
            f"{listing(names)} include the target {target!r}, or name an element twice; "
            "list each of the other variables once"
        )
    if shapley:
        _require_few(sizes)

    part = spread.take(indices).factored
    errors = np.append(_assay_errors(layout, noise)[indices[:-1]], 0.0)
    readings = Factored(part.factor, np.hypot(part.own, errors), part.resolution)
    order, variances = variances_in_turn(readings, sizes, greedy)
    reduction = np.maximum(1 - variances / prior_std**2, 0)
    columns = {
        "variable": np.array([names[group] for group in order], str),
        "std": np.sqrt(variances),
        "gain": np.maximum(np.diff(reduction, prepend=0), 0),
        "variance_reduction": reduction,
    }
    if shapley:
        columns["shapley"] = shapley_shares(readings, sizes)[order]
    return Table(columns, [f"Before any of these, the std of {target} is {prior_std:.5g}."])


def _others(layout: Layout, target: int) -> list[str]:
    """Every other variable and the target's fellow elements, sorted so that ties go by name."""
    owner = layout.owners[target]
    fellows = [layout.labels[index] for index in layout.indices([owner]) if index != target]
    return sorted([name for name in layout.names if name != owner] + fellows)


def _require_few(sizes: list[int]) -> None:
    if len(sizes) > MOST_FOR_SHAPLEY:
        raise TooLargeError(
            f"Shapley shares take at most {MOST_FOR_SHAPLEY} variables, not {len(sizes)}; "
            "list the best from the greedy table"
        )
    require_memory(2 ** (len(sizes) + 2) * max([1, *sizes]) * sum(sizes), "the Shapley shares")


def _assay_errors(layout: Layout, noise: Any) -> Array:
    """The standard deviation of the error in measuring each element."""
    errors = np.zeros(layout.size)
    for name, given in as_mapping({} if noise is None else noise, "noise").items():
        at, shape = layout.locate(name)
        stds = as_array(given, f"the noise of {name!r}")
        if stds.shape not in (shape, ()):
            raise InvalidValueError(
                f"the noise of {name!r} has shape {stds.shape}; the variable has shape {shape}"
            )
        errors[at] = stds.ravel()
    return check_stds(errors, layout, "the noise")

"""The wording of a fit's notes."""

from collections.abc import Sequence

import numpy as np

from gaussframe.distributions.tables.runs import Runs
from gaussframe.errors import listing
from gaussframe.linalg.identities import Identity
from gaussframe.linalg.patterns import Mask
from gaussframe.variables import Array

# A note spells out this many cells of a column, or pairs of columns.
MOST_LISTED = 10


def suspects(runs: Runs, cells: Mask, omitted: Mask, reason: str) -> list[str]:
    """Notes that name suspect cells, and say what became of them."""
    return [
        *_cells(runs, omitted, reason, "Treated as empty"),
        *_cells(runs, cells & ~omitted, reason, "Kept in the fit"),
    ]


def _cells(runs: Runs, cells: Mask, reason: str, fate: str) -> list[str]:
    """A note for each column that has some of these cells."""
    notes = []
    for at in np.flatnonzero(cells.any(axis=1)):
        rows = np.flatnonzero(cells[at])
        values = np.exp(runs.values[at, rows]) if runs.logged[at] else runs.values[at, rows]
        places = [
            f"{value:.6g} in {runs.row(row)}"
            for row, value in zip(rows[:MOST_LISTED], values, strict=False)
        ]
        more = f" and {len(rows) - len(places):,} more" if len(rows) > len(places) else ""
        notes.append(f"Suspect in {runs.names[at]!r}, {reason}: {', '.join(places)}{more}. {fate}.")
    return notes


def exact(runs: Runs, centres: Array, stds: Array, identities: list[Identity]) -> list[str]:
    """Notes on the constant columns, and on those that follow from others."""
    notes = []
    if constants := [name for name, std in zip(runs.names, stds, strict=True) if not std]:
        notes.append(
            f"Constant, so nothing is known of their effect: {listing(constants, len(constants))}."
        )
    shown = [
        f"log({name!r})" if logged else repr(name)
        for name, logged in zip(runs.names, runs.logged, strict=True)
    ]
    for column, terms, weights, offset, _ in identities:
        weights = weights * stds[column] / stds[terms]
        offset = centres[column] + offset * stds[column] - weights @ centres[terms]
        parts = [
            f"{'-' if weight < 0 else '+'} {abs(weight):.6g} × {shown[term]}".replace(" 1 × ", " ")
            for weight, term in zip(weights, terms, strict=True)
        ]
        if abs(offset) > 1e-6 * stds[column]:
            parts.append(f"{'-' if offset < 0 else '+'} {abs(offset):.6g}")
        kind = "A duplicate column" if len(terms) == 1 else "An exact identity"
        notes.append(f"{kind}, kept exact: {shown[column]} = {' '.join(parts).removeprefix('+ ')}.")
    return notes


def never_together(names: Sequence[str], table: Array) -> list[str]:
    """A note on the pairs of columns that share no row."""
    seen = (~np.isnan(table)).astype(np.float32)
    pairs = np.argwhere(np.triu(seen @ seen.T == 0))
    if not pairs.size:
        return []
    listed = "; ".join(f"{names[one]!r} and {names[two]!r}" for one, two in pairs[:MOST_LISTED])
    more = f"; and {len(pairs) - MOST_LISTED:,} more pairs" if len(pairs) > MOST_LISTED else ""
    return [f"Never in the same row, so related only through other columns: {listed}{more}."]


def repeats(count: int) -> str:
    return (
        f"{count:,} of the rows duplicate or closely replicate others; the intervals do not count "
        "them as new runs. To say which rows are replicates, use groups=."
    )

"""Where a mode's twins would lie, if the model cannot tell signs or labels apart."""

from collections.abc import Callable
from itertools import chain, combinations, islice

import numpy as np

# Changes are made up to this many at once: swapping two peaks swaps heights, places and widths.
MOST_CHANGES = 3
# Of the combinations, this many are looked at, and this many a dimension are returned.
MOST_COMBINATIONS, IMAGES_EACH = 6000, 20
# A change is left out if it lowers the prior's log density by more than this.
IMPLAUSIBLE = 12.0


def images(
    point: np.ndarray, to_normal: Callable[[np.ndarray], np.ndarray], dim: int
) -> np.ndarray:
    """Rows of ``z``: the point with a few signs flipped, or a few pairs of its elements swapped.

    The simplest come first, and those that the prior rules out are left out.
    """

    def changed(pairs: tuple[tuple[int, int], ...]) -> np.ndarray:
        """An element that is paired with itself changes sign."""
        image = point.copy()
        for i, j in pairs:
            image[[i, j]] = -point[i] if i == j else point[[j, i]]
        return image

    def plausible(rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            z = to_normal(np.array([point, *rows]))
            squares = np.sum(z**2, axis=1)
        return z[1:], squares[1:] < squares[0] + 2 * IMPLAUSIBLE

    elements = range(len(point))
    pairs = [(i, i) for i in elements] + list(islice(combinations(elements, 2), MOST_COMBINATIONS))
    allowed = [pairs[k] for k in np.flatnonzero(plausible([changed((p,)) for p in pairs])[1])]
    flips, swaps = [(i, j) for i, j in allowed if i == j], [(i, j) for i, j in allowed if i != j]
    sizes = range(1, MOST_CHANGES + 1)
    groups = chain(*(combinations(kind, size) for size in sizes for kind in (flips, swaps)))
    disjoint = (
        group
        for group in islice(groups, MOST_COMBINATIONS)
        if len(set(chain(*group))) == sum(len(set(pair)) for pair in group)
    )
    all_flipped = [tuple(flips)] if len(flips) > MOST_CHANGES else []
    z, kept = plausible([changed(g) for g in (*all_flipped, *islice(disjoint, IMAGES_EACH * dim))])
    return z[kept]

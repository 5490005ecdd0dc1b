"""Evenly spread points, which stand for a distribution better than random ones do."""

import numpy as np

from gaussframe.variables import Array

# Past this many axes Sobol points gain nothing on random ones, and are slow to scramble.
MOST_AXES = 256


def sobol(count: int, dim: int, rng: "np.random.Generator") -> Array:
    """Scrambled Sobol points (Owen 1998) in the unit cube; best if ``count`` is a power of 2."""
    from scipy.stats.qmc import Sobol

    even = min(dim, MOST_AXES)
    # Half a cell keeps the points off the cube's faces.
    cube = Sobol(even, rng=rng).random_base2(int(count - 1).bit_length())[:count] + 2.0**-31
    return cube if dim == even else np.hstack([cube, rng.uniform(2.0**-31, 1, (count, dim - even))])


def share_out(weights: Array, total: int) -> "np.ndarray":
    """About ``total`` points among strata: a power of 2 each, by the root of its weight."""
    shares = np.sqrt(weights) / np.sqrt(weights).sum()
    return 2 ** np.round(np.log2(np.maximum(total * shares, 1))).astype(int)

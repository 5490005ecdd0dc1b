"""Results in ArviZ's format."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.empirical import Empirical
from gaussframe.errors import InvalidValueError, listing

# Independent draws are dealt into this many chains, as ArviZ's diagnostics expect several.
CHAINS = 4
MOST_DRAWS = 4000


def to_arviz(
    distribution: Distribution, ess: float, facts: Mapping[str, Any], rng: "np.random.Generator"
) -> Any:
    """Markov chains as they ran; anything else as no more draws than it is worth."""
    try:
        import arviz
    except ImportError:
        raise InvalidValueError("to_arviz needs ArviZ: pip install arviz") from None

    layout = distribution.layout
    if clashes := [name for name in layout.names if name in ("chain", "draw") or "/" in name]:
        raise InvalidValueError(
            f"ArviZ cannot hold a variable named {listing(clashes)}; rename it with derive"
        )
    if isinstance(distribution, Empirical) and distribution.chains:
        points = distribution.points.reshape(distribution.chains, -1, layout.size).copy()
    else:
        length = max(CHAINS, int(min(ess, MOST_DRAWS)) // CHAINS)
        points = _even_draws(distribution, CHAINS * length, rng).reshape(CHAINS, length, -1)
    draws = layout.split(points)
    with warnings.catch_warnings():
        # ArviZ takes an ensemble with more walkers than steps for a mix-up of axes.
        warnings.filterwarnings("ignore", "More chains|Found chain dimension")
        old = arviz.__version__.startswith("0.")
        data = arviz.from_dict(posterior=draws) if old else arviz.from_dict({"posterior": draws})
    data.posterior.attrs.update(inference_library="gaussframe", **facts)
    for name, unit in layout.units.items():
        data.posterior[name].attrs["units"] = unit
    return data


def _even_draws(distribution: Distribution, count: int, rng: "np.random.Generator") -> Any:
    """Equally weighted draws in random order, with as few repeats as the weights allow."""
    if not isinstance(distribution, Empirical):
        return distribution._draw(count, rng)
    return distribution.points[rng.permutation(distribution.resampled(count, rng))]

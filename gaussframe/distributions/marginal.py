"""One variable's SciPy distribution, seen as a function of a standard normal."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from scipy import special

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.variables import Array, FrozenMap, Layout, as_array, read_only

# SciPy's quantile functions cost some 100 µs a call. These families, in their standard form,
# have a short formula in z that keeps its accuracy in both tails.
CLOSED_FORMS: dict[str, Callable[..., Array]] = {
    "uniform": lambda z: special.ndtr(z),
    "loguniform": lambda z, a, b: a * (b / a) ** special.ndtr(z),
    "lognorm": lambda z, s: np.exp(s * z),
    "expon": lambda z: -special.log_ndtr(-z),
    "halfcauchy": lambda z: (
        np.sin(np.pi / 2 * special.ndtr(z)) / np.sin(np.pi / 2 * special.ndtr(-z))
    ),
    "halfnorm": lambda z: np.where(
        z < 0,
        np.sqrt(2) * special.erfinv(special.ndtr(z)),
        -special.ndtri_exp(special.log_ndtr(-z) - np.log(2)),
    ),
}

# What SciPy's newer random variables call the methods of its frozen distributions.
NEW_NAMES = {"ppf": "icdf", "isf": "iccdf", "sf": "ccdf", "std": "standard_deviation"}

LANDMARK_SCORES = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])


@attrs.frozen(slots=False, eq=False, repr=False)
class Marginal(Distribution):
    """One variable whose elements are independent, each following a SciPy distribution.

    ``family`` and ``parameters`` are SciPy's name and arguments for it, where they are known.
    ``landmarks`` are its quantiles at z = -2, -1, 0, 1 and 2.
    """

    layout: Layout
    source: Any = attrs.field(eq=False)
    family: str
    parameters: FrozenMap[Array]
    landmarks: Array

    @property
    def dim(self) -> int:
        return self.layout.size

    def _call(self, method: str, flat: Array | None = None) -> Array:
        """Apply a method of the source to rows of flat values, or to nothing."""
        function = getattr(self.source, method, None) or getattr(self.source, NEW_NAMES[method])
        shape = self.layout.shapes[0]
        with np.errstate(all="ignore"):
            if flat is None:
                return np.broadcast_to(function(), shape).astype(float).ravel()
            return np.reshape(function(flat.reshape(flat.shape[:-1] + shape)), flat.shape)

    def from_normal(self, z: Array) -> Array:
        if self.family in CLOSED_FORMS:
            *shapes, loc, scale = self.parameters.values()
            return loc + scale * CLOSED_FORMS[self.family](z, *shapes)
        tail, upper = special.ndtr(-np.abs(z)), z > 0
        # NaN marks the half that a call is to skip.
        below = self._call("ppf", np.where(upper, np.nan, tail))
        return np.where(upper, self._call("isf", np.where(upper, tail, np.nan)), below)

    def to_normal(self, points: Array) -> Array:
        below, above = self._call("cdf", points), self._call("sf", points)
        return np.where(below < above, special.ndtri(below), -special.ndtri(above))

    def log_density(self, points: Array) -> Array:
        return self._call("logpdf", points).sum(axis=-1)

    def _means(self) -> Array:
        return self._call("mean")

    def _stds(self) -> Array:
        return self._call("std")

    def _spreads(self) -> Array:
        return (self.landmarks[3] - self.landmarks[1]) / 2

    def _covariance(self) -> Array:
        return np.diag(self._stds() ** 2)

    def _quantiles(self, fraction: float) -> Array:
        return self._call("ppf", np.full(self.dim, fraction))

    def _probability(self, low: Array, high: Array) -> float:
        from_below = self._call("cdf", high) - self._call("cdf", low)
        from_above = self._call("sf", low) - self._call("sf", high)
        return np.where(low > self.landmarks[2], from_above, from_below).prod()

    def _draw(self, count: int, rng: "np.random.Generator") -> Array:
        return self.from_normal(rng.standard_normal((count, self.dim)))

    def _landmarks(self) -> Array:
        return read_only(self.from_normal(np.outer(LANDMARK_SCORES, np.ones(self.dim))))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        # scipy.stats.Normal, inside a mixture or a transform too, is copied as N(0, 1).
        if not np.allclose(self._landmarks(), self.landmarks, rtol=1e-9, atol=0):
            raise InvalidValueError(
                f"SciPy lost the parameters of the prior of {self.names[0]!r} in copying it; "
                "use a frozen distribution, such as scipy.stats.lognorm(0.5), in its place"
            )


def prior_of(name: str, source: Any) -> Gaussian | Marginal:
    """One variable's prior. Normal distributions and fixed values become Gaussians."""
    what, kinds = f"the prior of {name!r}", {kind.__name__ for kind in type(source).__mro__}
    if "multivariate_normal_frozen" in kinds:
        return Gaussian({name: source.mean}, source.cov)
    if "Normal" in kinds and hasattr(source, "icdf"):
        return _normal(name, source.mean(), source.standard_deviation())
    if "rv_continuous_frozen" in kinds:
        family, parameters = _arguments(source, what)
        if family == "norm":
            return _normal(name, parameters["loc"], parameters["scale"])
        source = source.dist(**parameters)
    elif "Uniform" in kinds and hasattr(source, "icdf"):
        low, high = (as_array(end, what) for end in source.support())
        family, parameters = "uniform", {"loc": low, "scale": high - low}
    elif kinds & {"rv_discrete_frozen", "DiscreteDistribution"}:
        raise WrongTypeError(f"{what} is discrete; only continuous variables can be inferred")
    elif hasattr(source, "icdf") or "rv_histogram" in kinds:
        family, parameters = "", {}
    elif isinstance(source, tuple | list):
        raise WrongTypeError(
            f"{what} is a {type(source).__name__}; for a range write "
            "scipy.stats.uniform(low, high - low), and for fixed values a NumPy array"
        )
    elif hasattr(source, "logpdf") or callable(source):
        raise WrongTypeError(
            f"{what} must be a univariate SciPy distribution with its parameters given, "
            f"such as scipy.stats.lognorm(0.5), or a fixed number; got {type(source).__name__}"
        )
    else:
        return _normal(name, source, 0.0)
    return _marginal(name, source, family, parameters)


def _arguments(frozen: Any, what: str) -> tuple[str, dict[str, Array]]:
    """A frozen distribution's family, and copies of its shapes, loc and scale, in that order."""
    order = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = {"loc": 0, "scale": 1} | dict(zip(order, frozen.args, strict=False)) | frozen.kwds
    parameters = {key: as_array(given[key], f"{key} in {what}", infinite=True) for key in order}
    from_scipy = type(frozen.dist).__module__.startswith("scipy.")
    return frozen.dist.name if from_scipy else "", parameters


def _normal(name: str, mean: Any, std: Any) -> Gaussian:
    mean, std = np.broadcast_arrays(as_array(mean, f"the prior of {name!r}"), std)
    return Gaussian({name: mean}, std={name: std})


def _marginal(name: str, source: Any, family: str, parameters: dict[str, Array]) -> Marginal:
    with np.errstate(all="ignore"):
        median = np.asarray(source.median())
    if not np.isfinite(median).all():
        raise InvalidValueError(
            f"the prior of {name!r} has invalid parameters, such as a scale that is not positive; "
            "to fix a variable, give its value in place of a distribution"
        )
    flat = {key: np.broadcast_to(value, median.shape).ravel() for key, value in parameters.items()}
    layout = Layout.of({name: median.shape})
    marginal = Marginal(layout, source, family, FrozenMap(flat), np.empty(0))
    return marginal._replace(landmarks=marginal._landmarks())

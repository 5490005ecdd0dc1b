"""The multivariate normal distribution of named variables."""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import attrs
import numpy as np
from scipy.special import ndtri

from gaussframe.distributions import frames, matrices
from gaussframe.distributions.base import Distribution
from gaussframe.distributions.explain import explain
from gaussframe.distributions.observations import Measured, contradiction, read_observations
from gaussframe.distributions.rowwise import ExactRowWise
from gaussframe.distributions.shortcuts import PLAIN_TYPES, Shortcuts, without
from gaussframe.errors import InvalidValueError, listing, unknown
from gaussframe.linalg import chains
from gaussframe.linalg.conditioning import Contradiction
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.rounding import no_overflow
from gaussframe.linalg.spread import Factored
from gaussframe.variables import (
    Array,
    Indices,
    Layout,
    Operand,
    Table,
    Values,
    as_array,
    as_mapping,
    as_names,
    read_only,
)

__all__ = ["Gaussian", "Measured"]


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class Gaussian(ExactRowWise, Distribution):
    """A joint normal distribution of named scalars and arrays.

    Give ``cov`` over the flattened variables in order, or ``std``, with ``corr`` unless they are
    independent. Labelled matrices are aligned by their labels. A singular covariance is legal.

    >>> g = gf.Gaussian({"VCD": 15, "Titer": 3.5}, std={"VCD": 5, "Titer": 1.2},
    ...                 corr=[[1, 0.8], [0.8, 1]])
    >>> h = g | {"VCD": 20}
    >>> h.mean, h.std
    ({'Titer': 4.46}, {'Titer': 0.72})
    """

    layout: Layout
    _normal: Normal

    def __init__(
        self, mean: Any, cov: Any = None, *, std: Any = None, corr: Any = None, units: Any = None
    ) -> None:
        means = Values.of(mean, "the mean", units)
        layout, flat = means.layout, np.asarray(means)
        if not layout.size:
            raise InvalidValueError("a Gaussian needs at least one variable, as in {'x': 0.0}")
        if (cov is None) == (std is None) or (cov is not None and corr is not None):
            raise InvalidValueError(
                "give either cov, or std (with corr, unless the variables are independent)"
            )
        if cov is not None:
            normal = matrices.from_covariance(
                layout, flat, matrices.read_matrix(cov, layout, "cov")
            )
        else:
            stds = matrices.check_stds(layout.flatten(std, "std"), layout)
            if corr is None:
                normal = Normal.of(flat, Factored.independent(stds))
            else:
                corr = matrices.read_matrix(corr, layout, "corr")
                normal = matrices.from_correlation(layout, flat, stds, corr)
        self.__dict__.update(layout=layout, _normal=normal)

    @classmethod
    def from_factor(cls, layout: Layout, mean: Array, factor: Array) -> "Gaussian":
        """From a flat mean and any rectangular factor, with ``cov = factor @ factor.T``."""
        spread = Factored.of(as_array(factor, "the factor"))
        return cls._of(layout, Normal.of(as_array(mean, "the mean"), spread))

    @classmethod
    def from_moments(cls, layout: Layout, mean: Array, cov: Array) -> "Gaussian":
        """From a flat mean and a covariance matrix."""
        mean, cov = as_array(mean, "the mean"), matrices.read_matrix(cov, layout, "cov")
        return cls._of(layout, matrices.from_covariance(layout, mean, cov))

    @classmethod
    def _of(cls, layout: Layout, normal: Normal) -> "Gaussian":
        gaussian = object.__new__(cls)
        fields = gaussian.__dict__
        fields["layout"], fields["_normal"] = layout, normal
        return gaussian

    @property
    def factor(self) -> Array:
        """A matrix F of full column rank, a row an element, with ``cov = F @ F.T``."""
        return read_only(self._normal.spread.factored.minimal)

    def condition(self, observations: Mapping[str, Any]) -> "Gaussian":
        """The distribution given these observations: ``g | {"VCD": 20}``.

        A variable given a value leaves. One given as ``Measured`` stays, narrowed, and so does an
        array observed in part. None or NaN means not observed.
        """
        shortcuts = self._shortcuts
        layout, normal = shortcuts.recall(self._normal, observations) or self._given(observations)
        given = self._of(layout, normal)
        given.__dict__["_shortcuts"] = shortcuts
        return given

    @cached_property
    def _shortcuts(self) -> Shortcuts:
        return Shortcuts()

    def _given(self, observations: Any) -> tuple[Layout, Normal]:
        observations = as_mapping(observations, "the observations")
        indices, values, stds, leaves = read_observations(self.layout, observations)
        normal, noisy = self._normal, stds > 0
        if not indices.size:
            return self.layout, normal
        with no_overflow():
            if leaves.all() and (
                shortcut := self._shortcuts.find(self.layout, normal, indices, observations)
            ):
                return shortcut.apply(normal.mean, values)
            if noisy.any():
                normal = chains.measure(normal, indices[noisy], values[noisy], stds[noisy])
            layout, kept = without(self.layout, indices[leaves])
            if noisy.all():
                return layout, normal
            try:
                return layout, chains.condition(normal, indices[~noisy], values[~noisy], kept)
            except Contradiction as error:
                labels = [self.layout.labels[index] for index in indices[~noisy]]
                raise contradiction(error, labels) from None

    def _marginal(self, layout: Layout, indices: Indices) -> "Gaussian":
        return self._of(layout, chains.take(self._normal, indices))

    def join(self, other: Any) -> Any:
        """These variables and independent ones, side by side: ``a & b``."""
        if not isinstance(other, Gaussian):
            return Operand.__and__(self, other)
        return self._of(self.layout.join(other.layout), self._normal.join(other._normal))

    def __or__(self, observations: Mapping[str, Any]) -> "Gaussian":
        if isinstance(observations, Operand):
            return super().__or__(observations)
        return self.condition(observations)

    def __and__(self, other: Any) -> Any:
        return self.join(other)

    def logpdf(self, point: Mapping[str, Any]) -> Any:
        """The log density at one point, at a batch along leading axes, or at a table's rows.

        A singular Gaussian has a density on its support, and -inf off it.
        """
        points = read_points(self.layout, point)
        batch = points.shape[:-1]
        with np.errstate(over="ignore"):
            density = self._normal.log_density(points.reshape(math.prod(batch), self.layout.size))
        return density.reshape(batch) if batch else density.item()

    def explain(
        self,
        target: str,
        variables: Iterable[str] | None = None,
        *,
        noise: Mapping[str, Any] | None = None,
        shapley: bool = False,
    ) -> Table:
        """How far measuring ``variables`` in turn narrows ``target``, whatever values they show.

        A row gives the target's ``std`` so far, the share of its variance that this variable
        removes (``gain``), and the running total (``variance_reduction``). With no list, all
        the others are taken, the most telling first. ``noise`` gives the std of an assay's error.
        ``shapley`` adds each variable's gain averaged over every order, for up to 20 variables.
        """
        names = None if variables is None else as_names(variables)
        return explain(self.layout, self._normal.spread, target, names, noise, shapley)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Gaussian):
            return NotImplemented
        # One covariance can be held in many ways; only if the ways differ is it formed.
        return (
            self.layout == other.layout
            and np.array_equal(self._means(), other._means())
            and (self._normal.spread == other._normal.spread or np.array_equal(self.cov, other.cov))
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"layout": self.layout, "_normal": self._normal.formed}

    def __hash__(self) -> int:
        return hash(self.layout)

    def _means(self) -> Array:
        return self._normal.mean

    def _stds(self) -> Array:
        return self._normal.spread.stds

    def _covariance(self) -> Array:
        return self._normal.spread.cov

    def _quantiles(self, fraction: float) -> Array:
        return self._means() + ndtri(fraction) * self._stds()

    def _probability(self, low: Array, high: Array) -> float:
        return self._normal.probability(low, high)

    def _draw(self, count: int, rng: "np.random.Generator") -> Array:
        return self._normal.draw(count, rng)


def read_points(layout: Layout, point: Any) -> Array:
    """A user's point, or batch of points, with the flattened variables along the last axis."""
    if frames.is_table(point):
        return as_array(frames.read_columns(point, layout.labels), "the table of points")
    given = as_mapping(point, "the point")
    if strangers := [name for name in given if name not in layout.places]:
        raise unknown(strangers[0], layout.names)
    if absent := [name for name in layout.names if name not in given]:
        raise InvalidValueError(
            f"the point has no value for {listing(absent)}; for the density of the others alone, "
            "take their marginal first"
        )
    numbers = [given[name] for name in layout.names]
    scalars = not any(layout.shapes) and PLAIN_TYPES.issuperset(map(type, numbers))
    if scalars and math.hypot(*numbers) < math.inf:
        return np.array(numbers, float)
    parts = {}
    for name, (at, shape) in layout.places.items():
        array = as_array(given[name], f"the value of {name!r}")
        batch = array.shape[: max(0, array.ndim - len(shape))]
        if array.shape != batch + shape:
            raise InvalidValueError(
                f"the value of {name!r} has shape {array.shape}; it must end in the variable's "
                f"shape {shape}"
            )
        parts[name] = array.reshape(*batch, at.stop - at.start)
    try:
        batch = np.broadcast_shapes(*(part.shape[:-1] for part in parts.values()))
    except ValueError:
        sizes = ", ".join(f"{part.shape[:-1]} for {name!r}" for name, part in parts.items())
        raise InvalidValueError(f"the batches of points differ in shape: {sizes}") from None
    points = np.empty((*batch, layout.size))
    for name, part in parts.items():
        points[..., layout.places[name][0]] = part
    return points

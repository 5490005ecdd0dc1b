"""Priors: independent blocks of variables, each a function of standard normals."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from gaussframe.distributions.base import Distribution
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.marginal import Marginal, prior_of
from gaussframe.errors import InvalidValueError, WrongTypeError
from gaussframe.variables import Array, Indices, Layout, Operand, as_mapping


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class Prior(Distribution):
    """Independent variables, each with a continuous SciPy distribution or a fixed value.

    Frozen distributions and SciPy's newer random variables both serve, and array parameters
    make an array variable. Join a prior to a correlated :class:`Gaussian` with ``&``.

    >>> from scipy import stats
    >>> prior = gf.Prior({"rate": stats.uniform(0, 2), "beta": stats.norm(np.zeros(2), 10)})
    >>> prior.mean
    {'rate': 1, 'beta': [0., 0.]}
    """

    layout: Layout
    blocks: tuple[Gaussian | Marginal, ...]

    def __init__(self, distributions: Mapping[str, Any], *, units: Any = None) -> None:
        given = as_mapping(distributions, "a prior", "{'name': scipy.stats.norm(0, 1)}")
        if not given:
            raise InvalidValueError("a prior needs at least one variable")
        blocks = tuple(prior_of(name, source) for name, source in given.items())
        shapes = {block.names[0]: block.layout.shapes[0] for block in blocks}
        self.__dict__.update(layout=Layout.of(shapes, units), blocks=blocks)

    @classmethod
    def of(cls, prior: Any) -> "Prior":
        """A Prior as it is, or a Gaussian as a Prior."""
        if isinstance(prior, Gaussian):
            return cls._assemble(layout=prior.layout, blocks=(prior,))
        if isinstance(prior, Prior):
            return prior
        hint = "its .gaussian" if hasattr(prior, "gaussian") else "gf.Prior({'name': ...})"
        raise WrongTypeError(
            f"a prior must be a Gaussian or a Prior, not a {type(prior).__name__}; use {hint}"
        )

    def join(self, other: Distribution) -> "Prior":
        """These variables and another prior's, independent of each other."""
        blocks = self.blocks + Prior.of(other).blocks
        return self._replace(layout=self.layout.join(other.layout), blocks=blocks)

    def __and__(self, other: Any) -> Any:
        return self.join(other) if isinstance(other, Distribution) else Operand.__and__(self, other)

    def __rand__(self, other: Any) -> Any:
        if isinstance(other, Distribution):
            return Prior.of(other).join(self)
        return super().__rand__(other)

    def _marginal(self, layout: Layout, indices: Indices) -> Distribution:
        """A prior again, unless the choice names single elements or scatters a Gaussian."""
        owners = {name: n for n, block in enumerate(self.blocks) for name in block.names}
        runs = [(n, list(names)) for n, names in groupby(layout.names, owners.get)]
        if len({n for n, _ in runs} - {None}) < len(runs):
            return super()._marginal(layout, indices)
        chosen = [(self.blocks[n or 0], names) for n, names in runs]
        blocks = tuple(b[names] if isinstance(b, Gaussian) else b for b, names in chosen)
        return self._replace(layout=layout, blocks=blocks)

    @cached_property
    def _maps(self) -> "list[Marginal | _Whitening]":
        return [_Whitening(b) if isinstance(b, Gaussian) else b for b in self.blocks]

    @cached_property
    def spans(self) -> list[tuple[slice, slice]]:
        """For each block, where it lies among the standard normals and in the flat variables."""
        axes = _slices([part.dim for part in self._maps])
        return list(zip(axes, _slices([b.layout.size for b in self.blocks]), strict=True))

    @property
    def dim(self) -> int:
        """The number of free dimensions: fixed values and exact constraints take none."""
        return self.spans[-1][0].stop

    def _parts(self) -> "Iterator[tuple[Marginal | _Whitening, tuple[slice, slice]]]":
        return zip(self._maps, self.spans, strict=True)

    def from_normal(self, z: Array) -> Array:
        """The flat variables for rows of standard normals."""
        points = np.empty((*z.shape[:-1], self.layout.size))
        with np.errstate(all="ignore"):
            for part, (axes, at) in self._parts():
                points[..., at] = part.from_normal(z[..., axes])
        return points

    def to_normal(self, points: Array) -> Array:
        """The inverse of :meth:`from_normal`."""
        return np.concatenate([p.to_normal(points[..., at]) for p, (_, at) in self._parts()], -1)

    def log_density(self, points: Array) -> Array:
        """The log density at rows of flat variables; on its support, if a Gaussian is singular."""
        return np.sum([part.log_density(points[..., at]) for part, (_, at) in self._parts()], 0)

    def influence(self) -> NDArray[np.bool_]:
        """Which standard normals (columns) move each element (rows)."""
        blocks = (b.factor if isinstance(b, Gaussian) else np.eye(b.dim) for b in self.blocks)
        moves = np.zeros((self.layout.size, self.dim), dtype=bool)
        for block, (axes, at) in zip(blocks, self.spans, strict=True):
            moves[at, axes] = block != 0
        return moves

    def _means(self) -> Array:
        return np.concatenate([block._means() for block in self.blocks])

    def _stds(self) -> Array:
        return np.concatenate([block._stds() for block in self.blocks])

    def _spreads(self) -> Array:
        return np.concatenate([block._spreads() for block in self.blocks])

    def _covariance(self) -> Array:
        return linalg.block_diag(*(block._covariance() for block in self.blocks))

    def _quantiles(self, fraction: float) -> Array:
        return np.concatenate([block._quantiles(fraction) for block in self.blocks])

    def _probability(self, low: Array, high: Array) -> float:
        pairs = zip(self.blocks, self.spans, strict=True)
        masses = (block._probability(low[at], high[at]) for block, (_, at) in pairs)
        return math.prod(masses)

    def _draw(self, count: int, rng: "np.random.Generator") -> Array:
        return self.from_normal(rng.standard_normal((count, self.dim)))


class _Whitening:
    """A Gaussian as ``mean + factor @ z``."""

    def __init__(self, gaussian: Gaussian) -> None:
        self.mean, self.factor, self.stds = gaussian._means(), gaussian.factor, gaussian._stds()
        self.dim = self.factor.shape[1]

    @cached_property
    def _inverse(self) -> tuple[Array, float]:
        """A left inverse of the factor and its log volume, found free of the variables' units."""
        scale = np.where(self.stds > 0, self.stds, 1.0)
        basis, triangle = np.linalg.qr(self.factor / scale[:, None])
        log_volume = np.log(scale).sum() + np.log(np.abs(triangle.diagonal())).sum()
        return np.linalg.solve(triangle, basis.T) / scale, log_volume

    def from_normal(self, z: Array) -> Array:
        return self.mean + z @ self.factor.T

    def to_normal(self, points: Array) -> Array:
        return (points - self.mean) @ self._inverse[0].T

    def log_density(self, points: Array) -> Array:
        squares = np.square(self.to_normal(points)).sum(axis=-1)
        return -(squares + self.dim * np.log(2 * np.pi)) / 2 - self._inverse[1]


def _slices(lengths: list[int]) -> list[slice]:
    return [slice(end - n, end) for n, end in zip(lengths, accumulate(lengths), strict=True)]

"""How every distribution reads: Gaussians, fits, priors, results and predictions alike."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import attrs
import numpy as np

from gaussframe.distributions.events import box
from gaussframe.errors import InvalidValueError, listing
from gaussframe.variables import (
    Array,
    Frozen,
    Indices,
    Layout,
    Operand,
    Seed,
    Table,
    Values,
    as_central,
    as_count,
    as_fraction,
    as_generator,
    as_names,
    read_only,
    require_memory,
)


class Distribution(Frozen, Operand, ABC):
    """A joint distribution of named variables.

    A subclass gives a ``layout`` and six primitives on flat arrays; names, checks of input
    and display are done here.
    """

    layout: Layout

    @abstractmethod
    def _means(self) -> Array: ...

    @abstractmethod
    def _stds(self) -> Array: ...

    @abstractmethod
    def _covariance(self) -> Array: ...

    @abstractmethod
    def _quantiles(self, fraction: float) -> Array: ...

    @abstractmethod
    def _probability(self, low: Array, high: Array) -> float:
        """The mass of a box with ``low <= high``; a free side is infinite."""

    @abstractmethod
    def _draw(self, count: int, rng: "np.random.Generator") -> Array:
        """Random points, one a row."""

    def _spreads(self) -> Array:
        """A width of each element that always exists: the std, unless a subclass may lack one."""
        return self._stds()

    def _representatives(self, count: int, rng: "np.random.Generator") -> tuple[Array, Array]:
        """At most ``count`` points with weights, to carry this distribution through a function."""
        return self._draw(count, rng), np.full(count, 1 / count)

    def _marginal(self, layout: Layout, indices: Indices) -> Any:
        """The elements at these positions, which ``layout`` names."""
        return Subset(layout, self, indices)

    def marginal(self, *names: str | Iterable[str]) -> Self:
        """Only these variables or elements, in this order: ``g["VCD", "beta[0]"]``."""
        chosen = as_names(names[0] if len(names) == 1 else names)
        if not chosen:
            raise InvalidValueError(f"name at least one variable of {listing(self.names)}")
        layout, indices = self.layout.select(chosen), self.layout.indices(chosen)
        if len(set(indices.tolist())) < len(indices):
            raise InvalidValueError(
                f"{listing(chosen)} name an element twice, alone and with its array; give it once"
            )
        return self._marginal(layout, indices)

    def __getitem__(self, names: str | Iterable[str]) -> Self:
        return self.marginal(names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self.layout.places

    @property
    def names(self) -> tuple[str, ...]:
        """The variables, in order."""
        return self.layout.names

    @property
    def units(self) -> Mapping[str, str]:
        """The unit label of each variable that has one."""
        return self.layout.units

    @property
    def mean(self) -> Values:
        """Each variable's mean."""
        return Values(self.layout, self._means())

    @property
    def std(self) -> Values:
        """Each variable's standard deviation."""
        return Values(self.layout, self._stds())

    @property
    def cov(self) -> Array:
        """The covariance matrix over the flattened variables, in order."""
        size = self.layout.size
        require_memory(2 * size**2, f"the covariance of {size:,} variables")
        return read_only(self._covariance())

    @property
    def corr(self) -> Array:
        """The correlation matrix. A variable with no variance is uncorrelated with the rest."""
        stds = self._stds()
        scale = np.where(stds > 0, stds, np.inf)
        corr = np.clip(self.cov / scale / scale[:, None], -1, 1)
        corr = (corr + corr.T) / 2
        np.fill_diagonal(corr, 1)
        return read_only(corr)

    def quantile(self, fraction: float) -> Values:
        """For each variable, the value that it lies below with probability ``fraction``."""
        return Values(self.layout, self._quantiles(as_fraction(fraction, "the quantile")))

    def interval(self, level: float = 0.95) -> tuple[Values, Values]:
        """The low and high ends of each variable's central interval."""
        low, high = as_central(level)
        return self.quantile(low), self.quantile(high)

    def probability(self, events: Mapping[str, Any]) -> float:
        """The probability that all these events happen: ``{"Titer": gf.Above(4), ...}``."""
        low, high = box(self.layout, events)
        return 0.0 if (low > high).any() else float(self._probability(low, high))

    def sample(self, count: int = 1000, rng: Seed = None) -> Values:
        """Joint random draws: each variable gets a leading axis of length ``count``."""
        count = as_count(count, "the number of draws", least=0)
        require_memory(2 * count * self.layout.size, f"a sample of {count:,} draws")
        return Values(self.layout, self._draw(count, as_generator(rng)))

    def summary(self, level: float = 0.95) -> Table:
        """A row an element: its mean, standard deviation and central interval."""
        return Table(self._summary_columns(level), self._summary_notes())

    def _summary_columns(self, level: float) -> dict[str, Any]:
        low, high = self.interval(level)
        columns: dict[str, Any] = {"variable": self.layout.labels}
        if self.units:
            columns["unit"] = [self.units.get(name, "") for name in self.layout.owners]
        return columns | {
            "mean": self._means(),
            "std": self._stds(),
            f"{50 * (1 - level):.6g}%": np.asarray(low),
            f"{50 * (1 + level):.6g}%": np.asarray(high),
        }

    def _summary_notes(self) -> tuple[str, ...]:
        return ()

    def __repr__(self) -> str:
        return f"{type(self).__name__}\n{self.summary()!r}"

    def _repr_html_(self) -> str:
        return f"<p><b>{type(self).__name__}</b></p>{self.summary()._repr_html_()}"


@attrs.frozen(slots=False, eq=False, repr=False)
class Subset(Distribution):
    """Some elements of a distribution that has no smaller form of its own."""

    layout: Layout
    whole: Distribution
    indices: Indices

    def _means(self) -> Array:
        return self.whole._means()[self.indices]

    def _stds(self) -> Array:
        return self.whole._stds()[self.indices]

    def _covariance(self) -> Array:
        return self.whole._covariance()[np.ix_(self.indices, self.indices)]

    def _quantiles(self, fraction: float) -> Array:
        return self.whole._quantiles(fraction)[self.indices]

    def _probability(self, low: Array, high: Array) -> float:
        bounds = np.full((2, self.whole.layout.size), [[-np.inf], [np.inf]])
        bounds[:, self.indices] = low, high
        return self.whole._probability(*bounds)

    def _draw(self, count: int, rng: "np.random.Generator") -> Array:
        return self.whole._draw(count, rng)[:, self.indices]

    def _representatives(self, count: int, rng: "np.random.Generator") -> tuple[Array, Array]:
        points, weights = self.whole._representatives(count, rng)
        return points[:, self.indices], weights

"""A model that is a Python function."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Self

import attrs

from gaussframe.bayes.noise import Noise
from gaussframe.models.base import BaseModel, as_noise
from gaussframe.variables import Array, FrozenMap
from gaussframe.variables.function import Batch, Function


@attrs.frozen(slots=False, eq=False, repr=False, init=False)
class Model(BaseModel):
    """A function of named inputs that returns its outputs by name, and the noise on each.

    The function's parameters are the inputs. :meth:`bind` gives values to those that are
    known; the rest need a prior. One with a default keeps it, unless the prior names it.

    With ``vectorized=True`` the inputs get a leading batch axis, and scalars arrive with shape
    (n, 1), so that most formulas need no change.

    >>> def decay(rate, t):
    ...     return {"y": np.exp(-rate * t)}
    >>> gf.Model(decay, noise={"y": "sigma"}).bind(t=[0, 1, 2]).inputs
    ('rate', 'sigma')
    """

    function: Function
    noise: FrozenMap[Noise]
    bound: FrozenMap[Any]

    def __init__(
        self,
        function: Callable[..., Mapping[str, Any]],
        noise: Mapping[str, Any] | None = None,
        vectorized: bool = False,
    ) -> None:
        self.__attrs_init__(Function.of(function, vectorized), as_noise(noise), FrozenMap())

    @property
    def vectorized(self) -> bool:
        return self.function.vectorized

    def _arguments(self, outputs: Collection[str] | None) -> tuple[str, ...]:
        return tuple(name for name in self.function.required if name not in self.bound)

    def _uses(self, available: Collection[str], outputs: Collection[str] | None) -> tuple[str, ...]:
        return tuple(name for name in self.function.uses(available) if name not in self.bound)

    def _names(self) -> Collection[str]:
        return (*super()._names(), *self.function.sources.values())

    def _require_names(self, names: Collection[str]) -> None:
        if not self.function.open:
            super()._require_names(names)

    def _evaluate(
        self, values: Batch, count: int, outputs: Collection[str] | None
    ) -> dict[str, Array]:
        return self.function(values, count, self.bound, outputs)

    def _renamed(self, names: Mapping[str, str]) -> Self:
        return self._replace(function=self.function.rename(names))

"""What the user asked of a backend."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from gaussframe.errors import UnknownNameError, unknown
from gaussframe.variables import Seed, as_generator

ARGUMENTS = ("backend", "ess", "rng", "max_evaluations", "executor", "checkpoint", "progress")


class Options(Mapping[str, Any]):
    """A backend's options over its defaults. An option that nothing takes is an error.

    A backend that declares ``options`` is checked before it runs. One that does not is taken
    to accept those that it has read by the time it gives an answer.
    """

    def __init__(self, backend: Any, given: Mapping[str, Any]) -> None:
        declared = getattr(backend, "options", None)
        self._backend, self._given = backend.name, given
        self._values = {**(declared or {}), **given}
        self._taken = set(declared or ())
        if declared is not None:
            self.require_taken()

    def __getitem__(self, name: str) -> Any:
        self._taken.add(name)
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def require_taken(self) -> None:
        for name in self._given:
            if name not in self._taken:
                error = unknown(name, [*sorted(self._taken), *ARGUMENTS], "option")
                raise UnknownNameError(f"for the {self._backend!r} backend: {error}")


class Settings:
    """The ``rng``, the wanted ``ess`` and the ``options`` that a backend runs with.

    ``auto`` says that it was chosen for its bid, so another takes over if it gives up.
    """

    def __init__(self, rng: Seed, ess: float, options: Options, auto: bool = False) -> None:
        self._seed, self.ess, self.options, self.auto = rng, ess, options, auto

    @cached_property
    def rng(self) -> "np.random.Generator":
        """The only source of randomness that a backend may use."""
        return as_generator(self._seed)

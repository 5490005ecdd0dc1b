"""Digests that tell one run from another, and are the same in every process."""

import dis
import functools
import hashlib
import numbers
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gaussframe.distributions import frames
from gaussframe.distributions.prior import Prior
from gaussframe.inference.term import Term
from gaussframe.variables import Frozen, Seed, as_generator

# Compiled code differs between versions of Python, so each has its own name for this part.
MODEL = f"model in {sys.implementation.cache_tag}"
# The floats and arrays that the model reaches in other ways than as arguments. They may be its
# constants, or only its clocks and caches: a change in them is a reason to look closer.
SURROUNDINGS = "surroundings"
# How many containers and objects deep to look for those.
DEPTH = 3
LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


Identity = Mapping[str, str]


def identify(prior: Prior, terms: Sequence[Term], rng: Seed) -> Identity:
    """A digest of each part of a run that a checkpoint must share with it."""
    walk = _Walk()
    scores = np.sin(np.arange(1, 1 + 4 * prior.dim)).reshape(4, prior.dim)
    # Ten digits, since the last ones differ between machines.
    landmarks = [f"{value:.9e}" for value in prior.from_normal(2 * scores).flat]
    return {
        "seed": walk.digest(as_generator(rng).bit_generator.state),
        "prior": walk.digest([prior.layout.labels, landmarks]),
        "data set or noise": walk.digest([getattr(term, "readings", None) for term in terms]),
        MODEL: walk.digest(terms),
        SURROUNDINGS: _hash(walk.surroundings),
    }


def difference(first: Identity, second: Identity) -> str | None:
    """The first part in which two runs are known to differ."""
    for part, digest in first.items():
        if part != SURROUNDINGS and second.get(part, digest) != digest:
            return "model (its code or a bound value has changed)" if part == MODEL else part
    return None


class _Walk:
    """Digests values and the code that they reach, and gathers what surrounds that code."""

    def __init__(self) -> None:
        self.surroundings: list[str] = []
        # Each object is kept beside its digest, so that its id is not used again.
        self._seen: dict[int, tuple[Any, str]] = {}

    def digest(self, value: Any) -> str:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or value is ... or isinstance(value, numbers.Number | str | bytes):
            return _hash([repr(value)])
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return _hash([value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()])
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "cycle"
            self._seen[id(value)] = value, _hash([self.digest(p) for p in self._parts(value)])
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return value
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, value))
        if isinstance(value, Mapping):
            return sorted(map(self.digest, value.items()))
        if isinstance(value, np.ndarray):
            return [value.tolist()]
        if frames.is_table(value):
            return [(name, np.asarray(value[name])) for name in frames.column_names(value)]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType):
            return [value.__func__, value.__self__]
        if isinstance(value, functools.partial):
            self._survey((value.args, value.keywords), DEPTH)
            return [value.func]
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, Frozen):
            return [type(value), value.__getstate__()]
        if hasattr(value, "log_density") and hasattr(value, "__dict__"):
            return [type(value), vars(value)]
        self._survey(value, DEPTH)
        return [type(value), getattr(value, "__wrapped__", None), getattr(value, "__name__", None)]

    def _class(self, kind: type) -> list[Any]:
        if _from_library(kind.__module__):
            return [kind.__name__]
        # The other special methods are often generated, and may differ between processes.
        own = (m for name, m in vars(kind).items() if name == "__call__" or name[:2] != "__")
        return [*kind.__bases__, *(method for method in own if isinstance(method, FunctionType))]

    def _function(self, function: FunctionType) -> list[Any]:
        """A function's code, with that of the functions and classes that it names."""
        if _from_library(function.__module__):
            return [function.__qualname__, getattr(function, "__wrapped__", None)]
        reached = []
        for value in _captured(function):
            if isinstance(value, FunctionType | type) or hasattr(type(value), "cache_info"):
                reached.append(value)
            else:
                self._survey(value, DEPTH)
        return [function.__code__, *reached]

    def _survey(self, value: Any, depth: int) -> None:
        """Note the numbers and code in a value. Integers and lists are mostly counts and logs."""
        kinds = float, np.floating, np.ndarray, FunctionType, MethodType, functools.partial, Frozen
        if isinstance(value, kinds) or frames.is_table(value):
            self.surroundings.append(self.digest(value))
        elif depth and not isinstance(value, ModuleType):
            items = value if isinstance(value, dict | tuple) else getattr(value, "__dict__", ())
            for item in list(items.values() if isinstance(items, Mapping) else items):
                self._survey(item, depth - 1)


def _captured(function: FunctionType) -> Iterator[Any]:
    """A function's defaults, the contents of its closure, and the globals that it reads."""
    yield from function.__defaults__ or ()
    yield from (function.__kwdefaults__ or {}).values()
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # The cell is empty.
            yield cell.cell_contents
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL" and step.argval in function.__globals__:
                yield function.__globals__[step.argval]


def _from_library(name: str | None) -> bool:
    """Whether a module is Python's, an installed package's or ours, and so not the user's."""
    package = (name or "").partition(".")[0]
    file = getattr(sys.modules.get(name or ""), "__file__", None) or ""
    return (
        package in sys.stdlib_module_names or package == "gaussframe" or file.startswith(LIBRARIES)
    )


def _hash(parts: list[Any]) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()

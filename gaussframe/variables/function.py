"""Calling a user's function of named variables on a batch of values."""

import inspect
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np

from gaussframe.errors import InvalidValueError, WrongTypeError, unknown
from gaussframe.variables.frozen import Array, Frozen, FrozenMap
from gaussframe.variables.inputs import as_array
from gaussframe.variables.layout import Shape

Batch = Mapping[str, Array]
"""Arrays by name, each with a leading axis that runs over the same points."""

# How far a point's outputs may depend on its batch, as a share of how much they differ between
# points. Rounding and a shared solver step stay below this; a sum over the batch is far above.
BATCH_TOLERANCE = 1e-3


@attrs.frozen(slots=False, eq=False)
class Function(Frozen):
    """A Python function whose parameters take their values from variables of the same name.

    ``sources`` maps each parameter to its variable, which differ after a rename. A parameter
    in ``optional`` has a default, which holds unless its variable is given. A function that
    takes ``**kwargs`` is ``open``: it gets every variable. With ``bare`` set, the function
    returns one value, which gets that name; otherwise it returns a mapping.
    """

    function: Callable[..., Any]
    sources: FrozenMap[str]
    optional: frozenset[str]
    open: bool
    vectorized: bool
    bare: str | None = None

    @classmethod
    def of(cls, function: Any, vectorized: bool, bare: str | None = None) -> "Function":
        try:
            parameters = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            raise WrongTypeError(
                f"expected a Python function with named parameters; got {function!r}"
            ) from None
        for parameter in parameters:
            if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.VAR_POSITIONAL):
                raise WrongTypeError(
                    f"the parameter {parameter.name!r} cannot be passed by name; "
                    "wrap the function in one whose parameters are the variables' names"
                )
        named = [p for p in parameters if p.kind != p.VAR_KEYWORD]
        sources = FrozenMap({p.name: p.name for p in named})
        optional = frozenset(p.name for p in named if p.default is not p.empty)
        return cls(function, sources, optional, len(named) < len(parameters), vectorized, bare)

    @property
    def required(self) -> tuple[str, ...]:
        """The variables that the function cannot do without."""
        names = (name for key, name in self.sources.items() if key not in self.optional)
        return tuple(dict.fromkeys(names))

    def uses(self, available: Collection[str]) -> tuple[str, ...]:
        """Those of the available variables that a call would pass."""
        return tuple(name for name in available if self.open or name in self.sources.values())

    def rename(self, names: Mapping[str, str]) -> "Function":
        sources = {key: names.get(name, name) for key, name in self.sources.items()}
        if self.open:
            sources |= {old: new for old, new in names.items() if old not in self.sources.values()}
        return self._replace(sources=FrozenMap(sources))

    def keywords(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Values by variable, as arguments by parameter."""
        named = {key: values[name] for key, name in self.sources.items() if name in values}
        if not self.open:
            return named
        taken = {*self.sources, *self.sources.values()}
        return {name: value for name, value in values.items() if name not in taken} | named

    def __call__(
        self,
        values: Batch,
        count: int,
        constants: Mapping[str, Any] = FrozenMap(),
        wanted: Collection[str] | None = None,
    ) -> dict[str, Array]:
        """The ``wanted`` outputs, or all of them, at ``count`` points.

        Floating-point warnings are silenced: their NaN speaks for them.
        """
        function = partial(self.function, **self.keywords(constants))
        # Copies, so that a function may work in place on what it is given.
        arguments = {key: array.copy() for key, array in self.keywords(values).items()}
        with np.errstate(all="ignore"):
            if self.vectorized and arguments:
                return self._call_once(function, arguments, count, wanted)
            return self._call_each(function, arguments, count, wanted)

    def _outputs(self, returned: Any, wanted: Collection[str] | None) -> dict[str, Array]:
        if self.bare:
            if returned is None:
                raise WrongTypeError(f"the function returned None; it must return the {self.bare}")
            returned = {self.bare: returned}
        if not isinstance(returned, Mapping):
            raise WrongTypeError(
                "the function must return its outputs by name, as in {'y': values}; "
                f"it returned {type(returned).__name__}"
            )
        outputs = {}
        for name in returned if wanted is None else wanted:
            if name not in returned:
                raise unknown(name, returned, "output")
            output = returned[name]
            if getattr(output, "dtype", None) != np.float64:
                output = as_array(output, f"the output {name!r}", missing=True, infinite=True)
            outputs[name] = np.asarray(output)
        return outputs

    def _call_once(
        self, function: Any, arguments: Batch, count: int, wanted: Collection[str] | None
    ) -> dict[str, Array]:
        try:
            returned = function(
                **{key: a[:, None] if a.ndim == 1 else a for key, a in arguments.items()}
            )
        except Exception as error:
            error.add_note(
                f"The function was called with a batch of {count}, on the leading axis of: "
                + describe(arguments)
            )
            raise
        outputs = self._outputs(returned, wanted)
        for name, output in outputs.items():
            if output.shape[:1] != (count,) and (count > 1 or output.size > 1):
                raise InvalidValueError(
                    f"the vectorized function got a batch of {count}, but {name!r} has shape "
                    f"{output.shape}; keep the leading axis (sum with axis=-1), "
                    "or leave vectorized=True out"
                )
            if output.size == count and not _holds_single(function.keywords, output.ndim):
                outputs[name] = output.reshape(count)
        return outputs

    def _call_each(
        self, function: Any, arguments: Batch, count: int, wanted: Collection[str] | None
    ) -> dict[str, Array]:
        keys, bare = tuple(arguments), self.bare
        rows = zip(*arguments.values(), strict=True) if arguments else [()] * count
        outputs: dict[str, Array] = {}
        for index, row in enumerate(rows):
            try:
                returned = function(**dict(zip(keys, row)))  # noqa: B905 - a keyword costs time here
            except Exception as error:
                given = describe(dict(zip(keys, row, strict=True)))
                error.add_note(f"The function was called with: {given}")
                raise
            if not _store_alike(outputs, {bare: returned} if bare else returned, index):
                _store(outputs, self._outputs(returned, outputs or wanted), index, count)
        return outputs


def _store_alike(outputs: dict[str, Array], returned: Any, index: int) -> bool:
    """The usual case, made quick: keep float outputs that are shaped like those before."""
    try:
        for name, output in outputs.items():
            value = returned[name]
            if isinstance(value, float):
                if output.ndim > 1:
                    return False
            elif value.shape != output.shape[1:] or value.dtype is not output.dtype:
                return False
            output[index] = value
    except (AttributeError, LookupError, TypeError):
        return False
    return bool(outputs)


def _store(outputs: dict[str, Array], new: dict[str, Array], index: int, count: int) -> None:
    """Keep one call's outputs. A lone NaN, as a failed solve may return, fits any shape."""
    for name, value in new.items():
        known = outputs.get(name)
        if known is None or (known.shape[1:] != value.shape and np.isnan(known[:index]).all()):
            known = outputs[name] = np.full((count, *value.shape), np.nan)
        if known.shape[1:] == value.shape:
            known[index] = value
        elif not np.isnan(value).all():
            raise InvalidValueError(
                f"the output {name!r} has shape {known.shape[1:]} in one call and {value.shape} "
                "in another; where the model fails, return NaN"
            )


def _holds_single(constants: Mapping[str, Any], ndim: int) -> bool:
    """Whether an output of shape (n, 1) is a vector of one, as from a grid of one time."""
    return ndim > 1 and any(getattr(value, "shape", None) == (1,) for value in constants.values())


def describe(arguments: Mapping[str, Any]) -> str:
    """Arguments in full precision, for a note on an exception."""
    return ", ".join(
        f"{key}={np.array2string(np.asarray(value), threshold=12, precision=17, separator=', ')}"
        for key, value in arguments.items()
    )


def trial_size(shapes: Iterable[Shape], *lengths: int) -> int:
    """A small batch size that no other axis has, so that a mix-up of axes cannot pass."""
    taken = {*lengths, *(length for shape in shapes for length in shape)}
    return next(size for size in itertools.count(3) if size not in taken)


def require_same(together: Array, apart: Array) -> None:
    """Refuse a vectorized function whose rows of outputs differ from those of lone calls."""
    if together.shape == apart.shape:
        finite = np.isfinite(apart)
        if (np.isfinite(together) == finite).all():
            first, second = np.where(finite, together, 0), np.where(finite, apart, 0)
            spread = np.ptp(second, axis=0).max(initial=0)
            if np.allclose(first, second, rtol=1e-9, atol=BATCH_TOLERANCE * spread):
                return
    raise InvalidValueError(
        "the function is marked vectorized=True, but its outputs for a point change with the "
        "other points in the batch; reduce over axis=-1 and index as x[..., 0], "
        "or leave vectorized=True out"
    )

"""The user's functions of named states, as functions of the integrator's flat vector."""

from collections.abc import Callable, Mapping
from functools import cached_property
from operator import itemgetter
from typing import Any

import attrs
import numpy as np

from gaussframe.errors import InvalidValueError, WrongTypeError, listing, unknown
from gaussframe.variables import Array, Frozen, FrozenMap, Layout, as_array, read_only
from gaussframe.variables.function import Batch, Function, describe

CLOCKS = ("t", "time")
"""What a function may call the time."""

Rates = Callable[[float, Array], Any]
"""From a time and the members' states, one member after another, to their derivatives."""


@attrs.frozen(slots=False, eq=False)
class Rule(Frozen):
    """A function of the time, of some ``states``, and of the inputs that ``function`` lists."""

    function: Function
    states: tuple[str, ...]
    clock: str | None

    @classmethod
    def of(cls, function: Any, states: Mapping[str, Any], vectorized: bool) -> "Rule":
        whole = Function.of(function, vectorized)
        clocks = [name for name in whole.sources if name in CLOCKS and name not in states]
        clock = next(iter(clocks), "t" if whole.open and "t" not in states else None)
        own = {key: key for key in whole.sources if key not in states and key != clock}
        taken = tuple(name for name in states if whole.open or name in whole.sources)
        return cls(whole._replace(sources=FrozenMap(own)), taken, clock)

    def rename(self, names: Mapping[str, str]) -> "Rule":
        return self._replace(function=self.function.rename(names))


@attrs.frozen(slots=False)
class System:
    """The equations at ``count`` points, its members. ``layout`` places one member's states."""

    rhs: Rule
    layout: Layout
    constants: Mapping[str, Any]
    values: Batch
    count: int

    @property
    def vectorized(self) -> bool:
        return self.rhs.function.vectorized

    def take(self, members: Any) -> "System":
        values = {name: batch[members] for name, batch in self.values.items()}
        return System(self.rhs, self.layout, self.constants, values, len(members))

    def call(self, rule: Rule, t: Any, states: Array) -> Any:
        """What a rule returns. Unless it is vectorized, there must be one member."""
        arguments = self._arguments(rule)
        named = self._split(states)
        arguments.update((name, named[name]) for name in rule.states)
        if rule.clock:
            arguments[rule.clock] = t
        try:
            return rule.function.function(**arguments)
        except Exception as error:
            error.add_note(f"The function was called with: {describe(arguments)}")
            raise

    def derivatives(self, t: float, states: Array) -> Array:
        """What :attr:`rates` gives, a row a member, with every check on what was returned."""
        what = "the right-hand side"
        try:
            changes = self._by_state(self.call(self.rhs, t, states), what)
        except OverflowError:
            return np.full((self.count, self.layout.size), np.nan)
        if absent := [name for name in self.layout.names if name not in changes]:
            raise InvalidValueError(
                f"{what} gives no derivative for {listing(absent)}; return 0 for a constant state"
            )
        return np.concatenate([changes[name] for name in self.layout.names], axis=1)

    def jump(self, event: Rule, t: float, states: Array) -> Array:
        """The states, a row a member, after an event."""
        after = states.copy()
        changes = self._by_state(self.call(event, t, states), f"the event at time {t:g}")
        for name, value in changes.items():
            after[:, self.layout.locate(name)[0]] = value
        return after

    @cached_property
    def rates(self) -> Rates:
        """The right-hand side with as little around it as can be: a solve is mostly this.

        Whatever goes wrong is done again by :meth:`derivatives`, which says what it was.
        """
        names, clock = self.layout.names, self.rhs.clock
        if any(self.layout.shapes) or not self.rhs.states:
            return lambda t, flat: self.derivatives(t, flat).ravel()
        function, arguments = self.rhs.function.function, self._arguments(self.rhs)
        taken, shape = self.rhs.states, (self.count, len(names), 1)
        columns = None if taken == names else np.array([names.index(name) for name in taken])
        pick = itemgetter(*names) if len(names) > 1 else lambda rates: (rates[names[0]],)

        def alone(t: float, flat: Array) -> Any:
            # The keyword of zip would cost a tenth of the whole call.
            arguments.update(zip(taken, flat if columns is None else flat[columns]))  # noqa: B905
            if clock:
                arguments[clock] = t
            try:
                return pick(function(**arguments))
            except Exception:
                return self.derivatives(t, flat).ravel()

        def stacked(t: float, flat: Array) -> Array:
            states = flat.reshape(shape).swapaxes(0, 1).copy()
            arguments.update(zip(taken, states if columns is None else states[columns]))  # noqa: B905
            if clock:
                arguments[clock] = t
            rates = np.empty(shape)
            try:
                for column, rate in enumerate(pick(function(**arguments))):
                    rates[:, column] = rate
            except Exception:
                return self.derivatives(t, flat).ravel()
            return rates.ravel()

        return stacked if self.vectorized else alone

    @cached_property
    def _inputs(self) -> dict[str, Any]:
        """The members' values as the user's functions see them, safe from work in place."""
        if self.vectorized:
            shaped = {name: v[:, None] if v.ndim == 1 else v for name, v in self.values.items()}
        else:
            shaped = {name: v[0] for name, v in self.values.items()}
        own = {name: read_only(v.copy()) if v.ndim else v for name, v in shaped.items()}
        return {**self.constants, **own}

    def _arguments(self, rule: Rule) -> dict[str, Any]:
        return rule.function.keywords(self._inputs)

    def _split(self, states: Array) -> dict[str, Any]:
        named = self.layout.split(states.reshape(self.count, -1).copy())
        if self.vectorized:
            return {name: v[:, None] if v.ndim == 1 else v for name, v in named.items()}
        return {name: v[0] for name, v in named.items()}

    def _by_state(self, returned: Any, what: str) -> dict[str, Array]:
        """Returned values by state, each with a row for every member."""
        if not isinstance(returned, Mapping):
            raise WrongTypeError(
                f"{what} must return values by state, as in {{{self.layout.names[0]!r}: ...}}; "
                f"it returned {type(returned).__name__}"
            )
        shapes = dict(zip(self.layout.names, self.layout.shapes, strict=True))
        rows = {}
        for name, value in returned.items():
            if name not in shapes:
                raise type(error := unknown(name, shapes, "state"))(f"in {what}: {error}")
            if getattr(value, "dtype", None) != np.float64:
                value = as_array(value, f"{name!r} from {what}", missing=True, infinite=True)
            shape = (self.count, *(shapes[name] or (1,))) if self.vectorized else shapes[name]
            row = np.empty(shape)
            try:
                row[...] = value
            except ValueError:
                advice = "; keep the last axis: k[..., 0:1], or sum with keepdims=True"
                raise InvalidValueError(
                    f"{what} gives {name!r} the shape {value.shape}, but it has shape {shape}"
                    + (advice if self.vectorized else "")
                ) from None
            rows[name] = row.reshape(self.count, -1)
        return rows

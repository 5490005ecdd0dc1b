"""A system's two models and a sheet, as a series on bare arrays."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeAlias

import attrs
import numpy as np

from gaussframe.errors import (
    ContradictionError,
    InvalidValueError,
    UnknownNameError,
    listing,
    nearest,
    unknown,
)
from gaussframe.linalg.kalman.series import Contradicted, Map, Overflowed, Series
from gaussframe.models.linear import LinearModel
from gaussframe.models.statespace.matrices import Matrices, require_linear
from gaussframe.models.statespace.sheet import Sheet
from gaussframe.variables import Array, Frozen, FrozenMap, Layout
from gaussframe.variables.function import Function

Source: TypeAlias = LinearModel | Callable[..., LinearModel]
Points: TypeAlias = Mapping[str, Array]

NO_POINTS: Points = FrozenMap()
ROLES = "transition", "observation"


class Senseless(Exception):
    """A model's function refuses the values at a point."""


@attrs.frozen(slots=False, eq=False)
class Dynamics(Frozen):
    """How the variables ``states`` move and are read, with the values that were ``bound``."""

    states: Layout
    transition: Source
    observation: Source
    bound: FrozenMap[Any]

    @cached_property
    def _arguments(self) -> dict[str, dict[str, bool]]:
        """For each model that is a function: its arguments, and whether each must be given."""
        found = {}
        for role in ROLES:
            if callable(source := getattr(self, role)):
                function = Function.of(source, vectorized=True)
                found[role] = {name: name in function.required for name in function.sources}
        return found

    def check(self) -> None:
        """Raise for what is wrong whatever the table."""
        for role in ROLES:
            if role not in self._arguments:
                self._checked(getattr(self, role), role)
            elif clashes := [name for name in self._arguments[role] if name in self.states.places]:
                raise InvalidValueError(
                    f"the {role}'s function takes the state {listing(clashes)}; its arguments are "
                    "columns and parameters, and the states are the inputs of the model it returns"
                )

    def _checked(self, model: Any, role: str) -> LinearModel:
        model, states = require_linear(model, role), self.states.places
        named = [name for noise in model.noise.values() for name in noise.names]
        if clashes := [name for name in (*named, *model.bound) if name in states]:
            raise InvalidValueError(
                f"{listing(clashes)} is a state, so it cannot be bound or be a noise level"
            )
        if role == "transition":
            if strangers := [name for name in model.weights if name not in states]:
                hint = str(unknown(strangers[0], states, "state"))
                raise UnknownNameError(f"the transition's outputs are the states: {hint}")
            if absent := [name for name in states if name not in model.weights]:
                raise InvalidValueError(
                    f"the transition has no output for the state {listing(absent)}; for one that "
                    f"stays as it is, give {{{absent[0]!r}: {{{absent[0]!r}: 1.0}}}}"
                )
        return model

    @property
    def functions(self) -> bool:
        """Whether either model comes from a function."""
        return bool(self._arguments)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """What the models use besides the states, as far as that shows without calling one."""
        names: list[str] = []
        for role in ROLES:
            model = getattr(self, role)
            names += self._arguments[role] if callable(model) else (*model.inputs, *model.bound)
        return tuple(name for name in dict.fromkeys(names) if name not in self.states.places)

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The names that need a column or a value."""
        names = (name for role in ROLES for name in self._needs(role, getattr(self, role)))
        return tuple(dict.fromkeys(names))

    def _needs(self, role: str, source: Source) -> list[str]:
        if isinstance(source, LinearModel):
            names = [name for name in source.inputs if name not in self.states.places]
        else:
            names = [name for name, required in self._arguments[role].items() if required]
        return [name for name in names if name not in self.bound]

    def series(self, sheet: Sheet, points: Points = NO_POINTS) -> tuple[Series, Layout]:
        """The series of a whole table, and the layout of its readings."""
        model = self.model("observation", sheet, points)
        sheet.columns.require(name for name in model.weights if name not in sheet)
        outputs = self.outputs(model, sheet)
        readings = [
            sheet.read(name).reshape(sheet.rows, at.stop - at.start)
            for name, (at, _) in outputs.places.items()
        ]
        observation = self._map("observation", model, outputs, sheet, points)
        return Series(self.moves(sheet, points), observation, np.hstack(readings)), outputs

    def outputs(self, model: LinearModel, sheet: Sheet) -> Layout:
        """The readings that a sheet has, sorted so that nothing depends on the model's order."""
        names = sorted(name for name in model.weights if name in sheet)
        return Layout.of({name: sheet.read(name).shape[1:] for name in names})

    def moves(self, sheet: Sheet, points: Points = NO_POINTS) -> Map:
        """The transition into each row."""
        if not sheet.rows or sheet.first + sheet.rows == 1:
            return Map.still(self.states.size)
        model = self.model("transition", sheet, points)
        return self._map("transition", model, self.states, sheet, points)

    def _map(
        self, role: str, model: LinearModel, outputs: Layout, sheet: Sheet, points: Points
    ) -> Map:
        key = role, outputs.names, outputs.shapes
        if found := self._constant_maps.get(key):
            return found
        self.require(needs := self._needs(role, model), sheet, points)
        matrices = self.matrices(role, model, sheet, points)
        found = matrices.of(outputs, self.states)
        if not (needs or matrices.varies or role in self._arguments):
            self._constant_maps[key] = found
        return found

    @cached_property
    def _constant_maps(self) -> dict[tuple, Map]:
        """Those that no table or point can change."""
        return {}

    def matrices(self, role: str, model: LinearModel, sheet: Sheet, points: Points) -> Matrices:
        fresh = model is not getattr(self, role)
        return Matrices(model, sheet, self.bound, points, fresh=fresh, moves=role == "transition")

    def model(self, role: str, sheet: Sheet, points: Points = NO_POINTS) -> LinearModel:
        """The "transition" or the "observation". A function is called at the first point."""
        source = getattr(self, role)
        if isinstance(source, LinearModel):
            return source
        self.require(self._needs(role, source), sheet, points)
        arguments = {}
        for name in self._arguments[role]:
            if name in self.bound:
                arguments[name] = self.bound[name]
            elif name in points:
                arguments[name] = points[name][0]
            elif name in sheet:
                arguments[name] = sheet.known(name, role == "transition" and not sheet.first).copy()
        try:
            model = source(**arguments)
        except InvalidValueError as error:
            if points.keys() & arguments:
                raise Senseless from error
            raise
        return self._checked(model, role)

    def require(self, names: list[str], sheet: Sheet, points: Points = NO_POINTS) -> None:
        """Raise unless each of these has a column or a value."""
        if absent := [name for name in names if name not in sheet and name not in points]:
            close = nearest(absent[0], [*self.states.names, *sheet.names])
            raise UnknownNameError(
                f"there is no state, column or value for {listing(absent)}"
                + (f" (did you mean {close!r}?)" if close else "")
                + f"; give it a column, or a value with system.bind({absent[0]}=...). To estimate "
                "it, use (system | table).maximize(start)"
            )

    @contextmanager
    def named_errors(self, sheet: Sheet, outputs: Layout) -> Iterator[None]:
        """A context that puts names to what the kernels raise."""
        try:
            yield
        except Contradicted as error:
            raise ContradictionError(
                f"{outputs.labels[error.reading]!r} = {error.value:.15g} in "
                f"{sheet.row(error.row - sheet.first)} is an exact reading, and contradicts the "
                f"{error.implied:.15g} that the model and the other readings imply; give the "
                "reading or the transition some noise, or empty the cell"
            ) from None
        except Overflowed as error:
            raise InvalidValueError(
                f"the state {self.states.labels[error.state]!r} overflows floating point in "
                f"{sheet.row(error.row - sheet.first)}; its transition makes it grow, and no "
                "reading holds it. Check the weights, or track fewer rows"
            ) from None

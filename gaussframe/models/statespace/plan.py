"""The step for one live row, made so that it will serve for later rows of the same kind."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gaussframe.errors import UnknownNameError, nearest
from gaussframe.linalg.kalman.online import Step
from gaussframe.models.statespace.dynamics import NO_POINTS, Dynamics
from gaussframe.models.statespace.sheet import Row
from gaussframe.variables import Layout, Shape, as_array


def kind_of(row: Mapping[str, Any]) -> tuple:
    """A row's names, and of each cell whether it is a finite float, another, or something else."""
    return *row, *[
        (math.isfinite(cell) or str(cell)) if isinstance(cell, float) else type(cell)
        for cell in row.values()
    ]


class Plan(NamedTuple):
    """``sources`` are the cells that the step takes: known inputs, and then readings.

    It ``lasts`` unless its matrices depend on the row.
    """

    step: Step
    sources: dict[str, Shape]
    outputs: Layout
    lasts: bool

    @classmethod
    def of(
        cls, dynamics: Dynamics, row: Mapping[str, Any], first: int
    ) -> tuple["Plan", list[float]]:
        """The plan for the row after ``first`` others, and that row's cells."""
        sheet, states = Row(row, first), dynamics.states
        roles = ("observation", "transition") if first else ("observation",)
        models = {role: dynamics.model(role, sheet) for role in roles}
        _refuse_slips(dynamics, [*models["observation"].weights], sheet)
        given = dynamics.outputs(models["observation"], sheet).places
        outputs = Layout.of(
            {name: shape for name, (_, shape) in given.items() if shape or _filled(sheet, name)}
        )

        # Known inputs join the states as inputs of the maps, so that the maps need not change.
        used, known, levels = {"observation": outputs, "transition": states}, [], []
        for role, model in models.items():
            fixed = {*dynamics.bound, *model.bound, *states.names}
            for output in used[role].names:
                noise = model.noise[output].names if output in model.noise else ()
                known += [name for name in model.weights[output] if name not in fixed]
                levels += [name for name in noise if name not in fixed]
        dynamics.require(known + levels, sheet)
        values = {name: sheet.known(name, idle_first=False) for name in known}
        inputs = Layout.of({name: value.shape[1:] for name, value in values.items()})
        maps, varies = {}, dynamics.functions or bool(levels)
        for role, model in models.items():
            matrices = dynamics.matrices(role, model, sheet, NO_POINTS)
            maps[role] = matrices.of(used[role], states.join(inputs)).at(0)
            varies |= matrices.varies

        sources: dict[str, Shape] = {}
        for layout in (inputs, outputs):
            for name, (at, shape) in layout.places.items():
                sources |= {name: shape} if name in row else dict.fromkeys(layout.labels[at], ())
        parts = [*values.values(), *map(sheet.read, outputs.names)]
        cells = [cell for part in parts for cell in part.ravel().tolist()]
        step = Step(maps.get("transition"), maps["observation"], states.size)
        # The kind of a row does not say whether a cell that is no float is empty.
        plain = all(
            name in outputs.places or row[name] is None or isinstance(row[name], float)
            for name in given
        )
        lasts = first > 0 and plain and not varies and values.keys().isdisjoint(outputs.names)
        return cls(step, sources, outputs, lasts), cells

    def cells(self, row: Mapping[str, Any]) -> list[float] | None:
        """The cells of a row of this plan's kind; None if they do not fit it after all."""
        cells = []
        for name, shape in self.sources.items():
            cell = row[name]
            if isinstance(cell, float):
                cells.append(float(cell))
            elif (array := as_array(cell, repr(name), missing=True)).shape == shape:
                cells += array.ravel().tolist()
            else:
                return None
        return None if math.isnan(sum(cells[: len(cells) - self.outputs.size])) else cells


def _filled(sheet: Row, name: str) -> bool:
    return not np.isnan(sheet.read(name)).all()


def _refuse_slips(dynamics: Dynamics, outputs: list[str], sheet: Row) -> None:
    """A misspelt reading would pass for an empty one, beside a cell of no interest."""
    absent = [name for name in outputs if name not in sheet]
    for name in sheet.columns.names if absent else ():
        spare = {name, name.partition("[")[0]}.isdisjoint([*outputs, *dynamics.names])
        if spare and (close := nearest(name, absent)):
            raise UnknownNameError(
                f"unknown reading {name!r}; did you mean {close!r}? If not, leave it out of the "
                f"row, or give {close!r} as None"
            )

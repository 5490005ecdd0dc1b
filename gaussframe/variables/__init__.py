"""Names, shapes and the read-only containers that users hold."""

from gaussframe.variables.frozen import Array, Frozen, FrozenMap, Indices, read_only
from gaussframe.variables.inputs import (
    Seed,
    as_array,
    as_central,
    as_count,
    as_fraction,
    as_generator,
    as_mapping,
    as_names,
    require_memory,
)
from gaussframe.variables.layout import Layout, Shape
from gaussframe.variables.operators import Operand
from gaussframe.variables.table import Table
from gaussframe.variables.values import Values

__all__ = [
    "Array",
    "Frozen",
    "FrozenMap",
    "Indices",
    "Layout",
    "Operand",
    "Seed",
    "Shape",
    "Table",
    "Values",
    "as_array",
    "as_central",
    "as_count",
    "as_fraction",
    "as_generator",
    "as_mapping",
    "as_names",
    "read_only",
    "require_memory",
]

"""The search for a posterior's modes, which the backends and ``maximize`` share."""

from gaussframe.inference.modes.climbing import Mode, Objective, climb
from gaussframe.inference.modes.search import find_modes

__all__ = ["Mode", "Objective", "climb", "find_modes"]

"""Models that are ordinary differential equations."""

from gaussframe.models.ode.model import ODEModel

__all__ = ["ODEModel"]

"""Tracking a state through the rows of a table.

``sheet`` reads the table and ``matrices`` the two models; ``dynamics`` makes a series of them for
the Kalman kernels. ``system``, ``track`` and ``live`` are what users hold.
"""

from gaussframe.models.statespace.live import Live
from gaussframe.models.statespace.system import StateSpace
from gaussframe.models.statespace.track import Track

__all__ = ["Live", "StateSpace", "Track"]

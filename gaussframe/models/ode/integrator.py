"""One pass of LSODA through a run, for one member or a stack of them.

LSODA (Petzold 1983) moves between Adams and BDF formulas as stiffness comes and goes. It controls
the largest weighted error, not their mean square, so each member of a stack keeps its tolerance;
and a stack's Jacobian is banded. It does not notice NaN or a singularity: that is done here.
"""

import contextlib
import math
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from gaussframe.errors import InvalidValueError
from gaussframe.models.ode.schedule import Stretch
from gaussframe.models.ode.system import Rates, System
from gaussframe.variables import Array

# Progress is judged once in this many calls, plus those that a few Jacobians take.
WINDOW, WINDOW_JACOBIANS = 256, 8
# Time stands still when a window moves it by this share. A stack gives up sooner than a lone
# member, as its verdict is not final.
STILL_ALONE, STILL_STACKED = 1e-14, 1e-7
# A state this far below zero, in units of its absolute tolerance, is there by more than error.
CLEARLY_NEGATIVE = 1e6

_LOCK, _THREAD = threading.Lock(), threading.local()


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Silence what a failed solve would say. Threads take turns: LSODA is not re-entrant."""
    from scipy.integrate import ODEintWarning

    if getattr(_THREAD, "solving", False):
        raise InvalidValueError(
            "an ODEModel cannot be solved inside another's functions; join their states in one"
        )
    with _LOCK, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", ODEintWarning)
        _THREAD.solving = True
        try:
            yield
        finally:
            _THREAD.solving = False


class StuckError(Exception):
    """A pass that cannot go on, near this time and these states; ``spent`` if out of calls."""

    def __init__(self, time: float, states: Array, spent: bool = False) -> None:
        self.time, self.states, self.spent = time, states.copy(), spent


class Pass:
    """An integration of all a system's members together, from these ``states``.

    It keeps its place between stretches, and ``calls`` counts those of the right-hand side.
    """

    def __init__(
        self, system: System, states: Array, rtol: float, atol: Array, max_step: float
    ) -> None:
        self.system, self.states, self.calls = system, states, 0
        self.failed = np.zeros(system.count, bool)
        self._rtol, self._atol, self._max_step = rtol, atol, max_step

    def advance(self, stretch: Stretch, limit: int) -> Array:
        """Cross a stretch and its events before ``calls`` passes the limit.

        Returns the stretch's rows of the solution, shaped (times, members, states).
        """
        piece = self._cross(stretch, limit) if len(stretch.offsets) > 1 else self.states[None]
        states = piece[-1]
        for time, event in stretch.events:
            states = self.system.jump(event, time, states)
            if not np.isfinite(states).all():
                lost = ~np.isfinite(states).all(axis=1)
                self.failed |= lost
                states[lost] = self.states[lost]
        self.states = states
        return piece[1 : 1 + stretch.rows.stop - stretch.rows.start]

    def _cross(self, stretch: Stretch, limit: int) -> Array:
        from scipy.integrate import odeint

        # Each stretch counts time from its own start, where floats are finest.
        states = self.states
        self._floored: Any = None
        # One diagonal to spare: with none, SciPy 1.17 takes four times the steps on stiff stacks.
        band = states.shape[1] if len(states) > 1 else None
        piece, report = odeint(
            self._guarded(stretch, limit),
            states.ravel(),
            stretch.offsets,
            ml=band,
            mu=band,
            rtol=self._rtol,
            atol=self._atol.ravel(),
            tcrit=stretch.offsets[-1:],
            hmax=self._max_step,
            mxstep=2**31 - 1,
            full_output=True,
            tfirst=True,
        )
        if report["message"] != "Integration successful.":
            raise StuckError(*self._latest())
        piece = piece.reshape(-1, *states.shape)
        if self._floored is not None:
            outside = piece.min(axis=0) < -CLEARLY_NEGATIVE * self._atol
            self.failed |= (self._floored & outside).any(axis=1)
        return piece

    def _guarded(self, stretch: Stretch, limit: int) -> Rates:
        """The right-hand side over one stretch, which stops a pass that gets nowhere."""
        rates, start, isfinite, hypot = self.system.rates, stretch.start, math.isfinite, math.hypot
        # A formula that switches at an end of the stretch is seen from the inside.
        first, last = np.nextafter(start, np.inf), np.nextafter(stretch.stop, -np.inf)
        still = STILL_ALONE if self.system.count == 1 else STILL_STACKED
        window = WINDOW + WINDOW_JACOBIANS * self.system.layout.size
        check, reached = min(self.calls + window, limit), -1.0
        t, latest, masked = first, self.states, self.failed.any()

        def guarded(offset: float, flat: Array) -> object:
            nonlocal check, reached, t, latest, masked
            t, latest = start + offset, flat
            t = first if t < first else last if t > last else t
            self.calls += 1
            if self.calls > check:
                if self.calls > limit or abs(offset - reached) <= still * offset:
                    raise StuckError(t, flat, spent=self.calls > limit)
                check, reached = min(self.calls + window, limit), offset
            slopes = rates(t, flat)
            if masked:
                slopes = self._without_failed(slopes)
            if not isfinite(hypot(*slopes) if type(slopes) is tuple else slopes.sum()):
                slopes = self._mended(t, flat, slopes)
                masked = self.failed.any()
            return slopes

        self._latest = lambda: (t, latest)
        return guarded

    def _without_failed(self, slopes: Array) -> Array:
        """The derivatives, with failed members held still."""
        slopes = np.asarray(slopes, float)
        slopes.reshape(self.states.shape)[self.failed] = 0
        return slopes

    def _mended(self, t: float, flat: Array, slopes: Any) -> Array:
        """Derivatives in place of those that are not finite; failing that, the member fails.

        A trial step may overshoot a state that runs out, and take the root of a negative number.
        The equations are then continued from zero, and the solution must stay near it.
        """
        states = flat.reshape(self.states.shape)
        bad = ~np.isfinite(slopes).reshape(states.shape).all(axis=1)
        overshot = bad[:, None] & (states < 0) & (self.states >= -CLEARLY_NEGATIVE * self._atol)
        if overshot.any():
            self._floored = overshot if self._floored is None else self._floored | overshot
            slopes = self.system.rates(t, np.where(overshot, 0, states).ravel())
            bad = ~np.isfinite(slopes).reshape(states.shape).all(axis=1)
        self.failed |= bad
        return self._without_failed(slopes)

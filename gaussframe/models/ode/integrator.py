"""One pass of LSODA through a run, for one member or a stack of them.

LSODA (Petzold 1983) moves between Adams and BDF formulas as stiffness comes and goes. It controls
the largest weighted error, not their mean square, so each member of a stack keeps its tolerance;
and a stack's Jacobian is banded. It does not notice NaN or a singularity: that is done here.
"""

import contextlib
import math
import threading
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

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

_LOCK = threading.RLock()


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Silence what a failed solve would say. Threads take turns: the filters are shared."""
    from scipy.integrate import ODEintWarning

    with _LOCK, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore", ODEintWarning)
        yield


class StuckError(Exception):
    """A pass that cannot go on, near this time and these states; ``spent`` if out of calls."""

    def __init__(self, time: float, states: Array, spent: bool = False) -> None:
        self.time, self.states, self.spent = time, states.copy(), spent


class Pass:
    """An integration of all a system's members together, in at most ``calls`` calls."""

    def __init__(
        self, system: System, rtol: float, atol: Array, max_step: float, calls: int
    ) -> None:
        self._system, self._rtol, self._atol = system, rtol, atol
        self._max_step, self._calls = max_step, calls
        self._failed = np.zeros(system.count, bool)

    def run(self, states: Array, stretches: Sequence[Stretch]) -> Array:
        """The solution, shaped (times, members, states); NaN for a member that has none."""
        path = np.empty((stretches[-1].rows.stop, *states.shape))
        path[0] = states
        for stretch in stretches:
            if len(stretch.offsets) > 1:
                piece = self._cross(stretch, states)
                path[stretch.rows] = piece[1 : 1 + stretch.rows.stop - stretch.rows.start]
                states = piece[-1]
            for time, event in stretch.events:
                states = self._system.jump(event, time, states)
                if (lost := ~np.isfinite(states).all(axis=1)).any():
                    self._failed |= lost
                    states[lost] = path[0, lost]
        path[:, self._failed] = np.nan
        return path

    def _cross(self, stretch: Stretch, states: Array) -> Array:
        from scipy.integrate import odeint

        # Each stretch counts time from its own start, where floats are finest.
        self._start, self._floored = states, None
        band = states.shape[1] - 1 if len(states) > 1 else None
        piece, report = odeint(
            self._guarded(stretch),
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
            self._failed |= (self._floored & outside).any(axis=1)
        return piece

    def _guarded(self, stretch: Stretch) -> Rates:
        """The right-hand side over one stretch, which stops a pass that gets nowhere."""
        rates, start, isfinite, hypot = self._system.rates, stretch.start, math.isfinite, math.hypot
        # A formula that switches at an end of the stretch is seen from the inside.
        first, last = np.nextafter(start, np.inf), np.nextafter(stretch.stop, -np.inf)
        still = STILL_ALONE if self._system.count == 1 else STILL_STACKED
        window = WINDOW + WINDOW_JACOBIANS * self._system.layout.size
        check, reached = max(self._calls - window, 0), -1.0
        t, latest, masked = first, self._start, self._failed.any()

        def guarded(offset: float, flat: Array) -> object:
            nonlocal check, reached, t, latest, masked
            t, latest = start + offset, flat
            t = first if t < first else last if t > last else t
            self._calls -= 1
            if self._calls < check:
                if self._calls < 0 or abs(offset - reached) <= still * offset:
                    raise StuckError(t, flat, spent=self._calls < 0)
                check, reached = max(self._calls - window, 0), offset
            slopes = rates(t, flat)
            if masked:
                slopes = self._without_failed(slopes)
            if not isfinite(hypot(*slopes) if type(slopes) is tuple else slopes.sum()):
                slopes = self._mended(t, flat, slopes)
                masked = self._failed.any()
            return slopes

        self._latest = lambda: (t, latest)
        return guarded

    def _without_failed(self, slopes: Array) -> Array:
        """The derivatives, with failed members held still."""
        slopes = np.asarray(slopes, float)
        slopes.reshape(self._start.shape)[self._failed] = 0
        return slopes

    def _mended(self, t: float, flat: Array, slopes: Array) -> Array:
        """Derivatives in place of those that are not finite; failing that, the member fails.

        A trial step may overshoot a state that runs out, and take the root of a negative number.
        The equations are then continued from zero, and the solution must stay near it.
        """
        states = flat.reshape(self._start.shape)
        bad = ~np.isfinite(slopes).reshape(states.shape).all(axis=1)
        overshot = bad[:, None] & (states < 0) & (self._start >= -CLEARLY_NEGATIVE * self._atol)
        if overshot.any():
            self._floored = overshot if self._floored is None else self._floored | overshot
            slopes = self._system.rates(t, np.where(overshot, 0, states).ravel())
            bad = ~np.isfinite(slopes).reshape(states.shape).all(axis=1)
        self._failed |= bad
        return self._without_failed(slopes)

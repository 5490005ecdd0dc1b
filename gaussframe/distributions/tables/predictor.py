"""A point estimate with its calibration: forecasts of new runs, on bare arrays."""

from functools import cached_property

import attrs
import numpy as np

from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.rowwise import Forecast, Tails, bounded_exp
from gaussframe.distributions.tables.calibration import Calibration
from gaussframe.linalg.completion import Completer
from gaussframe.linalg.patterns import Mask
from gaussframe.variables import Array, Frozen

# A row that breaks a constant or an identity is unlike any past run, by an amount that the data
# cannot measure. Its forecasts are widened by this many of each variable's standard deviations.
UNPRECEDENTED = 3.0


@attrs.frozen(slots=False, eq=False)
class Predictor(Frozen):
    """What a fit learnt. ``fences`` holds the least and greatest credible value of each variable.

    Tables are (variables, rows) on the scale that is modelled. They may end in further variables,
    noisy readings, which the ``Completer`` passed with them knows.
    """

    gaussian: Gaussian
    logged: Mask
    fences: Array
    calibration: Calibration

    @cached_property
    def tails(self) -> Tails:
        spread = 2 * np.asarray(self.gaussian.std)
        return Tails(self.calibration.rows - 1, self.logged, spread)

    def forecast(
        self, completer: Completer, table: Array, readings: Array
    ) -> tuple[Forecast, bool]:
        """Each cell's forecast, and whether any row breaks a constant or an identity."""
        size = len(self.logged)
        answer = completer.complete(table)
        median = answer.mean[:size]
        scale = self.calibration.scales(answer.std[:size], answer.distance, answer.rank)
        if (broken := np.flatnonzero(answer.broken >= 0)).size:
            doubt = UNPRECEDENTED * np.asarray(self.gaussian.std)[:, None]
            scale[:, broken] = np.hypot(scale[:, broken], doubt * np.isnan(table[:size, broken]))
        self._discount_wild_cells(completer, table, median, scale)
        median[self.logged] = bounded_exp(median[self.logged])
        spent = self.calibration.spent(answer.rank)
        forecast = Forecast.of_scale(median, scale, spent, self.tails)
        if readings.size:
            _respect_readings(forecast, answer.std**2, readings)
        return forecast, bool(broken.size)

    def _discount_wild_cells(
        self, completer: Completer, table: Array, median: Array, scale: Array
    ) -> None:
        """A few wild cells in an ordinary row may be slips, or may be true.

        The forecast is made without them, and widened to take in the one made with them.
        """
        values = table[: len(median)]
        wild = (values < self.fences[0, :, None]) | (values > self.fences[1, :, None])
        if not wild.any():
            return
        rows = np.flatnonzero(wild.any(axis=0))
        rows = rows[2 * wild[:, rows].sum(axis=0) <= (~np.isnan(values[:, rows])).sum(axis=0)]
        if rows.size:
            tame = table[:, rows]
            tame[: len(median)][wild[:, rows]] = np.nan
            without = completer.complete(tame).mean[: len(median)]
            shift = (without - median[:, rows]) * (scale[:, rows] > 0)
            median[:, rows] += shift
            scale[:, rows] = np.hypot(scale[:, rows], shift)


def _respect_readings(forecast: Forecast, variance: Array, readings: Array) -> None:
    """Take the fit's error back out of the share of a variable's precision that readings gave."""
    positions, _, stds = readings[:, readings[2] > 0]
    precisions = np.bincount(positions.astype(np.intp), stds**-2.0)
    widened = forecast.width**2
    for at in np.flatnonzero(precisions):
        rows = variance[at] > 0
        claimed = variance[at, rows]
        share = (claimed * precisions[at]).clip(max=1)
        forecast.width[at, rows] /= np.sqrt(1 - share + share * widened[at, rows] / claimed)

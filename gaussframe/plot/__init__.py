"""Plots of Gaussians, fits, priors and results, labelled with their names and units.

Each takes ``ax=``, returns the Axes or Figure that it drew on, and never calls ``show()``.
They need matplotlib, which the ``plot`` extra installs.
"""

from gaussframe.plot.bars import correlation, variance_reduction
from gaussframe.plot.densities import density, pairs
from gaussframe.plot.joints import joint
from gaussframe.plot.series import band, residuals, traces

__all__ = [
    "band",
    "correlation",
    "density",
    "joint",
    "pairs",
    "residuals",
    "traces",
    "variance_reduction",
]

"""Fitting a Gaussian to a table of past runs."""

from gaussframe.distributions.tables.fitted import FittedGaussian
from gaussframe.distributions.tables.fitting import fit

__all__ = ["FittedGaussian", "fit"]

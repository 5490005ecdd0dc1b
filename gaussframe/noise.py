"""The ways that readings scatter about a model's outputs. Any number may be a variable's name."""

from gaussframe.bayes.correlated import Autocorrelated, Correlated
from gaussframe.bayes.noise import LogNormal, Noise, Normal, Poisson, StudentT

__all__ = ["Autocorrelated", "Correlated", "LogNormal", "Noise", "Normal", "Poisson", "StudentT"]

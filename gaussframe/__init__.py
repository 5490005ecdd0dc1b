"""Modelling with named variables."""

import importlib
from typing import TYPE_CHECKING, Any

from gaussframe import noise, plugins
from gaussframe.bayes.comparison import compare
from gaussframe.bayes.likelihood import Likelihood
from gaussframe.bayes.posterior import Posterior
from gaussframe.distributions.base import Distribution
from gaussframe.distributions.events import Above, Below, Between
from gaussframe.distributions.gaussian import Gaussian, Measured
from gaussframe.distributions.matrices import nearest_valid
from gaussframe.distributions.prior import Prior
from gaussframe.distributions.tables import FittedGaussian, fit
from gaussframe.errors import (
    ContradictionError,
    ConvergenceError,
    GaussframeError,
    InvalidValueError,
    PluginError,
    TooLargeError,
    UnknownNameError,
    WrongTypeError,
)
from gaussframe.inference.answers import Answer, Draws, Exact, Particles
from gaussframe.inference.chains import Chains
from gaussframe.inference.execution.lockstep import in_step
from gaussframe.inference.grid import Axis, Grid
from gaussframe.inference.problem import Problem
from gaussframe.inference.registry import hookimpl
from gaussframe.inference.result import Result
from gaussframe.inference.settings import Settings
from gaussframe.models.design import next_sample
from gaussframe.models.function import Model
from gaussframe.models.linear import LinearModel
from gaussframe.models.ode import ODEModel
from gaussframe.models.statespace import Live, StateSpace, Track
from gaussframe.storage import load, save
from gaussframe.variables import Table, Values

__version__ = "0.1.0"
__all__ = [
    "Above",
    "Answer",
    "Axis",
    "Below",
    "Between",
    "Chains",
    "ContradictionError",
    "ConvergenceError",
    "Distribution",
    "Draws",
    "Exact",
    "FittedGaussian",
    "GaussframeError",
    "Gaussian",
    "Grid",
    "InvalidValueError",
    "Likelihood",
    "LinearModel",
    "Live",
    "Measured",
    "Model",
    "ODEModel",
    "Particles",
    "PluginError",
    "Posterior",
    "Prior",
    "Problem",
    "Result",
    "Settings",
    "StateSpace",
    "Table",
    "TooLargeError",
    "Track",
    "UnknownNameError",
    "Values",
    "WrongTypeError",
    "compare",
    "fit",
    "hookimpl",
    "in_step",
    "load",
    "nearest_valid",
    "next_sample",
    "noise",
    "plugins",
    "save",
]

if TYPE_CHECKING:
    from gaussframe import plot as plot
    from gaussframe import testing as testing
else:

    def __getattr__(name: str) -> Any:
        # These two bring matplotlib and scipy.stats, which are slow to load.
        if name in ("plot", "testing"):
            return importlib.import_module(f"gaussframe.{name}")
        raise AttributeError(f"module 'gaussframe' has no attribute {name!r}")

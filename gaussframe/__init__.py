"""Modelling with named variables."""

import importlib
from typing import Any

_HOMES = {
    "errors": "GaussframeError InvalidValueError WrongTypeError UnknownNameError "
    "ContradictionError TooLargeError PluginError ConvergenceError",
    "variables": "Values Table",
    "distributions.base": "Distribution",
    "distributions.events": "Above Below Between",
    "distributions.gaussian": "Gaussian Measured",
    "distributions.matrices": "nearest_valid",
    "distributions.prior": "Prior",
    "distributions.tables": "fit FittedGaussian",
    "inference.answers": "Answer Draws Particles Exact",
    "inference.chains": "Chains",
    "inference.grid": "Grid Axis",
    "inference.execution.lockstep": "in_step",
    "inference.problem": "Problem",
    "inference.result": "Result",
    "inference.registry": "hookimpl",
    "inference.settings": "Settings",
    "bayes.comparison": "compare",
    "bayes.likelihood": "Likelihood",
    "bayes.posterior": "Posterior",
    "models.linear": "LinearModel",
    "models.function": "Model",
    "models.design": "next_sample",
    "models.ode": "ODEModel",
    "models.statespace": "StateSpace Track Live",
    "storage": "save load",
}


def __getattr__(name: str) -> Any:
    if name in ("noise", "plugins", "plot", "testing"):
        return importlib.import_module(f"gaussframe.{name}")
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"gaussframe.{home}"), name)
            return globals()[name]
    raise AttributeError(name)

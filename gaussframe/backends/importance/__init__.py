"""Adaptive importance sampling: the default for a model that is a black box."""

import gaussframe as gf
from gaussframe.backends.importance.backend import Importance


@gf.hookimpl
def gaussframe_backends() -> list[Importance]:
    return [Importance()]

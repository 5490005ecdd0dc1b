"""Tensor quadrature, for posteriors of a few parameters and for a linear model's unknown noise."""

import gaussframe as gf
from gaussframe.backends.quadrature.backend import Quadrature


@gf.hookimpl
def gaussframe_backends() -> list[Quadrature]:
    return [Quadrature()]

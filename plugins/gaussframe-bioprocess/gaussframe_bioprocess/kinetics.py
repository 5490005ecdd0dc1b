"""How cells grow, die, feed and produce.

Time is in days, cells in 10⁶/mL, glucose and lactate in mM, and titer in mg/L.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

import gaussframe as gf
from gaussframe_bioprocess.vessel import Kinetics, Operation, reactor

INITIAL = {"VCD": "VCD_0", "dead": 0.0, "glucose": "glucose_0", "lactate": 0.0, "titer": 0.0}
# Assays are good to a percent at best, so more digits than these would only cost time.
RTOL = 1e-6


def logistic(times: Any = None, noise: Mapping[str, Any] | None = None) -> gf.Model:
    """``VCD`` that grows from ``VCD_0`` at the rate ``mu_max`` and levels off at ``capacity``.

    The noise is by default log-normal, of the unknown size ``cv_VCD``.
    """
    noise = {"VCD": gf.noise.LogNormal("cv_VCD")} if noise is None else noise
    model = gf.Model(_logistic, noise, vectorized=True)
    return model if times is None else model.bind(times=times)


def _logistic(times: Any, mu_max: Any, capacity: Any, VCD_0: Any) -> dict[str, Any]:
    return {"VCD": capacity / (1 + (capacity / VCD_0 - 1) * np.exp(-mu_max * times))}


def monod(
    VCD: Any,
    glucose: Any,
    lactate: Any,
    mu_max: Any,
    K_glucose: Any,
    K_lactate: Any,
    k_death: Any,
    Y_cells: Any,
    maintenance: Any,
    Y_lactate: Any,
    alpha: Any,
    beta: Any,
) -> dict[str, Any]:
    """Growth that glucose limits (Monod) and lactate inhibits, with first-order death.

    Glucose goes to growth and to maintenance (Pirt), and the share that goes to growth gives
    lactate. Product comes with growth and with time (Luedeking and Piret).
    """
    # The absolute value draws glucose back to zero if a step of the solver overshoots it.
    supply = glucose / (K_glucose + abs(glucose))
    growth = mu_max * supply * K_lactate / (K_lactate + lactate) * VCD
    death, burnt = k_death * VCD, growth / Y_cells
    return {
        "VCD": growth - death,
        "dead": death,
        "glucose": -burnt - maintenance * supply * VCD,
        "lactate": Y_lactate * burnt,
        "titer": alpha * growth + beta * VCD,
    }


def crowded_monod(
    VCD: Any,
    glucose: Any,
    lactate: Any,
    mu_max: Any,
    capacity: Any,
    K_glucose: Any,
    K_lactate: Any,
    k_death: Any,
    Y_cells: Any,
    maintenance: Any,
    Y_lactate: Any,
    alpha: Any,
    beta: Any,
) -> dict[str, Any]:
    """:func:`monod`, with growth that also slows to a halt as ``VCD`` nears ``capacity``."""
    slowed = mu_max * np.maximum(1 - VCD / capacity, 0)
    rest = K_glucose, K_lactate, k_death, Y_cells, maintenance, Y_lactate, alpha, beta
    return monod(VCD, glucose, lactate, slowed, *rest)


def culture(
    initial: Mapping[str, Any] | None = None,
    operations: Iterable[Operation] = (),
    kinetics: Kinetics = monod,
    **options: Any,
) -> gf.ODEModel:
    """A batch culture or, with operations, a fed-batch one: see :func:`reactor`.

    Unless ``initial`` says otherwise, ``VCD`` and ``glucose`` start at the inputs ``VCD_0`` and
    ``glucose_0``, and ``dead``, ``lactate`` and ``titer`` at zero. Unless ``noise`` does, all but
    ``dead`` are read with independent errors of unknown size. The model is vectorized.
    """
    noise = {
        "VCD": gf.noise.LogNormal("cv_VCD"),
        "glucose": "sigma_glucose",
        "lactate": "sigma_lactate",
        "titer": gf.noise.Normal("sigma_titer", relative="cv_titer"),
    }
    defaults = {"noise": noise, "vectorized": True, "rtol": RTOL}
    return reactor(kinetics, {**INITIAL, **(initial or {})}, operations, **defaults | options)

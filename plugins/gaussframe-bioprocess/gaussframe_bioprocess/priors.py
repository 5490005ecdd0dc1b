"""Wide default priors for a mammalian cell culture, each with its unit and its grounds."""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats

import gaussframe as gf

# A central 95% interval is this many standard deviations wide.
WIDTH = 2 * 1.959963984540054
# One glucose gives at most two lactate.
MOST_LACTATE = 2.0


class Default(NamedTuple):
    """A log-normal prior, by the ends of its central 95% interval."""

    low: float
    high: float
    unit: str
    grounds: str


DEFAULTS = {
    "mu_max": Default(0.4, 2, "1/day", "a doubling time of 8 to 42 hours when nothing limits"),
    "capacity": Default(3, 100, "10⁶ cells/mL", "from a plain batch to an intensified process"),
    "K_glucose": Default(0.05, 5, "mM", "growth slows only when most of a medium's 25 mM is gone"),
    "K_lactate": Default(5, 200, "mM", "from strong to slight inhibition at the usual 20 to 40 mM"),
    "k_death": Default(0.003, 0.3, "1/day", "from 3% to 95% of cells die in ten days"),
    "Y_cells": Default(0.05, 2, "10⁹ cells/mmol", "25 mM glucose gives 1 to 50 million cells/mL"),
    "maintenance": Default(0.03, 3, "pmol/cell/day", "from little to all of a cell's usual uptake"),
    "Y_lactate": Default(0.05, 1.95, "mol/mol", "uniform up to glycolysis's limit of 2"),
    "alpha": Default(0.1, 50, "pg/cell", "up to a fifth of a new cell's dry mass of about 250 pg"),
    "beta": Default(0.3, 60, "pg/cell/day", "from a research line to a strong producer"),
    "VCD_0": Default(0.1, 2, "10⁶ cells/mL", "the usual range of seeding densities"),
    "glucose_0": Default(10, 60, "mM", "media hold about 2 to 10 g/L"),
    "cv_VCD": Default(0.02, 0.4, "", "from a good cell counter to a model that fits loosely"),
    "cv_titer": Default(0.02, 0.4, "", "from a good assay to a model that fits loosely"),
    "sigma_VCD": Default(0.1, 5, "10⁶ cells/mL", "1% to 50% of a peak of 10"),
    "sigma_glucose": Default(0.2, 8, "mM", "1% to 30% of a medium's glucose"),
    "sigma_lactate": Default(0.2, 8, "mM", "1% to 30% of the usual peak"),
    "sigma_titer": Default(0.5, 100, "mg/L", "from an assay's floor to 5% of a 2 g/L harvest"),
    "timescale": Default(0.5, 10, "day", "misfit lasts from one sample to a whole run"),
}  # fmt: skip


def default_prior(source: Any, **own: Any) -> gf.Prior:
    """A prior for each input of a model or likelihood, from :func:`prior_grounds`.

    A renamed input, such as ``VCD_0_A``, takes the default whose name it extends after an
    underscore. ``own`` gives distributions, or fixed values, in place of defaults or beside them.
    """
    inputs = source.inputs
    if strangers := [name for name in own if name not in inputs]:
        raise gf.UnknownNameError(f"{strangers[0]!r} is not an input; they are {list(inputs)}")
    bases = {name: _base(name) for name in inputs}
    if absent := [name for name, base in bases.items() if not base and name not in own]:
        raise gf.UnknownNameError(
            f"no default prior for {absent}; give one: default_prior(model, {absent[0]}=...)"
        )
    priors = {name: own[name] if name in own else _distribution(bases[name]) for name in inputs}
    units = {name: DEFAULTS[base].unit for name, base in bases.items() if base and name not in own}
    return gf.Prior(priors, units={name: unit for name, unit in units.items() if unit})


def prior_grounds() -> gf.Table:
    """Each default prior's central 95% interval, its unit, and the reasoning behind it.

    They are judgements of what is plausible for CHO cells, not estimates from data.
    """
    columns = dict(zip(Default._fields, zip(*DEFAULTS.values(), strict=True), strict=True))
    return gf.Table({"variable": list(DEFAULTS), **columns})


def _base(name: str) -> str:
    return next((base for base in DEFAULTS if f"{name}_".startswith(f"{base}_")), "")


def _distribution(name: str) -> Any:
    if name == "Y_lactate":
        return stats.uniform(0, MOST_LACTATE)
    low, high, *_ = DEFAULTS[name]
    return stats.lognorm(np.log(high / low) / WIDTH, scale=np.sqrt(low * high))

"""Values as JSON, with their arrays set aside.

The names and fields of the records are the format. To change one, raise the format's version
and migrate older manifests as they are read; a sample file of each version is in the tests.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from gaussframe import noise
from gaussframe.distributions.base import Subset
from gaussframe.distributions.empirical import Empirical
from gaussframe.distributions.gaussian import Gaussian
from gaussframe.distributions.grids.chart import Chart
from gaussframe.distributions.grids.density import GridDensity
from gaussframe.distributions.grids.mixture import GaussianMixture
from gaussframe.distributions.tables.calibration import Calibration
from gaussframe.distributions.tables.fitted import FittedGaussian
from gaussframe.distributions.tables.predictor import Predictor
from gaussframe.errors import WrongTypeError
from gaussframe.inference.origin import Origin
from gaussframe.inference.result import Result
from gaussframe.linalg.chains import Conditioned
from gaussframe.linalg.normal import Normal
from gaussframe.linalg.spread import Dense, Factored
from gaussframe.models.linear import LinearModel
from gaussframe.variables import FrozenMap, Layout, read_only

RECORDS: dict[str, Any] = {
    "layout": Layout,
    "gaussian": Gaussian,
    "normal": Normal,
    "dense": Dense,
    "factored": Factored,
    "conditioned": Conditioned,
    "fit": FittedGaussian,
    "predictor": Predictor,
    "calibration": Calibration,
    "linear model": LinearModel,
    "normal noise": noise.Normal,
    "log-normal noise": noise.LogNormal,
    "student-t noise": noise.StudentT,
    "poisson noise": noise.Poisson,
    "correlated noise": noise.Correlated,
    "autocorrelated noise": noise.Autocorrelated,
    "result": Result,
    "subset": Subset,
    "draws": Empirical,
    "grid": GridDensity,
    "chart": Chart,
    "mixture": GaussianMixture,
}
NAMES = {kind: name for name, kind in RECORDS.items()}


def fields(kind: Any) -> dict[str, str]:
    """A record's fields: the attribute behind each name in the file."""
    return {f.name.lstrip("_"): f.name for f in attrs.fields(kind) if f.type is not Origin}


def encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """A value as strict JSON. Its arrays are appended to ``arrays``, and cited by position."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind in "fiub":
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if type(value) is tuple:
        return [encode(item, arrays) for item in value]
    if isinstance(value, FrozenMap):
        return {"map": {key: encode(item, arrays) for key, item in value.items()}}
    if type(value) in NAMES:
        state, names = value.__getstate__(), fields(type(value))
        content = {name: encode(state[attribute], arrays) for name, attribute in names.items()}
        return {"record": NAMES[type(value)], "fields": content}
    raise WrongTypeError(
        f"a {type(value).__name__} cannot be saved: the format holds gaussframe's own values, "
        "and no code. Keep that part in your program"
    )


def decode(node: Any, array: Callable[[int], np.ndarray]) -> Any:
    """The inverse of :func:`encode`; ``array`` fetches an array by its position."""
    match node:
        case list():
            return tuple(decode(item, array) for item in node)
        case {"float": text}:
            return float(text)
        case {"array": number}:
            return read_only(array(number))
        case {"map": items}:
            return FrozenMap({key: decode(item, array) for key, item in items.items()})
        case {"record": name, "fields": content}:
            return _record(RECORDS[name], {k: decode(item, array) for k, item in content.items()})
        case dict():
            raise ValueError(f"an entry has the keys {list(node)}")
    return node


def _record(kind: Any, content: Mapping[str, Any]) -> Any:
    names = fields(kind)
    if names.keys() != content.keys():
        raise ValueError(f"a {NAMES[kind]} record has the fields {list(content)}")
    unsaved = {"origin": Origin()} if kind is Result else {}
    return kind._assemble(**{names[name]: value for name, value in content.items()}, **unsaved)

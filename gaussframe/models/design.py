"""Which reading to take next."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussframe.bayes.correlated import Autocorrelated
from gaussframe.bayes.noise import Noise
from gaussframe.errors import InvalidValueError, WrongTypeError, unknown
from gaussframe.inference.propagation import require_known
from gaussframe.inference.result import Result
from gaussframe.models.base import BaseModel, as_noise
from gaussframe.models.prediction import Forecast, add_noise
from gaussframe.variables import Array, Layout, Seed, Table, as_array, as_generator
from gaussframe.variables.function import Batch

# The target's mean given a reading is fitted by straight pieces, joined at these quantiles of the
# reading. Each piece overstates the share removed by about one part in the effective draws.
KNOTS = (0.05, 0.25, 0.5, 0.75, 0.95)


def next_sample(
    result: Result,
    model: BaseModel,
    target: str,
    at: float | None = None,
    *,
    noise: Mapping[str, Any] | None = None,
    rng: Seed = 0,
) -> Table:
    """Rank possible readings by the share of a target's variance that each alone would remove.

    A row gives a reading's ``output`` and ``time``, the ``std`` of the target that is expected
    to be left after it, and that share, ``variance_reduction``. The best comes first.

    :param result: what is known so far.
    :param model: the run, with the times at which it could be sampled bound. Each output that has
        noise is a candidate at each time.
    :param target: a variable of the result, or an output of the model.
    :param at: the time at which an output is the target, such as that of the harvest.
    :param noise: the assay's noise on some outputs, in place of the model's. Autocorrelated noise
        counts as the run's own drift: it is part of the target, and an assay's adds to it.
    """
    if not isinstance(result, Result) or not isinstance(model, BaseModel):
        raise WrongTypeError("write next_sample(result, model, target), with a result of infer()")
    assays, generator = as_noise(noise), as_generator(rng)
    if not model.noise and not assays:
        raise InvalidValueError("no output has noise; give each assay's: noise={'glucose': 0.2}")
    for assay in assays.values():
        require_known(assay.given(model.bound).names, result.layout)
    times = model.bound.get(model._clock or "")
    model = model if at is None else _also_at(model, at)
    forecast = Forecast(model, result, True, generator)
    values, truths, readings = _draw(forecast, model, assays, generator)
    if at is not None:
        readings = {name: _along_time(r, name, model)[:, :-1] for name, r in readings.items()}
    goal = _target(target, at, model, truths, values)
    rows = np.hstack([reading.reshape(len(goal), -1) for reading in readings.values()])
    joint, _ = forecast.flow.collect({target: goal, "a reading": rows})
    if not (std := joint._stds()[0]):
        raise InvalidValueError(f"{target!r} is known exactly, so no reading can narrow it")
    goal, *others = joint.points.T
    shares = np.array([_share_explained(goal, reading, joint.weights) for reading in others])
    columns = _identify(readings, times)
    columns |= {"std": std * np.sqrt(1 - shares), "variance_reduction": shares}
    best_first = np.argsort(-shares, kind="stable")
    what = target if at is None else f"{target} at time {at:g}"
    before = f"Before any of these, the std of {what} is {std:.5g}."
    warnings = result._descendant(joint).notes
    return Table({name: c[best_first] for name, c in columns.items()}, [before, *warnings])


def _draw(
    forecast: Forecast, model: BaseModel, assays: Mapping[str, Noise], rng: "np.random.Generator"
) -> tuple[Batch, Batch, Batch]:
    """Joint draws of the variables, of the run's true outputs, and of readings of them."""
    if strangers := assays.keys() - forecast.curves.keys():
        raise unknown(min(strangers), forecast.curves, "output")
    drifting = {name for name, kind in model.noise.items() if isinstance(kind, Autocorrelated)}
    values = {n: np.concatenate([v] * forecast.passes) for n, v in forecast.flow.values.items()}
    truths = {name: forecast.read(name, name in drifting) for name in forecast.curves}
    readings = {n: truths[n] if n in drifting else forecast.read(n) for n in model.noise}
    for name in assays:
        readings[name] = add_noise(model._replace(noise=assays), name, truths[name], values, rng)
    return values, truths, readings


def _also_at(model: BaseModel, at: Any) -> BaseModel:
    """The model with the target's time after its own."""
    if (clock := model._clock) is None or clock not in model.bound:
        raise InvalidValueError(
            "at= needs the times of the possible samples: model.bind(times=[...]), or for a "
            "function an argument named 't', 'time' or 'times'"
        )
    if (time := as_array(at, "at")).ndim:
        raise InvalidValueError(f"at must be one time; it has shape {time.shape}")
    return model.bind(**{clock: np.append(model.bound[clock], time)})


def _along_time(output: Array, name: str, model: Any) -> Array:
    if output.shape[1:2] != model.bound[model._clock].shape:
        raise InvalidValueError(f"{name!r} does not run along the times, so at= cannot be used")
    return output


def _target(target: str, at: Any, model: BaseModel, outputs: Batch, values: Batch) -> Array:
    """The target's value at each point."""
    if at is None:
        known = {**outputs, **values}
    else:
        timed = [name for name in outputs if name == target or target.startswith(f"{name}[")]
        if not timed:
            raise unknown(target, outputs, "output")
        known = {name: _along_time(outputs[name], name, model)[:, -1] for name in timed}
    layout = Layout.of({name: batch.shape[1:] for name, batch in known.items()})
    where, shape = layout.locate(target)
    if where.stop - where.start != 1:
        raise InvalidValueError(
            f"the target {target!r} has shape {shape}; give its time with at=, or name one "
            f"element, such as {layout.labels[where.start]!r}"
        )
    return np.hstack([batch.reshape(len(batch), -1) for batch in known.values()])[:, where.start]


def _identify(readings: Batch, times: Any) -> dict[str, Array]:
    """Columns that say which reading each row is: by its time where there is one."""
    shapes = {name: reading.shape[1:] for name, reading in readings.items()}
    if times is None or any(shape[:1] != np.shape(times) or not shape for shape in shapes.values()):
        return {"output": np.array(Layout.of(shapes).labels)}
    each = [Layout.of({name: shape[1:]}).labels for name, shape in shapes.items()]
    return {
        "output": np.concatenate([np.tile(labels, len(times)) for labels in each]),
        "time": np.concatenate([np.repeat(times, len(labels)) for labels in each]).astype(float),
    }


def _share_explained(target: Array, reading: Array, weights: Array) -> float:
    """Var(E[target | reading]) / Var(target), by regression (Strong, Oakley and Brennan 2014)."""
    root = np.sqrt(weights)
    knots = np.quantile(reading, KNOTS, weights=weights, method="inverted_cdf")
    pieces = np.clip(reading[:, None], [-np.inf, *knots], [*knots, np.inf])
    basis = root[:, None] * (pieces - weights @ pieces)
    basis = basis[:, np.ptp(pieces, axis=0) > 0]
    basis /= np.linalg.norm(basis, axis=0)
    centred = root * (target - weights @ target)
    fitted = basis @ np.linalg.lstsq(basis, centred)[0]
    return min(fitted @ fitted / (centred @ centred), 1.0)

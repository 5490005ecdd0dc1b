"""The mass balances of a stirred vessel, around any kinetics."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import gaussframe as gf
from gaussframe_bioprocess.operations import Bolus, Feed, Sample

Kinetics = Callable[..., Mapping[str, Any]]
Operation = Bolus | Feed | Sample


def reactor(
    kinetics: Kinetics,
    initial: Mapping[str, Any],
    operations: Iterable[Operation] = (),
    **options: Any,
) -> gf.ODEModel:
    """A well-mixed vessel: its kinetics, with the dilution by feeds and the loss to samples.

    :param kinetics: a function of concentrations and parameters, by name, that returns the rate
        at which each species is made, per volume.
    :param initial: the first concentration of each species, and the ``"volume"`` if there are
        operations. Each is a number or the name of an input.
    :param operations: boluses, feeds and samples. At one time, a reading comes first, then
        samples, then boluses.
    :param options: those of :class:`gaussframe.ODEModel`, such as ``times`` and ``noise``.
    """
    operations = [operations] if isinstance(operations, Operation) else list(operations)
    species = [name for name in initial if name != "volume"]
    _check(operations, species, initial.get("volume"))
    feeds = [feed for feed in operations if isinstance(feed, Feed)]
    samples = [dose for op in operations if isinstance(op, Sample) for dose in op.doses]
    boluses = [(*dose, op) for op in operations if isinstance(op, Bolus) for dose in op.doses]
    if not feeds and not isinstance(initial.get("volume", ""), str):
        _require_broth(initial["volume"], samples, boluses)
    switches = [time for feed in feeds for time in (feed.start, feed.stop)]
    events = [
        *((time, _withdrawal(volume)) for time, volume in samples),
        *((time, _addition(volume, op.contents, species)) for time, volume, op in boluses),
        *((time, _switch) for time in switches if options.get("t0", 0) < time < math.inf),
        *options.pop("events", ()),
    ]
    rhs = _balances(kinetics, feeds, species) if "volume" in initial else kinetics
    return gf.ODEModel(rhs, initial, events=events, **options)


def _balances(kinetics: Kinetics, feeds: Sequence[Feed], species: Sequence[str]) -> Kinetics:
    """dc/dt = r(c) + (F / V) (c_feed - c) for each feed, and dV/dt = ΣF."""
    own = inspect.signature(kinetics).parameters
    extra = [name for name in ("t", "volume", *species) if feeds and name not in own]

    def closed(**values: Any) -> dict[str, Any]:
        return {"volume": 0.0, **kinetics(**values)}

    def fed(**values: Any) -> Mapping[str, Any]:
        rates = closed(**{name: value for name, value in values.items() if name not in extra})
        for feed in feeds:
            flow = feed.flow(values["t"])
            dilution = flow / values["volume"]
            rates["volume"] = rates["volume"] + flow
            for name in rates.keys() & species:
                rates[name] = rates[name] + dilution * (feed.contents.get(name, 0) - values[name])
        return rates

    return _taking(fed if feeds else closed, extra, own.values())


def _withdrawal(taken: float) -> Kinetics:
    def sample(volume: Any) -> Mapping[str, Any]:
        return {"volume": np.where(volume > taken, volume - taken, np.nan)}

    return sample


def _addition(added: float, contents: Mapping[str, float], species: Sequence[str]) -> Kinetics:
    def bolus(volume: Any, **broth: Any) -> Mapping[str, Any]:
        after = volume + added
        mixed = {n: (c * volume + contents.get(n, 0.0) * added) / after for n, c in broth.items()}
        return {"volume": after, **mixed}

    return _taking(bolus, ["volume", *species])


def _switch() -> Mapping[str, Any]:
    """Changes nothing, but stops the solver where a feed starts or stops."""
    return {}


def _taking(function: Any, names: Iterable[str], own: Iterable[inspect.Parameter] = ()) -> Any:
    """A function of ``**keywords``, which now tells gaussframe the names that it takes."""
    kind = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(name, kind) for name in names]
    kept = [parameter.replace(kind=max(parameter.kind, kind)) for parameter in own]
    function.__signature__ = inspect.Signature([*added, *kept])
    return function


def _check(operations: Sequence[Any], species: Sequence[str], volume: Any) -> None:
    for operation in operations:
        if not isinstance(operation, Operation):
            raise gf.WrongTypeError(f"operations are Bolus, Feed or Sample; got {operation!r}")
        for name in getattr(operation, "contents", ()):
            if name not in species:
                raise gf.UnknownNameError(f"a feed holds {name!r}, which is not among {species}")
    if operations and volume is None:
        raise gf.InvalidValueError("feeds and samples need a volume: initial={'volume': 2.0, ...}")
    if not isinstance(volume, str | None) and not volume > 0:
        raise gf.InvalidValueError(f"the initial volume must be above zero; got {volume}")


def _require_broth(volume: float, samples: Sequence[Any], boluses: Sequence[Any]) -> None:
    changes = [(time, -taken) for time, taken in samples] + [dose[:2] for dose in boluses]
    for time, change in sorted(changes):
        if (volume := volume + change) <= 0:
            raise gf.InvalidValueError(
                f"the sample at time {time:g} empties the vessel; give all volumes in one unit"
            )

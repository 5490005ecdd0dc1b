"""How each reading sits against the fitted model."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy import special

from gaussframe.bayes.readings import Readings
from gaussframe.bayes.terms import Observed
from gaussframe.errors import InvalidValueError
from gaussframe.inference.propagation import Propagation
from gaussframe.inference.term import Term
from gaussframe.variables import Array, Table
from gaussframe.variables.function import Batch

# Points of the posterior that a mean residual is taken over.
POINTS = 512
# Outputs held at once.
BLOCK_OUTPUTS = 2**22
# The chance of a false alarm, for each output and kind of misfit.
ALARM_LEVEL = 0.01
# What users call a model's argument of times.
TIME_NAMES = ("times", "time", "t")


def observed_terms(terms: Sequence[Term], purpose: str) -> list[Observed]:
    """The terms that are a model with data. A bare density among them is left out."""
    observed = [term for term in terms if isinstance(term, Observed) and term.width]
    if not observed:
        raise InvalidValueError(
            f"{purpose} needs a likelihood of single readings, as model | data gives; a log "
            "density has none, and a StateSpace shows its misfit in a track's innovations"
        )
    return observed


def simulations(term: Observed, flow: Propagation) -> Iterator[tuple[slice, Array, Batch]]:
    """Blocks of a propagation's points, with the term's outputs and the variables there."""
    step = max(1, BLOCK_OUTPUTS // term.width)
    for start in range(0, len(flow.weights), step):
        rows = slice(start, start + step)
        values = {name: batch[rows] for name, batch in flow.values.items()}
        used = {name: values[name] for name in term.uses(values)}
        yield rows, term.simulate(used, len(flow.weights[rows])), values


def identify(terms: Sequence[Observed]) -> dict[str, Any]:
    """Columns that say which reading each row is: its run, output, flat index and time."""
    parts = [(run, term, part) for run, term in enumerate(terms, 1) for part in term.readings]
    counts = [len(part.values) for *_, part in parts]
    columns = {
        "run": np.repeat([run for run, *_ in parts], counts),
        "output": np.repeat([part.name for *_, part in parts], counts),
        "index": np.concatenate(
            [np.arange(np.prod(p.shape, dtype=int))[p.where] for *_, p in parts]
        ),
        "time": np.concatenate([_times(term, part) for _, term, part in parts]),
        "observed": np.concatenate([part.values for *_, part in parts]),
        "censored": np.concatenate([_censored(part) for *_, part in parts]),
    }
    idle = {"run": len(terms) == 1, "time": np.isnan(columns["time"]).any()}
    idle["censored"] = not columns["censored"].any()
    return {name: column for name, column in columns.items() if not idle.get(name)}


def _times(term: Observed, part: Readings) -> Array:
    """When each reading was taken, if the noise or an argument of the model says; else NaN."""
    if isinstance(times := getattr(part.noise, "times", None), np.ndarray):
        return times
    for name in TIME_NAMES:
        times = term.model.bound.get(name)
        if isinstance(times, np.ndarray) and part.shape and times.shape == part.shape[-1:]:
            return np.broadcast_to(times, part.shape).reshape(-1)[part.where].astype(float)
    return np.full(len(part.values), np.nan)


def _censored(part: Readings) -> Any:
    return np.isin(np.arange(len(part.values)), () if part.censored is None else part.censored)


def residuals(result: Any, terms: Sequence[Term], rng: "np.random.Generator") -> Table:
    """A row a reading, with its posterior mean prediction and standardised residual."""
    observed = observed_terms(terms, "a table of residuals")
    flow = Propagation(result.distribution, (), POINTS, rng)
    columns = identify(observed)
    columns["predicted"], columns["residual"] = np.hstack([_means(t, flow) for t in observed])
    return Table(columns, _verdicts(columns))


def _means(term: Observed, flow: Propagation) -> Array:
    totals, mass = np.zeros((2, term.width)), 0.0
    for rows, simulated, values in simulations(term, flow):
        with np.errstate(all="ignore"):
            both = np.stack([simulated, term.residuals(simulated, values)])
        solved = np.isfinite(both).all(axis=(0, 2))
        totals += flow.weights[rows][solved] @ both[:, solved]
        mass += flow.weights[rows][solved].sum()
    return totals / mass


def _verdicts(columns: dict[str, Any]) -> Iterator[str]:
    """A line for each output of each run: the size of its residuals, and their pattern."""
    runs = columns.get("run", np.zeros(len(columns["output"]), int))
    for run, output in dict.fromkeys(zip(runs.tolist(), columns["output"].tolist(), strict=True)):
        rows = np.flatnonzero((runs == run) & (columns["output"] == output))
        order = np.argsort(columns.get("time", columns["index"])[rows], kind="stable")
        series, count = columns["residual"][rows[order]], len(rows)
        squares = series @ series
        line = f"{output}{f' in run {run}' if run else ''}: RMS {np.sqrt(squares / count):.2f}"
        alarms = []
        if special.chdtrc(count, squares) < ALARM_LEVEL:
            alarms.append("larger than the noise allows")
        if count > 2 and squares:
            # About zero, not about their mean: a run that sits to one side is a pattern too.
            correlation = series[1:] @ series[:-1] / squares
            line += f", lag-1 autocorrelation {correlation:.2f}"
            if special.ndtr(-correlation * np.sqrt(count)) < ALARM_LEVEL:
                alarms.append("they come in stretches, so the intervals are too narrow")
        yield line + (f". MISFIT: {'; '.join(alarms)}" if alarms else "")

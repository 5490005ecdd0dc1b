"""What runs along time or a sequence: bands, residuals and traces."""

from typing import Any

import numpy as np

from gaussframe.distributions import frames
from gaussframe.distributions.base import Distribution
from gaussframe.distributions.empirical import Empirical
from gaussframe.errors import InvalidValueError, WrongTypeError, listing
from gaussframe.inference.result import Result
from gaussframe.plot import canvas
from gaussframe.variables import Array, Table, as_array

MOST_TRACES, SHOWN_CHAINS = 20, 6

# More readings than this would hide a band, so they go behind it, small and grey.
MANY_READINGS = 100


def band(
    source: Any,
    name: str | None = None,
    x: Any = None,
    *,
    data: Any = None,
    level: float = 0.95,
    xlabel: str | None = None,
    label: str | None = None,
    ax: Any = None,
) -> Any:
    """The mean and interval of a predicted curve, or of one state of a track, along ``x``.

    ``data`` is a pair ``(x, readings)``, or just readings at the same ``x``. Bands drawn on the
    same axes take successive colours; tell them apart with ``label``. For a track, ``data`` may
    name one or several of its readings, and ``x`` is by default its pandas index.
    """
    mean, low, high, title = _ribbon(source, name, level)
    index = getattr(source.mean, "index", None)
    if x is None and index is not None and index.dtype.kind in "iufM":
        x = index
    along = np.arange(len(mean)) if x is None else np.asarray(x)
    if along.shape != mean.shape:
        raise InvalidValueError(f"x has shape {along.shape}, but the band has {len(mean)} points")
    ax, order = canvas.single(ax), np.argsort(along, kind="stable")
    color = canvas.color(sum(line.get_gid() == "band" for line in ax.lines))
    ax.plot(along[order], mean[order], color=color, gid="band", label=canvas.text(label or "mean"))
    ax.fill_between(
        along[order], low[order], high[order], color=color, alpha=0.2, linewidth=0,
        label=None if label else f"{100 * level:g}% interval",
    )  # fmt: skip
    for place, (entry, given) in enumerate(_data(source, data).items()):
        when, readings = given if isinstance(given, tuple) and len(given) == 2 else (along, given)
        readings = as_array(readings, "the data", missing=True)
        if readings.shape != np.shape(when):
            raise InvalidValueError("give the data as a pair (x, readings) of one length")
        style = canvas.DATA | {"marker": "os^Dv"[place % 5]}
        if np.count_nonzero(~np.isnan(readings)) > MANY_READINGS:
            style |= {"color": canvas.GREY, "markersize": 1.5, "zorder": 0.5}
        known = entry in ax.get_legend_handles_labels()[1]
        ax.plot(np.asarray(when), readings, label=None if known else entry, **style)
    ax.set_ylabel(title)
    if xlabel := xlabel or getattr(x, "name", None) or ("step" if x is None else None):
        ax.set_xlabel(canvas.text(xlabel))
    ax.legend(frameon=False, fontsize="small")
    return ax


def _data(source: Any, data: Any) -> dict[str, Any]:
    """Readings by their legend entry."""
    names = [data] if isinstance(data, str) else data
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        return {} if data is None else {"data": data}
    if names and not hasattr(source, "readings"):
        raise WrongTypeError("only a track has readings by name; give the data as numbers")
    return {canvas.text(name): frames.read_columns(source.readings, [name])[:, 0] for name in names}


def _ribbon(source: Any, name: str | None, level: float) -> tuple[Array, Array, Array, str]:
    """The mean, low and high ends, and label of a vector variable or of a column of frames."""
    if not hasattr(source, "interval"):
        raise WrongTypeError(f"a band shows a prediction or a track, not a {type(source).__name__}")
    named = isinstance(source, Distribution)
    names = source.names if named else frames.column_names(source.mean)
    if name is None and len(names) > 1:
        raise InvalidValueError(f"name the variable to show: one of {listing(names)}")
    name = names[0] if name is None else name
    parts = source.mean, *source.interval(level)
    if named and np.ndim(source.mean[name]) != 1:
        raise InvalidValueError(f"a band shows a vector, and {name!r} is not one; try density")
    mean, low, high = (p[name] if named else frames.read_columns(p, [name])[:, 0] for p in parts)
    layout = getattr(source, "layout", None)
    return mean, low, high, canvas.label(layout, name) if layout else canvas.text(name)


def residuals(result: Any, *, ax: Any = None) -> Any:
    """A result's standardised residuals along time, or in order. About 95% should lie within ±2.

    It also takes the table from :meth:`~gaussframe.Result.residuals`.
    """
    if not isinstance(result, Result | Table):
        raise WrongTypeError(f"residuals are those of a Result, not of a {type(result).__name__}")
    table = result if isinstance(result, Table) else result.residuals()
    along, ax = "time" if "time" in table else "index", canvas.single(ax)
    series = table["output"]
    if "run" in table:
        series = np.array([f"{o}, run {r}" for o, r in zip(series, table["run"], strict=True)])
    ax.axhspan(-2, 2, color=canvas.GREY, alpha=0.13, linewidth=0)
    ax.axhline(0, color=canvas.GREY, linewidth=0.8)
    handles = {}
    for index, name in enumerate(dict.fromkeys(series.tolist())):
        rows = np.flatnonzero(series == name)
        rows = rows[np.argsort(table[along][rows], kind="stable")]
        (handles[name],) = ax.plot(
            table[along][rows], table["residual"][rows], color=canvas.color(index),
            marker="os^Dv"[index % 5], markersize=3.5, linewidth=0.6,
        )  # fmt: skip
    reach = max(3, 1.1 * np.abs(table["residual"]).max())
    ax.set(ylim=(-reach, reach), ylabel="standardised residual")
    ax.set_xlabel("time" if along == "time" else "reading")
    canvas.legend(ax, handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4)
    return ax


def traces(result: Any, names: Any = None, *, ax: Any = None) -> Any:
    """A Figure of each variable along a sampler's chains, which should overlap and not drift.

    A few chains are in colour and the rest grey. Independent draws show as points.
    """
    draws = getattr(canvas.require_distribution(result), "distribution", None)
    if not isinstance(draws, Empirical):
        raise InvalidValueError("nothing was sampled for this answer, so it has no traces")
    chosen = canvas.elements([draws], names, MOST_TRACES)
    panels = canvas.axes(ax, (len(chosen), 1), (6, 1.5), sharex=True)[:, 0]
    for panel, element in zip(panels, chosen, strict=True):
        values = draws.points[:, canvas.position(draws, element)]
        if draws.chains:
            chains = values.reshape(draws.chains, -1)
            panel.plot(chains[SHOWN_CHAINS:].T, color=canvas.GREY, alpha=0.2, linewidth=0.4)
            for index, chain in enumerate(chains[:SHOWN_CHAINS]):
                panel.plot(chain, color=canvas.color(index), alpha=0.85, linewidth=0.7)
        else:
            rows = draws.resampled(min(len(values), 4000), np.random.default_rng(0))
            panel.plot(rows, values[rows], ".", color=canvas.color(0), markersize=2, alpha=0.4)
        panel.set_ylabel(canvas.label(draws.layout, element, narrow=True))
        panel.margins(x=0)
    panels[-1].set_xlabel("step" if draws.chains else "draw")
    panels[0].figure.align_ylabels()
    return panels[0].figure

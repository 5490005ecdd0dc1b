"""What the plots share: figures, colours, labels, and reading their arguments."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from gaussframe.distributions.base import Distribution
from gaussframe.errors import InvalidValueError, TooLargeError, WrongTypeError, unknown
from gaussframe.variables import Layout, as_names

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GREY, INK = "#8c8c8c", "#222222"
DATA = {"color": INK, "marker": "o", "markersize": 3.5, "linestyle": "none", "zorder": 4}
# The text that fits along one small panel.
NARROW_CHARACTERS = 14


def color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def text(words: object) -> str:
    """Users' words, which matplotlib must not read as a formula."""
    return str(words).replace("$", r"\$")


def label(layout: Layout, name: str, narrow: bool = False) -> str:
    """A variable or element with its unit, which a ``narrow`` panel may need on a second line."""
    unit = layout.select([name]).units.get(name)
    gap = "\n" if narrow and len(f"{name}{unit}") > NARROW_CHARACTERS else " "
    return text(f"{name}{gap}({unit})" if unit else name)


def axes(ax: Any, shape: tuple[int, int], panel: tuple[float, float], **options: Any) -> Any:
    """An array of axes of this shape: the user's, or new ones of ``panel`` inches each."""
    if ax is not None:
        given = np.array(ax, dtype=object)
        if given.size != shape[0] * shape[1]:
            raise InvalidValueError(f"this plot needs {shape[0]} by {shape[1]} axes in ax=")
        return given.reshape(shape)
    try:
        from matplotlib import pyplot
    except ImportError:
        raise InvalidValueError("plots need matplotlib: pip install matplotlib") from None
    size = panel[0] * shape[1], panel[1] * shape[0]
    _, grid = pyplot.subplots(*shape, figsize=size, layout="constrained", squeeze=False, **options)
    for panel_axes in grid.flat:
        panel_axes.spines[["top", "right"]].set_visible(False)
    return grid


def single(ax: Any, size: tuple[float, float] = (5.5, 3.4), **options: Any) -> Any:
    return axes(ax, (1, 1), size, **options)[0, 0]


def legend(owner: Any, entries: Mapping[str, Any], **options: Any) -> None:
    """A legend of handles by label, if any has one."""
    if shown := {text(name): handle for name, handle in entries.items() if name}:
        owner.legend(shown.values(), shown.keys(), frameon=False, fontsize="small", **options)


def require_distribution(candidate: Any) -> Distribution:
    if not isinstance(candidate, Distribution):
        hint = "; call .infer() on it first" if hasattr(candidate, "infer") else ""
        raise WrongTypeError(
            f"this plots a Gaussian, fit, prior or result, not a {type(candidate).__name__}{hint}"
        )
    return candidate


def overlays(given: Any) -> dict[str, Distribution]:
    """Distributions by their legend entry, from one, a list, or a mapping of labels to them."""
    if isinstance(given, list | tuple):
        given = {str(number): item for number, item in enumerate(given, 1)}
    labelled = given if isinstance(given, Mapping) and given else {"": given}
    return {str(name): require_distribution(item) for name, item in labelled.items()}


def elements(shown: Iterable[Distribution], names: Any, most: int) -> dict[str, Layout]:
    """The elements that ``names`` select, each with a layout that holds it.

    With no names, they are those of the last distribution.
    """
    layouts: Sequence[Layout] = [distribution.layout for distribution in shown][::-1]
    chosen: dict[str, Layout] = {}
    for name in layouts[0].names if names is None else as_names(names):
        layout = next((each for each in layouts if holds(each, name)), None)
        if layout is None:
            raise unknown(name, dict.fromkeys(known for each in layouts for known in each.names))
        at = layout.locate(name)[0]
        chosen |= dict.fromkeys(layout.labels[at], layout)
    if not chosen:
        raise InvalidValueError("there is no variable to plot")
    if len(chosen) > most:
        raise TooLargeError(
            f"this plot shows up to {most} elements, not {len(chosen):,}; name the ones to show"
        )
    return chosen


def holds(layout: Layout, name: str) -> bool:
    return name in layout.names or name in layout.labels


def position(distribution: Distribution, element: str) -> int:
    """Where one scalar or element lies in the flat vector."""
    at, shape = distribution.layout.locate(element)
    if at.stop - at.start != 1:
        first = distribution.layout.labels[at.start]
        raise InvalidValueError(f"{element!r} has shape {shape}; name one element, as in {first!r}")
    return at.start

"""How variables bear on each other."""

from typing import Any

import numpy as np

from gaussframe.errors import WrongTypeError
from gaussframe.plot import canvas
from gaussframe.variables import Table

MOST_CORRELATED, MOST_NUMBERED = 200, 12
MOST_BARS = 20


def correlation(distribution: Any, names: Any = None, *, ax: Any = None) -> Any:
    """The correlation matrix as a heat map, with its numbers where they fit."""
    shown = canvas.require_distribution(distribution)
    elements = list(canvas.elements([shown], names, MOST_CORRELATED))
    at, count = shown.layout.indices(elements), len(elements)
    corr = shown.corr[np.ix_(at, at)]
    side = min(10, 2.6 + 0.35 * count)
    ax = canvas.single(ax, (side + 0.9, side))
    image = ax.imshow(corr, cmap="RdBu_r", vmin=-1, vmax=1)
    ticks = range(0, count, -(-count // 60))
    labels, size = [canvas.text(elements[i]) for i in ticks], "small" if count < 30 else "xx-small"
    ax.set_xticks(ticks, labels, rotation=45, ha="right", rotation_mode="anchor", size=size)
    ax.set_yticks(ticks, labels, size=size)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if count <= MOST_NUMBERED:
        for (i, j), value in np.ndenumerate(corr):
            ink = "white" if abs(value) > 0.6 else canvas.INK
            number = f"{value:z.2f}".replace("-", "−")
            ax.text(j, i, number, ha="center", va="center", color=ink, size="small")
    bar = ax.figure.colorbar(image, ax=ax, label="correlation", shrink=0.8, ticks=[-1, 0, 1])
    bar.outline.set_visible(False)
    return ax


def variance_reduction(
    distribution: Any,
    target: str | None = None,
    variables: Any = None,
    *,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Bars of the share of a target's variance that each further reading removes.

    The arguments are those of :meth:`~gaussframe.Gaussian.explain`; or pass the table that it gave.
    """
    if isinstance(distribution, Table):
        table = distribution
    elif hasattr(distribution, "explain") and target is not None:
        table = distribution.explain(target, variables, **options)
    else:
        raise WrongTypeError("give a Gaussian, fit or result and a target, or explain's table")
    gains, totals = (100 * table[name][:MOST_BARS] for name in ("gain", "variance_reduction"))
    rows = np.arange(len(gains))
    ax = canvas.single(ax, (5.5, 1.2 + 0.33 * len(rows)))
    handles = {
        "by those above": ax.barh(rows, totals - gains, 0.65, color=canvas.GREY, alpha=0.25),
        "by this reading": ax.barh(rows, gains, 0.65, left=totals - gains, color=canvas.color(0)),
    }
    ax.bar_label(handles["by this reading"], [f"+{g:.1f}" for g in gains], padding=3, size="small")
    ax.set_yticks(rows, [canvas.text(name) for name in table["variable"][:MOST_BARS]])
    subject = f"variance of {canvas.text(target)}" if target else "variance"
    more = f", first {MOST_BARS} readings" if len(table["gain"]) > MOST_BARS else ""
    ax.set(xlim=(0, 100), ylim=(len(rows) - 0.4, -0.6), xlabel=f"{subject} removed (%){more}")
    ax.tick_params(axis="y", length=0)
    canvas.legend(ax, handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax

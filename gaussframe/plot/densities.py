"""Each variable's density, and each pair's."""

import math
from typing import Any

import numpy as np

from gaussframe.distributions import frames
from gaussframe.plot import canvas
from gaussframe.plot.curves import Shape, common_span

MOST_PANELS, MOST_PAIRED = 36, 12
ELLIPSE_MASSES = (0.68, 0.95)
SHOWN_DRAWS = 1500


def density(distributions: Any, names: Any = None, *, ax: Any = None) -> Any:
    """Overlaid densities: a prior against a posterior, or a variable narrowing with readings.

    ``distributions`` is one, or a mapping of legend labels to several. One variable gives an
    Axes, and several give a Figure with a panel each.
    """
    shown = canvas.overlays(distributions)
    chosen = canvas.elements(shown.values(), names, MOST_PANELS)
    shapes, count = {name: Shape(each) for name, each in shown.items()}, len(chosen)
    columns = count if ax is not None else math.ceil(count / math.ceil(count / 4))
    size = (5.5, 3.4) if count == 1 else (2.7, 2.2)
    grid = canvas.axes(ax, (math.ceil(count / columns), columns), size)
    handles: dict[str, Any] = {}
    for panel, (element, layout) in zip(grid.flat, chosen.items(), strict=False):
        handles |= _densities(panel, shapes, element)
        panel.set_xlabel(canvas.label(layout, element))
    for panel in grid.flat[count:]:
        panel.remove()
    for panel in grid[:, 0]:
        panel.set_ylabel("probability density")
    first = grid[0, 0]
    if count == 1 or ax is not None:
        canvas.legend(first, handles)
    else:
        canvas.legend(first.figure, handles, loc="outside upper center", ncols=4)
    return first if count == 1 else first.figure


def _densities(panel: Any, shapes: dict[str, Shape], element: str) -> dict[str, Any]:
    """Draw those of the shapes that have the element, and return their lines by label."""
    handles, present = {}, []
    for index, (name, shape) in enumerate(shapes.items()):
        if not canvas.holds(shape.source.layout, element):
            continue
        present.append(shape)
        color = canvas.color(index)
        if (curve := shape.curve(element)) is None:
            handles[name] = panel.axvline(shape.span(element)[0], color=color)
        else:
            (handles[name],) = panel.plot(*curve, color=color)
            panel.fill_between(*curve, color=color, alpha=0.13, linewidth=0)
    panel.set(xlim=common_span(present, element), ylim=(0, None))
    panel.locator_params(nbins=5)
    return handles


def pairs(distributions: Any, names: Any = None, *, data: Any = None, ax: Any = None) -> Any:
    """A Figure of every pair of variables, with their densities on the diagonal.

    A Gaussian shows as the ellipses that hold 68% and 95% of it, and anything else as draws.
    ``data`` is a table whose rows are drawn as points. ``ax`` is a square array of axes.
    """
    shown = canvas.overlays(distributions)
    chosen = canvas.elements(shown.values(), names, MOST_PAIRED)
    shapes, count = {name: Shape(each) for name, each in shown.items()}, len(chosen)
    rows = np.empty((0, count)) if data is None else frames.read_columns(data, chosen)
    side = max(1.6, 5 / count)
    grid, elements = canvas.axes(ax, (count, count), (side, side)), list(chosen)
    handles: dict[str, Any] = {}
    for i, element in enumerate(elements):
        handles |= _densities(grid[i, i], shapes, element)
        if (seen := rows[np.isfinite(rows[:, i]), i]).size:
            low, high = grid[i, i].get_xlim()
            margin = 0.04 * (high - low)
            grid[i, i].set_xlim(min(low, seen.min() - margin), max(high, seen.max() + margin))
        grid[i, i].set_yticks([])
        grid[i, i].spines["left"].set_visible(False)
        for j in range(i):
            _pair(grid[i, j], shapes, elements[j], element)
            if data is not None:
                style: dict[str, Any] = canvas.DATA | {"markersize": 2.2}
                (handles["data"],) = grid[i, j].plot(rows[:, j], rows[:, i], **style)
            grid[i, j].set(xlim=grid[j, j].get_xlim(), ylim=grid[i, i].get_xlim())
            grid[j, i].set_axis_off()
    _label_edges(grid, [canvas.label(owner, name, narrow=True) for name, owner in chosen.items()])
    canvas.legend(grid[0, -1], handles, loc="upper right")
    return grid[0, 0].figure


def _pair(panel: Any, shapes: dict[str, Shape], x: str, y: str) -> None:
    for index, shape in enumerate(shapes.values()):
        source, color = shape.source, canvas.color(index)
        if not (canvas.holds(source.layout, x) and canvas.holds(source.layout, y)):
            continue
        if not shape.is_gaussian:
            points = shape.draws[:SHOWN_DRAWS, source.layout.indices([x, y])]
            panel.scatter(*points.T, s=4, color=color, alpha=0.25, linewidths=0, rasterized=True)
            continue
        pair, angles = source[x, y], np.linspace(0, 2 * np.pi, 121)
        circle = np.stack([np.cos(angles), np.sin(angles)])[: pair.factor.shape[1]]
        for mass in ELLIPSE_MASSES:
            outline = pair._means()[:, None] + np.sqrt(-2 * np.log1p(-mass)) * pair.factor @ circle
            panel.fill(*outline, facecolor=(color, 0.16), edgecolor=color, linewidth=1)


def _label_edges(grid: Any, labels: list[str]) -> None:
    for (i, j), panel in np.ndenumerate(grid):
        panel.tick_params(labelbottom=i == len(grid) - 1, labelleft=j == 0, labelsize="small")
        panel.locator_params(axis="x" if i == j else "both", nbins=3)
    for index, label in enumerate(labels):
        grid[-1, index].set_xlabel(label)
        grid[index, 0].set_ylabel(label if index else "")
    grid[0, 0].figure.align_labels()

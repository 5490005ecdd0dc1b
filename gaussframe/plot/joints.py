"""Two variables together, and what reading one does to the other."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gaussframe.errors import InvalidValueError
from gaussframe.plot import canvas
from gaussframe.plot.curves import Shape, smoothed
from gaussframe.variables import Array, Layout, as_array

MASSES = (0.95, 0.8, 0.5)
# Points an axis. A surface takes every second one, so the count must be odd.
GRID = 121
# Draws stand for a conditional if they are among this share nearest to the observed value.
NEAR_SHARE = 0.25


def joint(
    distribution: Any,
    x: str,
    y: str,
    *,
    observed: float | Mapping[str, float] | None = None,
    surface: bool = False,
    ax: Any = None,
) -> Any:
    """Contours that hold 50%, 80% and 95% of two variables, beside the density of ``y``.

    With an ``observed`` value of ``x``, a line marks it, and the density of ``y`` given it is
    drawn against the marginal. ``surface`` draws the joint density in three dimensions.
    """
    shape = Shape(canvas.require_distribution(distribution))
    at = [canvas.position(distribution, name) for name in (x, y)]
    if np.linalg.matrix_rank(_standardised(shape.draws[:, at]), rtol=1e-5) < 2:
        raise InvalidValueError(f"{x!r} and {y!r} have no joint density: one is fixed by the other")
    if isinstance(observed, Mapping):
        observed = Layout.of({x: ()}).flatten(observed, "observed")[0]
    value = None if observed is None else as_array(observed, "observed").item()
    mesh = np.meshgrid(*(np.linspace(*shape.span(name, reach=3.3), GRID) for name in (x, y)))
    heights = _heights(shape, x, y, *mesh)
    if surface:
        ax = _surface(ax, mesh, heights, None if value is None else _cut(shape, x, y, value, mesh))
    else:
        ax = _contours(ax, mesh, heights)
        _side(ax, shape, x, y, value)
    ax.set(xlabel=canvas.label(distribution.layout, x), ylabel=canvas.label(distribution.layout, y))
    return ax


def _standardised(draws: Array) -> Array:
    deviations = draws - np.median(draws, axis=0)
    return deviations / np.where(deviations.any(axis=0), np.abs(deviations).mean(axis=0), 1)


def _heights(shape: Shape, x: str, y: str, xs: Array, ys: Array) -> Array:
    if hasattr(shape.source, "logpdf"):
        return np.exp(shape.source[x, y].logpdf({x: xs, y: ys}))
    from scipy.stats import gaussian_kde

    draws = shape.draws[:5000, shape.source.layout.indices([x, y])]
    return gaussian_kde(draws.T)(np.stack([xs.ravel(), ys.ravel()])).reshape(xs.shape)


def _contours(ax: Any, mesh: Any, heights: Array) -> Any:
    ax = canvas.single(ax, (6.2, 4))
    ranked = np.sort(heights, axis=None)[::-1]
    levels = ranked[ranked.cumsum().searchsorted(np.multiply(MASSES, ranked.sum()))]
    color = canvas.color(0)
    fills = [(color, alpha) for alpha in (0.12, 0.26, 0.45)]
    ax.contourf(*mesh, heights, [*levels, 2 * ranked[0]], colors=fills)
    lines = ax.contour(*mesh, heights, levels, colors=color, linewidths=0.9)
    names = {level: f"{mass:.0%}" for level, mass in zip(levels, MASSES, strict=True)}
    ax.clabel(lines, fmt=names, fontsize="x-small", colors=canvas.INK)
    return ax


def _side(ax: Any, shape: Shape, x: str, y: str, value: float | None) -> None:
    """The density of y, in a panel at the right."""
    side = ax.inset_axes((1.03, 0, 0.3, 1), sharey=ax)
    curves = {"marginal": shape.curve(y)}
    if value is not None:
        ax.axvline(value, color=canvas.color(1), linestyle="--", linewidth=1.2)
        curves[f"given {x} = {value:g}"] = _conditional(shape, x, y, value)
    handles, limits = {}, ax.get_ylim()
    for index, (name, curve) in enumerate(curves.items()):
        if curve is not None:
            (handles[name],) = side.plot(*curve[::-1], color=canvas.color(index))
            side.fill_betweenx(*curve, color=canvas.color(index), alpha=0.13, linewidth=0)
    side.set(xlim=(0, None), ylim=limits, xticks=[], xlabel="density")
    side.tick_params(labelleft=False)
    side.spines[["top", "right"]].set_visible(False)
    if value is not None:
        canvas.legend(ax, handles, loc="lower center", bbox_to_anchor=(0.65, 1), ncols=2)


def _conditional(shape: Shape, x: str, y: str, value: float) -> tuple[Array, Array] | None:
    if hasattr(shape.source, "condition"):
        return Shape(shape.source.condition({x: value})).curve(y)
    xs, ys = shape.draws[:, shape.source.layout.indices([x, y])].T
    if not np.quantile(xs, 0.01) <= value <= np.quantile(xs, 0.99):
        raise InvalidValueError(f"too few draws lie near {x} = {value:g} to show {y!r} given it")
    near = np.argsort(np.abs(xs - value))[: int(NEAR_SHARE * len(xs))]
    # Slide each draw along the local trend to the observed value (Beaumont et al. 2002).
    offsets = xs[near] - value
    return smoothed(ys[near] - np.polyfit(offsets, ys[near], 1)[0] * offsets)


def _cut(shape: Shape, x: str, y: str, value: float, mesh: Any) -> tuple[Array, Array, Array]:
    ys = mesh[1][:, 0]
    xs = np.full(len(ys), value)
    return xs, ys, _heights(shape, x, y, xs, ys)


def _surface(ax: Any, mesh: Any, heights: Array, cut: tuple[Array, Array, Array] | None) -> Any:
    ax = canvas.single(ax, (6, 4.6), subplot_kw={"projection": "3d"})
    if ax.name != "3d":
        raise InvalidValueError("a surface needs axes made with projection='3d'")
    facets = {"rstride": 2, "cstride": 2, "edgecolor": "white", "linewidth": 0.1}
    ax.plot_surface(*mesh, heights, cmap="Blues", vmin=-0.2 * heights.max(), **facets)
    if cut is not None:
        ax.plot(*cut, color=canvas.color(1), linewidth=2, zorder=10)
    ax.set_zlabel("probability density", labelpad=8)
    ax.locator_params(nbins=5)
    ax.set_box_aspect((4, 4, 2.6), zoom=0.88)
    return ax

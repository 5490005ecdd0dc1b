"""Trust-region ascent from many starts at once, without derivatives.

Each climber is a generator that asks for points and is sent their values. One batch serves all the
climbers, so a vectorized model or a pool of workers is called few times, with much to do each time.
"""

from collections.abc import Callable, Generator, Sequence

import attrs
import numpy as np

from gaussframe.inference.modes.quadratic import (
    MOST_GROWTH,
    Quadratic,
    differences,
    gauss_newton,
    stencil,
)

Fit = tuple[np.ndarray, np.ndarray | None]
#: Maps points (n, dim) to their log densities (n,), with standardised residuals (n, m) or None.
#: The log density includes minus half the residuals' sum of squares.
Objective = Callable[[np.ndarray], Fit]
Asking = Generator[np.ndarray, Fit, None]

# Differences of this many widths see curvature through noise of 0.01 in the log density.
COARSE_STEP = 0.3
# Differences of this many widths balance truncation against rounding.
FINE_STEP = 1e-4
# A rise in log density that is too small to matter to a sampler.
SMALL_RISE = 0.02
# A peak this far below the best, in log density, holds no mass unless it is vastly wider.
HOPELESS = 50.0
# Multiples of the trusted length that are tried together.
TRIAL_LENGTHS = np.array([1, 2.5, 0.3])
# Mixed differences number dim² / 2, so they are renewed only once in dim / this many iterations.
CROSSED_DIMENSIONS = 16


@attrs.frozen(eq=False)
class Mode:
    """A local maximum and its Laplace approximation, whose covariance is ``factor @ factor.T``."""

    center: np.ndarray
    factor: np.ndarray
    log_density: float

    @property
    def log_mass(self) -> float:
        """The logarithm of the approximation's integral."""
        log_volume = np.linalg.slogdet(self.factor)[1] + len(self.center) / 2 * np.log(2 * np.pi)
        return float(self.log_density + log_volume)


class Climber:
    """One ascent: Gauss-Newton steps while residuals help, then Newton steps."""

    def __init__(self, start: np.ndarray, noise_axes: Sequence[int]) -> None:
        self.point, self.value = start, -np.inf
        self.residuals: np.ndarray | None = None
        dim = len(start)
        self.shape = Quadratic(np.eye(dim), np.full(dim, 1 / MOST_GROWTH), np.zeros(dim))
        self.is_noise = np.isin(np.arange(dim), noise_axes)
        self.radius = 1.0
        self.rises: list[float] = []
        self.arrivals = 1  # itself, and the climbers that have merged with it

    @property
    def mode(self) -> Mode:
        return Mode(self.point, self.shape.axes * self.shape.widths, self.value)

    def run(self, precise: bool) -> Asking:
        yield from self.try_points(self.point[None])
        if self.value == -np.inf:
            return
        if precise:
            yield from self.ascend(FINE_STEP, 0.0, 1000, self.residuals is not None)
        elif self.residuals is not None:
            yield from self.ascend(COARSE_STEP, SMALL_RISE, 30, True)
        yield from self.ascend(COARSE_STEP, SMALL_RISE, 60, False)
        if precise:
            yield from self.ascend(FINE_STEP, 0.0, 200, False)

    def ascend(self, step: float, tolerance: float, iterations: int, by_residuals: bool) -> Asking:
        """Alternate differences and moves, until neither promises nor gives more than tolerance."""
        period = -(-len(self.point) // CROSSED_DIMENSIONS)
        rise, stalls = 0.0, 0
        self.radius = max(self.radius, 0.1)
        for iteration in range(iterations):
            before, widths = self.value, np.sort(self.shape.widths)
            crossed = not by_residuals and (iteration % period == 0 or stalls > 0)
            # Far from the top, noise and rounding are large too: keep up with the last move.
            yield from self.survey(step * max(1, np.sqrt(rise) / 30), by_residuals, crossed)
            settled = np.all(np.sort(self.shape.widths) < 3 * widths)
            if settled and self.shape.promise <= tolerance and (crossed or by_residuals):
                return
            yield from self.advance()
            rise = self.value - before
            self.rises.append(rise)
            stalls = stalls + 1 if rise <= tolerance else 0
            if stalls >= (2 if settled else 4):
                return

    def survey(self, step: float, by_residuals: bool, crossed: bool) -> Asking:
        """Renew the local quadratic from differences of ``step`` widths."""
        resolution = 1e3 * np.spacing(np.abs(self.point).max())
        lengths = np.clip(step * np.minimum(self.shape.widths, 1), resolution, COARSE_STEP)
        steps = (self.shape.axes * lengths).T
        values, residuals = yield self.point + stencil(steps, crossed)
        changes = values - self.value
        blocks = [np.arange(len(steps))]
        if by_residuals:
            assert residuals is not None
            assert self.residuals is not None
            residuals = np.where(np.isfinite(values)[:, None], residuals, self.residuals)
            rise, curvature = gauss_newton(changes, self.residuals, residuals, self.is_noise)
            blocks = [np.flatnonzero(side) for side in (self.is_noise, ~self.is_noise) if any(side)]
        else:
            rise, curvature = differences(changes, len(steps))
        if np.isfinite(curvature).all() and np.isfinite(rise).all():
            widest = MOST_GROWTH * np.maximum(self.shape.widths / lengths, 1)
            self.shape = Quadratic.from_differences(steps, rise, curvature, widest, blocks)

    def advance(self) -> Asking:
        """Move to the best of a few trial points, shortening them until one is an improvement."""
        origin, distance = self.point, self.shape.distance
        if not 0 < distance < np.inf:
            return
        length = distance if distance < 3 * self.radius else self.radius
        for _ in range(3):
            yield from self.try_points(origin + self.shape.moves(length * TRIAL_LENGTHS))
            moved = float(np.linalg.norm(self.point - origin))
            if moved > 0:
                self.radius = max(self.radius, moved) if moved > 0.9 * distance else 1.5 * moved
                return
            length /= 20
        self.radius = length

    def try_points(self, points: np.ndarray) -> Asking:
        values, residuals = yield points
        best = np.argmax(values)
        if values[best] > self.value:
            self.point, self.value = points[best], float(values[best])
            self.residuals = None if residuals is None else residuals[best].copy()

    def lags(self, rivals: Sequence["Climber"]) -> bool:
        """Whether it is far below the best rival, and too slow to catch up in a hundred moves."""
        gap = max(rival.value for rival in rivals) - self.value
        return len(self.rises) >= 6 and gap > HOPELESS + 100 * np.mean(self.rises[-3:])

    def merges(self, rivals: Sequence["Climber"]) -> bool:
        """Join the first rival that is no lower and within a width, by the shapes of both."""
        others = [rival for rival in rivals if rival.value >= self.value and rival is not self]
        points = np.reshape([rival.point for rival in others], (-1, len(self.point)))
        for index in np.flatnonzero(self.is_near(points)):
            if others[index].is_near(self.point):
                others[index].arrivals += self.arrivals
                return True
        return False

    def is_near(self, points: np.ndarray) -> np.ndarray:
        scores = (points - self.point) @ self.shape.axes / np.minimum(self.shape.widths, 1)
        return np.sum(scores**2, axis=-1) < 1


def climb_together(
    objective: Objective,
    climbers: Sequence[Climber],
    finished: Sequence[Climber] = (),
    precise: bool = False,
) -> list[Climber]:
    """Run the climbers in step. Returns those left distinct, with the ``finished``, best first."""
    rivals = [*finished, *climbers]
    runs = {climber: climber.run(precise) for climber in climbers}
    asked = {climber: next(run) for climber, run in runs.items()}
    while asked:
        values, residuals = objective(np.concatenate(list(asked.values())))
        values = np.where(np.isfinite(values), values, -np.inf)
        end = 0
        with np.errstate(all="ignore"):
            for climber, points in list(asked.items()):
                part = slice(end, end := end + len(points))
                before = climber.value
                fit = values[part], None if residuals is None else np.nan_to_num(residuals[part])
                try:
                    asked[climber] = runs[climber].send(fit)
                except StopIteration:
                    del asked[climber]
                moved = not precise and -np.inf < before < climber.value
                if moved and (climber.merges(rivals) or climber.lags(rivals)):
                    rivals.remove(climber)
                    asked.pop(climber, None)
    distinct: list[Climber] = []
    for climber in sorted(rivals, key=lambda climber: -climber.value):
        if climber.value > -np.inf and not climber.merges(distinct):
            distinct.append(climber)
    return distinct


def climb(
    objective: Objective,
    starts: np.ndarray,
    noise_axes: Sequence[int] = (),
    precise: bool = False,
) -> list[Mode]:
    """The distinct local maxima of ``objective`` above ``starts`` (n, dim), highest first.

    Scale the coordinates so that 1 is a long step. A start of zero density is dropped, so the list
    may be empty. A maximum is found to about a fifth of its width or, if ``precise``, as closely as
    rounding allows. ``noise_axes`` are coordinates that only change the scale of the residuals.
    """
    climbers = [Climber(start, noise_axes) for start in np.asarray(starts, dtype=float)]
    return [climber.mode for climber in climb_together(objective, climbers, precise=precise)]

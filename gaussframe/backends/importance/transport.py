"""Invertible maps that straighten a posterior, so that a few Gaussians can cover it.

A triangular map (Parno and Marzouk 2018) takes the coordinates in order. From each it removes a
mean and a log scale that are polynomials in the earlier ones, which undoes bananas and funnels, and
then matches the quantiles of what is left to a normal's, which undoes skew.
"""

import attrs
import numpy as np
from scipy.special import ndtri

from gaussframe.backends.importance.frames import frames, log_size
from gaussframe.backends.importance.regression import Polynomial, evaluate, monomials, select
from gaussframe.backends.importance.weights import PARAMETER_COST, effective_size

# The polynomials are trusted this far past the points that they were fitted to, as a multiple.
REACH = 1.5
LOG_SCALE_LIMIT = 12.0
KNOTS = 7
# The least width of each piece between knots, relative to a normal's.
NARROWEST = np.array([0.9, 0.7, 0.05, 0.05, 0.7, 0.9])
# A log scale is refitted until it changes by less than this, which costs 1% of efficiency.
SETTLED, MOST_ALTERNATIONS = 0.1, 5


@attrs.frozen(eq=False)
class Stretch:
    """A rising, piecewise linear map of the line, from ``knots`` to ``scores``."""

    knots: np.ndarray
    scores: np.ndarray

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The images of ``x``, and the logarithm of the slope at each."""
        piece = np.searchsorted(self.knots[1:-1], x)
        slopes = np.diff(self.scores) / np.diff(self.knots)
        return self.scores[piece] + slopes[piece] * (x - self.knots[piece]), np.log(slopes)[piece]

    def invert(self, y: np.ndarray) -> np.ndarray:
        return Stretch(self.scores, self.knots)(y)[0]


UNSTRETCHED = Stretch(np.array([0.0, 1.0]), np.array([0.0, 1.0]))


@attrs.frozen(eq=False)
class Conditional:
    """The distribution of one coordinate, given the earlier ones."""

    mean: Polynomial
    log_scale: Polynomial
    stretch: Stretch

    def place(self, earlier: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_scale = np.clip(self.log_scale(earlier), -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT)
        return self.mean(earlier), log_scale

    @property
    def parameters(self) -> int:
        """How many numbers it has beyond a linear Gaussian's."""
        curved = np.count_nonzero(self.mean.terms[:, 1])
        return int(curved) + len(self.log_scale.terms) - 1 + len(self.stretch.knots) - 2


@attrs.frozen(eq=False)
class Transport:
    """A triangular map of the coordinates ``x``, where ``z = center + frame @ x``."""

    center: np.ndarray
    frame: np.ndarray
    bounds: np.ndarray
    conditionals: tuple[Conditional, ...]

    def forward(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The straightened points, and the log determinant of the Jacobian at each."""
        x = (z - self.center) @ np.linalg.inv(self.frame).T
        trusted = np.clip(x, *self.bounds)
        log_jacobian = np.full(len(z), -np.linalg.slogdet(self.frame)[1])
        for i, conditional in enumerate(self.conditionals):
            mean, log_scale = conditional.place(trusted[:, :i])
            x[:, i], log_slope = conditional.stretch((x[:, i] - mean) * np.exp(-log_scale))
            log_jacobian += log_slope - log_scale
        return x, log_jacobian

    def inverse(self, y: np.ndarray) -> np.ndarray:
        x, trusted = np.empty_like(y), np.empty_like(y)
        for i, conditional in enumerate(self.conditionals):
            mean, log_scale = conditional.place(trusted[:, :i])
            x[:, i] = mean + np.exp(log_scale) * conditional.stretch.invert(y[:, i])
            trusted[:, i] = np.clip(x[:, i], *self.bounds[:, i])
        return self.center + x @ self.frame.T


def fit_transport(z: np.ndarray, weights: np.ndarray) -> tuple[Transport, float, float]:
    """The best of the maps along each of the ``frames``.

    The weights sum to one. Also returns the mean log density that the map gives the points, less
    the cost of its parameters, and how much of that it gains over a plain Gaussian.
    """
    center, size = weights @ z, effective_size(weights)
    choices = frames(z - center, weights, np.spacing(np.abs(center)))

    def scored(frame: np.ndarray) -> tuple[Transport, float]:
        transport = _fit_triangular(z, weights, center, frame)
        y, log_jacobian = transport.forward(z)
        fit = weights @ (log_jacobian - np.sum(y**2 - 1, axis=1) / 2)
        parameters = sum(conditional.parameters for conditional in transport.conditionals)
        return transport, fit - 2 * PARAMETER_COST * parameters / size

    transport, fit = max(map(scored, choices), key=lambda pair: pair[1])
    return transport, fit, fit + np.linalg.slogdet(choices[0])[1]


def _fit_triangular(
    z: np.ndarray, weights: np.ndarray, center: np.ndarray, frame: np.ndarray
) -> Transport:
    x = (z - center) @ np.linalg.inv(frame).T
    features = evaluate(monomials(x.shape[1] - 1), x)
    conditionals = tuple(
        _fit_conditional(monomials(i), features[: len(monomials(i))], x[:, i], weights)
        for i in range(x.shape[1])
    )
    return Transport(center, frame, REACH * np.array([x.min(axis=0), x.max(axis=0)]), conditionals)


def _fit_conditional(
    terms: np.ndarray, features: np.ndarray, x: np.ndarray, weights: np.ndarray
) -> Conditional:
    """Alternate between the mean, weighted by precision, and the log scale of its residuals.

    The scale always follows the first coordinate. In a funnel or under unknown noise, that one
    widens all the others, though too faintly in any one of them for a test to show.
    """
    size, linear = effective_size(weights), np.flatnonzero(terms[:, 1] == 0)
    simple = np.flatnonzero(
        (terms[:, 2] == 0) & ((terms[:, 1] == 0) | (terms[:, 1] == terms[:, 0]))
    )
    log_scale = np.zeros(len(x))
    for _ in range(MOST_ALTERNATIONS):
        precisions = weights * np.exp(-2 * log_scale)
        mean_rows, mean = select(features, x, precisions, linear, size)
        residuals = x - mean @ features[mean_rows]
        scaled = residuals * np.exp(-log_scale)
        working = log_scale + log_size(scaled / np.sqrt(weights @ scaled**2 + 1e-300))
        scale_rows, scale = select(features[simple], working, weights, linear[:2], size)
        last = log_scale
        log_scale = np.clip(scale @ features[simple[scale_rows]], -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT)
        if np.cov(log_scale - last, aweights=weights, ddof=0) < SETTLED**2:
            break
    residuals *= np.exp(-log_scale)
    spread = np.sqrt(weights @ residuals**2) + 1e-300
    scale[0] += np.log(spread)
    return Conditional(
        Polynomial(terms[mean_rows], mean),
        Polynomial(terms[simple[scale_rows]], scale),
        fit_stretch(residuals / spread, weights),
    )


def fit_stretch(x: np.ndarray, weights: np.ndarray) -> Stretch:
    """The map from the quantiles of standardised ``x`` to a normal's, if that beats no map."""
    size, order = effective_size(weights), np.argsort(x)
    if size < 10 * KNOTS:
        return UNSTRETCHED
    scores = np.linspace(-1, 1, KNOTS) * -ndtri(max(4 / size, 0.002))
    levels = np.cumsum(weights[order]) - weights[order] / 2
    knots = np.interp(scores, ndtri(np.clip(levels, 1e-9, 1 - 1e-9)), x[order])
    # A sample that stops short looks like a light tail, so tails are widened but never narrowed.
    gaps = np.maximum(np.diff(knots), np.diff(scores) * NARROWEST)
    ladder = np.append(0, np.cumsum(gaps))
    stretch = Stretch(knots[KNOTS // 2] + ladder - ladder[KNOTS // 2], scores)
    y, log_slopes = stretch(x)
    gain = weights @ (log_slopes - (y**2 - x**2) / 2)
    return stretch if gain > PARAMETER_COST * (KNOTS - 2) / size else UNSTRETCHED

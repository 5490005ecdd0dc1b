"""The user's own variables, or their logarithms, as coordinates for a chart.

Where the data fix only a sum or a product, the posterior is flat in these, though the map to
standard normals bends it.
"""

import attrs
import numpy as np

import gaussframe as gf


def log_prior(z: np.ndarray) -> np.ndarray:
    return -np.sum(z**2 + np.log(2 * np.pi), axis=1) / 2


@attrs.frozen(eq=False)
class Natural:
    """Maps ``z`` to the ``free`` columns of the user's variables, ``logged`` where so marked."""

    problem: gf.Problem
    free: np.ndarray
    logged: np.ndarray
    example: np.ndarray

    def forward(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The coordinates, and the log determinant of the Jacobian at each point."""
        points = self.problem.from_normal(z)
        x = points[:, self.free]
        x[:, self.logged] = np.log(x[:, self.logged])
        return x, log_prior(z) - self.problem.log_prior(points) - x[:, self.logged].sum(axis=1)

    def inverse(self, x: np.ndarray) -> np.ndarray:
        """Not finite for a point outside the prior's support."""
        points = np.tile(self.example, (len(x), 1))
        points[:, self.free] = np.where(self.logged, np.exp(x), x)
        return self.problem.to_normal(points)


def natural_coordinates(problem: gf.Problem, z: np.ndarray) -> list[Natural]:
    """The maps that suit these points: none if the prior ties variables together exactly."""
    points = problem.from_normal(z)
    free = np.ptp(points, axis=0) > 0
    if free.sum() != problem.dim:
        return []
    positive = points[:, free].min(axis=0) > 0
    choices = [np.zeros_like(positive), positive] if positive.any() else [positive]
    return [Natural(problem, free, logged, points[0]) for logged in choices]

"""The nearest correlation matrix, by alternating projections with Dykstra's correction."""

import numpy as np

from gaussframe.variables import Array

LEAST_EIGENVALUE = 1e-6

# Far finer than any correlation is known. An early stop still gives a valid matrix.
SETTLED, MOST_STEPS = 1e-10, 1000


def nearest_correlation(matrix: Array) -> Array:
    """The positive definite matrix with unit diagonal that is nearest in the Frobenius norm."""
    unit, correction = matrix, np.zeros_like(matrix)
    for _ in range(MOST_STEPS):
        eigenvalues, vectors = np.linalg.eigh(unit - correction)
        factor = vectors * np.sqrt(np.maximum(eigenvalues, LEAST_EIGENVALUE))
        definite = factor @ factor.T
        correction = definite - (unit - correction)
        unit = definite - np.diag(definite.diagonal() - 1)
        if abs(definite.diagonal() - 1).max() < SETTLED:
            break
    return definite / np.sqrt(np.outer(definite.diagonal(), definite.diagonal()))

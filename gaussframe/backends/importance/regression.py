"""Sparse polynomial regression on weighted points."""

from functools import cache

import attrs
import numpy as np

MOST_TERMS = 8
# A term that is this close to the span of those already chosen adds only rounding error.
COLLINEAR = 1e-9
# Keeps the normal equations solvable when the linear terms themselves are collinear.
RIDGE = 1e-13


@cache
def monomials(dim: int) -> np.ndarray:
    """Terms as triples of columns of ``[1, x]``: the constant, then for each variable in turn its
    first three powers and its products with earlier ones. Fewer variables give a prefix."""
    terms = [(0, 0, 0)]
    for i in range(1, dim + 1):
        terms += [(i, 0, 0), (i, i, 0), (i, i, i), *((i, j, 0) for j in range(1, i))]
    return np.array(terms)


def evaluate(terms: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The value of each term (rows) at each point (columns)."""
    rows = np.vstack([np.ones(len(x)), x.T])
    return rows[terms[:, 0]] * rows[terms[:, 1]] * rows[terms[:, 2]]


@attrs.frozen(eq=False)
class Polynomial:
    terms: np.ndarray
    coefficients: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.coefficients @ evaluate(self.terms, x)

    def gradient(self, x: np.ndarray) -> np.ndarray:
        """The derivative by each variable (rows) at each point (columns)."""
        # Each factor of each term leaves the product of the other two.
        others = np.vstack([np.delete(self.terms, slot, axis=1) for slot in range(3)])
        pairs, kinds = np.unique(others, axis=0, return_inverse=True)
        table = np.zeros((x.shape[1] + 1, len(pairs)))
        np.add.at(table, (self.terms.T.ravel(), kinds.ravel()), np.tile(self.coefficients, 3))
        return table[1:] @ evaluate(np.pad(pairs, [(0, 0), (0, 1)]), x)


def select(
    features: np.ndarray, y: np.ndarray, weights: np.ndarray, always: np.ndarray, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of ``features`` that explain ``y``, ``always`` first, and their coefficients.

    A row is kept if it would rarely do so well by chance in ``size`` independent draws, given how
    many rows there are to choose from (Foster and George 1994).
    """
    threshold = 2 * np.log(len(features)) + 4
    chosen = _forward(features, y, weights, list(always), threshold / size / 2)
    while True:
        rows = features[chosen]
        estimator = inverse_gram((rows * weights) @ rows.T) @ (rows * weights)
        coefficients = estimator @ y
        if len(chosen) == len(always):
            break
        # Jackknife errors (MacKinnon and White 1985) expose a term that rests on a few points.
        hat = np.minimum(np.einsum("fn,fn->n", rows, estimator), 0.999)
        variances = estimator**2 @ ((y - coefficients @ rows) / (1 - hat)) ** 2
        significance = (coefficients**2 / (variances + 1e-300))[len(always) :]
        if significance.min() > threshold:
            break
        del chosen[len(always) + significance.argmin()]
    return np.array(chosen), coefficients


def _forward(
    features: np.ndarray, y: np.ndarray, weights: np.ndarray, chosen: list[int], threshold: float
) -> list[int]:
    """Add the best row for as long as it removes more than ``threshold`` of what is unexplained."""
    weighted = features * weights
    norms, products = np.einsum("fn,fn->f", weighted, features), weighted @ features[chosen].T
    for _ in range(MOST_TERMS):
        inverse = inverse_gram(products[chosen])
        residuals = y - inverse @ (weighted[chosen] @ y) @ features[chosen]
        novelty = norms - np.sum(products @ inverse * products, axis=1)
        gains = (weighted @ residuals) ** 2 / np.where(novelty > COLLINEAR * norms, novelty, np.inf)
        gains[chosen] = 0
        best = int(np.argmax(gains))
        if not gains[best] > threshold * (weights @ residuals**2):
            break
        chosen = [*chosen, best]
        products = np.column_stack([products, weighted @ features[best]])
    return chosen


def inverse_gram(gram: np.ndarray) -> np.ndarray:
    return np.linalg.inv(gram + np.diag(RIDGE * np.diag(gram) + 1e-300))

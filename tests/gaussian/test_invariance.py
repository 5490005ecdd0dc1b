"""What must not matter: order, chaining and units."""

import functools
import operator

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gaussframe as gf


@given(st.integers(0, 2**32), st.integers(2, 9), st.integers(0, 4), st.booleans())
def test_order_chaining_and_units(seed, size, deficit, noisy):
    rng = np.random.default_rng(seed)
    factor = rng.standard_normal((size, max(1, size - deficit)))
    mean, units = rng.standard_normal(size), 10 ** rng.uniform(-9, 9, size)
    point = mean + factor @ rng.standard_normal(factor.shape[1])
    seen = rng.permutation(size)[: rng.integers(1, size)]
    errors = noisy * rng.choice([0, 0.5], len(seen))
    kept = np.setdiff1d(np.arange(size), seen[errors == 0])

    cov = factor @ factor.T
    innovation = cov[np.ix_(seen, seen)] + np.diag(errors**2)
    gain = cov[:, seen] @ np.linalg.pinv(innovation, rtol=1e-12, hermitian=True)
    true_mean, true_cov = mean + gain @ (point - mean)[seen], cov - gain @ cov[seen]

    g = gf.Gaussian({str(i): m for i, m in enumerate(mean * units)}, cov * np.outer(units, units))
    steps = [
        {
            str(i): gf.Measured(point[i] * units[i], error * units[i])
            if error
            else point[i] * units[i]
        }
        for i, error in zip(seen, errors, strict=True)
    ]
    batch = g | functools.reduce(operator.or_, steps)
    for h in (batch, *(functools.reduce(operator.or_, way, g) for way in (steps, steps[::-1]))):
        assert_allclose(np.asarray(h.mean) / units[kept], true_mean[kept], atol=1e-8)
        scale = np.outer(units[kept], units[kept])
        assert_allclose(h.cov / scale, true_cov[np.ix_(kept, kept)], atol=1e-8)

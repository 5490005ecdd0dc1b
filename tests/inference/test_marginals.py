import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gaussframe as gf
from tests.storage.specimens import SPECIMENS

KINDS = {name: make for name, make in SPECIMENS.items() if name not in ("linear-model", "subset")}
KINDS["prior"] = lambda: gf.Prior({"a": stats.expon([0, 1]), "b": stats.beta(2, 3), "c": 1.0})


@pytest.mark.parametrize("kind", KINDS)
def test_a_marginal_reads_as_those_elements_of_the_whole(kind):
    whole = KINDS[kind]()
    labels = whole.summary()["variable"].tolist()
    chosen = [labels[1], labels[0]]
    part = whole[chosen]
    assert list(part) == chosen
    assert whole.names[0] in whole
    assert_allclose(part.mean, np.asarray(whole.mean)[[1, 0]], rtol=1e-12, atol=1e-15)
    assert_allclose(part.quantile(0.9), np.asarray(whole.quantile(0.9))[[1, 0]], rtol=1e-12)
    assert_allclose(part.cov, whole.cov[np.ix_([1, 0], [1, 0])], rtol=1e-9, atol=1e-15)
    event = {chosen[0]: gf.Above(whole.quantile(0.7)[chosen[0]])}
    assert part.probability(event) == pytest.approx(whole.probability(event))
    assert np.shape(part.sample(3, rng=0)) == (3, 2)
    with pytest.raises(gf.UnknownNameError):
        whole["no such thing"]


def test_a_marginal_of_a_prior_is_a_prior():
    prior = gf.Gaussian({"x": 1, "y": 2}, [[1, 0.5], [0.5, 1]]) & gf.Prior({"p": stats.beta(2, 2)})
    likelihood = gf.Likelihood.from_log(lambda p: stats.binom.logpmf(7, 10, p))
    result = (prior["p", "y"] * likelihood).infer()
    assert_allclose(result.mean, [9 / 14, 2], atol=1e-3)
    assert result["p"].backend == result.backend

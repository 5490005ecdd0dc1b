from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

import gaussframe as gf

BOX = gf.Prior({"x": stats.uniform(-5, 10)})
QUICK = {"ess": 100, "live_points": 100, "evidence_error": 0.3}


def bell(x):
    return -(x**2) / 2


def test_it_passes_the_conformance_kit():
    gf.testing.check_backend("dynesty", ess=300, live_points=250)


def test_modes_of_unequal_width_keep_their_weights():
    def two(x):
        return np.log(0.3 * stats.norm.pdf(x, -3, 0.1) + 0.7 * stats.norm.pdf(x, 2, 0.5))

    result = (BOX * gf.Likelihood.from_log(two, vectorized=True)).infer("dynesty", ess=500)
    assert result.probability({"x": gf.Below(-1)}) == pytest.approx(0.3, abs=0.07)
    assert result.log_evidence == pytest.approx(np.log(0.1), abs=4 * result.log_evidence_error)
    assert result.log_evidence_error <= 0.1


def test_a_flat_likelihood_gives_the_prior():
    result = (BOX * gf.Likelihood.from_log(lambda x: 0.0)).infer("dynesty", ess=200)
    assert result.std["x"] == pytest.approx(10 / 12**0.5, rel=0.1)
    assert result.log_evidence == pytest.approx(0, abs=0.01)


def test_workers_and_a_checkpoint_change_nothing(tmp_path):
    calls = []
    posterior = BOX * gf.Likelihood.from_log(lambda x: calls.append(x) or bell(x))
    serial = posterior.infer("dynesty", **QUICK)
    with ThreadPoolExecutor(2) as pool:
        shared = posterior.infer("dynesty", executor=pool, checkpoint=tmp_path / "run", **QUICK)
    calls.clear()
    replayed = posterior.infer("dynesty", checkpoint=tmp_path / "run", **QUICK)
    assert serial.mean == shared.mean == replayed.mean
    assert len(calls) < 10


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_error_in_the_model_arrives_as_it_is(error, capfd):
    def fragile(x):
        if abs(x) < 0.005:
            raise error
        return bell(x)

    with pytest.raises(error):
        (BOX * gf.Likelihood.from_log(fragile)).infer("dynesty")
    assert capfd.readouterr() == ("", "")


def test_a_small_budget_is_refused():
    with pytest.raises(gf.ConvergenceError, match="budget"):
        (BOX * gf.Likelihood.from_log(bell)).infer("dynesty", max_evaluations=700)


@pytest.mark.parametrize("option", [{"live_points": 5}, {"sample": "x"}, {"evidence_error": 0}])
def test_a_bad_option_is_refused(option):
    with pytest.raises(gf.InvalidValueError, match=next(iter(option))):
        (BOX * gf.Likelihood.from_log(bell)).infer("dynesty", **option)

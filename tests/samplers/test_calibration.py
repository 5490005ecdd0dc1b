import pytest

from tests.samplers.calibration import p_values


@pytest.mark.parametrize(("backend", "experiments"), [("emcee", 30), ("smc", 15)])
def test_ranks_are_uniform(backend, experiments):
    assert min(p_values(backend, experiments, ess=100).values()) > 0.002

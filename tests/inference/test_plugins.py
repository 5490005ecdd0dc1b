import os
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

import gaussframe as gf
from tests.bayes.direct import PriorSampling

POSTERIOR = gf.Gaussian({"z": 0}, std={"z": 1}) * gf.Likelihood.from_log(
    lambda z: -((z - 1) ** 2) / 2, vectorized=True
)


class Plugin:
    def __init__(self, *backends):
        self.offered = list(backends)

    @gf.hookimpl
    def gaussframe_backends(self):
        return self.offered


@pytest.fixture
def register():
    plugins = []

    def add(*backends):
        plugin = Plugin(*backends)
        gf.plugins.register(plugin)
        plugins.append(plugin)

    yield add
    for plugin in plugins:
        gf.plugins.unregister(plugin)


def backend(run, name="test", **more):
    return SimpleNamespace(name=name, refuses=lambda problem: None, run=run, **more)


def test_a_registered_backend_answers_and_is_stopped_at_its_first_pass(register):
    register(PriorSampling())
    result = POSTERIOR.infer("prior-sampling")
    assert (result.backend, result.log_evidence) == ("prior-sampling", None)
    assert 10_000 <= result.evaluations < 10_010
    assert (result.mean["z"], result.std["z"]) == pytest.approx((0.5, 0.5**0.5), abs=0.03)


def test_a_name_is_taken_once(register):
    first = gf.plugins.backends()["exact"]
    with pytest.raises(gf.PluginError, match="two plugins offer a backend named 'exact'"):
        register(backend(print, "exact"))
    assert gf.plugins.backends()["exact"] is first


def test_a_misspelt_hook_is_an_error():
    class Misspelt:
        @gf.hookimpl
        def gaussframe_backend(self):
            return []

    with pytest.raises(gf.PluginError, match="did you mean 'gaussframe_backends'"):
        gf.plugins.register(Misspelt())


def test_a_class_is_not_a_backend(register):
    with pytest.raises(gf.PluginError, match="instance"):
        register(PriorSampling)


def test_an_unknown_backend_lists_those_present():
    with pytest.raises(gf.GaussframeError, match=r"unknown backend 'mcmc'.*'emcee'"):
        POSTERIOR.infer("mcmc")


@pytest.mark.parametrize("choice", ["auto", "emcee", PriorSampling()])
def test_an_unknown_option_is_an_error(choice):
    with pytest.raises(gf.GaussframeError, match="unknown option 'max_evaluation'; did you mean"):
        POSTERIOR.infer(choice, max_evaluation=5)


def test_a_backend_that_declares_no_options_takes_those_that_it_reads():
    def run(problem, settings):
        yield gf.Draws(settings.rng.normal(size=(settings.options.get("count"), 1)))

    assert POSTERIOR.infer(backend(run), count=1234).ess == 1234


def test_a_plugin_takes_part_in_auto_and_auto_falls_back(register):
    def run(problem, settings):
        yield gf.Draws(settings.rng.normal(size=(20, 1)))

    register(backend(run, "eager", bid=lambda problem: (99, "it is keen")))
    result = POSTERIOR.infer()
    assert result.backend != "eager"
    assert "eager was tried, and failed: its ESS was 20" in repr(result)
    assert result.mean["z"] == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda rng: gf.Draws(np.ones((5000, 1))), "ESS was 1 "),
        (lambda rng: gf.Draws(rng.normal(size=(5000, 1)), doubt="it felt wrong"), "felt wrong"),
        (lambda rng: gf.Particles(rng.normal(size=(5000, 1)), ess=40), "ESS was 40"),
        (
            lambda rng: gf.Draws(
                rng.normal(size=(200_000, 1)), np.log1p(0.01 * rng.pareto(1.05, 200_000))
            ),
            "Pareto k",
        ),
    ],
)
def test_an_answer_that_fails_is_carried_by_the_error(answer, message):
    def run(problem, settings):
        yield answer(settings.rng)

    with pytest.raises(gf.ConvergenceError, match=message) as caught:
        POSTERIOR.infer(backend(run))
    assert "NOT CONVERGED" in repr(caught.value.result)


@pytest.mark.parametrize(
    "answer",
    [np.zeros((9, 1)), gf.Draws(np.zeros((9, 2))), gf.Draws(np.zeros((9, 1)), [np.nan] * 9)],
)
def test_a_malformed_answer_is_the_plugins_error(answer):
    def run(problem, settings):
        yield answer

    with pytest.raises(gf.PluginError):
        POSTERIOR.infer(backend(run))


def test_the_budget_is_never_passed():
    with pytest.raises(gf.ConvergenceError, match=r"budget of 20,000.*ESS was") as caught:
        POSTERIOR.infer(PriorSampling(), ess=50_000, max_evaluations=20_000)
    assert caught.value.result.evaluations <= 20_000


def test_an_installed_plugin_that_is_broken_stops_no_other(tmp_path):
    (tmp_path / "faulty.py").write_text("import a_library_that_is_absent")
    info = tmp_path / "faulty-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: faulty\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[gaussframe]\nfaulty = faulty\n")
    script = """
        import gaussframe as gf
        line = gf.LinearModel({"y": {"z": 1}}, noise={"y": 1})
        posterior = gf.Gaussian({"z": 0}, std={"z": 1}) * (line | {"y": 1})
        print(posterior.infer().backend, *gf.plugins.broken())
        posterior.infer("faulty")
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["exact", "faulty"]
    assert "a_library_that_is_absent" in done.stderr.splitlines()[-1]

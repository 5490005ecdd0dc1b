"""The conformance kit passes backends that are right, and names the fault of those that are not."""

import random

import numpy as np
import pytest
from scipy import special, stats

import gaussframe as gf
from gaussframe.testing.posteriors import known_posteriors


class PriorSampling:
    name = "prior-sampling"

    def refuses(self, problem):
        return None

    def run(self, problem, settings):
        for n in (10_000, 100_000, 1_000_000):
            points = problem.from_unit_cube(self.rng(settings).random((n, problem.dim)))
            yield self.answer(points, problem.log_likelihood(points))

    def rng(self, settings):
        return settings.rng

    def answer(self, points, log_weights):
        return gf.Draws(points, log_weights=log_weights)


def variant(**methods):
    return type("Variant", (PriorSampling,), {k: staticmethod(f) for k, f in methods.items()})()


def with_evidence(shift=0.0, error=None):
    def answer(points, logs):
        evidence = special.logsumexp(logs) - np.log(len(logs)) + shift
        return gf.Draws(points, logs, log_evidence=evidence, log_evidence_error=error)

    return variant(answer=answer)


def moved(shift=0.0, stretch=1.0):
    def answer(points, logs):
        mean = np.average(points, weights=np.exp(logs), axis=0)
        std = np.sqrt(np.average((points - mean) ** 2, weights=np.exp(logs), axis=0))
        return gf.Draws(mean + stretch * (points - mean) + shift * std, logs)

    return variant(answer=answer)


def stuck(problem, settings):
    starts = problem.from_unit_cube(settings.rng.random((4, problem.dim)))
    yield gf.Chains(np.repeat(starts[:, None], 1000, axis=1))


def uncorrelated(points, logs):
    rng, weights = np.random.default_rng(int(1e6 * abs(logs[0]) % 1e6)), special.softmax(logs)
    columns = [rng.choice(column, 2500, p=weights) for column in points.T]
    return gf.Particles(np.column_stack(columns), ess=2000)


def overconfident(points, logs):
    """Fifty draws, jittered to pass for ten thousand."""
    jitter = 1 + 1e-13 * np.arange(len(points))[:, None]
    return gf.Draws(np.resize(points[:50], points.shape) * jitter, np.resize(logs[:50], len(logs)))


def after(action):
    return variant(rng=lambda settings: (action(), settings.rng)[1])


BROKEN = {
    "biased": (moved(shift=0.15), "the mean of"),
    "too narrow": (moved(stretch=0.9), "the sd of"),
    "too wide": (moved(stretch=1.1), "the sd of"),
    "unweighted": (variant(answer=lambda points, logs: gf.Draws(points)), "the mean of"),
    "uncorrelated": (variant(answer=uncorrelated), "the correlation of"),
    "overconfident": (variant(answer=overconfident), "the mean of"),
    "stuck": (variant(run=stuck), "stuck"),
    "wrong evidence": (with_evidence(0.25), "the log evidence is"),
    "wrong for its error": (with_evidence(0.1, error=0.01), "the log evidence is"),
    "NaN evidence": (with_evidence(np.nan), "evidence"),
    "hiding behind its error": (with_evidence(3.0, error=5.0), "error is 5"),
    "unseeded": (variant(rng=lambda settings: np.random.default_rng()), "the same seed"),
    "one seed": (variant(rng=lambda settings: np.random.default_rng(1)), "two seeds"),
    "NumPy's state": (after(np.random.random), "global random state"),
    "Python's state": (after(random.random), "global random state"),
    "refusing": (variant(refuses=lambda problem: "it is shy"), "took none.*it is shy"),
    "crashing": (variant(answer=lambda points, logs: 1 / 0), "ZeroDivisionError"),
    "bare arrays": (variant(answer=lambda points, logs: points), "gf.Draws"),
}


@pytest.mark.parametrize("flaw", BROKEN)
def test_a_broken_backend_fails_with_its_fault_named(flaw):
    backend, message = BROKEN[flaw]
    only_vectorized = variant(refuses=lambda problem: None if problem.vectorized else "slow")
    if flaw != "refusing":
        backend.refuses = only_vectorized.refuses
    with pytest.raises(AssertionError, match=message):
        gf.testing.check_backend(backend)


@pytest.mark.parametrize("backend", [PriorSampling(), with_evidence(error=0.02)])
def test_a_right_backend_passes(backend):
    gf.testing.check_backend(backend)


@pytest.mark.parametrize("name", ["exact", "quadrature", "importance", "smc", "emcee"])
def test_every_built_in_passes(name):
    gf.testing.check_backend(name)


def test_an_unknown_name_lists_the_backends():
    with pytest.raises(gf.UnknownNameError, match="'quadrature'"):
        gf.testing.check_backend("quadratur")


def test_the_known_answers_match_closed_forms_and_published_values():
    proportion, regression, scales, quartic, _, undefined = known_posteriors()
    assert proportion.below[0] == pytest.approx(stats.beta.cdf(proportion.edges[0], 3, 8))
    assert proportion.log_evidence == pytest.approx(special.betaln(3, 8) - special.betaln(1.5, 2))
    assert quartic.std == pytest.approx([0.950086878194592, 0.642988333145868])
    assert quartic.log_evidence == pytest.approx(-1.43021896587340)
    assert undefined.mean == pytest.approx(stats.truncnorm.mean(-0.75 * 2**0.5, 99, 0.75, 0.5**0.5))
    for known in (regression, scales):
        exact = known.posterior.infer("exact")
        assert known.log_evidence == pytest.approx(exact.log_evidence)
        assert known.std == pytest.approx(np.asarray(exact.std)[: len(known.std)], 1e-6, 0)

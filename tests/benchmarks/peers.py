"""Other samplers, each run on a case to an ESS of 1,000, with the benefit of every doubt.

They get gaussframe's own prior, so that neither side pays more for it, and are charged only for
calls of the likelihood.
"""

import time
import warnings
from typing import NamedTuple

import numpy as np

import gaussframe as gf
from gaussframe.distributions.empirical import Empirical

ESS = 1000
# The number in emcee's tutorials; it has no default.
WALKERS = 32
# dynesty's default, and a quarter of nautilus's, which is meant for an ESS of 10,000.
LIVE_POINTS = 500
# dynesty is stopped here, and charged no more, though it has no answer yet.
MOST_CALLS = 500_000


class Run(NamedTuple):
    evaluations: float
    seconds: float
    ess: float
    faults: list


class Target:
    """A case on flat points, which counts the calls of its likelihood."""

    def __init__(self, case):
        self.case, self.prior = case, gf.Prior(case.priors)
        self.evaluations, self.started = 0, time.process_time()
        self._places = [
            (name, at if block.layout.shapes[0] else at.start)
            for name, block, (_, at) in zip(
                case.priors, self.prior.blocks, self.prior.spans, strict=True
            )
        ]

    def log_likelihood(self, point):
        self.evaluations += 1
        value = float(self.case.log_likelihood(**{name: point[at] for name, at in self._places}))
        return value if value < np.inf else -np.inf

    def log_likelihoods(self, points):
        self.evaluations += len(points)
        values = {name: points[:, at].reshape(len(points), -1) for name, at in self._places}
        return np.fmax(self.case.log_likelihood(**values), -np.inf)

    def from_unit_cube(self, cube):
        from scipy.special import ndtri

        return self.prior.from_normal(ndtri(cube))

    def finish(self, points, weights, ess):
        seconds = time.process_time() - self.started
        draws = Empirical(self.prior.layout, points, weights / weights.sum())
        result = gf.Result(draws, backend="peer", ess=ess, evaluations=self.evaluations)
        return Run(self.evaluations, seconds, ess, self.case.faults(result))


@np.errstate(all="ignore")
def plain_emcee(case, seed, batches=True):
    """emcee's default move, from a small ball about the posterior mean, which it is given free.

    The first two autocorrelation times are dropped, as in its tutorial. It stops at the ESS,
    short of the 50 autocorrelation times that it asks for.
    """
    import emcee

    known = case.posterior(bare=True).infer(rng=seed, progress=False)
    rng, center = np.random.default_rng(seed), np.asarray(known.quantile(0.5))
    ball = center + 0.1 * (np.asarray(known.sample(WALKERS, rng=rng)) - center)
    target = Target(case)

    def log_posterior(points):
        values = target.prior.log_density(points)
        inside = values > -np.inf
        if batches and inside.any():
            values[inside] += target.log_likelihoods(points[inside])
        else:
            values[inside] += [target.log_likelihood(point) for point in points[inside]]
        return np.fmax(values, -np.inf)

    sampler = emcee.EnsembleSampler(*ball.shape, log_posterior, vectorize=True)
    state = emcee.State(ball, random_state=np.random.RandomState(seed).get_state())
    ess, steps = 0, 500
    while ess < ESS:
        state = sampler.run_mcmc(state, steps)
        tau = sampler.get_autocorr_time(tol=0).max()
        kept = sampler.get_chain(discard=int(2 * tau), flat=True)
        ess = len(kept) / tau
        steps = int(np.clip(ESS / ess - 1, 0.03, 0.5) * sampler.iteration)
    return target.finish(kept, np.ones(len(kept)), ess)


@np.errstate(all="ignore")
def dynesty(case, seed):
    """Static nested sampling at its defaults."""
    from dynesty import NestedSampler

    target = Target(case)
    sampler = NestedSampler(
        target.log_likelihood,
        target.from_unit_cube,
        target.prior.dim,
        nlive=LIVE_POINTS,
        rstate=np.random.default_rng(seed),
    )
    with warnings.catch_warnings(action="ignore"):
        sampler.run_nested(print_progress=False, maxcall=MOST_CALLS)
    weights = sampler.results.importance_weights()
    return target.finish(sampler.results.samples, weights, 1 / (weights @ weights))


@np.errstate(all="ignore")
def nautilus(case, seed):
    """With the draws of its exploration kept, which is its default and its cheapest."""
    from nautilus import Sampler

    target = Target(case)
    sampler = Sampler(
        target.from_unit_cube,
        target.log_likelihoods,
        n_dim=target.prior.dim,
        n_live=LIVE_POINTS,
        vectorized=True,
        pass_dict=False,
        seed=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        sampler.run(n_eff=ESS)
    points, log_weights, _ = sampler.posterior()
    return target.finish(points, np.exp(log_weights - log_weights.max()), sampler.n_eff)

"""From a fresh process to the posterior of a logistic growth curve with unknown noise.

Each program is what a user of that library would write for an ESS of about 1,000. It runs twice,
so that its caches of compiled code are full, and the lesser CPU time counts.
"""

import json
import os
import subprocess
import sys

import numpy as np

from tests.benchmarks import harness
from tests.problems import simple
from tests.problems.case import TOLERANCE

REPEATS = 2
PRELUDE = f"""
import json, time
import numpy as np
t, y = np.array({simple.DAYS.tolist()}), np.array({simple.COUNTS.tolist()})
names = "rate", "capacity", "start", "sigma"
def curve(rate, capacity, start, exp=np.exp):
    return capacity / (1 + (capacity / start - 1) * exp(-rate * t))
def log_likelihood(x):
    return -len(y) * np.log(x[3]) - np.sum((y - curve(*x[:3])) ** 2) / (2 * x[3] ** 2)
medians, widths = np.array([0.5, 15, 0.5]), np.array([0.5, 0.5, 1])
stages = {{}}
def reached(stage):
    stages[stage] = time.process_time()
reached("Python and NumPy")
"""
REPORT = "\nprint(json.dumps([[float(mean) for mean in means], stages]))"

OURS = """
from scipy import stats
reached("the user's import of scipy.stats")
import gaussframe as gf
prior = gf.Prior({
    "rate": stats.lognorm(0.5, scale=0.5),
    "capacity": stats.lognorm(0.5, scale=15),
    "start": stats.lognorm(1.0, scale=0.5),
    "sigma": stats.halfnorm(scale=2),
})
model = gf.Model(lambda rate, capacity, start: {"y": curve(rate, capacity, start)}, {"y": "sigma"})
posterior = prior * (model | {"y": y})
reached("importing gaussframe and building the model")
means = np.asarray(posterior.infer().mean)
reached("infer, with its imports")
"""

PEERS = {
    "plain emcee": """
import emcee
def log_posterior(x):
    if x.min() <= 0:
        return -np.inf
    log_prior = -np.sum((np.log(x[:3] / medians) / widths) ** 2 / 2 + np.log(x[:3])) - x[3] ** 2 / 8
    return log_prior + log_likelihood(x)
np.random.seed(0)
sampler = emcee.EnsembleSampler(32, 4, log_posterior)
sampler.run_mcmc([0.7, 20, 0.5, 0.6] * np.random.normal(1, 0.01, (32, 4)), 1600)
means = sampler.get_chain(discard=100, flat=True).mean(axis=0)
""",
    "dynesty": """
import dynesty
from scipy.special import ndtri
def from_unit_cube(u):
    return np.append(medians * np.exp(widths * ndtri(u[:3])), 2 * ndtri((1 + u[3]) / 2))
sampler = dynesty.NestedSampler(
    log_likelihood, from_unit_cube, 4, nlive=250, rstate=np.random.default_rng(0)
)
sampler.run_nested(print_progress=False)
means = sampler.results.importance_weights() @ sampler.results.samples
""",
    "NumPyro": """
import jax, numpyro
from numpyro import distributions as dist
def model():
    x = [numpyro.sample(n, dist.LogNormal(np.log(m), w)) for n, m, w in zip(names, medians, widths)]
    sigma = numpyro.sample("sigma", dist.HalfNormal(2))
    numpyro.sample("y", dist.Normal(curve(*x, jax.numpy.exp), sigma), obs=y)
kernel = numpyro.infer.NUTS(model)
mcmc = numpyro.infer.MCMC(kernel, num_warmup=500, num_samples=3000, progress_bar=False)
mcmc.run(jax.random.key(0))
means = [np.mean(np.asarray(mcmc.get_samples()[name])) for name in names]
""",
    "PyMC with nutpie": """
import nutpie, pymc as pm
with pm.Model() as model:
    x = [pm.LogNormal(n, np.log(m), w) for n, m, w in zip(names, medians, widths)]
    pm.Normal("y", curve(*x, pm.math.exp), pm.HalfNormal("sigma", 2), observed=y)
compiled = nutpie.compile_pymc_model(model)
trace = nutpie.sample(compiled, draws=750, chains=4, seed=0, progress_bar=False)
means = [trace.posterior[name].mean() for name in names]
""",
}


def children_time():
    times = os.times()
    return times.children_user + times.children_system


def measure(program, moments):
    """The CPU time of a program whose answer is right, and when it reached each stage."""
    command, reports = [sys.executable, "-c", PRELUDE + program + REPORT], []

    def run():
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
        reports.append(json.loads(done.stdout.splitlines()[-1]))

    seconds = harness.seconds(run, REPEATS, children_time)
    means, stages = reports[-1]
    truth, std = np.transpose(list(moments.values()))
    assert np.all(np.abs(means - truth) < TOLERANCE * std), (means, truth)
    return seconds, stages


def main():
    moments = simple.logistic().moments
    ours, stages = measure(OURS, moments)
    for stage, seconds in zip(stages, np.diff([0, *stages.values()]), strict=True):
        print(f"  {seconds:.2f} s: {stage}")
    for peer, program in PEERS.items():
        harness.report("fresh process to answer", ours, peer, measure(program, moments)[0], 2)

"""The ``emcee`` backend against plain emcee: evaluations and CPU time to an ESS of 1,000.

Both get the same bare log likelihood, called on one point at a time. Ours is charged for its search
for the modes and for the evidence; plain emcee is told where to start.
"""

import time

import numpy as np

import gaussframe as gf
from tests.benchmarks import harness, peers
from tests.problems import posteriordb, simple

POSTERIORDB = (
    "eight_schools-eight_schools_noncentered",
    "kidiq-kidscore_momiq",
    "sblrc-blr",
)
SEEDS = range(3)


def ours(case, seed):
    posterior = gf.Prior(case.priors) * gf.Likelihood.from_log(case.log_likelihood)
    start = time.process_time()
    result = posterior.infer("emcee", rng=seed, progress=False)
    seconds = time.process_time() - start
    assert not case.faults(result), case.faults(result)
    return peers.Run(result.evaluations, seconds, result.ess, [])


def main():
    cases = {"quartic": simple.quartic(), "logistic": simple.logistic()}
    if harness.cases():
        cases |= {name: posteriordb.load(harness.cases(), name) for name in POSTERIORDB}
    ours(cases["quartic"], 0)  # both sides' imports
    for name, case in cases.items():
        runs = [(ours(case, s), peers.plain_emcee(case, s, batches=False)) for s in SEEDS]
        if faults := [fault for _, theirs in runs for fault in theirs.faults]:
            print(f"{name}: plain emcee had its {', '.join(faults)}")
        mine, theirs = np.mean([[run[:2] for run in pair] for pair in runs], axis=0)
        harness.report(name, mine[0], "plain emcee", theirs[0], 5, "evaluations")
        harness.report(name, mine[1], "plain emcee", theirs[1], 2)

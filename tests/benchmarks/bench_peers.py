"""The default ``infer()`` against emcee, dynesty and nautilus: evaluations to an ESS of 1,000.

All get bare posteriordb densities. The peers are slow, so ``main()`` takes three. For ten:

    python -m tests.benchmarks.bench_peers

Nested samplers cannot stop before they have crossed the prior, and so pass the ESS. Their counts
are also shown cut pro rata, as if fewer live points would have served as well.
"""

from statistics import geometric_mean

from tests.benchmarks import harness, peers
from tests.problems import posteriordb

SUBSET = (
    "eight_schools-eight_schools_noncentered",
    "kidiq-kidscore_momiq",
    "one_comp_mm_elim_abs-one_comp_mm_elim_abs",
)
TARGETS = {peers.plain_emcee: 15, peers.dynesty: 4, peers.nautilus: 2}


def ours(case, seed):
    result = case.posterior(bare=True).infer(rng=seed, progress=False)
    assert not case.faults(result), case.faults(result)
    return result.evaluations


def main(names=SUBSET):
    if not harness.cases():
        print("skipped: GAUSSFRAME_CASES does not name the folder of outside cases")
        return
    cases = {name: posteriordb.load(harness.cases(), name) for name in names}
    mine = {name: geometric_mean(ours(case, s) for s in range(3)) for name, case in cases.items()}
    typical = geometric_mean(mine.values())
    for peer, target in TARGETS.items():
        label, runs = peer.__name__.replace("_", " "), []
        for name, case in cases.items():
            runs.append(run := peer(case, seed=0))
            wrong = f", WRONG: {', '.join(run.faults)}" if run.faults else ""
            job = f"{label} (ESS {run.ess:,.0f}{wrong})"
            harness.report(name, mine[name], job, run.evaluations, unit="evaluations")
        spent = geometric_mean(run.evaluations for run in runs)
        cut = geometric_mean(run.evaluations * min(peers.ESS / run.ess, 1) for run in runs)
        harness.report("geometric mean", typical, label, spent, target, "evaluations")
        harness.report("geometric mean", typical, f"{label}, pro rata", cut, unit="evaluations")


if __name__ == "__main__":
    # dynesty asks for one point at a time, and Lotka-Volterra's solver is too slow for that.
    main([name for name in posteriordb.MODELS if "lotka" not in name])

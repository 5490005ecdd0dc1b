"""How often the default ``infer()`` is right, wrong or refuses, and how many evaluations it takes.

The whole sweep is long, so ``main()`` runs one seed. For ten, or for some of the problems:

    python -m tests.benchmarks.bench_default --seeds 10
    python -m tests.benchmarks.bench_default --groups tuned --only banana --backend importance
"""

import argparse
import time
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np

import gaussframe as gf
from gaussframe.inference.execution.evaluator import Evaluator
from tests.benchmarks import harness
from tests.problems import calibrations, hard, held_out, posteriordb

GROUPS = ("posteriordb", "tuned", "calibrations", "held-out")
WORKERS = 16


class Run(NamedTuple):
    verdict: str
    reason: str
    backend: str
    evaluations: int
    speedup: float
    seconds: float


def problems(group):
    """Each problem's name, and a function that makes its case."""
    if group == "calibrations":
        return {name: partial(calibrations.load, name) for name in calibrations.SETTINGS}
    if group != "posteriordb":
        return hard.TUNED if group == "tuned" else held_out.HELD_OUT
    names = posteriordb.MODELS if harness.cases() else ()
    return {name: partial(posteriordb.load, harness.cases(), name) for name in names}


def run(case, bare, seed, backend):
    """One call of ``infer``. The speed-up is what its batches would allow a pool of workers."""
    posterior, start = case.posterior(bare), time.process_time()
    spy = mock.patch.object(Evaluator, "spend", autospec=True, side_effect=Evaluator.spend)
    with spy as spend, np.errstate(all="ignore"):
        try:
            result, refusal = posterior.infer(backend, rng=seed, progress=False), None
        except gf.ConvergenceError as error:
            result, refusal = None, str(error)
    seconds = time.process_time() - start
    batches = np.array([call.args[1] for call in spend.call_args_list], dtype=int)
    cost = batches.sum(), batches.sum() / max(np.ceil(batches / WORKERS).sum(), 1), seconds
    if refusal:
        return Run("raised", refusal, "none", *cost)
    faults = case.faults(result)
    return Run("wrong" if faults else "right", "; ".join(faults), result.backend, *cost)


def tally(label, runs):
    verdicts = [run.verdict for run in runs]
    # A run that never calls the model has no place in a geometric mean.
    paid = [run for run in runs if run.evaluations] or runs
    evaluations = [run.evaluations for run in paid]
    with np.errstate(divide="ignore"):
        typical = np.exp(np.mean(np.log(evaluations)))
    print(
        f"{label[:42]:42}",
        *(f"{verdicts.count(verdict):6}" for verdict in ("right", "wrong", "raised")),
        f"{typical:9,.0f} {max(evaluations):9,} {min(run.speedup for run in paid):8.1f}",
        f"{np.mean([run.seconds for run in runs]):6.2f} ",
        " ".join(sorted({run.backend for run in runs})),
        flush=True,
    )


def sweep(group, seeds, only, backend):
    print(
        f"\n{group:42}  right  wrong raised  geo mean      most  {WORKERS} procs  CPU s  backends"
    )
    written, densities = [], []
    for name, make in problems(group).items():
        if only and not any(word in name for word in only):
            continue
        case = make()
        for bare in (False, True) if case.named else (False,):
            runs = [run(case, bare, seed, backend) for seed in seeds]
            tally(f"{name[:36]}, bare" if bare else name, runs)
            for seed, outcome in zip(seeds, runs, strict=True):
                if outcome.reason:
                    print(f"    seed {seed}, {outcome.verdict}: {outcome.reason}")
            written += runs * (not bare)
            densities += runs * (bare or not case.named)
    if written:
        tally("ALL, as a user would write them", written)
        tally("ALL, as bare densities", densities)


def main(groups=GROUPS, seeds=1, first=0, only=(), backend="auto"):
    for group in groups:
        sweep(group, range(first, first + seeds), only, backend)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--seeds", type=int, default=1, help="how many runs of each problem")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", nargs="+", default=(), help="parts of the problems' names")
    parser.add_argument("--backend", default="auto")
    main(**vars(parser.parse_args()))

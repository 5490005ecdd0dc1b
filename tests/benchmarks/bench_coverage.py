"""Whether a default fit's intervals hold on new runs, and how sharp it is beside scikit-learn."""

import pandas as pd

from tests.benchmarks.harness import cases
from tests.tables import scoring
from tests.tables.simulated import STRUCTURES

SHAPES = [(25, 10, 0.1), (12, 20, 0.0)]
SEEDS = 60


def report(job, ours, peers):
    """Targets: 92 to 98% held, and an RMSE within 5% of the best peer's."""
    ours, peers = pd.concat(ours), scoring.rmse(pd.concat(peers))
    held, rmse = ours["held"].mean(), scoring.rmse(ours["error"])
    verdict = "met" if 0.92 <= held <= 0.98 and rmse <= 1.05 * peers.min() else "MISSED"
    print(
        f"{job:45} held {held:.1%}; flagged at 1%: {(ours['p'] < 0.01).mean():.1%}; RMSE "
        f"{rmse:.3g}, {rmse / peers.min():.2f} of {peers.idxmin()}'s ({verdict})",
        flush=True,
    )


def process_table(job, table, target, groups=None):
    """Three rounds of ten-fold cross-validation."""
    folds = [fold for seed in range(3) for fold in scoring.splits(table, groups, seed)]
    ours = [scoring.ours(past, new, target, groups=groups) for past, new in folds]
    peers = [scoring.peers(past.drop(columns=groups or []), new, target) for past, new in folds]
    report(job, ours, peers)
    p_values = pd.concat(ours)["p"][scoring.ordinary(table)]
    print(f"    of the rows with no cell beyond 5 sd, flagged: {(p_values < 0.01).mean():.1%}")


def simulated_tables(structure, rows, size, empty):
    scores = [scoring.simulated(structure, rows, size, empty, seed) for seed in range(SEEDS)]
    report(f"{rows} x {size}, {empty:.0%} empty, {structure}", *zip(*scores, strict=True))


def main():
    if folder := cases():
        process_table("pharmaceutical, raw", scoring.pharmaceutical(folder), "Yield")
        emptied = scoring.pharmaceutical(folder, raw=False)
        process_table("pharmaceutical, false zeros emptied", emptied, "Yield")
        process_table("flaviolin", scoring.flaviolin(folder), "OD340", "medium")
    for shape in SHAPES:
        for structure in STRUCTURES:
            simulated_tables(structure, *shape)

"""Timing and reporting shared by the benchmarks.

Each benchmark is a module ``bench_<topic>.py`` with a ``main()``. It first checks that gaussframe
and the peer agree, then reports their ratio from the same run.
"""

import os
import time
import tracemalloc
from pathlib import Path


def seconds(job, repeats=5, clock=time.process_time):
    """The least time of several runs of ``job()``: CPU time, unless another clock is given."""
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def peak_bytes(job):
    """The most memory that ``job()`` holds at once, beyond what was there before."""
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def report(job, ours, peer, theirs, target=None, unit="s"):
    """Print one comparison, in which less is better, and whether it meets its target ratio."""
    ratio = theirs / ours
    verdict = (
        "" if target is None else f" (target {target:g}x: {'met' if ratio >= target else 'MISSED'})"
    )
    print(
        f"{job}: {ours:.3g} {unit}; {peer} {theirs:.3g} {unit}; {ratio:.3g}x{verdict}", flush=True
    )


def cases():
    """The folder of outside cases, or None."""
    folder = os.environ.get("GAUSSFRAME_CASES")
    return Path(folder) if folder and Path(folder).is_dir() else None

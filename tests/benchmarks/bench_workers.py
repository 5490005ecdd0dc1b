"""Default ``infer()`` on a model that sleeps 20 ms: 16 workers beside one, in wall time."""

import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from scipy import stats

import gaussframe as gf
from tests.benchmarks.harness import report
from tests.problems.simple import COUNTS, DAYS, growth

WORKERS, SLEEP = 16, 0.02
PRIOR = gf.Prior(
    {
        "rate": stats.lognorm(0.5, scale=0.5),
        "capacity": stats.lognorm(0.5, scale=15),
        "start": stats.lognorm(1.0, scale=0.5),
        "sigma": stats.halfnorm(scale=2),
    }
)


def timed(executor, sleep=SLEEP):
    def slow(rate, capacity, start):
        time.sleep(sleep)
        return growth(rate, capacity, start, DAYS)

    posterior = PRIOR * (gf.Model(slow, noise={"VCD": "sigma"}) | {"VCD": COUNTS})
    started = time.perf_counter()
    result = posterior.infer(executor=executor, progress=False)
    return time.perf_counter() - started, result


def dask():
    from distributed import Client

    return Client(n_workers=2, threads_per_worker=8, host="127.0.0.1", dashboard_address=None)


def main():
    timed(None, sleep=0)  # So that no timed run pays for the imports.
    alone, serial = timed(None)
    print(f"{serial.backend}, {serial.evaluations:,} evaluations")
    pools = {
        "threads": lambda: ThreadPoolExecutor(WORKERS),
        "processes": lambda: ProcessPoolExecutor(WORKERS),
        "Dask workers' threads": dask,
    }
    for kind, pool in pools.items():
        with pool() as executor:
            together, result = timed(executor)
        assert result.mean == serial.mean
        report(f"{WORKERS} {kind}", together, "one worker", alone, None if pool is dask else 10)

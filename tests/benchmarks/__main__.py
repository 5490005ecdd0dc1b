"""Run the benchmarks named on the command line, or all of them, on one BLAS thread."""

import importlib
import os
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

ALL = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))

if __name__ == "__main__":
    for topic in sys.argv[1:] or ALL:
        print(f"\n== {topic}", flush=True)
        importlib.import_module(f"tests.benchmarks.bench_{topic}").main()

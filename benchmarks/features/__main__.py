"""Each feature, in Python and through the command, on a small and a large input.

    python -m benchmarks.features

The peer is what a user of Bambi and ArviZ would write. Each input has a process of its
own. There both sides work on the same draws, a time is that of a first call, and
imports are off the clock. A command's time is that of a whole process, on a CSV file.
The compile cache is empty at the start.
"""

import argparse
import compileall
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import foliax
from benchmarks.features.inputs import INPUTS
from benchmarks.features.timing import measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=45, help="of a command, in s")
    limit = parser.parse_args().limit
    compileall.compile_dir(Path(foliax.__file__).parent, quiet=1)
    os.environ.pop("JAX_COMPILATION_CACHE_DIR", None)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        small, large = pool.map(measure, INPUTS, [limit] * 2)
    for feature in large:  # The identity link, of the small model, makes no ratios.
        row = feature, *small.get(feature, [""] * 3), *large[feature]
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()

"""How time and memory grow with the rows, when a fifth of a predictor is missing.

    python -m benchmarks.regression.missing_growth

Each size is a default fit in a process of its own. Memory is the process's peak, and in
brackets what the fit added to it.
"""

import json
import resource
import subprocess
import sys
import time

import numpy as np

import foliax

SIZES = 3_000, 30_000


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def measure(rows):
    random = np.random.default_rng(0)
    z = random.normal(size=rows)
    x = random.normal(1 + 0.6 * z)
    y = random.normal(1 + x - 0.5 * z, 0.7)
    x[np.argsort(y + random.logistic(size=rows))[-rows // 5 :]] = np.nan
    data, fit = {"y": y, "x": x, "z": z}, foliax.fit
    before, start, used = peak(), time.perf_counter(), time.process_time()
    found = fit(["y ~ mi(x) + z", "mi(x) ~ z"], data, seed=0, progress=False)
    seconds = time.perf_counter() - start if found.converged else np.inf
    return seconds, time.process_time() - used, peak(), peak() - before


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(measure(int(sys.argv[1]))))
    else:
        command, every = [sys.executable, "-m", __spec__.name], []
        for rows in SIZES:
            every.append(json.loads(subprocess.check_output([*command, str(rows)])))
            row = "| {:,} | {:,} | {:.3g} s | {:.3g} s | {:.2f} GB ({:.2f}) |"
            print(row.format(rows, rows // 5, *every[-1]), flush=True)
        row = "| Ratio | | {:.1f}× | {:.1f}× | {:.1f}× ({:.1f}×) |"
        print(row.format(*np.divide(*every[::-1])))

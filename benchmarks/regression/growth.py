"""How time per effective draw and memory grow with rows and levels together.

    python -m benchmarks.regression.growth

A logistic model with five predictors and two crossed factors, with default settings.
Each size runs in a process of its own.
"""

import resource
import subprocess
import sys
import time

import numpy as np

import foliax


def measure(rows):
    random = np.random.default_rng(0)
    data = {f"x{i}": random.normal(size=rows) for i in range(5)}
    eta = 0.3 * sum(data.values()) - 0.5
    for name, levels, sd in (("a", rows // 40, 0.8), ("b", rows // 200, 0.5)):
        data[name] = random.integers(levels, size=rows)
        eta += random.normal(0, sd, levels)[data[name]]
    data["y"] = random.logistic(size=rows) < eta
    start = time.perf_counter()
    formula = "y ~ . + (1 | a) + (1 | b)"
    fit = foliax.fit(formula, data, family="bernoulli", seed=0, progress=False)
    whole = time.perf_counter() - start
    summary = fit.summary(levels=True)
    ess = summary[["ess_bulk", "ess_tail"]].min(axis=None)
    each = 1000 * fit.trace["posterior"].attrs["sampling_time"] / ess
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    levels = sum("[" in name for name in summary.index)
    took = f"{whole:.0f} s" + ("" if fit.converged else ", not converged")
    print(f"| {rows:,} | {levels:,} | {each:.3g} ms | {memory:.2f} GB | {took} |")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(int(sys.argv[1]))
    else:
        for rows in ("100000", "1000000"):
            subprocess.check_call([sys.executable, "-m", __spec__.name, rows])

"""Logistic regression on many rows: time to answer and peak memory, beside Bambi.

    python -m benchmarks.regression.large                  # 1 and 10 million rows
    python -m benchmarks.regression.large 300000 --patience 0    # without Bambi

Each fit is a whole process with default settings and no compile cache. It makes a table
of 20 correlated predictors, whose time is not counted, and runs until ESS ≥ 1,000 and
R-hat ≤ 1.01. Bambi gets the first size, its default priors, nutpie with one chain a
core, a warm compile cache, and just enough draws for that ESS if all were independent.
"""

import argparse
import compileall
import inspect
import json
import subprocess
import sys
import time
from pathlib import Path

import foliax
from benchmarks.regression.rate import clean_environment


def simulate(rows):
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    common, eta, data = random.normal(size=rows), -1.0, {}
    for i, slope in enumerate(random.normal(0, 0.2, 20)):
        data[f"x{i}"] = random.normal(common / 2, 1)
        eta += slope * data[f"x{i}"]
    formula = "y ~ " + " + ".join(data)
    data["y"] = (random.logistic(size=rows) < eta).astype(int)
    return formula, pd.DataFrame(data, copy=False)


START = f"""
import json, os, resource, sys, time, numpy, pandas
{inspect.getsource(simulate)}
began = time.time()
formula, data = simulate(int(sys.argv[1]))
found = {{"making": time.time() - began}}
"""
FOLIAX = """
import foliax
fit = foliax.fit(formula, data, family="bernoulli", seed=0, progress=False)
assert fit.converged
found["ess"] = fit.summary()[["ess_bulk", "ess_tail"]].min(axis=None)
found["sampling"] = fit.trace["posterior"].attrs["sampling_time"]
"""
BAMBI = """
import bambi
cores = len(os.sched_getaffinity(0))
bambi.Model(formula, data, family="bernoulli").fit(
    draws=1000 // cores, chains=cores, cores=cores, inference_method="nutpie",
    random_seed=0, progressbar=False)
"""
END = """
found["memory"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
print(json.dumps(found | {"end": time.time()}))
"""


def run(script, rows, limit=None):
    command = [sys.executable, "-W", "ignore", "-c", START + script + END, str(rows)]
    began = time.time()
    output = subprocess.check_output(command, env=clean_environment(), timeout=limit)
    found = json.loads(output.splitlines()[-1])
    return found | {"time": found["end"] - began - found["making"]}


def beside_bambi(rows, ours, patience):
    run(BAMBI, 1000)  # Fills its caches.
    limit = patience * ours["time"]
    try:
        theirs = run(BAMBI, rows, limit + ours["making"])["time"]
    except subprocess.TimeoutExpired:
        return f"over {limit:.0f} s | under {1 / patience:.3f}"
    return f"{theirs:.0f} s | {ours['time'] / theirs:.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[10**6, 10**7])
    parser.add_argument(
        "--patience", type=float, default=12, help="Bambi's limit, over foliax's time"
    )
    options = parser.parse_args()
    compileall.compile_dir(Path(foliax.__file__).parent, quiet=1)
    first = None
    for rows in options.rows:
        found, peer = run(FOLIAX, rows), "not run | "
        if first is None and options.patience:
            peer = beside_bambi(rows, found, options.patience)
        first = first or found
        print(
            f"| {rows:,} | {found['time']:.1f} s | {found['sampling']:.1f} s "
            f"| {found['time'] / first['time']:.1f}× | {found['ess']:,.0f} "
            f"| {found['memory']:.2f} GB | {peer} |",
            flush=True,
        )


if __name__ == "__main__":
    main()

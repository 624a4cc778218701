"""The rate on two cores, against that on one.

    python -m benchmarks.regression.cores                # a small and two large models
    python -m benchmarks.regression.cores verbagg:300    # a problem, and draws a chain

A seed gives the same draws on both, so the ratio of rates is that of sampling times.
Prints a row of a Markdown table for each problem, with the medians of three runs.
"""

import json
import os
import statistics
import subprocess
import sys
import warnings

import numpy as np

import foliax
from benchmarks.regression.problems import PROBLEMS, TITLES
from benchmarks.regression.rate import clean_environment

CASES = ["german:12000", "verbagg:300", "simulated:120"]
RUNS = 3


def simulated():
    random = np.random.default_rng(0)
    x = random.normal(size=(200_000, 20))
    y = random.logistic(size=len(x)) < x @ random.normal(0, 0.3, 20)
    data = {f"x{i}": column for i, column in enumerate(x.T)} | {"y": y}
    return {"formula": "y ~ .", "data": data, "family": "bernoulli"}


def measure(name, draws):
    """Print the least ESS, and the seconds of sampling in each run."""
    model = foliax.Model(**(PROBLEMS | {"simulated": simulated})[name]())
    seconds = []
    for _ in range(RUNS):
        fit = model.fit(
            draws=int(draws), seed=0, method="conjugate_directions", progress=False
        )
        seconds.append(fit.trace["posterior"].attrs["sampling_time"])
    ess = fit.summary(levels=True)[["ess_bulk", "ess_tail"]].min(axis=None)
    print(json.dumps([float(ess), seconds]))


def rate(case, cores):
    command = ["taskset", "--cpu-list", ",".join(map(str, cores)), sys.executable]
    command += ["-m", "benchmarks.regression.cores", "--measure", case]
    ess, seconds = json.loads(subprocess.check_output(command, env=clean_environment()))
    return ess / statistics.median(seconds)


def main(arguments):
    if arguments[:1] == ["--measure"]:
        warnings.simplefilter("ignore", foliax.ConvergenceWarning)
        return measure(*arguments[1].split(":"))
    cores = sorted(os.sched_getaffinity(0))
    titles = TITLES | {"simulated": "Simulated logistic, 200,000 × 20"}
    for case in arguments or CASES:
        one, two = rate(case, cores[:1]), rate(case, cores[:2])
        title = titles[case.split(":")[0]]
        print(f"| {title} | {one:,.0f} | {two:,.0f} | {two / one:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])

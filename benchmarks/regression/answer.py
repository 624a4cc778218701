"""Time to answer: a whole process, until ESS ≥ 1,000 and R-hat ≤ 1.01, beside Bambi.

    python -m benchmarks.regression.answer german verbagg

Bambi runs nutpie with one chain a core. An untimed run tells it how many draws suffice,
and its convergence check is not timed; foliax finds that out for itself, on the clock.
Both read the same Parquet file. Each runs first with an empty compile cache.
"""

import argparse
import compileall
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import foliax
from benchmarks.regression.problems import PROBLEMS
from benchmarks.regression.rate import CUT_OFF, clean_environment

FOLIAX = """
import json, sys, time, pandas, foliax
job = json.loads(sys.argv[1])
foliax.use_compile_cache(job["cache"])
data = pandas.read_parquet(job["data"])
fit = foliax.fit(job["formula"], data, family=job["family"], priors=job["priors"],
                 seed=job["seed"], progress=False)
assert fit.converged
print(json.dumps([time.time(), 1]))
"""
BAMBI = """
import json, os, sys, time, pandas, bambi
job = json.loads(sys.argv[1])
normal = bambi.Prior("Normal", mu=0, sigma=job["sd"])
group = bambi.Prior("Normal", mu=0, sigma=bambi.Prior("HalfNormal", sigma=1))
priors = {"Intercept": normal, "common": normal}
priors |= {"group_specific": group} if "|" in job["formula"] else {}
data = pandas.read_parquet(job["data"])
model = bambi.Model(job["formula"], data, family=job["family"], priors=priors)
trace = model.fit(draws=job["draws"], chains=job["cores"], cores=job["cores"],
                  inference_method="nutpie", random_seed=job["seed"], progressbar=False)
end = time.time()
from arviz_stats import ess, rhat
each = lambda found: [float(x) for v in found.data_vars.values() for x in v.values.flat]
least = min(each(ess(trace)) + each(ess(trace, method="tail", prob=(0.05, 0.95))))
print(json.dumps([end, max(1000 / least, (max(each(rhat(trace))) - 1) / 0.01)]))
"""


def timed(script, job, limit):
    """Seconds to the answer, and how many times more draws it needed."""
    environment = clean_environment() | {
        "PYTENSOR_FLAGS": f"base_compiledir={job['cache']}/pytensor",
        "NUMBA_CACHE_DIR": f"{job['cache']}/numba",
    }
    command = [sys.executable, "-W", "ignore", "-c", script, json.dumps(job)]
    start = time.time()
    try:
        output = subprocess.check_output(
            command, env=environment, timeout=limit, stderr=subprocess.DEVNULL
        )
    except subprocess.TimeoutExpired:
        return math.inf, 1
    end, need = json.loads(output.splitlines()[-1])
    return end - start, need


def bambi_time(job, limit, cold=False):
    """The time of a run that is as long as a run of 1,000 draws says it must be."""
    seconds, need = timed(BAMBI, job, limit)
    if need <= 1:
        return seconds
    cache = job["cache"] + "/empty" * cold
    return timed(BAMBI, job | {"draws": math.ceil(1000 * need), "cache": cache}, limit)[
        0
    ]


def compare(name, runs, limit):
    problem = PROBLEMS[name]()
    with tempfile.TemporaryDirectory() as folder:
        problem["data"].to_parquet(path := f"{folder}/data.parquet")
        job = problem | {
            "data": path,
            "priors": {name: str(prior) for name, prior in problem["priors"].items()},
            "sd": problem["priors"]["coefficients"].sigma,
            "cores": len(os.sched_getaffinity(0)),
            "cache": folder,
            "draws": 1000,
            "seed": 0,
        }
        ours = [timed(FOLIAX, job | {"seed": i}, limit)[0] for i in range(runs + 1)]
        theirs = [bambi_time(job, limit, cold=True)]
        theirs += [bambi_time(job | {"seed": i}, limit) for i in range(runs)]

    def cells(our, their):
        if their == math.inf:
            return f"{our:.1f} s | over {limit} s | under {our / limit:.2f}"
        return f"{our:.1f} s | {their:.1f} s | {our / their:.2f}"

    warm = [statistics.median(times[1:]) for times in (ours, theirs)]
    print(f"| {name} | {cells(ours[0], theirs[0])} | {cells(*warm)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=["german", "verbagg", "insteval"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--limit", type=int, default=CUT_OFF, help="in seconds")
    options = parser.parse_args()
    compileall.compile_dir(Path(foliax.__file__).parent, quiet=1)
    for name in options.names:
        compare(name, options.runs, options.limit)

"""Time to answer: a whole process, until ESS ≥ 1,000 and R-hat ≤ 1.01, beside Bambi.

    python -m benchmarks.regression.answer glm verbagg

Both read the same Parquet file, first with an empty compile cache. Bambi runs nutpie
with one chain a core. Its first run has 1,000 draws, and tells it how many suffice for
the later ones; if those were too few, the first time is a lower bound. Its convergence
check is not timed. foliax finds out for itself how many draws it needs, on the clock.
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
from benchmarks.regression.problems import PROBLEMS, SUITES, TITLES, problems_named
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
priors = {"common": normal}
priors |= {"Intercept": normal} if "Intercept" in job["priors"] else {}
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


def run_process(arguments, cache, limit, statuses=(0,)):
    """The output of Python with these arguments, or None past `limit` seconds."""
    environment = clean_environment() | {
        "PYTENSOR_FLAGS": f"base_compiledir={cache}/pytensor",
        "NUMBA_CACHE_DIR": f"{cache}/numba",
        "XDG_CACHE_HOME": str(cache),
    }
    command = [sys.executable, "-W", "ignore", *map(str, arguments)]
    try:
        done = subprocess.run(
            command, env=environment, timeout=limit, capture_output=True, text=True
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode not in statuses:
        raise RuntimeError(done.stderr)
    return done.stdout


def timed(script, job, limit):
    """Seconds to the answer, and how many times more draws it needed."""
    start = time.time()
    output = run_process(["-c", script, json.dumps(job)], job["cache"], limit)
    if output is None:
        return limit, math.inf
    end, need = json.loads(output.splitlines()[-1])
    return end - start, need


def cells(ours, theirs, finished):
    over, under = ("", "") if finished else ("over ", "under ")
    return f"{ours:.1f} s | {over}{theirs:.1f} s | {under}{ours / theirs:.2f}"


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
        ours = [timed(FOLIAX, job | {"seed": i}, CUT_OFF)[0] for i in range(runs + 1)]
        first, need = timed(BAMBI, job, limit)
        if need < math.inf:
            job["draws"] = math.ceil(1000 * max(need, 0.5))
        later = [timed(BAMBI, job | {"seed": i + 1}, limit)[0] for i in range(runs)]
    theirs = statistics.median(later)
    cold = cells(ours[0], first, need <= 1)
    warm = cells(statistics.median(ours[1:]), theirs, theirs < limit)
    print(f"| {TITLES[name]} | {cold} | {warm} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    known = [each.__name__ for each in SUITES["glm"] + SUITES["multilevel"]]
    parser.add_argument("names", nargs="+", choices=["glm", "multilevel", *known])
    parser.add_argument("--runs", type=int, default=1, help="with a warm cache")
    parser.add_argument("--limit", type=int, default=CUT_OFF, help="Bambi's, in s")
    options = parser.parse_args()
    compileall.compile_dir(Path(foliax.__file__).parent, quiet=1)
    for name in problems_named(options.names):
        compare(name, options.runs, options.limit)

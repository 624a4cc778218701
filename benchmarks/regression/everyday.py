"""Time to answer on everyday models, beside maximum likelihood and rstanarm in R.

    python -m benchmarks.regression.everyday twelve
    python -m benchmarks.regression.everyday untuned
    python -m benchmarks.regression.everyday command

foliax fits each model with its defaults, in a process that has fitted only other
models, with no compile cache. Imports are off the clock for all. Peers get the better
of one and two cores. `Rscript` must be on the path, with glmmTMB, jsonlite, mgcv and
rstanarm.
"""

import argparse
import compileall
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np

import foliax
from benchmarks.regression.problems.everyday import TWELVE, UNTUNED

SUITES = {"twelve": TWELVE, "untuned": UNTUNED}
FAMILIES = {
    "gaussian": "gaussian()",
    "bernoulli": "binomial()",
    "poisson": "poisson()",
    "negativebinomial": "nbinom2()",
    "gamma": 'Gamma("log")',
    "cumulative": "NULL",
}
PATIENCE, LEAST_PATIENCE = 3.5, 20
"""rstanarm is stopped at so many times foliax's time, but not before so many
seconds."""
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("OPENBLAS_", "JAX_"))
}


def fit_another():
    """Load what a first fit loads."""
    random = np.random.default_rng(0)
    toy = {
        "y": random.normal(size=40),
        "x": random.normal(size=40),
        "g": [0, 1, 2, 3] * 10,
    }
    foliax.fit("y ~ s(x) + (1 | g)", toy, progress=False)


def fit_all(models, seed):
    """Print the seconds of each."""
    fit_another()
    for model in models:
        data, start = model.data(), time.perf_counter()
        fit = foliax.fit(
            model.formula, data, family=model.family, seed=seed, progress=False
        )
        print(time.perf_counter() - start if fit.converged else "inf", flush=True)


def in_r(model, package, call, cores, limit=600):
    """The seconds of one fit, or infinity past the limit."""
    family = FAMILIES[model.family.removeprefix("zero_inflated_")]
    if package == "rstanarm":
        family = family.replace("nbinom2", "neg_binomial_2")
    with tempfile.TemporaryDirectory() as folder:
        model.data().to_csv(path := f"{folder}/data.csv", index=False)
        job = {"package": package, "call": call, "cores": cores, "data": path}
        job |= {"formula": model.formula, "family": family}
        command = ["Rscript", Path(__file__).with_suffix(".R"), json.dumps(job)]
        options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        with subprocess.Popen(command, env=ENVIRONMENT, **options) as process:
            process.stdout.readline()
            try:
                return float(process.communicate(timeout=limit)[0].split()[-1])
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                return np.inf


def maximum_likelihood(model, runs):
    call = model.peer or "glmmTMB(formula, data, family)"
    package = call.partition("(")[0].partition("::")[0]
    cores = (1, 2) if package == "glmmTMB" else (1,)
    first, best = min((in_r(model, package, call, each), each) for each in cores)
    return median([first, *(in_r(model, package, call, best) for _ in range(runs - 1))])


def rstanarm(model, ours):
    """Its cells of the table."""
    function = "stan_glmer" if "|" in model.formula else "stan_glm"
    call = f"{function}(formula, data = data, family = family, refresh = 0)"
    limit = max(PATIENCE * ours, LEAST_PATIENCE)
    theirs = in_r(model, "rstanarm", call, 2, limit)
    if theirs < 2:
        theirs = min(theirs, in_r(model, "rstanarm", call, 1, limit))
    over, theirs = "over " if theirs > limit else "", min(theirs, limit)
    return f" {over}{theirs:.3g} s | {over}{theirs / ours:.1f}× |"


def compare(suite, runs, sampler):
    command = [sys.executable, "-m", __spec__.name, *sys.argv[1:], "--seed"]
    times = [
        subprocess.check_output([*command, str(seed)], env=ENVIRONMENT).split()
        for seed in range(runs)
    ]
    ratios = []
    for model, own in zip(SUITES[suite], np.array(times, float).T, strict=True):
        ours, theirs = median(own), maximum_likelihood(model, runs)
        ratios.append(ours / theirs)
        family = model.family.replace("_", " ")
        print(
            f"| `{model.name}`, {family} | {len(model.data()):,} | {ours:.3g} s "
            f"({min(own):.2g}–{max(own):.2g}) | {theirs:.3g} s | {ratios[-1]:.1f}× |"
            + (rstanarm(model, ours) if sampler else ""),
            flush=True,
        )
    print(
        f"| Geometric mean | | | | {geometric_mean(ratios):.1f}× |" + " | |" * sampler
    )


def whole_process(runs):
    model = next(each for each in TWELVE if each.name == "sleepstudy")
    with tempfile.TemporaryDirectory() as folder:
        model.data().to_csv(path := f"{folder}/data.csv", index=False)

        def seconds(run, *arguments):
            start, cache = time.perf_counter(), {"XDG_CACHE_HOME": f"{folder}/{run}"}
            command = [sys.executable, *arguments]
            subprocess.run(
                command, env=ENVIRONMENT | cache, capture_output=True, check=True
            )
            return time.perf_counter() - start

        commands = (
            ("-m", "foliax", "fit", model.formula, path),
            ("-c", "import jax, pandas, xarray"),
        )
        times = [[seconds(run, *each) for each in commands] for run in range(3 * runs)]
    ours, theirs = np.median(times, 0)
    print(f"| {ours:.2f} s | {theirs:.2f} s | {ours / theirs:.2f}× |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=[*SUITES, "command"])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seed", type=int, help="time foliax alone, once")
    parser.add_argument("--only", nargs="+", help="the names of some of the models")
    options = parser.parse_args()
    if options.only:
        SUITES[options.suite] = [
            model for model in SUITES[options.suite] if model.name in options.only
        ]
    compileall.compile_dir(Path(foliax.__file__).parent, quiet=1)
    if options.seed is not None:
        fit_all(SUITES[options.suite], options.seed)
    elif options.suite == "command":
        whole_process(options.runs)
    else:
        compare(options.suite, options.runs, sampler=options.suite == "twelve")

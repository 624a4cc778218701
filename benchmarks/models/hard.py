"""Funnels and a banana, beside nutpie's flow adaptation, training included.

    python -m benchmarks.models.hard funnel banana eight_schools

Both get the same PyMC model, in a process of their own, and make 8,000 draws. The time
is that of the whole call: compilation, warm-up, training and sampling.
"""

import argparse
import json
import subprocess
import sys
import time

import numpy as np
import pymc as pm
from scipy import stats

from benchmarks.regression.rate import CUT_OFF, clean_environment
from benchmarks.regression.samplers import CORES, measure
from tests.interop import in_pymc, posteriordb

DRAWS = 8000


def funnel():
    with pm.Model() as model:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=9)
    return model, "v", stats.norm.ppf(0.05, 0, 3)


def banana():
    with pm.Model() as model:
        pm.Normal("y", 0.1 * (pm.Normal("x", 0, 10) ** 2 - 100), 1)
    return model, "x", stats.norm.ppf(0.05, 0, 10)


def eight_schools():
    data, reference = posteriordb.load("eight_schools")
    model = in_pymc.build("eight_schools", **data, centred=True)
    return model, "tau", reference["tau"]["q05"]


PROBLEMS = {
    "funnel": ("Neal's funnel, 10 dimensions", funnel),
    "banana": ("Banana", banana),
    "eight_schools": ("Eight schools, centred", eight_schools),
}


def by_foliax(model):
    import foliax

    return foliax.sample(model, draws=DRAWS // 8, progress=False)


def by_nutpie(model):
    import nutpie

    compiled = nutpie.compile_pymc_model(model, backend="jax", gradient_backend="jax")
    options = {"chains": CORES, "seed": 0, "progress_bar": False}
    return nutpie.sample(compiled, draws=DRAWS // CORES, adaptation="flow", **options)


def one(name, sampler):
    model, watched, quantile = PROBLEMS[name][1]()
    start = time.perf_counter()
    posterior = {"foliax": by_foliax, "nutpie": by_nutpie}[sampler](model)["posterior"]
    seconds = time.perf_counter() - start
    arrays = [posterior[each.name].values for each in model.free_RVs]
    draws = np.concatenate([a.reshape(*a.shape[:2], -1) for a in arrays], axis=2)
    found = measure(dict(enumerate(np.moveaxis(draws, 2, 0))), seconds, 0)
    below = float((posterior[watched] < quantile).mean())
    print(json.dumps([found["rate"], seconds, below]))


def compare(name, limit):
    cells = [PROBLEMS[name][0]]
    for sampler in ("foliax", "nutpie"):
        command = [
            sys.executable,
            "-Wignore",
            "-m",
            __spec__.name,
            name,
            "--by",
            sampler,
        ]
        try:
            output = subprocess.check_output(
                command, env=clean_environment(), timeout=limit
            )
            rate, seconds, below = json.loads(output.splitlines()[-1])
            cells += [f"{rate:,.1f}", f"{seconds:.1f} s", f"{below:.1%}"]
        except subprocess.TimeoutExpired:
            cells += ["", f"over {limit} s", ""]
    print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=PROBLEMS)
    parser.add_argument("--by", choices=["foliax", "nutpie"], help="run only this")
    parser.add_argument("--limit", type=int, default=CUT_OFF, help="in seconds")
    options = parser.parse_args()
    for name in options.names:
        one(name, options.by) if options.by else compare(name, options.limit)

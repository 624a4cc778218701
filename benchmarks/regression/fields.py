"""How a default fit of a field grows with its levels.

    python -m benchmarks.regression.fields bym2 ar1 ar1_gaussian

Prints a row of a Markdown table for each: a tenth of the size, then the whole. Every
fit is a process of its own with no compile cache, timed from the formula to the
verdict.
"""

import argparse
import json
import resource
import subprocess
import sys
import time

import numpy as np
from scipy import signal, sparse, spatial

import foliax
from benchmarks.regression.rate import clean_environment


def bym2(size):
    """Small counts on a map of scattered areas, each with about six neighbours."""
    random = np.random.default_rng(0)
    triangles = spatial.Delaunay(random.random((size, 2))).simplices
    edges = np.vstack([triangles[:, pair] for pair in ([0, 1], [1, 2], [0, 2])])
    edges = np.unique(np.sort(edges), axis=0)
    near = sparse.coo_array((np.ones(len(edges)), edges.T), (size, size))
    laplacian = sparse.csgraph.laplacian(near + near.T).tocsr()
    constraints = foliax.gaussian.sum_to_zero(laplacian)
    (u,) = foliax.gaussian.sample(laplacian, draws=1, constraints=constraints, seed=0)
    effects = 0.4 * u / u.std() + 0.25 * random.normal(size=size)
    expected = random.gamma(4, 2.5, size)
    y = random.poisson(expected * np.exp(effects))
    return {
        "formula": "y ~ bym2(area) + offset(log(expected))",
        "data": {"y": y, "area": np.arange(size), "expected": expected},
        "family": "poisson",
        "adjacency": edges,
    }


def _series(size, family):
    random = np.random.default_rng(0)
    steps = 0.5 * np.sqrt(1 - 0.9**2) * random.normal(size=size)
    eta = 2 + signal.lfilter([1], [1, -0.9], steps)
    y = random.poisson(np.exp(eta)) if family == "poisson" else random.normal(eta, 0.3)
    data = {"y": y, "t": np.arange(size)}
    return {"formula": "y ~ ar1(t)", "data": data, "family": family}


def ar1(size):
    return _series(size, "poisson")


def ar1_gaussian(size):
    return _series(size, "gaussian")


CASES = {
    "bym2": (bym2, 30_000, "BYM2, Poisson"),
    "ar1": (ar1, 100_000, "`ar1`, Poisson"),
    "ar1_gaussian": (ar1_gaussian, 100_000, "`ar1`, Gaussian"),
}


def measure(name, size):
    problem = CASES[name][0](size)
    start, used = time.perf_counter(), time.process_time()
    fit = foliax.fit(**problem, seed=0, progress=False)
    return {
        "seconds": time.perf_counter() - start,
        "processor": time.process_time() - used,
        "gigabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "converged": fit.converged,
    }


def row(name):
    _, size, title = CASES[name]
    found, environment = [], clean_environment()
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    for each in (size // 10, size):
        command = [sys.executable, "-m", __spec__.name, name, "--size", str(each)]
        found.append(json.loads(subprocess.check_output(command, env=environment)))
    small, large = found
    cells = [
        title,
        f"{size // 10:,}, {size:,}",
        f"{small['seconds']:.1f} s, {large['seconds']:.0f} s",
        f"{large['seconds'] / small['seconds']:.1f}×",
        f"{small['gigabytes']:.1f} GB, {large['gigabytes']:.1f} GB",
        "Yes" if small["converged"] and large["converged"] else "No",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=CASES)
    parser.add_argument("--size", type=int, help="one fit of this size, as JSON")
    options = parser.parse_args()
    for name in options.names:
        if options.size:
            print(json.dumps(measure(name, options.size)))
        else:
            row(name)

"""The evidence beside exact values and R's, and its time beside the fit's.

    python -m benchmarks.evidence --seeds 20

Each model is fitted, and then its evidence is found, as a user would. The coverage is
the number of further seeds for which the reference lies within 1.96 errors.
"""

import argparse
import time
import warnings

import numpy as np

import foliax
from benchmarks.evidence.bridged import BRIDGED, by_r
from benchmarks.evidence.exact import EXACT, conjugate
from benchmarks.regression.problems import PROBLEMS, TITLES

LARGER = "verbagg", "horseshoe_hitters"
"""They have no reference, and are only timed."""


def timed(function, **options):
    start = time.perf_counter()
    return function(**options, progress=False), time.perf_counter() - start


def row(name, seeds):
    problem = {each.__name__: each for each in (*EXACT, *BRIDGED)}.get(name)
    title = problem.__doc__ if problem else TITLES[name]
    options, right, doubt = (problem or PROBLEMS[name])(), None, 0.0
    if problem in EXACT:
        options, right = options
    fit, fitting = timed(foliax.fit, **options, seed=0)
    found, finding = timed(fit.evidence)
    reference = coverage = ""
    if problem in BRIDGED:
        right, doubt = by_r(
            problem, foliax.fit(**options, seed=1, chains=4, draws=4000, progress=False)
        )
    if right is not None:
        reference = f"{right:.3f}" + (f" ± {doubt:.3f}" if doubt else "")
        others = (fit.evidence(seed=1 + i, progress=False) for i in range(seeds))
        within = [abs(e.log - right) < 1.96 * np.hypot(e.error, doubt) for e in others]
        coverage = f"{sum(within)} of {seeds}"
    estimate = f"{found.log:.3f} ± {found.error:.3f}"
    times = f"{fitting:.2f} s", f"{finding:.2f} s"
    cells = title, reference, estimate, coverage, found.method.split()[0], *times
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    every = [*(each.__name__ for each in (*EXACT, *BRIDGED)), *LARGER]
    parser.add_argument("names", nargs="*", default=every)
    parser.add_argument("--seeds", type=int, default=20)
    given = parser.parse_args()
    warnings.filterwarnings("ignore", "The evidence depends on the priors")
    foliax.fit(**conjugate()[0], progress=False)  # So that no row pays for imports.
    for name in given.names:
        print(row(name, given.seeds), flush=True)

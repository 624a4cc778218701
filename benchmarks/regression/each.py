"""One model over many simulated genes, beside a loop of glmmTMB in one R process.

    python -m benchmarks.regression.each [--levels 2000] [--processor]

foliax has its defaults and all cores, and the start of its workers is on the clock.
Imports are off it for both. The last column is the median gap between the two
estimates of a slope, in standard errors. `Rscript` must be on the path, with glmmTMB.
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from joblib.externals.loky import get_reusable_executor

import foliax
from benchmarks.regression.everyday import ENVIRONMENT, FAMILIES, fit_another


def counts(random):
    """Means of about 2 to 200, and dispersions as in bulk RNA sequencing."""
    treated, x = np.arange(100) % 2, random.normal(size=100)
    eta = random.normal(3, 1.2) + random.normal(0, 0.5) * treated + 0.2 * x
    alpha = np.exp(random.normal(1.5, 0.6))
    y = random.poisson(random.gamma(alpha, np.exp(eta) / alpha))
    return {"arm": np.array(["a", "b"])[treated], "x": x, "y": y}


def repeated(random):
    """Twenty subjects of ten rows."""
    subject, x = np.arange(200) // 10, random.normal(size=200)
    effects = random.normal(0, random.uniform(0.2, 1.2), 20)
    y = random.normal(0, 0.5) * x + effects[subject] + random.normal(size=200)
    return {"subject": subject, "x": x, "y": y}


CASES = [
    ("y ~ arm + x", "negativebinomial", counts),
    ("y ~ x + (1 | subject)", "gaussian", repeated),
]


def in_r(formula, family, data):
    """The seconds on the clock and of the processor, and each slope with its error."""
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := f"{folder}/data.csv", index=False)
        given = [path, formula, FAMILIES[family], found := f"{folder}/found.csv"]
        command = ["Rscript", Path(__file__).with_suffix(".R"), *given]
        printed = subprocess.check_output(command, env=ENVIRONMENT, text=True)
        return list(map(float, printed.split())), pd.read_csv(found).to_numpy().T


def compare(formula, family, simulate, levels, processor):
    random = np.random.default_rng(0)
    parts = (pd.DataFrame(simulate(random)).assign(gene=i) for i in range(levels))
    data = pd.concat(parts, ignore_index=True)
    clock, cores = (time.process_time, 1) if processor else (time.perf_counter, None)
    start = clock()
    fits = foliax.fit_each(
        formula, data, by="gene", family=family, seed=0, cores=cores, progress=False
    )
    ours = clock() - start
    get_reusable_executor(reuse=True).shutdown()  # The next case starts its own.
    theirs, (slopes, errors) = in_r(formula, family, data)
    means = fits.table["mean"].xs("x", level="parameter")
    gap = np.nanmedian(abs(means - slopes[means.index]) / errors[means.index])
    converged = (fits.status["status"] == "converged").sum()
    name = formula.replace("|", r"\|")
    print(
        f"| `{name}`, {family} | {levels:,} of {len(data) // levels} rows "
        f"| {converged:,} | {ours:.1f} s | {theirs[processor]:.1f} s "
        f"| {ours / theirs[processor]:.2f}× | {gap:.2f} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--levels", type=int, default=2000)
    parser.add_argument(
        "--processor", action="store_true", help="one core each, by processor time"
    )
    options = parser.parse_args()
    fit_another()
    for case in CASES:
        compare(*case, options.levels, options.processor)

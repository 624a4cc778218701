"""The memory of one process as it fits 500 different models, and predicts from each.

    python -m benchmarks.regression.many_fits [FITS]

A fifth are multilevel. Every model has another family or number of predictors, so each
is compiled. Runs are short and XLA does not optimise, which saves time but no mappings.
Linux only.
"""

import itertools
import os
import sys
import warnings
from pathlib import Path

import jax
import numpy as np
import psutil

import foliax

ROWS, REPORTS = 200, 10
GLMS = "gaussian t bernoulli poisson negativebinomial gamma lognormal weibull"
KINDS = [(family, "y ~ .") for family in GLMS.split()] + [
    (family, "y ~ . + (1 | g)") for family in ("bernoulli", "poisson")
]


def fit(family, formula, predictors, random):
    data = {f"x{j}": random.normal(size=ROWS) for j in range(predictors)}
    if "|" in formula:
        data["g"] = random.integers(20, size=ROWS)
    whole = family in ("bernoulli", "poisson", "negativebinomial")
    data["y"] = random.integers(2, size=ROWS) if whole else random.gamma(3, size=ROWS)
    options = {"chains": 4, "draws": 10, "seed": 0, "progress": False}
    foliax.fit(
        formula, data, family=family, method="conjugate_directions", **options
    ).log_likelihood()


def main(count):
    compiled = set()

    def note(event, _, fun_name=None, **__):
        if "backend_compile" in event and "advance" in fun_name:
            compiled.add(done)

    jax.monitoring.register_event_duration_secs_listener(note)
    random = np.random.default_rng(0)
    models = list(itertools.product(KINDS, range(1, 51)))
    memory, mappings = [], []
    for done, index in enumerate(random.permutation(len(models))[:count], 1):
        kind, predictors = models[index]
        fit(*kind, predictors, random)
        memory.append(psutil.Process().memory_info().rss / 1e6)
        mappings.append(Path("/proc/self/maps").read_text().count("\n"))
        if done % (count // REPORTS) == 0:
            figures = (
                done,
                len(compiled),
                f"{max(memory):,.0f} MB",
                f"{max(mappings):,}",
            )
            print("| " + " | ".join(map(str, figures)) + " |", flush=True)
            memory, mappings = [], []


if __name__ == "__main__":
    os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
    jax.config.update("jax_enable_compilation_cache", False)
    warnings.simplefilter("ignore", foliax.ConvergenceWarning)
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 500)

"""Prediction, log-likelihood and LOO beside Bambi, and memory for a million rows.

    python -m benchmarks.regression.analysis sleepstudy verbagg rwm5yr
    python -m benchmarks.regression.analysis --rows 1000000
    python -m benchmarks.regression.analysis --census 1000000

Both libraries work on the same 4 × 1,000 draws, which foliax samples, each in a fresh
process that does the tasks in order. Bambi's LOO is its log-likelihood, then ArviZ's
`loo`. Its model is built off the clock, and for both ArviZ is imported off the clock.
"""

import argparse
import importlib
import multiprocessing
import resource
import statistics
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
import xarray as xr

import foliax
from benchmarks.regression.problems import PROBLEMS


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def timed(tasks, runs, skipped):
    """For each task: its first time, the median of later ones, and its mean result."""
    warnings.simplefilter("ignore")
    found = {}
    for name, task in tasks.items():
        if name in skipped:
            continue
        seconds = []
        for _ in range(1 + runs):
            start = time.perf_counter()
            result = task()
            seconds.append(time.perf_counter() - start)
            result = float(np.mean(result))
        found[name] = seconds[0], statistics.median(seconds[1:]), result
    return found


def ours(path, data, *settings):
    importlib.import_module("arviz_stats")
    fit = foliax.load(path)
    tasks = {
        "mean": lambda: fit.predict(data),
        "response": lambda: fit.predict(data, "response", seed=0),
        "log-likelihood": fit.log_likelihood,
        "loo": lambda: fit.loo(4000, progress=False).elpd,
    }
    return timed(tasks, *settings)


def theirs(path, problem, *settings):
    import arviz_stats
    import bambi

    model = bambi.Model(problem["formula"], problem["data"], family=problem["family"])
    model.build()
    posterior = xr.load_datatree(path)["posterior"].to_dataset()
    data, response = problem["data"], model.response_term.name

    def run(method, **options):
        trace = xr.DataTree.from_dict({"posterior": posterior})
        method(trace, **options)
        return trace

    def predict(kind):
        return run(model.predict, kind=kind, data=data, random_seed=0)

    def loo():
        trace = run(likelihood)
        trace["posterior"] = posterior  # Bambi's additions would change r_eff.
        return arviz_stats.loo(trace, pointwise=True).elpd

    mean, likelihood = model.family.likelihood.parent, model.compute_log_likelihood
    tasks = {
        "mean": lambda: predict("response_params")["posterior"][mean],
        "response": lambda: predict("response")["posterior_predictive"][response],
        "log-likelihood": lambda: run(likelihood)["log_likelihood"][response],
        "loo": loo,
    }
    return timed(tasks, *settings)


def compare(name, path, *settings):
    problem = PROBLEMS[name]()
    with warnings.catch_warnings(action="ignore", category=foliax.ConvergenceWarning):
        foliax.fit(**problem, chains=4, draws=1000, seed=0, progress=False).save(path)
    found = in_new_process(ours, path, problem["data"], *settings)
    peers = in_new_process(theirs, path, problem, *settings)
    for task, (*peer, expected) in peers.items():
        *own, result = found[task]
        tolerance = 0.01 if task == "response" else 1e-6
        np.testing.assert_allclose(result, expected, tolerance, err_msg=task)
        cells = (
            f"{a:.3f} s | {b:.3f} s | {a / b:.2f}"
            for a, b in zip(own, peer, strict=True)
        )
        print(f"| {name} | {task} | {' | '.join(cells)} |", flush=True)


def memory(rows, skipped):
    """Ten continuous columns, so that no two rows are equal."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({f"x{i}": random.normal(size=rows) for i in range(10)})
    data["y"] = random.normal(data.sum(axis=1), 3)
    fit = foliax.fit("y ~ .", data, seed=0, progress=False)
    for name in ("predict_summary", "r2", "loo"):
        if name in skipped:
            continue
        start = time.perf_counter()
        options = {"predict_summary": {"data": data}, "loo": {"progress": False}}
        getattr(fit, name)(**options.get(name, {}))
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(f"| `{name}` | {seconds:.0f} s | {peak:.2f} GB |", flush=True)


def census(rows):
    """A poll of 48 states, poststratified to 51. An income makes all rows differ."""
    random = np.random.default_rng(0)

    def people(count, states):
        sizes = {"state": states, "age": 6, "race": 4, "school": 5, "sex": 2}
        found = {k: random.integers(n, size=count) for k, n in sizes.items()}
        found |= {
            "income": random.normal(size=count),
            "n": random.integers(1, 99, count),
        }
        return pd.DataFrame(found)

    poll, everyone = people(5000, 48), people(rows, 51)
    poll["vote"] = random.logistic(size=5000) < np.sin(poll).sum(axis=1) / 3
    groups = "(1 | state) + (1 | age) + (1 | race) + (1 | school)"
    for name, terms in {"Categories": "sex", "And an income": "sex + income"}.items():
        formula = f"vote ~ {terms} + {groups}"
        fit = foliax.fit(formula, poll, family="bernoulli", seed=0, progress=False)
        distinct = len(everyone[fit.predictors].drop_duplicates())
        start = time.perf_counter()
        fit.average(everyone, by="state", weights="n", seed=0)
        seconds = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(
            f"| {name} | {distinct:,} | {seconds:.1f} s | {peak:.2f} GB |", flush=True
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=PROBLEMS)
    parser.add_argument("--runs", type=int, default=3, help="later calls")
    parser.add_argument("--rows", type=int, help="measure memory for so many rows")
    parser.add_argument("--census", type=int, help="poststratify so many rows")
    parser.add_argument("--skip", nargs="+", default=[], help="tasks to leave out")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names:
            compare(name, f"{folder}/fit.nc", options.runs, options.skip)
    if options.rows:
        memory(options.rows, options.skip)
    if options.census:
        census(options.census)

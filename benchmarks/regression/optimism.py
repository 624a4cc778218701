"""How far cross-validation errs with and without its corrections. Nothing is timed.

    python -m benchmarks.regression.optimism

A cell has the mean error of the total score over simulated tables, and its standard
error.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd

import foliax
from foliax.regression.analysis._baseline_cost import baseline_cost
from foliax.regression.analysis._elpd import log_mean

QUIET = {"seed": 0, "progress": False}
ROWS, NEW, TABLES = 150, 1000, 5


def score(fit, new, draws=None):
    values = fit.log_likelihood(new, draws=draws).values.reshape(-1, len(new))
    return log_mean(values.T).sum()


def cox(random):
    """`kfold` of `cox`, against fits to the other rows alone."""
    x = random.normal(size=(2, ROWS))
    end = (random.exponential(size=ROWS) / np.exp([0.7, -0.3] @ x)) ** (1 / 1.5)
    lost = random.uniform(0, 3, ROWS).clip(max=1.5)
    data = pd.DataFrame({"x": x[0], "z": x[1], "t": end.clip(0, lost), "e": end < lost})
    fitted = partial(foliax.fit, "Surv(t, e) ~ x + z", family="cox", **QUIET)
    found = (fit := fitted(data)).kfold(10, progress=False)
    folds = found.elpd_i["fold"].values
    exact = sum(score(fitted(data[folds != k]), data[folds == k]) for k in range(10))
    return found.elpd - exact + np.array([baseline_cost(fit, folds).sum(), 0])


def imputed(random, data):
    """x from its normal regression on y, with that regression's parameters drawn."""
    seen, columns = data.x.notna(), np.c_[np.ones(len(data)), data.y]
    line, (squares,), *_ = np.linalg.lstsq(columns[seen], data.x[seen])
    variance = squares / random.chisquare(seen.sum() - 2)
    covariance = variance * np.linalg.inv(columns[seen].T @ columns[seen])
    mean = columns @ random.multivariate_normal(line, covariance)
    return data.fillna({"x": pd.Series(random.normal(mean, variance**0.5))})


def pooled(random):
    """`loo`'s gain from a useless predictor, 70% imputed, against that on new rows."""
    data, new = (
        pd.DataFrame(random.normal(size=(rows, 2)), columns=["x", "y"])
        for rows in (ROWS, NEW)
    )
    data.loc[: 0.7 * ROWS - 1, "x"] = np.nan
    fits = [foliax.fit("y ~ x", imputed(random, data), **QUIET) for _ in range(TABLES)]
    pool, plain = foliax.pool(fits), foliax.fit("y ~ 1", data, **QUIET)
    *each, whole, without = (e.loo(1000, False).elpd for e in (*fits, pool, plain))
    gain = ROWS / NEW * (score(pool, new, 200) - score(plain, new, 200))
    return np.array([np.mean(each), whole]) - without - gain


if __name__ == "__main__":
    cases = {"cox": (cox, 10), "pool": (pooled, 120)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=cases, default=cases)
    warnings.filterwarnings("ignore", "Pareto k")
    for case, repeats in map(cases.__getitem__, parser.parse_args().only):
        random = np.random.default_rng(0)
        found = np.array([case(random) for _ in range(repeats)])
        pairs = zip(found.mean(0), found.std(0, ddof=1) / repeats**0.5, strict=True)
        cells = " | ".join(f"{mean:.1f} ± {error:.1f}" for mean, error in pairs)
        print(f"| {case.__doc__.rstrip('.')} | {repeats} | {cells} |", flush=True)

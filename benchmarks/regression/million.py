"""Time and peak memory of analyses of many rows.

python -m benchmarks.regression.million summaries
python -m benchmarks.regression.million census --rows 100000
"""

import argparse
import resource
import time
from functools import partial

import numpy as np
import pandas as pd

import foliax


def measured(task):
    """Its seconds, and the process's peak so far in GB."""
    start = time.perf_counter()
    task()
    seconds = time.perf_counter() - start
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def summaries(rows):
    """Ten continuous columns, so that no two rows are equal."""
    random = np.random.default_rng(0)
    data = pd.DataFrame({f"x{i}": random.normal(size=rows) for i in range(10)})
    data["y"] = random.normal(data.sum(axis=1), 3)
    fit = foliax.fit("y ~ .", data, seed=0, progress=False)
    options = {"predict_summary": {"data": data}, "r2": {}, "loo": {"progress": False}}
    for name, own in options.items():
        seconds, peak = measured(partial(getattr(fit, name), **own))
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
        average = partial(fit.average, everyone, by="state", weights="n", seed=0)
        seconds, peak = measured(average)
        print(
            f"| {name} | {distinct:,} | {seconds:.1f} s | {peak:.2f} GB |", flush=True
        )


if __name__ == "__main__":
    tables = {"summaries": summaries, "census": census}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    tables[options.table](options.rows)

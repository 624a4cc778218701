"""A table with several responses, of which some rows and some levels lack one."""

import numpy as np
import pandas as pd

TAGGED = ["a ~ x + (1 + x | p | g)", "b ~ z + (1 | p | g)"]


def table(rows=48, seed=0):
    """Level "g0" has no `a`, and "g1" no `b`. `z` is missing wherever `b` is."""
    random = np.random.default_rng(seed)
    x, z, noise = random.normal(size=(3, rows))
    group, effects = np.arange(rows) % 6, random.normal(size=6)
    shared = effects[group] + noise
    data = pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": [f"g{each}" for each in group],
            "kind": np.resize(list("uvwvu"), rows),
            "w": random.uniform(0.5, 2, rows),
            "a": 1 + x + shared + random.normal(size=rows),
            "b": 5 * (z - shared + random.normal(size=rows)),
            "c": random.standard_t(4, rows) + noise,
            "n": random.poisson(np.exp(0.5 + 0.3 * shared)),
            "grade": pd.cut(shared, [-9, -0.7, 0.7, 9], labels=["low", "mid", "high"]),
        },
        index=[f"row {i}" for i in range(rows)],
    )
    data.loc[(group == 0) | (np.arange(rows) == 3), "a"] = np.nan
    data.loc[(group == 1) | (np.arange(rows) == 4), ["b", "z"]] = np.nan
    return data

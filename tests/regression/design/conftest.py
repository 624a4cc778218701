import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    rows = 200
    return pd.DataFrame(
        {
            "y": random.normal(size=rows),
            "x": random.uniform(1, 3, rows),
            "z": random.normal(size=rows),
            "k": random.choice([2, 10, 1], rows),
            "a": random.choice(["q", "p", "r"], rows),
            "b": random.choice(["v", "u"], rows),
            "c": random.choice(["m", "n"], rows),
            "flag": random.random(rows) < 0.5,
            "size": pd.Categorical(
                random.choice(["S", "M", "L"], rows), ["S", "M", "L"], ordered=True
            ),
            "loose": pd.Categorical(random.choice(["j", "i"], rows), ["j", "i"]),
        }
    )

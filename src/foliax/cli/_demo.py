"""The data of `foliax demo`: a logistic regression whose coefficients are known."""

import numpy as np
import pandas as pd

FORMULA = "recovered ~ age + dose + clinic"
TRUTH = {
    "Intercept": 1.0,
    "age": -0.04,
    "dose": 0.8,
    "clinic[north]": 0.5,
    "clinic[south]": -0.6,
}


def simulate(seed: int, rows: int = 1000) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    age = random.integers(20, 80, rows)
    dose = random.uniform(0, 3, rows)
    clinic = random.choice(["east", "north", "south"], rows)
    columns = [np.ones(rows), age, dose, clinic == "north", clinic == "south"]
    log_odds = np.column_stack(columns) @ list(TRUTH.values())
    recovered = np.where(random.logistic(size=rows) < log_odds, "yes", "no")
    return pd.DataFrame(
        {"recovered": recovered, "age": age, "dose": dose, "clinic": clinic}
    )

"""Small simulated regressions. Equal shapes let tests share compiled code."""

import numpy as np
import pandas as pd
from scipy import special

ROWS = 120
MEANS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}


def predictors(random, rows=ROWS):
    """Skewed and correlated x and z, and factors: `child` lies in `parent`."""
    x = random.gamma(3, 0.5, rows)
    child = np.arange(rows) % 44
    return pd.DataFrame(
        {
            "x": x,
            "z": 0.5 * x + random.normal(size=rows),
            "exposure": random.uniform(0.5, 2, rows),
            "weight": random.uniform(0, 2, rows),
            "trials": random.integers(1, 9, rows),
            "kind": np.array(list("abc"))[np.arange(rows) // 7 % 3],
            "few": np.arange(rows) // 3 % 5,
            "many": np.arange(rows) * 70 // rows,
            "child": child,
            "parent": child // 2,
            "row": np.arange(rows),
        }
    )


def respond(random, family, eta, trials=None, link="logit"):
    match family:
        case "gaussian":
            return random.normal(eta, 0.8)
        case "t":
            return eta + 0.8 * random.standard_t(3, len(eta))
        case "bernoulli":
            return random.binomial(1, MEANS[link](eta))
        case "binomial":
            return random.binomial(trials, MEANS[link](eta))
        case "poisson":
            return random.poisson(np.exp(eta))
        case "negativebinomial":
            return random.poisson(random.gamma(2, np.exp(eta) / 2))
        case "gamma":
            return random.gamma(3, np.exp(eta) / 3)
        case "beta":
            mean = MEANS[link](eta)
            return random.beta(12 * mean, 12 * (1 - mean)).clip(1e-9, 1 - 1e-9)


def table(family, link="logit", seed=0):
    random = np.random.default_rng(seed)
    data = predictors(random)
    eta = -0.6 + 0.4 * data.x - 0.3 * data.z + random.normal(0, 0.4, 5)[data.few]
    return data.assign(y=respond(random, family, eta, data.trials, link))


def left(family):
    return "p(y, trials)" if family == "binomial" else "y"

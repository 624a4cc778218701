"""Small simulated regressions. Equal shapes let tests share compiled code."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import special, stats

import foliax
from foliax.priors import HalfNormal
from foliax.regression.posterior import build_problem

ROWS = 120
PARTS = "multinomial", "dirichlet"
"""The families whose response has a column for each label."""
MEANS = {
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}
MAP = [
    *((i, i + 1) for i in range(12)),
    *((i, i + 4) for i in range(9)),
    *((13 + i, 13 + (i + 1) % 5) for i in range(5)),
    (18, 19),
    (19, 30),
]
"""Of `parent`: three components, two islands, and an area with no rows."""


def logistic(y, mu, width):
    z = (y - mu) / width
    return -z - 2 * jax.nn.softplus(-z) - jnp.log(width)


LOGISTIC = foliax.Family(
    "logistic",
    logistic,
    parameters={"width": HalfNormal(2)},
    draw=lambda random, mu, width: random.logistic(mu, width),
)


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
            "status": np.resize(["none", "right", "none", "left", "none"], rows),
        }
    )


def respond(random, family, eta, trials=None, link="logit"):
    if family == "zero_one_inflated_beta":
        ends = random.random((2, len(eta))) < [[0.3], [0.4]]
        return np.where(*ends, respond(random, "beta", eta, link=link))
    if (
        count := family.removeprefix("zero_inflated_").removeprefix("hurdle_")
    ) != family:
        return respond(random, count, eta + 1, trials, link) * (
            random.random(len(eta)) < 0.7
        )
    match family:
        case "logistic":
            return random.logistic(eta, 0.5)
        case "skew_normal":
            return eta + stats.skewnorm.rvs(3, size=len(eta), random_state=random)
        case "exgaussian":
            return random.normal(eta, 0.4) + random.exponential(0.7, len(eta))
        case "laplace" | "asymmetriclaplace":
            return random.laplace(eta, 0.6)
        case "vonmises":
            return random.vonmises(eta, 4)
        case "exponential":
            return random.exponential(np.exp(eta))
        case "wald":
            return random.wald(np.exp(eta), 2)
        case "shifted_lognormal":
            return 0.5 + random.lognormal(eta, 0.5)
        case "tweedie":
            return random.gamma(
                random.poisson(2 * np.exp(eta / 2)), np.exp(eta / 2) / 2
            )
        case "beta_binomial":
            return random.binomial(trials, respond(random, "beta", eta, link=link))
        case "lognormal":
            return random.lognormal(eta, 0.8)
        case "weibull" | "cox":
            return np.exp(eta) * random.weibull(1.5, len(eta))
        case "cumulative" | "sratio" | "cratio" | "acat":
            return np.digitize(random.logistic(eta), [-1.5, -0.3, 1])
        case "categorical":
            return random.gumbel([0 * eta, eta, -eta]).argmax(0)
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
    if family in PARTS:
        chances = special.softmax(np.column_stack([0 * eta, eta, -eta]), 1)
        amounts = random.gamma(12 * chances)
        shares = amounts / amounts.sum(1, keepdims=True)
        counts = random.multinomial(data.trials, chances)
        data[list("abc")] = shares if family == "dirichlet" else counts
        return data
    return data.assign(y=respond(random, family, eta, data.trials, link))


def left(family):
    if family in PARTS:
        return "cbind(a, b, c)"
    return "p(y, trials)" if family.split("_")[-1] == "binomial" else "y"


def problem_of(model, split=None):
    """What the engine would sample."""
    return build_problem(model._stated.regression, split=split == "rows")


@functools.cache
def relatedness():
    """The shared branch lengths of a tree whose tips are 0 to 79, in a shuffled
    order."""
    random, shared = np.random.default_rng(3), np.diag(np.full(80, 0.2))
    for depth in range(1, 6):
        clade = np.arange(80) >> depth
        shared += (clade == clade[:, None]) * random.uniform(0.1, 1, 80)[clade]
    order = random.permutation(80)
    return pd.DataFrame(shared, order, order)

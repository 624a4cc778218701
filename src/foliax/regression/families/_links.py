"""Links, and probabilities on the log scale."""

import math

import numpy as np
from scipy import special

from foliax._arrays import Array, xp
from foliax.regression._special import normal_tails, softplus

type Tails = tuple[Array, Array]
"""log P(at most a value) and log P(above it)."""

IMPOSSIBLE = -1e13
"""Stands for log 0. It is finite, so that a row of no weight adds nothing, and a chain
that starts out of range can tell when fewer rows are."""
CHANCES = ("logit", "probit", "cloglog")
LATENT_VARIANCES = {"logit": math.pi**2 / 3, "probit": 1.0, "cloglog": math.pi**2 / 6}
"""Of the distributions whose cdfs are the inverses of those links."""
POWERS = {"identity": 1, "inverse": -1, "inverse_squared": -2}
"""Under these links the predictor is a power of the mean, and has units."""
LINKS = {
    "identity": lambda mean: mean,
    "inverse": lambda mean: 1 / mean,
    "inverse_squared": lambda mean: mean**-2.0,
    "log": np.log,
    "logit": special.logit,
    "probit": special.ndtri,
    "cloglog": lambda mean: np.log(-np.log1p(-mean)),
    "excess": lambda mean: np.log(mean - 1),
}
"""From the mean to the linear predictor, in NumPy. The last is for other parameters."""
MEAN_LINKS = tuple(LINKS)[:-1]
INVERSES = {
    "identity": lambda eta: eta,
    "inverse": lambda eta: 1 / eta,
    "inverse_squared": lambda eta: eta**-0.5,
    "log": np.exp,
    "logit": special.expit,
    "probit": special.ndtr,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
    "excess": lambda eta: 1 + np.exp(eta),
}


def invert(link: str, eta: Array) -> Array:
    """`INVERSES`, in JAX."""
    if link in POWERS:
        return INVERSES[link](eta)
    return xp.exp(eta if link == "log" else log_chances(link, eta)[0])


def log_chances(link: str, eta: Array) -> Tails:
    """log p and log(1 − p), each accurate in both tails."""
    if link == "logit":
        failure = -softplus(eta)
        return eta + failure, failure
    if link == "probit":
        return normal_tails(eta)
    hazard = xp.exp(xp.clip(eta, -36, 60))
    return xp.log(-xp.expm1(-hazard)) + xp.minimum(eta + 36, 0), -hazard


def wall(inside: Array) -> Array:
    """What a row's log-likelihood gains from lying within a range, or not."""
    return xp.where(inside, 0.0, IMPOSSIBLE)


def log_between(lower: Tails, upper: Tails) -> Array:
    """The log probability between two bounds, from the tails that do not cancel."""
    low = lower[0] < -math.log(2)
    larger = xp.where(low, upper[0], lower[1])
    return larger + log_complement(xp.where(low, lower[0], upper[1]) - larger)


def log_complement(log_chance: Array) -> Array:
    """log(1 − p), from log p."""
    tiny = float(np.finfo(log_chance.dtype).tiny)
    return xp.log(-xp.expm1(xp.minimum(log_chance, -tiny)))

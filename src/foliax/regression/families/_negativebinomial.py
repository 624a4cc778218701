"""y is negative binomial with mean μ = exp(η) and variance μ + μ² / alpha."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from foliax._arrays import Array, is_jax, xp
from foliax.regression._special import (
    beta_tails,
    log_gamma,
    log_rising,
    logistic_tails,
    softplus,
)
from foliax.regression.data import Response
from foliax.regression.families._family import Statistic, every_row, tally
from foliax.regression.families._links import Tails
from foliax.regression.families._poisson import MAX_RATE, Poisson
from foliax.regression.terms import Auxiliary, Events

MODEST = 1e6
"""Up to this count the textbook's formulas lose under 1e-8 to rounding. In NumPy a fit
with them is a seventh quicker."""


def _modest(y: Array, other: Array) -> bool:
    return not is_jax(y, other) and np.max(y, initial=0) <= MODEST


class NegativeBinomial(Poisson):
    name, parameters = "negativebinomial", (Auxiliary("alpha"),)
    concave = log_concave = affine = single_precision = True
    row_work, tail_work, max_events = 8.0, 2000.0, 1

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        """y log p + α log(1 − p) for p = μ / (μ + α), in which nothing cancels."""
        y, odds, alpha = statistic[0], eta - auxiliary[0], xp.exp(auxiliary[0])
        if _modest(y, odds):
            return y * odds - (y + alpha) * softplus(odds)
        log_p, log_q = logistic_tails(odds)
        return y * log_p + alpha * log_q

    def value(self, y: Array) -> Array:
        return y

    def summarise(self, value: Array, weight: Array) -> Statistic:
        return tally(value, weight)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        """−log B(α, y + 1) − log(α + y), from the larger of the two."""
        alpha = xp.exp(auxiliary[0])
        if _modest(value, alpha):
            return log_rising(alpha, value) - log_gamma(value + 1)
        small, large = xp.minimum(alpha, value + 1), xp.maximum(alpha, value + 1)
        return log_rising(large, small) - log_gamma(small) - xp.log(alpha + value)

    def constant(self, response: Response) -> float:
        return 0.0

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        alpha = xp.exp(auxiliary[0])
        return beta_tails(alpha, end + 1, auxiliary[0] - eta)

    def events(self, response: Response, parameter: str | None) -> Events:
        return every_row(response) if parameter else super().events(response, None)

    def link_variance(self, response: Response, weights: Array, values: Any) -> Array:
        mean = np.average(response.values, weights=weights)
        return np.log1p(1 / mean + 1 / values["alpha"])

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        (alpha,) = values
        rate = random.gamma(alpha, np.exp(eta) / alpha)
        return random.poisson(np.fmin(rate, MAX_RATE))

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        share = special.expit(eta - auxiliary[0])
        return (share @ share / (share.sum() + 1e-300),)

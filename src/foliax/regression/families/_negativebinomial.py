"""y is negative binomial with mean μ = exp(η) and variance μ + μ² / alpha."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from foliax._arrays import Array, xp
from foliax.regression._special import beta_tails, log_rising, softplus
from foliax.regression.data import Response
from foliax.regression.families._family import Statistic, every_row, tally
from foliax.regression.families._links import Tails
from foliax.regression.families._poisson import MAX_RATE, Poisson
from foliax.regression.terms import Auxiliary, Events


class NegativeBinomial(Poisson):
    name, parameters = "negativebinomial", (Auxiliary("alpha"),)
    concave = log_concave = affine = single_precision = True
    row_work, tail_work, max_events = 8.0, 2000.0, 1

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        y, odds = statistic[0], eta - auxiliary[0]
        return y * odds - (y + xp.exp(auxiliary[0])) * softplus(odds)

    def value(self, y: Array) -> Array:
        return y

    def summarise(self, value: Array, weight: Array) -> Statistic:
        return tally(value, weight)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return log_rising(xp.exp(auxiliary[0]), value)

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

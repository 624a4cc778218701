"""y is gamma with mean μ = exp(η) and shape alpha, so its variance is μ² / alpha."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from foliax._arrays import Array, xp
from foliax._elementary import exp
from foliax.regression._special import gamma_tails, log_gamma
from foliax.regression.data import Response
from foliax.regression.families._family import Auxiliary, Statistic
from foliax.regression.families._links import INVERSES, Tails
from foliax.regression.families._shared import Positive


class Gamma(Positive):
    name, links, parameters = "gamma", ("log",), (Auxiliary("alpha"),)
    concave = log_concave = affine = single_precision = True
    tail_work = 2000.0

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        return -xp.exp(auxiliary[0]) * (statistic[0] * exp(-eta) + eta)

    def value(self, y: Array) -> Array:
        return np.log(y)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        alpha = xp.exp(auxiliary[0])
        return alpha * (auxiliary[0] + value) - log_gamma(alpha)

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        return gamma_tails(xp.exp(auxiliary[0]), auxiliary[0] + end - eta)

    def link_variance(self, response: Response, weights: Array, values: Any) -> Array:
        return special.polygamma(1, values["alpha"])

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        (alpha,) = values
        return random.gamma(alpha, INVERSES[self.link](eta) / alpha)

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return (1.0,)

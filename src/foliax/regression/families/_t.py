"""y = η + σt, where t is Student's with ν degrees of freedom."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, xp
from foliax.regression._special import beta_tails, log_rising
from foliax.regression.data import Response
from foliax.regression.families._family import Auxiliary, Statistic
from foliax.regression.families._gaussian import SIGMA, Gaussian
from foliax.regression.families._links import Tails


class StudentT(Gaussian):
    name, parameters = "t", (SIGMA, Auxiliary("nu"))
    concave = affine = single_precision = student_t = True
    row_work, tail_work, true_values = 9.0, 2000.0, "identity"

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        log_sigma, log_nu = auxiliary
        standard = eta * xp.exp(-log_sigma - log_nu / 2)
        return -0.5 * (xp.exp(log_nu) + 1) * xp.log1p(standard**2)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        log_sigma, log_nu = auxiliary
        return log_rising(xp.exp(log_nu) / 2, 0.5) - log_nu / 2 - log_sigma

    def constant(self, response: Response) -> Array | float:
        return -0.5 * math.log(math.pi)

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        half = xp.exp(auxiliary[1]) / 2
        odds = 2 * xp.arcsinh((end - eta) * xp.exp(-auxiliary[0] - auxiliary[1] / 2))
        return beta_tails(half, half, odds)

    def link_variance(self, response: Response, weights: Array, values: Any) -> Array:
        with np.errstate(divide="ignore"):
            return values["sigma"] ** 2 * values["nu"] / (values["nu"] - 2).clip(0)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        sigma, nu = values
        return eta + sigma * random.standard_t(nu, eta.shape)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return priors.Exponential(1 / scale), priors.Gamma(2.0, 0.1)

    def start(self, scale: float) -> tuple[float, ...]:
        return scale, 10.0

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return -2.0, 0.0

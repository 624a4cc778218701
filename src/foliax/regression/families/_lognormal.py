"""log y ~ N(η, σ²)."""

from typing import ClassVar

import numpy as np
from numpy.random import Generator

from foliax._arrays import Array
from foliax.regression.data import Response
from foliax.regression.families._gaussian import LOG_ROOT_TAU, Gaussian
from foliax.regression.families._shared import Positive


class LogNormal(Positive, Gaussian):
    name, true_values = "lognormal", "log"
    ratios: ClassVar = {"identity": "Ratio of medians"}

    def constant(self, response: Response) -> Array | float:
        return super().constant(response) - LOG_ROOT_TAU

    def mean(self, eta: Array, *values: Array) -> Array:
        (sigma,) = values
        return np.exp(eta + sigma**2 / 2)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        (sigma,) = values
        return random.lognormal(eta, sigma)

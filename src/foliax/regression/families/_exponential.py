"""y is exponential with mean exp(η)."""

import numpy as np
from numpy.random import Generator

from foliax._arrays import Array
from foliax._elementary import exp
from foliax.regression.data import Response
from foliax.regression.families._family import Statistic
from foliax.regression.families._links import Tails, log_chances
from foliax.regression.families._shared import Positive


class Exponential(Positive):
    name, links, tail_work = "exponential", ("log",), 5.0
    concave = log_concave = affine = single_precision = elementary = True

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        return -statistic[0] * exp(-eta) - eta

    def constant(self, response: Response) -> Array | float:
        return 0.0

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        return log_chances("cloglog", end - eta)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        return random.exponential(np.exp(eta))

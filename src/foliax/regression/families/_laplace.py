"""y has the density exp(−|y − η| / b) / 2b."""

import math

from numpy.random import Generator

from foliax._arrays import Array, xp
from foliax.regression.data import Response
from foliax.regression.families._family import Auxiliary, Statistic
from foliax.regression.families._gaussian import Gaussian
from foliax.regression.families._links import Tails, log_complement


class Laplace(Gaussian):
    name, parameters = "laplace", (Auxiliary("b", plateau="low"),)
    concave = affine = single_precision = elementary = kinked = True
    row_work, tail_work, true_values = 2.0, 10.0, "identity"

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        return -xp.abs(eta) * xp.exp(-auxiliary[0])

    def constant(self, response: Response) -> Array | float:
        return -math.log(2)

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        rare = self.kernel((), end - eta, auxiliary) - math.log(2)
        common = log_complement(rare)
        return xp.where(end < eta, rare, common), xp.where(end < eta, common, rare)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        (b,) = values
        return random.laplace(eta, b)

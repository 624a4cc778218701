"""y is beta with mean μ and precision κ, kappa: its shapes are μκ and (1 − μ)κ."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy import special

from foliax._arrays import Array, xp
from foliax.regression._special import beta_tails, log_gamma
from foliax.regression.data import Response
from foliax.regression.families._family import Requirement, ResponseFamily, Statistic
from foliax.regression.families._links import CHANCES, Tails, log_chances
from foliax.regression.terms import Auxiliary


class Beta(ResponseFamily):
    name, links, parameters = "beta", CHANCES, (Auxiliary("kappa"),)
    continuous = concave = True
    affine = single_precision = True
    row_work, tail_work = 60.0, 2000.0

    def requirements(self, response: Response) -> Iterator[Requirement]:
        y = response.values
        yield (y > 0) & (y < 1), "values strictly between 0 and 1", y

    def statistic(self, response: Response) -> Statistic:
        return (special.logit(response.values),)

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        a, b = shapes(self.link, eta, auxiliary[0])
        return a * statistic[0] - log_gamma(a) - log_gamma(b)

    def value(self, y: Array) -> Array:
        return np.log1p(-y)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        kappa = xp.exp(auxiliary[0])
        return kappa * value + log_gamma(kappa)

    def constant(self, response: Response) -> Array | float:
        return -np.log(response.values) - np.log1p(-response.values)

    def cut_offs(self, bounds: Array, y: Array) -> Array:
        return special.logit(bounds.clip(0, 1))

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        return beta_tails(*shapes(self.link, eta, auxiliary[0]), end)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        (kappa,) = values
        mean = self.mean(eta).clip(1e-300, 1 - 1e-16)
        return random.beta(mean * kappa, (1 - mean) * kappa)

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return (1.0,)


def shapes(link: str, eta: Array, log_kappa: Array) -> tuple[Array, Array]:
    success, failure = log_chances(link, eta)
    return xp.exp(log_kappa + success), xp.exp(log_kappa + failure)

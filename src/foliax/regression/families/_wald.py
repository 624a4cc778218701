"""y is inverse Gaussian with mean μ = exp(η), shape λ (lam) and variance μ³ / λ."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, xp
from foliax._elementary import exp
from foliax.regression._special import log_tilted_tail, normal_tails
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._family import Auxiliary, Statistic
from foliax.regression.families._gaussian import LOG_ROOT_TAU
from foliax.regression.families._links import INVERSES, Tails, log_complement
from foliax.regression.families._shared import Positive


@dataclass(frozen=True)
class Wald(Positive):
    unit: float = field(default=1.0, compare=False)
    """The response's harmonic mean. λ is in its units, and seldom far below it."""

    name, links, parameters = "wald", ("log",), (Auxiliary("lam"),)
    affine, row_work, tail_work = True, 5.0, 50.0

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        return replace(
            self, unit=1 / float(across.average(1 / response.values, weights))
        )

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        rate = exp(-eta)
        return xp.exp(auxiliary[0]) * rate * (1 - statistic[0] / 2 * rate)

    def value(self, y: Array) -> Array:
        return 1 / y

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return (auxiliary[0] - xp.exp(auxiliary[0]) * value) / 2

    def constant(self, response: Response) -> Array | float:
        return -1.5 * np.log(response.values) - LOG_ROOT_TAU

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        """P(≤ y) = Φ(r (y / μ − 1)) + exp(2λ / μ) Φ(−r (y / μ + 1)), for r² = λ / y."""
        root = xp.exp((auxiliary[0] - end) / 2)
        z = root * xp.expm1(end - eta)
        (below, above), more = normal_tails(z), log_tilted_tail(-z, 2 * root)
        return xp.logaddexp(below, more), above + log_complement(more - above)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        """Michael, Schucany and Haas's two roots, in a form that does not cancel."""
        (lam,), mean = values, INVERSES[self.link](eta).clip(1e-150, 1e150)
        half = mean * random.standard_normal(eta.shape) ** 2 / (2 * lam)
        ratio = 1 + half + np.sqrt(half) * np.sqrt(half + 2)
        larger = random.random(eta.shape) * (1 + ratio) < 1
        return np.where(larger, mean * ratio, mean / ratio)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return (priors.HalfCauchy(self.unit),)

    def start(self, scale: float) -> tuple[float, ...]:
        return (self.unit,)

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return (1.0,)

"""y is skew normal with mean η, sd σ and slant α, as in brms.

Its density is 2 φ(z) Φ(αz) / ω, for z = (y − η) / ω + m. Here m = α √(2 / π (1 + α²))
is the mean of z, and ω = σ / √(1 − m²).
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, xp
from foliax.regression._special import normal_tails
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._family import Auxiliary, ResponseFamily, Statistic
from foliax.regression.families._gaussian import LOG_ROOT_TAU, SIGMA


@dataclass(frozen=True)
class SkewNormal(ResponseFamily):
    slant: float = field(default=1.0, compare=False)
    """Where α starts. At 0 the likelihood is level, so Newton's method would stay."""

    name, links, row_work = "skew_normal", ("identity",), 20.0
    parameters = SIGMA, Auxiliary("alpha", "identity", "none")
    residual = continuous = single_precision = elementary = affine = True
    true_values = "identity"

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        centred = response.values - across.average(response.values, weights)
        return replace(
            self, slant=math.copysign(1, across.average(centred**3, weights))
        )

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        mean = _mean(auxiliary[1])
        z = mean - eta * (xp.sqrt(1 - mean**2) * xp.exp(-auxiliary[0]))
        return normal_tails(auxiliary[1] * z)[0] - z * z / 2

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return xp.log1p(-(_mean(auxiliary[1]) ** 2)) / 2 - auxiliary[0]

    def constant(self, response: Response) -> Array | float:
        return math.log(2) - LOG_ROOT_TAU

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        sigma, alpha = values
        half, whole = random.standard_normal((2, *eta.shape))
        z, mean = (alpha * abs(half) + whole) / np.hypot(1, alpha), _mean(alpha)
        return eta + sigma * (z - mean) / np.sqrt(1 - mean**2)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        """From α = 8 on, the shape is all but a half normal's."""
        return priors.Exponential(1 / scale), priors.Normal(0.0, 4.0)

    def start(self, scale: float) -> tuple[float, ...]:
        return scale, self.slant

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return -2.0, 0.0


def _mean(alpha: Array) -> Array:
    return alpha * xp.sqrt(2 / math.pi / (1 + alpha**2))

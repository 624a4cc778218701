"""y is 1 with probability μ, and else 0."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator

from foliax._arrays import Array, xp
from foliax._elementary import exp
from foliax.regression._special import softplus
from foliax.regression.data import Response
from foliax.regression.families._family import Requirement, ResponseFamily, Statistic
from foliax.regression.families._links import CHANCES, LATENT_VARIANCES, log_chances
from foliax.regression.terms import Events


class Bernoulli(ResponseFamily):
    name, links, row_work, takes_labels = "bernoulli", CHANCES, 8.0, True
    discrete = concave = log_concave = binary = True
    affine = single_precision = True
    ratios: ClassVar = {
        "logit": "Odds ratio",
        "log": "Risk ratio",
        "cloglog": "Hazard ratio",
    }

    def requirements(self, response: Response) -> Iterator[Requirement]:
        y, name = response.values, response.name
        need = f"0 and 1, two labels, or the value to count as 1 ({name}[2])"
        yield (y == 0) | (y == 1), need, y

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        if self.link == "logit":
            return statistic[0] * eta - softplus(eta)
        success, failure = log_chances(self.link, eta)
        return statistic[0] * success + (1 - statistic[0]) * failure

    @property
    def sums_unweighted(self) -> bool:
        return self.link == "logit" and type(self).kernel is Bernoulli.kernel

    def unweighted_sum(self, real: Array, statistic: Statistic, eta: Array) -> Array:
        """One logarithm of a product, whose factors lie between √½ and √2."""
        unit = math.sqrt(0.5)
        product = xp.prod(unit + unit * real[:, None] * exp(-xp.abs(eta)), axis=0)
        straight = real @ (statistic[0] * eta - xp.maximum(eta, 0))
        return straight - xp.log(product) + len(real) * math.log(unit)

    def events(self, response: Response, parameter: str | None) -> Events:
        y = response.values
        return y, (1 if response.trials is None else response.trials) - y

    def link_variance(self, response: Response, weights: Array, values: Any) -> Array:
        return LATENT_VARIANCES[self.link]

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        return (random.random(eta.shape) < self.mean(eta)).astype(np.int64)

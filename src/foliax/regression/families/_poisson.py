"""y is Poisson with mean exp(η)."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from scipy import special

from foliax._arrays import Array
from foliax._elementary import exp
from foliax.regression._special import gamma_tails
from foliax.regression.data import Response
from foliax.regression.families._family import (
    Requirement,
    ResponseFamily,
    Statistic,
    is_count,
)
from foliax.regression.families._links import INVERSES, Tails
from foliax.regression.families._shared import whole_cut_offs
from foliax.regression.terms import Events

MAX_RATE = 1e18
"""NumPy draws no larger count, and a vague prior can ask for one."""


class Poisson(ResponseFamily):
    name, links, tail_work = "poisson", ("log",), 1000.0
    discrete = concave = log_concave = True
    affine = single_precision = True
    ratios: ClassVar = {"log": "Rate ratio"}
    min_count: ClassVar[int] = 0
    max_events: ClassVar[int | None] = None
    """In one row. With a dispersion, a large count says little more than a 1."""

    def requirements(self, response: Response) -> Iterator[Requirement]:
        yield is_count(response.values), "whole numbers of 0 or more", response.values

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        return statistic[0] * eta - exp(eta)

    def constant(self, response: Response) -> Array | float:
        return -special.gammaln(response.values + 1)

    def cut_offs(self, bounds: Array, y: Array) -> Array:
        bounds = whole_cut_offs(bounds)
        return np.where(bounds < 0, -np.inf, bounds)

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        above, below = gamma_tails(end + 1, eta)
        return below, above

    def events(self, response: Response, parameter: str | None) -> Events:
        least = self.min_count
        if response.bounds is not None:
            least = np.ceil(response.bounds[:, 0]).clip(0)
        counted = (response.values - least).clip(0, self.max_events)
        return counted, *self.closed_sides(response)

    def link_variance(self, response: Response, weights: Array, values: Any) -> Array:
        """That of a lognormal with the mean count's coefficient of variation."""
        return np.log1p(1 / np.average(response.values, weights=weights))

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        return random.poisson(np.minimum(INVERSES[self.link](eta), MAX_RATE))

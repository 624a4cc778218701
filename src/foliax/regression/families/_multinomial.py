"""Counts of several labels in each row, whose chances are the categorical family's.

The total is the exposure, and the statistic is the labels' shares of it.
"""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy import special

from foliax._arrays import Array
from foliax.regression.data import Response
from foliax.regression.families._binomial import trials, whole_trials
from foliax.regression.families._categorical import Categorical
from foliax.regression.families._family import Requirement, Statistic, is_count
from foliax.regression.families._shared import parts
from foliax.regression.terms import Events


class Multinomial(Categorical):
    name, takes_parts = "multinomial", True

    def requirements(self, response: Response) -> Iterator[Requirement]:
        for column in parts(response):
            yield is_count(column), "whole numbers of 0 or more", column

    def exposure(self, response: Response) -> Array | float:
        return trials(response)

    def statistic(self, response: Response) -> Statistic:
        return tuple(parts(response)[1:] / np.maximum(trials(response), 1))

    def constant(self, response: Response) -> Array | float:
        orders = special.gammaln(trials(response) + 1)
        return orders - special.gammaln(parts(response) + 1).sum(0)

    def events(self, response: Response, parameter: str | None) -> Events:
        return tuple(parts(response))

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        chances = np.moveaxis(self.mean(eta, *values), 0, -1)
        return np.moveaxis(random.multinomial(whole_trials(response), chances), -1, 0)

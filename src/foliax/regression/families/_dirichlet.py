"""Shares that add up to 1 are Dirichlet, with the shapes φμ, as in brms.

Their means μ are the categorical family's chances, and phi is their precision.
"""

from collections.abc import Iterator
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import special

from foliax._arrays import Array, xp
from foliax._elementary import exp
from foliax.errors import InputError
from foliax.regression._special import log_gamma
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._categorical import Categorical
from foliax.regression.families._family import (
    Auxiliary,
    Requirement,
    Statistic,
    every_row,
)
from foliax.regression.families._shared import parts
from foliax.regression.terms import Events

ROUNDING = 0.005
"""Of each share, if it was given as a whole percentage."""


class Dirichlet(Categorical):
    name, takes_parts, normalised = "dirichlet", True, 1
    affine, discrete = True, False

    @property
    def parameters(self) -> tuple[Auxiliary, ...]:
        return Auxiliary("phi"), *super().parameters

    @property
    def row_work(self) -> float:
        return 30.0 * self.classes

    def requirements(self, response: Response) -> Iterator[Requirement]:
        for column in parts(response):
            yield column > 0, "shares above 0", column
        total = parts(response).sum(0)
        yield (
            abs(total - 1) <= ROUNDING * self.classes,
            "shares with a total of 1",
            total,
        )

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        rows = parts(response).T[weights > 0]
        ends = across.joined(np.array([rows.min(0, initial=1), rows.max(0, initial=0)]))
        if across.total(weights.sum()) > 1 and not np.ptp(ends, axis=0).any():
            raise InputError(
                f"{response.name!r} is the same in every row, so phi has no proper "
                "posterior."
            )
        return self

    def statistic(self, response: Response) -> Statistic:
        return tuple(np.log(parts(response) / parts(response).sum(0)))

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        log_phi, *others = auxiliary
        first = super().kernel((0.0,) * self.copies, eta, others) + log_phi
        shapes = [exp(first + odds) for odds in (0.0, eta, *others)]
        return sum(a * y - log_gamma(a) for a, y in zip(shapes, statistic, strict=True))

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return log_gamma(xp.exp(auxiliary[0]))

    def constant(self, response: Response) -> Array | float:
        return -sum(self.statistic(response))

    def events(self, response: Response, parameter: str | None) -> Events:
        return every_row(response)

    def mean(self, eta: Array, *values: Array) -> Array:
        return super().mean(eta, *values[1:])

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        """In logarithms, since gamma draws of a small shape underflow."""
        shapes = np.maximum(values[0] * self.mean(eta, *values), 1e-300)
        logs = np.log(random.gamma(shapes + 1))
        return special.softmax(
            logs - random.standard_exponential(shapes.shape) / shapes, 0
        )

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return (1.0,) + (0.0,) * (self.copies - 1)

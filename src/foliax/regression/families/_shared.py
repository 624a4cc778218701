"""What several families share: positive responses, labels, and extra zeros."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array
from foliax.errors import InputError
from foliax.regression.data import Response
from foliax.regression.families._family import Requirement, ResponseFamily, Statistic
from foliax.regression.terms import Auxiliary, Events

PSI = Auxiliary("psi", "logit", "both")


class Positive(ResponseFamily):
    """It works with log y."""

    continuous = True

    def requirements(self, response: Response) -> Iterator[Requirement]:
        yield response.values > 0, "values above 0", response.values

    def origin(self, y: Array) -> Array:
        return np.log(y, out=np.full_like(y, -np.inf), where=y > 0)

    def cut_offs(self, bounds: Array, y: Array) -> Array:
        return self.origin(bounds) - self.residual * self.origin(y)[:, None]

    def constant(self, response: Response) -> Array | float:
        return -np.log(response.values)


class Zeros(ResponseFamily):
    """Goes before a family of counts in a class's bases, and adds a last parameter.

    As in Bambi, that is psi, the chance of a count.
    """

    tail_work, row_work, normalised = None, 18.0, -1

    def count_kernel(self, y: Statistic, eta: Array, auxiliary: Array) -> Array:
        return super().kernel(y, eta, auxiliary)

    def events(self, response: Response, parameter: str | None) -> Events:
        if parameter == PSI.name:
            return response.values > 0, response.values == 0
        return super().events(response, parameter)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return *super().default_priors(scale)[:-1], priors.Beta(1.0, 1.0)

    def start(self, scale: float) -> tuple[float, ...]:
        return *super().start(scale)[:-1], 0.7  # Most rows are counts.

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        powers = super().precision_powers(eta, auxiliary)
        return *powers[: len(self.parameters) - 1], 0.0


@dataclass(frozen=True)
class Labelled(ResponseFamily):
    """Its `mean` is each label's probability, on a first axis."""

    classes: int
    max_classes: ClassVar[int]
    discrete = takes_labels = True
    takes_formulas = centred_on_data = False

    @classmethod
    def of(cls, link: str, classes: int) -> Self:
        if not 2 <= classes <= cls.max_classes:
            raise InputError(
                f"The {cls.name} family takes 2 to {cls.max_classes} labels, but the "
                f"response has {classes:,}."
            )
        return cls(link, classes)

    def observed(self, response: Response) -> Array:
        return response.values / (self.classes - 1)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        below = np.cumsum(self.mean(eta, *values)[:-1], axis=0)
        return np.sum(random.random(eta.shape) > below, axis=0)


def parts(response: Response) -> Array:
    """The columns of `cbind()`, as (label, row)."""
    assert response.parts is not None
    return response.parts.T


def whole_cut_offs(bounds: Array) -> Array:
    """The tails of whole numbers are those at or below an end, and above it."""
    return np.column_stack([np.ceil(bounds[:, 0]) - 1, np.floor(bounds[:, 1])])

"""A continuous family, beside values such as 0 that have probabilities of their own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, xp
from foliax.errors import InputError
from foliax.regression._special import softplus
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._family import (
    SEEN_VALUE,
    Requirement,
    ResponseFamily,
    Statistic,
)
from foliax.regression.terms import Events


class Atoms(ResponseFamily):
    """Its first parameter is the continuous part's dispersion, and the others are
    chances. As written here there is one: psi, the chance of a value above zero."""

    part: ClassVar[type[ResponseFamily]]
    continuous = mixed = True
    normalised, single_peaked = 0, ("psi", "zi", "zoi", "coi")

    @property
    def inner(self) -> ResponseFamily:
        return self.part(self.link)

    def log_chance(self, y: Array, *logits: Array) -> Array:
        """Of y if it is an atom, and otherwise of the continuous part."""
        return (y > 0) * logits[0] - softplus(logits[0])

    def chances(self, *values: Array) -> tuple[Array, Array]:
        """Of the continuous part, and of a 1."""
        return values[0], 0.0

    def informs(self, y: Array) -> Array:
        return y > 0

    def requirements(self, response: Response) -> Iterator[Requirement]:
        yield response.values >= 0, "values of 0 or more", response.values

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        if not across.total(weights @ self.informs(response.values)):
            raise InputError(
                f"No row of {response.name!r} lies in the continuous part of the "
                f"{self.name} family. For zeros and ones, use bernoulli."
            )
        return self

    def origin(self, y: Array) -> Array:
        return self.inner.origin(self._inside(y))

    def statistic(self, response: Response) -> Statistic:
        y, inside = response.values, self._inside(response.values)
        own = self.inner.statistic(replace(response, values=inside))
        return y, self.inner.value(inside), *own

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        (y, value, *own), inner = statistic, self.inner
        density = inner.kernel(tuple(own), eta, auxiliary)
        density = density + inner.normaliser(value, auxiliary)
        chance = self.log_chance(y, *auxiliary[1:])
        return xp.where(self.informs(y), density, 0) + chance

    def constant(self, response: Response) -> Array | float:
        inside = replace(response, values=self._inside(response.values))
        return self.informs(response.values) * self.inner.constant(inside)

    def mean(self, eta: Array, *values: Array) -> Array:
        inside, one = self.chances(*values[1:])
        return inside * self.inner.mean(eta, values[0]) + one

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        (inside, one), uniform = self.chances(*values[1:]), random.random(eta.shape)
        drawn = self.inner.draw(random, response, eta, values[0])
        return np.where(uniform < inside, drawn, uniform < inside + one)

    def events(self, response: Response, parameter: str | None) -> Events:
        inside = self.informs(response.values)
        if parameter is None and self.link == "identity":
            return (SEEN_VALUE * inside,)
        dispersion = self.parameters[0].name
        return (inside,) if parameter in (None, dispersion) else (inside, ~inside)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        chances = [priors.Beta(1.0, 1.0) for _ in self.parameters[1:]]
        return *self.inner.default_priors(scale), *chances

    def start(self, scale: float) -> tuple[float, ...]:
        return *self.inner.start(scale), *(0.5 for _ in self.parameters[1:])

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        powers = self.inner.precision_powers(eta, auxiliary)
        return *powers, *(0.0 for _ in self.parameters[1:])

    def _inside(self, y: Array) -> Array:
        """With a harmless value in the place of each atom."""
        return np.where(self.informs(y), y, 0.5)

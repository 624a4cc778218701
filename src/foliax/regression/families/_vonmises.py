"""The angle y has the density exp(κ cos(y − η)) / 2π I₀(κ)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from foliax._arrays import Array, special, xp
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._family import (
    Auxiliary,
    Requirement,
    ResponseFamily,
    Statistic,
)

LARGEST = 6.3
"""2π, however it was rounded."""


@dataclass(frozen=True)
class VonMises(ResponseFamily):
    signed: bool = True
    """Angles are drawn from −π to π, and otherwise from 0 to 2π."""

    name, links, row_work = "vonmises", ("identity",), 15.0
    parameters = (Auxiliary("kappa", plateau="none"),)
    residual = continuous = circular = affine = True

    @property
    def state(self) -> dict[str, Any]:
        return {"signed": self.signed}

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        return replace(self, signed=across.every(np.all(response.values < LARGEST / 2)))

    def requirements(self, response: Response) -> Iterator[Requirement]:
        need = "angles in radians (degrees times π / 180), from −2π to 2π"
        yield abs(response.values) < LARGEST, need, response.values

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        return -2 * xp.exp(auxiliary[0]) * xp.sin(eta / 2) ** 2

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return -xp.log(special.i0e(xp.exp(auxiliary[0])))

    def constant(self, response: Response) -> Array | float:
        return -math.log(math.tau)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        (kappa,), lowest = values, -math.pi * self.signed
        return (eta + random.vonmises(0, kappa, eta.shape) - lowest) % math.tau + lowest

    def start(self, scale: float) -> tuple[float, ...]:
        return (scale**-2,)

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return (1.0,)

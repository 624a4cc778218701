"""What the families share whose response is one of several labels."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator

from foliax._arrays import Array
from foliax.errors import InputError
from foliax.regression.data import Response
from foliax.regression.families._family import ResponseFamily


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

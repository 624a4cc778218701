"""What the families of positive responses share: they work with log y."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from foliax._arrays import Array
from foliax.regression.data import Response
from foliax.regression.families._family import Requirement, ResponseFamily


@dataclass(frozen=True)
class Positive(ResponseFamily):
    continuous = True

    def requirements(self, response: Response) -> Iterator[Requirement]:
        yield response.values > 0, "values above 0", response.values

    def origin(self, y: Array) -> Array:
        return np.log(y, out=np.full_like(y, -np.inf), where=y > 0)

    def cut_offs(self, ends: Array, y: Array) -> Array:
        return self.origin(ends) - self.residual * self.origin(y)[:, None]

    def constant(self, response: Response) -> Array | float:
        return -np.log(response.values)

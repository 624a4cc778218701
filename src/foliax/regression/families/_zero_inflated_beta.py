"""A zero with chance zi, and else beta with mean μ and precision phi, as in brms."""

from collections.abc import Iterator

from foliax._arrays import Array
from foliax.regression.data import Response
from foliax.regression.families._atoms import Atoms
from foliax.regression.families._beta import Beta
from foliax.regression.families._family import Auxiliary, Requirement


class InflatedBeta(Atoms):
    name, part, links, row_work = "zero_inflated_beta", Beta, Beta.links, 65.0
    parameters = Auxiliary("phi"), Auxiliary("zi", "logit", "both")

    def requirements(self, response: Response) -> Iterator[Requirement]:
        y = response.values
        yield (y >= 0) & (y < 1), "values of 0 or more and below 1", y

    def log_chance(self, y: Array, *logits: Array) -> Array:
        return super().log_chance(y, -logits[0])

    def chances(self, *values: Array) -> tuple[Array, Array]:
        return 1 - values[0], 0.0

"""With chance zoi, a 1 with chance coi or else a 0. Otherwise beta with mean μ and
precision phi, as in brms."""

from collections.abc import Iterator

from foliax._arrays import Array, xp
from foliax.regression._special import softplus
from foliax.regression.data import Response
from foliax.regression.families._atoms import Atoms
from foliax.regression.families._beta import Beta
from foliax.regression.families._family import Auxiliary, Requirement
from foliax.regression.terms import Events


class ZeroOneInflatedBeta(Atoms):
    name, part, links, row_work = "zero_one_inflated_beta", Beta, Beta.links, 70.0
    parameters = (
        Auxiliary("phi"),
        Auxiliary("zoi", "logit", "both"),
        Auxiliary("coi", "logit", "both"),
    )

    def requirements(self, response: Response) -> Iterator[Requirement]:
        y = response.values
        yield (y >= 0) & (y <= 1), "values from 0 to 1", y

    def informs(self, y: Array) -> Array:
        return (y > 0) & (y < 1)

    def log_chance(self, y: Array, *logits: Array) -> Array:
        zoi, coi = logits
        atom = zoi + y * coi - softplus(coi)
        return xp.where(self.informs(y), 0, atom) - softplus(zoi)

    def chances(self, *values: Array) -> tuple[Array, Array]:
        zoi, coi = values
        return 1 - zoi, zoi * coi

    def events(self, response: Response, parameter: str | None) -> Events:
        if parameter == "coi":
            return response.values == 1, response.values == 0
        return super().events(response, parameter)

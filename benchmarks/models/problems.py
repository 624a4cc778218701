"""The models that are handed to `foliax.sample`, and how each sampler gets them."""

from dataclasses import dataclass

import numpy as np

from tests.interop import posteriordb

TITLES = {
    "kidiq": "`kidiq`, regression on raw columns",
    "earnings": "`earnings`, regression on raw columns",
    "diamonds": "`diamonds`, 5,000 rows, 26 parameters",
    "kilpisjarvi_mod": "`kilpisjarvi`, trend in the year",
    "eight_schools": "`eight_schools`, non-centred",
    "gp_pois_regr": "`gp_pois_regr`, Gaussian process",
    "garch": "`garch`, 200 steps",
    "low_dim_gauss_mix": "`low_dim_gauss_mix`, mixture",
}
TWO_FORMS = ("eight_schools", "gp_pois_regr")


@dataclass(frozen=True, eq=False)
class Twin:
    """As the regression benchmarks' twins: a NumPyro model that can name its draws."""

    name: str
    data: dict
    reference: dict

    @classmethod
    def of(cls, name, centred=False):
        data, reference = posteriordb.load(name)
        return cls(name, data | {"centred": centred}, reference)

    def __call__(self):
        posteriordb.NUMPYRO[self.name](**self.data)

    def in_pymc(self):
        from tests.interop import in_pymc

        return in_pymc.build(self.name, **self.data)

    def named(self, draws):
        found = posteriordb.columns(draws, self.reference)
        return {name: np.asarray(each) for name, each in found.items()}

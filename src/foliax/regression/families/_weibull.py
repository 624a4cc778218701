"""y is Weibull with mean exp(η) and shape alpha."""

import numpy as np
from numpy.random import Generator
from scipy import special

from foliax._arrays import Array, xp
from foliax._elementary import exp
from foliax.regression._special import log_gamma
from foliax.regression.data import Response
from foliax.regression.families._family import Auxiliary, Statistic
from foliax.regression.families._links import Tails, log_chances
from foliax.regression.families._shared import Positive


class Weibull(Positive):
    name, links, parameters = "weibull", ("log",), (Auxiliary("alpha"),)
    residual = concave = elementary = True
    affine = single_precision = True
    tail_work, true_values = 5.0, "log"

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        log_hazard = self._log_hazard(-eta, auxiliary[0])
        return log_hazard - exp(log_hazard)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return auxiliary[0]

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        return log_chances("cloglog", self._log_hazard(end - eta, auxiliary[0]))

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        (alpha,) = values
        spread = random.gumbel(0, 1 / alpha, eta.shape)
        return np.exp(eta - special.gammaln(1 + 1 / alpha) - spread)

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return (2.0,)

    def _log_hazard(self, log_ratio: Array, log_alpha: Array) -> Array:
        """The cumulative hazard's logarithm, at that of a time over the mean."""
        return xp.exp(log_alpha) * (log_ratio + log_gamma(1 + xp.exp(-log_alpha)))

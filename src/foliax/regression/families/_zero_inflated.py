"""A zero with chance 1 − psi, and else a count, which may be zero too."""

from numpy.random import Generator

from foliax._arrays import Array, xp
from foliax.regression._special import softplus
from foliax.regression.data import Response
from foliax.regression.families._binomial import Binomial, trials
from foliax.regression.families._family import Statistic
from foliax.regression.families._negativebinomial import NegativeBinomial
from foliax.regression.families._poisson import Poisson
from foliax.regression.families._shared import PSI, Zeros


class Inflated(Zeros):
    single_precision = True

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        odds = auxiliary[-1] + self.count_kernel(statistic, eta, auxiliary)
        either = xp.where(statistic[0] > 0, odds, softplus(odds))
        return either - softplus(auxiliary[-1])

    def mean(self, eta: Array, *values: Array) -> Array:
        return values[-1] * super().mean(eta)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        counts = super().draw(random, response, eta, *values[:-1])
        return counts * (random.random(eta.shape) < values[-1])


class InflatedPoisson(Inflated, Poisson):
    name, parameters = "zero_inflated_poisson", (PSI,)


class InflatedNegativeBinomial(Inflated, NegativeBinomial):
    name = "zero_inflated_negativebinomial"
    parameters = (*NegativeBinomial.parameters, PSI)


class InflatedBinomial(Inflated, Binomial):
    name, parameters = "zero_inflated_binomial", (PSI,)

    def exposure(self, response: Response) -> Array | float:
        return 1.0

    def statistic(self, response: Response) -> Statistic:
        return self.observed(response), trials(response)

    def count_kernel(self, y: Statistic, eta: Array, auxiliary: Array) -> Array:
        return y[1] * super().count_kernel(y, eta, auxiliary)

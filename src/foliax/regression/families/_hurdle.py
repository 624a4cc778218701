"""A zero with chance 1 − psi, and else a count above zero."""

import numpy as np
from numpy.random import Generator

from foliax._arrays import Array, xp
from foliax.regression._special import softplus
from foliax.regression.data import Response
from foliax.regression.families._family import Statistic
from foliax.regression.families._links import log_complement
from foliax.regression.families._negativebinomial import NegativeBinomial
from foliax.regression.families._poisson import MAX_RATE, Poisson
from foliax.regression.families._shared import PSI, Zeros


class Hurdle(Zeros):
    single_precision, min_count = True, 1

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        count = self.count_kernel(statistic, eta, auxiliary)
        above = log_complement(self.count_kernel((0.0,), eta, auxiliary))
        odds = xp.where(statistic[0] > 0, auxiliary[-1] + count - above, 0)
        return odds - softplus(auxiliary[-1])

    def mean(self, eta: Array, *values: Array) -> Array:
        mean = np.exp(eta.clip(-700))
        return values[-1] * mean / -np.expm1(-self._events(mean, *values[:-1]))

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        """A Poisson number of events bring the count, and the first has come."""
        mean = np.exp(eta.clip(-700))
        rate = self._events(mean, *values[:-1])
        waited = -np.log1p(random.random(eta.shape) * np.expm1(-rate))
        counts = self._brought(random, mean, (rate - waited).clip(0), *values[:-1])
        return counts * (random.random(eta.shape) < values[-1])

    def _events(self, mean: Array, *values: Array) -> Array:
        """−log P(0)."""
        return mean

    def _brought(
        self, random: Generator, mean: Array, later: Array, *values: Array
    ) -> Array:
        return 1 + random.poisson(np.minimum(later, MAX_RATE))


class HurdlePoisson(Hurdle, Poisson):
    name, parameters = "hurdle_poisson", (PSI,)


class HurdleNegativeBinomial(Hurdle, NegativeBinomial):
    """A negative binomial count is a Poisson number of logarithmic ones."""

    name = "hurdle_negativebinomial"
    parameters, drifts = (*NegativeBinomial.parameters, PSI), True

    def drift(self, y: Array, auxiliary: Array) -> tuple[Array, Array]:
        """As alpha nears 0, the counts above zero tell only μ / alpha. They keep their
        mean m if μ is nearly in proportion to alpha / (alpha + 1 / (1 + log m))."""
        mean = xp.maximum(y[:-1], 1).sum() / (len(y) - 1)
        level = -softplus(-auxiliary[0] - xp.log(1 + xp.log(mean)))
        return level, 0 * level

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        """For the same reason, their information on η does not vanish with alpha."""
        return 0.0, 0.0

    def _events(self, mean: Array, *values: Array) -> Array:
        (alpha,) = values
        return alpha * np.log1p(mean / alpha)

    def _brought(
        self, random: Generator, mean: Array, later: Array, *values: Array
    ) -> Array:
        (alpha,) = values
        odds = mean / alpha
        first = random.logseries(np.fmin(odds / (1 + odds), 1 - 1e-16))
        rate = random.gamma(np.fmax(later / np.log1p(odds), 0), odds)
        return first + random.poisson(np.fmin(rate, MAX_RATE))

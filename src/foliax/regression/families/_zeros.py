"""Counts with zeros of their own. As in Bambi, psi is the chance of a count."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.random import Generator

from foliax import priors
from foliax.regression._special import softplus
from foliax.regression.design import Response
from foliax.regression.families._counts import (
    MOST_RATE,
    Binomial,
    NegativeBinomial,
    Poisson,
    trials,
)
from foliax.regression.families._law import (
    Auxiliary,
    Law,
    Numbers,
    Parameter,
    Statistic,
)
from foliax.regression.families._links import log_complement

PSI = Parameter("psi", "logit", "both")


@dataclass(frozen=True)
class Zeros(Law):
    """Goes before a family of counts in a class's bases, and adds a last parameter."""

    affine, concave, tail_work, row_work = False, False, None, 18.0
    normalised = -1

    def count_kernel(
        self, statistic: Statistic, eta: Array, auxiliary: Auxiliary
    ) -> Array:
        return super().kernel(statistic, eta, auxiliary)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return *super().default_priors(scale)[:-1], priors.Beta(1.0, 1.0)

    def start(self, scale: float) -> tuple[float, ...]:
        return *super().start(scale)[:-1], 0.7

    def sharpening(self, eta: Numbers, auxiliary: Auxiliary) -> tuple[float, ...]:
        return *super().sharpening(eta, auxiliary)[: len(self.parameters) - 1], 0.0


@dataclass(frozen=True)
class Inflated(Zeros):
    """A zero with chance 1 − psi, and else a count, which may be zero too."""

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Auxiliary) -> Array:
        odds = auxiliary[-1] + self.count_kernel(statistic, eta, auxiliary)
        either = jnp.where(statistic[0] > 0, odds, softplus(odds))
        return either - softplus(auxiliary[-1])

    def mean(self, eta: Numbers, *values: Numbers) -> Numbers:
        return values[-1] * super().mean(eta)

    def draw(
        self, random: Generator, response: Response, eta: Numbers, *values: Numbers
    ) -> Numbers:
        counts = super().draw(random, response, eta, *values[:-1])
        return counts * (random.random(eta.shape) < values[-1])


@dataclass(frozen=True)
class Hurdle(Zeros):
    """A zero with chance 1 − psi, and else a count above zero."""

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Auxiliary) -> Array:
        count = self.count_kernel(statistic, eta, auxiliary)
        above = log_complement(self.count_kernel((0.0,), eta, auxiliary))
        odds = jnp.where(statistic[0] > 0, auxiliary[-1] + count - above, 0)
        return odds - softplus(auxiliary[-1])

    def mean(self, eta: Numbers, *values: Numbers) -> Numbers:
        mean = np.exp(eta.clip(-700))
        return values[-1] * mean / -np.expm1(-self._events(mean, *values[:-1]))

    def draw(
        self, random: Generator, response: Response, eta: Numbers, *values: Numbers
    ) -> Numbers:
        """A Poisson number of events bring the count, and the first has come."""
        mean = np.exp(eta.clip(-700))
        rate = self._events(mean, *values[:-1])
        waited = -np.log1p(random.random(eta.shape) * np.expm1(-rate))
        counts = self._brought(random, mean, (rate - waited).clip(0), *values[:-1])
        return counts * (random.random(eta.shape) < values[-1])

    def _events(self, mean: Numbers, *values: Numbers) -> Numbers:
        """−log P(0)."""
        return mean

    def _brought(
        self, random: Generator, mean: Numbers, later: Numbers, *values: Numbers
    ) -> Numbers:
        return 1 + random.poisson(np.minimum(later, MOST_RATE))


@dataclass(frozen=True)
class InflatedPoisson(Inflated, Poisson):
    name, parameters = "zero_inflated_poisson", (PSI,)


@dataclass(frozen=True)
class InflatedNegativeBinomial(Inflated, NegativeBinomial):
    name = "zero_inflated_negativebinomial"
    parameters = (*NegativeBinomial.parameters, PSI)


@dataclass(frozen=True)
class InflatedBinomial(Inflated, Binomial):
    name, parameters = "zero_inflated_binomial", (PSI,)

    def exposure(self, response: Response) -> Numbers | float:
        return 1.0

    def statistic(self, response: Response) -> Statistic:
        return self.observed(response), trials(response)

    def count_kernel(
        self, statistic: Statistic, eta: Array, auxiliary: Auxiliary
    ) -> Array:
        return statistic[1] * super().count_kernel(statistic, eta, auxiliary)


@dataclass(frozen=True)
class HurdlePoisson(Hurdle, Poisson):
    name, parameters = "hurdle_poisson", (PSI,)


@dataclass(frozen=True)
class HurdleNegativeBinomial(Hurdle, NegativeBinomial):
    """A negative binomial count is a Poisson number of logarithmic ones."""

    name = "hurdle_negativebinomial"
    parameters = (*NegativeBinomial.parameters, PSI)

    def _events(self, mean: Numbers, *values: Numbers) -> Numbers:
        (alpha,) = values
        return alpha * np.log1p(mean / alpha)

    def _brought(
        self, random: Generator, mean: Numbers, later: Numbers, *values: Numbers
    ) -> Numbers:
        (alpha,) = values
        odds = mean / alpha
        first = random.logseries(np.fmin(odds / (1 + odds), 1 - 1e-16))
        rate = random.gamma(np.fmax(later / np.log1p(odds), 0), odds)
        return first + random.poisson(np.fmin(rate, MOST_RATE))

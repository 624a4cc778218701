"""y successes in some trials, whose chance is beta with mean μ and precision κ."""

from numpy.random import Generator

from foliax._arrays import Array, xp
from foliax.regression._special import log_rising
from foliax.regression.data import Response
from foliax.regression.families._beta import Beta, shapes
from foliax.regression.families._binomial import Binomial, trials, whole_trials
from foliax.regression.families._family import Statistic
from foliax.regression.terms import Events


class BetaBinomial(Binomial):
    name, parameters, row_work, normalised = "beta_binomial", Beta.parameters, 120.0, 0

    def exposure(self, response: Response) -> Array | float:
        return 1.0 * (trials(response) > 0)

    def statistic(self, response: Response) -> Statistic:
        return response.values, trials(response)

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        (y, n), (a, b) = statistic, shapes(self.link, eta, auxiliary[0])
        return (
            log_rising(a, y)
            + log_rising(b, n - y)
            - log_rising(xp.exp(auxiliary[0]), n)
        )

    def events(self, response: Response, parameter: str | None) -> Events:
        """With a dispersion, many successes in a row say little more than one."""
        return tuple(each > 0 for each in super().events(response, parameter))

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        chance = Beta(self.link).draw(random, response, eta, *values)
        return random.binomial(whole_trials(response), chance)

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        """1 where the trials far outnumber κ, and 0 where they are far fewer."""
        return (0.5,)

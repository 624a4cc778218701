"""y successes in some trials, which are the exposure. The statistic is their share."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy import special

from foliax._arrays import Array
from foliax.errors import InputError
from foliax.regression.data import Response
from foliax.regression.families._bernoulli import Bernoulli
from foliax.regression.families._family import Requirement, ResponseFamily, is_count


class Binomial(Bernoulli):
    name, takes_trials, takes_labels = "binomial", True, False

    def requirements(self, response: Response) -> Iterator[Requirement]:
        y, n = response.values, trials(response)
        yield is_count(n), "trials that are whole numbers of 0 or more", n
        yield is_count(y), "successes that are whole numbers of 0 or more", y
        yield y <= n, "no more successes than trials", y

    def observed(self, response: Response) -> Array:
        return response.values / np.maximum(trials(response), 1)

    def exposure(self, response: Response) -> Array | float:
        return trials(response)

    def constant(self, response: Response) -> Array | float:
        y, n = response.values, trials(response)
        return -special.betaln(y + 1, n - y + 1) - np.log1p(n)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        return random.binomial(whole_trials(response), ResponseFamily.mean(self, eta))


def whole_trials(response: Response) -> Array:
    """As a column, to draw from."""
    if not is_count(n := trials(response)).all():
        raise InputError("Trials must be whole numbers of 0 or more.")
    return n.astype(np.int64)[:, None]


def trials(response: Response) -> Array:
    if response.trials is None:
        raise InputError(f"The rows lack the trials of {response.name!r}.")
    return response.trials

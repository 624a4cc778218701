"""y ~ N(η, σ²), or with each row's own known standard error for σ."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, xp
from foliax.errors import InputError
from foliax.regression.data import Response
from foliax.regression.families._family import Requirement, ResponseFamily, Statistic
from foliax.regression.families._links import Tails, log_chances
from foliax.regression.terms import Auxiliary

SIGMA = Auxiliary("sigma", plateau="low")
LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class Gaussian(ResponseFamily):
    name, links, parameters = "gaussian", ("identity",), (SIGMA,)
    residual = continuous = concave = elementary = normal = True
    affine = single_precision = True
    row_work, tail_work, true_values = 1.0, 15.0, "identity"

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        return -0.5 * (eta * xp.exp(-auxiliary[0])) ** 2

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        """`value` is the root mean square of the residuals that merging removed."""
        return self.kernel((), value, auxiliary) - auxiliary[0]

    def constant(self, response: Response) -> Array | float:
        return -LOG_ROOT_TAU

    def cut_offs(self, bounds: Array, y: Array) -> Array:
        return self.origin(bounds) - self.origin(y)[:, None]

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        return log_chances("probit", (end - eta) * xp.exp(-auxiliary[0]))

    def link_variance(self, response: Response, weights: Array, values: Any) -> Array:
        return values["sigma"] ** 2

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        (sigma,) = values
        return eta + sigma * random.standard_normal(eta.shape)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return (priors.Exponential(1 / scale),)

    def start(self, scale: float) -> tuple[float, ...]:
        return (scale,)

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return (-2.0,)

    def with_known_errors(self) -> ResponseFamily:
        if self.name != "gaussian":
            return super().with_known_errors()
        return KnownErrors(self.link)


class KnownErrors(ResponseFamily):
    """Gaussian, with each row's precision for its exposure."""

    name, links, row_work = "gaussian", ("identity",), 1.0
    residual = concave = normal = known_errors = True
    true_values = "identity"
    affine = single_precision = True

    def requirements(self, response: Response) -> Iterator[Requirement]:
        errors = _errors(response)
        yield errors > 0, "standard errors above 0", errors

    def exposure(self, response: Response) -> Array | float:
        return _errors(response) ** -2

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        return -0.5 * eta**2

    def constant(self, response: Response) -> Array | float:
        return -LOG_ROOT_TAU - np.log(_errors(response))

    def link_variance(self, response: Response, weights: Array, values: Any) -> Array:
        """The typical variance within a study, of Higgins and Thompson (2002)."""
        precisions = self.exposure(response)
        total, squares = weights @ precisions, weights @ precisions**2
        return (weights.sum() - 1) * total / (total**2 - squares)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        return random.normal(eta, _errors(response)[:, None])


def _errors(response: Response) -> Array:
    if response.standard_errors is None:
        raise InputError(f"The rows lack the standard errors of {response.name!r}.")
    return response.standard_errors

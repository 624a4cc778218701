"""Families under their less usual links.

Most of these links give a mean only for predictors on one side of 0. The posterior is
then that of the parameters which keep every row on that side.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, xp
from foliax._elementary import exp
from foliax.errors import InputError
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._bernoulli import Bernoulli
from foliax.regression.families._binomial import Binomial
from foliax.regression.families._family import ResponseFamily, Statistic
from foliax.regression.families._gamma import Gamma
from foliax.regression.families._gaussian import Gaussian
from foliax.regression.families._links import INVERSES, POWERS, Tails, wall
from foliax.regression.families._poisson import Poisson
from foliax.regression.families._traits import Edge
from foliax.regression.families._wald import Wald


class _Power(ResponseFamily):
    """Goes before a family with the log link, for η = μᵏ above 0."""

    affine, relinked, edge, row_work = True, True, Edge("mu", 1), 10.0

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        return super().kernel(statistic, self._log_mean(eta), auxiliary) + wall(eta > 0)

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        below, above = super().log_tails(end, self._log_mean(eta), auxiliary)
        return below + wall(eta > 0), above + wall(eta > 0)

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return super().precision_powers(self._log_mean(eta), auxiliary)

    def _log_mean(self, eta: Array) -> Array:
        return xp.log(xp.where(eta > 0, eta, 1)) / POWERS[self.link]


class IdentityPoisson(_Power, Poisson):
    links = ("identity",)


class PowerGamma(_Power, Gamma):
    links = "inverse", "identity"


class PowerWald(_Power, Wald):
    links = "inverse_squared", "inverse", "identity"


class LogBernoulli(Bernoulli):
    """Its coefficients are log relative risks."""

    links, edge, affine = ("log",), Edge("mu", -1), True

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        inside = xp.where(eta < 0, eta, -1)
        failure = xp.log(-xp.expm1(inside))
        return statistic[0] * inside + (1 - statistic[0]) * failure + wall(eta < 0)


class LogBinomial(LogBernoulli, Binomial):
    pass


@dataclass(frozen=True)
class CurvedGaussian(Gaussian):
    """y ~ N(μ, σ²), for a mean above 0: μ = exp(η), or 1 / η."""

    sd: float = field(default=1.0, compare=False)
    """The response's. The predictor's spread is in other units."""

    links: ClassVar = "log", "inverse"
    residual, relinked, row_work = False, True, 4.0

    @property
    def edge(self) -> Edge | None:  # pyright: ignore[reportIncompatibleVariableOverride]
        return Edge("mu", 1) if self.link == "inverse" else None

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        y = response.values
        mean = across.average(y, weights)
        sd = np.sqrt(across.average((y - mean) ** 2, weights)) or abs(mean) or 1
        if not across.total(weights @ (y > 0)):
            raise InputError(
                f"The {self.link} link gives means above 0, but no row of "
                f"{response.name!r} is. Use the identity link, or change its sign."
            )
        return replace(self, sd=float(sd))

    def with_known_errors(self) -> ResponseFamily:
        raise InputError(f"se() needs the identity link, not {self.link}.")

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        residual = self._mean(eta) - statistic[0]
        return super().kernel((), residual, auxiliary) + self._wall(eta)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return -auxiliary[0]

    def cut_offs(self, bounds: Array, y: Array) -> Array:
        return bounds

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        below, above = super().log_tails(end, self._mean(eta), auxiliary)
        return below + self._wall(eta), above + self._wall(eta)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        return super().draw(random, response, INVERSES[self.link](eta), *values)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return super().default_priors(self.sd)

    def start(self, scale: float) -> tuple[float, ...]:
        return (self.sd,)

    def _mean(self, eta: Array) -> Array:
        if self.edge:
            return 1 / xp.where(eta > 0, eta, np.inf)
        return exp(xp.minimum(eta, 300))

    def _wall(self, eta: Array) -> Array:
        return wall(eta > 0) if self.edge else 0.0


RELINKED: Mapping[str, type[ResponseFamily]] = {
    kind.name: kind
    for kind in (
        *(CurvedGaussian, PowerGamma, PowerWald),
        *(IdentityPoisson, LogBernoulli, LogBinomial),
    )
}

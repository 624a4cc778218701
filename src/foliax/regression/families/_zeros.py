"""Counts with zeros of their own. As in Bambi, psi is the chance of a count."""

from dataclasses import dataclass

from foliax import priors
from foliax._arrays import Array
from foliax.regression.data import Response
from foliax.regression.families._family import (
    Auxiliary,
    ResponseFamily,
    Statistic,
    Values,
)
from foliax.regression.terms import Events

PSI = Auxiliary("psi", "logit", "both")


@dataclass(frozen=True)
class Zeros(ResponseFamily):
    """Goes before a family of counts in a class's bases, and adds a last parameter."""

    tail_work, row_work, normalised = None, 18.0, -1

    def count_kernel(
        self, statistic: Statistic, eta: Array, auxiliary: Values
    ) -> Array:
        return super().kernel(statistic, eta, auxiliary)

    def events(self, response: Response, parameter: str | None) -> Events:
        if parameter == PSI.name:
            return response.values > 0, response.values == 0
        return super().events(response, parameter)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return *super().default_priors(scale)[:-1], priors.Beta(1.0, 1.0)

    def start(self, scale: float) -> tuple[float, ...]:
        return *super().start(scale)[:-1], 0.7

    def precision_powers(self, eta: Array, auxiliary: Values) -> tuple[float, ...]:
        return *super().precision_powers(eta, auxiliary)[
            : len(self.parameters) - 1
        ], 0.0

"""log(y − ndt) ~ N(η, σ²), for a shift ndt above 0, as in brms.

A shift with no formula is sampled as the logit of its share of the least response,
since the likelihood depends on the logarithm of the gap between them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, log_sigmoid, special, stack, xp
from foliax.errors import InputError
from foliax.priors import Constant, Prior
from foliax.priors._mass import log_mass, log_scales_mass
from foliax.regression.blocks import pytree
from foliax.regression.data import AllReduce, Response
from foliax.regression.families._family import Auxiliary, Statistic
from foliax.regression.families._gaussian import LOG_ROOT_TAU, SIGMA
from foliax.regression.families._links import Tails, log_chances, wall
from foliax.regression.families._shared import Positive
from foliax.regression.families._traits import Edge
from foliax.regression.terms import Context, ModelTerm, Unpacked
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._term import Hyperparameter, TermPrior

NDT = Auxiliary("ndt", plateau="low")


@dataclass(frozen=True)
class ShiftedLogNormal(Positive):
    least: float | None = None
    """The least response, unless the shift has a formula."""
    rough: float = field(default=0.0, compare=False)
    """A shift that leaves the logarithms of all rows nearly symmetric."""

    name, links, parameters = "shifted_lognormal", ("identity",), (SIGMA, NDT)
    row_work, tail_work, normalised, drifts = 10.0, 25.0, 1, True
    least_spread = 1.0  # The spread of the logarithms depends on the unknown shift.

    @property
    def state(self) -> dict[str, Any]:
        return {"least": self.least}

    @property
    def edge(self) -> Edge | None:  # pyright: ignore[reportIncompatibleVariableOverride]
        return None if self.least else Edge("ndt", -1)

    def edge_at(self, first: Array) -> Array:
        return np.log(first)

    def fitted_to(self, response: Response, weights: Array, across: AllReduce) -> Self:
        y, ends = response.values, response.interval
        upper = y if ends is None else np.minimum(ends[:, 1], y.max())
        lowest, least = np.min(across.gather([y.min(), upper.min()]), 0).tolist()
        shifts = lowest * (1 - np.geomspace(0.9, 1e-6, 30))

        def skewness(shift: float) -> float:
            logs = np.log(y - shift)
            logs -= across.average(logs, weights)
            second, third = (across.average(logs**k, weights) for k in (2, 3))
            return third / (second**1.5 or 1)

        rough = next((each for each in shifts if skewness(each) <= 0), lowest / 2)
        return replace(self, least=least, rough=float(rough))

    def under(self, chosen: Mapping[str, priors.Prior]) -> Self:
        return self if "ndt" in chosen else replace(self, least=None)

    def origin(self, y: Array) -> Array:
        return super().origin(y - self.rough)

    def exact_fit(self, y: Array) -> Array:
        return np.log(y)

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        logs, inside = self._logs(statistic[0], auxiliary[1])
        return wall(inside) - logs - 0.5 * ((logs - eta) * xp.exp(-auxiliary[0])) ** 2

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return -auxiliary[0]

    def constant(self, response: Response) -> Array | float:
        return -LOG_ROOT_TAU

    def cut_offs(self, bounds: Array, y: Array) -> Array:
        return np.where(bounds > 0, bounds, -np.inf)

    def log_tails(self, end: Array, eta: Array, auxiliary: Array) -> Tails:
        logs, inside = self._logs(end, auxiliary[1])
        below, above = log_chances("probit", (logs - eta) * xp.exp(-auxiliary[0]))
        return below + wall(inside), xp.where(inside, above, 0)

    def mean(self, eta: Array, *values: Array) -> Array:
        sigma, ndt = values
        return ndt + np.exp(eta + sigma**2 / 2)

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        sigma, ndt = values
        return ndt + random.lognormal(eta, sigma)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return priors.Exponential(1 / max(scale, 1)), priors.Uniform(
            0.0, self.least or 1
        )

    def start(self, scale: float) -> tuple[float, ...]:
        return scale, self.rough

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return -2.0, 0.0

    def drift(self, y: Array, auxiliary: Array) -> tuple[Array, Array]:
        logs = self._logs(xp.maximum(y, self.least), auxiliary[1])[0]
        return logs.mean(0), xp.log(logs.var(0) + 1e-300) / 2

    def constants(
        self,
        fixed: Sequence[Auxiliary],
        response: Response,
        context: Context,
        coefficients: Sequence[priors.Prior],
    ) -> ModelTerm | None:
        term = super().constants(fixed, response, context, coefficients)
        if term is None or NDT not in fixed or not self.least:
            return term
        prior, least = term.priors["ndt"], self.least
        lower, upper = np.clip(np.divide(prior.bounds, least), 0, 1).tolist()
        if lower == 1:
            raise InputError(
                f"'ndt' lies below the least response, {least:.15g}, so it cannot take "
                f"{prior}."
            )
        share = (
            priors.Constant(lower) if lower == upper else priors.Uniform(lower, upper)
        )
        shift = Hyperparameter(special.logit(self.rough / least), plateau="low")
        shift = shift.under(share, "logit")._replace(restricted=prior.restricts)
        return replace(
            term,
            prior=_Shifted(Independent.of(term.priors.values()), np.array(least)),
            hyperparameters=(*term.hyperparameters[:-1], shift),
        )

    def read_constants(
        self, fixed: Sequence[Auxiliary], trace: Mapping[str, Array], eta: Array
    ) -> tuple[Array, Array]:
        eta, found = super().read_constants(fixed, trace, eta)
        if self.least:
            found[-1] = special.logit(np.minimum(trace["ndt"] / self.least, 1))
        return eta, found

    def values(self, auxiliary: Sequence[Array]) -> list[Array]:
        sigma, ndt = super().values(auxiliary)
        return [sigma, self.least * special.expit(auxiliary[1]) if self.least else ndt]

    def _logs(self, y: Array, shift: Array) -> tuple[Array, Array]:
        """log(y − ndt), and whether it exists."""
        if self.least:
            gap = y - self.least + self.least * special.expit(-shift)
        else:
            gap = y - xp.exp(shift)
        return xp.log(xp.where(gap > 0, gap, 1)), gap > 0


@pytree
class _Shifted(TermPrior):
    priors: Independent
    least: np.ndarray

    def log_mass(self, priors: Sequence[Prior]) -> float:
        """The shift is sampled as a share of the least response. Its prior counts
        whole, though the likelihood is 0 beyond that."""
        *scales, shift = priors
        own = log_mass(shift, "log") - float(np.log(self.least))
        if isinstance(shift, Constant):
            own = log_mass(Constant(shift.value / float(self.least)), "logit")
        return log_scales_mass(scales) + own

    def unpack(self, free: Array, local: Array) -> Unpacked:
        logs, logit = free[:-1], free[-1:]
        values = stack([xp.exp(logs), self.least * special.expit(logit)])
        stretch = stack([logs, log_sigmoid(logit) + log_sigmoid(-logit)]).sum(0)
        return Unpacked(self.priors.log_density(values) + stretch, {"values": values})

"""The density falls from η at the rate bκ upwards, and b / κ downwards, as in Bambi.

So η is the quantile κ² / (1 + κ²). With κ fixed the model is a quantile regression, and
this is only its working likelihood, which `posterior/_sandwich.py` calibrates.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.random import Generator

from foliax import priors
from foliax._arrays import Array, xp
from foliax.errors import InputError
from foliax.regression.data import Response
from foliax.regression.families._family import Auxiliary, ResponseFamily, Statistic
from foliax.regression.terms import Context, ModelTerm

KAPPA = Auxiliary("kappa", plateau="none")


@dataclass(frozen=True)
class AsymmetricLaplace(ResponseFamily):
    quantile: float | None = field(default=None, kw_only=True)  # pyright: ignore[reportIncompatibleVariableOverride]
    """If it is given."""

    name, links, row_work = "asymmetriclaplace", ("identity",), 3.0
    parameters = Auxiliary("b"), KAPPA
    residual = continuous = affine = single_precision = elementary = kinked = True
    predicts_quantile = True

    @property
    def state(self) -> dict[str, Any]:
        return {"quantile": self.quantile}

    @property
    def one_mode(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.quantile is not None

    def under(self, chosen: Mapping[str, priors.Prior]) -> Self:
        if not isinstance(kappa := chosen.get("kappa"), priors.Constant):
            return self
        return replace(self, quantile=kappa.value**2 / (1 + kappa.value**2))

    def constants(
        self,
        fixed: Sequence[Auxiliary],
        response: Response,
        context: Context,
        coefficients: Sequence[priors.Prior],
    ) -> ModelTerm | None:
        """A `Constant` for "quantile" fixes kappa."""
        given = context.pick(absent := priors.Beta(), "quantile")
        if given is absent:
            return super().constants(fixed, response, context, coefficients)
        if not (isinstance(given, priors.Constant) and 0 < given.value < 1):
            raise InputError(
                f"'quantile' takes a Constant between 0 and 1, not {given}. To "
                "estimate it, give 'kappa' a prior or none."
            )
        kappa = priors.Constant(math.sqrt(given.value / (1 - given.value)))
        if KAPPA not in fixed or context.pick(kappa, "kappa") != kappa:
            raise InputError(
                "'quantile' fixes 'kappa', so give that no prior or formula."
            )

        def pick(default: priors.Prior, *names: str, **also: Any) -> priors.Prior:
            return kappa if "kappa" in names else context.pick(default, *names, **also)

        fixing = replace(context, pick=pick)
        return super().constants(fixed, response, fixing, coefficients)

    def check_density(self, response: Response) -> None:
        if self.quantile is not None:
            raise InputError(
                "A quantile regression has no evidence. Its likelihood is a working "
                "one, which is adjusted to the data, and no density of the response."
            )

    def kernel(self, statistic: Statistic, eta: Array, auxiliary: Array) -> Array:
        log_b, log_kappa = auxiliary
        upwards, downwards = xp.exp(log_b + log_kappa), xp.exp(log_b - log_kappa)
        return xp.minimum(eta * upwards, -eta * downwards)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return auxiliary[0] - xp.logaddexp(auxiliary[1], -auxiliary[1])

    def mean(self, eta: Array, *values: Array) -> Array:
        """A quantile regression says nothing of the mean, and gives its quantile."""
        b, kappa = values
        return eta if self.quantile else eta + (1 / kappa - kappa) / b

    def draw(
        self, random: Generator, response: Response, eta: Array, *values: Array
    ) -> Array:
        b, kappa = values
        up, down = random.standard_exponential((2, *eta.shape))
        return eta + (up / kappa - down * kappa) / b

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        """1 / b has the prior of a Gaussian's sigma. Both skews are as likely."""
        return priors.InverseGamma(1.0, 1 / scale), priors.LogNormal(0.0, 1.0)

    def start(self, scale: float) -> tuple[float, ...]:
        return math.sqrt(2) / scale, 1.0

    def precision_powers(self, eta: Array, auxiliary: Array) -> tuple[float, ...]:
        return 2.0, 0.0

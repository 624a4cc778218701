"""The families: each is one log-likelihood, and JAX takes its derivatives.

Up to a constant, a row's log-likelihood is its weight times

    kernel(statistic(y), η, auxiliary) + normaliser(y, auxiliary),

with the kernel affine in the statistic. So rows with equal predictors merge into one,
and the normaliser needs only a summary of the response. Auxiliary parameters are
positive, and arrive as logarithms with the chain on the last axis.
"""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import log_ndtr
from scipy import special

from foliax import priors
from foliax.errors import InputError, unknown
from foliax.regression._special import log_gamma, log_rising, softplus

LINKS = {
    "identity": lambda mean: mean,
    "log": np.log,
    "logit": special.logit,
    "probit": special.ndtri,
    "cloglog": lambda mean: np.log(-np.log1p(-mean)),
}
"""From the mean to the linear predictor."""


def _log_chances(link: str, eta: Array) -> tuple[Array, Array]:
    """log p and log(1 − p), each accurate in both tails."""
    if link == "logit":
        failure = -softplus(eta)
        return eta + failure, failure
    if link == "probit":
        rare = log_ndtr(jnp.where(eta > 0, -eta, eta))
        common = jnp.log1p(-jnp.exp(rare))
        return jnp.where(eta > 0, common, rare), jnp.where(eta > 0, rare, common)
    hazard = jnp.exp(jnp.clip(eta, -36, 60))
    return jnp.log(-jnp.expm1(-hazard)) + jnp.minimum(eta + 36, 0), -hazard


@dataclass(frozen=True)
class Family:
    link: str
    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]
    """The first is the default."""
    auxiliary: ClassVar[tuple[str, ...]] = ()
    plateaus: ClassVar[tuple[str, ...]] = ()
    """For each of those, the side on which the likelihood can level off."""
    continuous: ClassVar[bool] = False
    """The likelihood grows without bound if the predictors fit the response exactly."""
    row_work: ClassVar[float] = 4.0
    """Roughly the nanoseconds that one row's kernel takes."""

    def statistic(self, y: np.ndarray) -> np.ndarray:
        return y

    def kernel(self, statistic: Array, eta: Array, auxiliary: Array) -> Array:
        raise NotImplementedError

    def summarise(self, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
        """Values and weights over which to sum the normaliser, in place of rows."""
        return np.zeros(1), weight.sum(keepdims=True)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return jnp.zeros_like(value)

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        """Of the auxiliary parameters, given the scale of the linear predictor."""
        return (priors.HalfCauchy(1.0),) * len(self.auxiliary)

    def start(self, scale: float) -> tuple[float, ...]:
        return (1.0,) * len(self.auxiliary)

    def sharpening(self, eta: np.ndarray, auxiliary: np.ndarray) -> tuple[float, ...]:
        """The power of each auxiliary parameter that the information on η grows as."""
        return (1.0,) * len(self.auxiliary)


@dataclass(frozen=True)
class Gaussian(Family):
    """The response goes into the offset, so the kernel sees η − y."""

    name, links, auxiliary = "gaussian", ("identity",), ("sigma",)
    plateaus, continuous, row_work = ("low",), True, 1.0

    def kernel(self, statistic: Array, eta: Array, auxiliary: Array) -> Array:
        return -0.5 * (eta * jnp.exp(-auxiliary[0])) ** 2

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        """`value` is the root mean square of the residuals that merging removed."""
        return self.kernel(value, value, auxiliary) - auxiliary[0]

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return (priors.Exponential(1 / scale),)

    def start(self, scale: float) -> tuple[float, ...]:
        return (scale,)

    def sharpening(self, eta: np.ndarray, auxiliary: np.ndarray) -> tuple[float, ...]:
        return (-2.0,)


@dataclass(frozen=True)
class KnownErrors(Family):
    """Gaussian, with each row's precision in its weight. The kernel sees η − y."""

    name, links, row_work = "gaussian", ("identity",), 1.0

    def kernel(self, statistic: Array, eta: Array, auxiliary: Array) -> Array:
        return -0.5 * eta**2


@dataclass(frozen=True)
class StudentT(Family):
    """The response goes into the offset, so the kernel sees η − y."""

    name, links, auxiliary = "t", ("identity",), ("sigma", "nu")
    plateaus, continuous, row_work = ("low", "high"), True, 9.0

    def kernel(self, statistic: Array, eta: Array, auxiliary: Array) -> Array:
        log_sigma, log_nu = auxiliary
        standard = eta * jnp.exp(-log_sigma - log_nu / 2)
        return -0.5 * (jnp.exp(log_nu) + 1) * jnp.log1p(standard**2)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        log_sigma, log_nu = auxiliary
        return log_rising(jnp.exp(log_nu) / 2, 0.5) - log_nu / 2 - log_sigma

    def default_priors(self, scale: float) -> tuple[priors.Prior, ...]:
        return priors.Exponential(1 / scale), priors.Gamma(2.0, 0.1)

    def start(self, scale: float) -> tuple[float, ...]:
        return scale, 10.0

    def sharpening(self, eta: np.ndarray, auxiliary: np.ndarray) -> tuple[float, ...]:
        return -2.0, 0.0


@dataclass(frozen=True)
class Binomial(Family):
    """y is the share of successes, and the trials are in the weight."""

    name, links, row_work = "binomial", ("logit", "probit", "cloglog"), 8.0

    def kernel(self, statistic: Array, eta: Array, auxiliary: Array) -> Array:
        if self.link == "logit":
            return statistic * eta - softplus(eta)
        success, failure = _log_chances(self.link, eta)
        return statistic * success + (1 - statistic) * failure


@dataclass(frozen=True)
class Bernoulli(Binomial):
    name = "bernoulli"


@dataclass(frozen=True)
class Poisson(Family):
    name, links = "poisson", ("log",)

    def kernel(self, statistic: Array, eta: Array, auxiliary: Array) -> Array:
        return statistic * eta - jnp.exp(eta)


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """The variance is μ + μ² / alpha."""

    name, links, auxiliary = "negativebinomial", ("log",), ("alpha",)
    plateaus, row_work = ("high",), 8.0

    def kernel(self, statistic: Array, eta: Array, auxiliary: Array) -> Array:
        odds = eta - auxiliary[0]
        return statistic * odds - (statistic + jnp.exp(auxiliary[0])) * softplus(odds)

    def summarise(self, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
        values, which = np.unique(y, return_inverse=True)
        return values, np.bincount(which, weight)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        return log_rising(jnp.exp(auxiliary[0]), value)

    def sharpening(self, eta: np.ndarray, auxiliary: np.ndarray) -> tuple[float, ...]:
        share = special.expit(eta - auxiliary[0])
        return (share @ share / (share.sum() + 1e-300),)


@dataclass(frozen=True)
class Gamma(Family):
    """With shape alpha: the variance is μ² / alpha."""

    name, links, auxiliary = "gamma", ("log",), ("alpha",)
    plateaus, continuous = ("high",), True

    def kernel(self, statistic: Array, eta: Array, auxiliary: Array) -> Array:
        return -jnp.exp(auxiliary[0]) * (statistic * jnp.exp(-eta) + eta)

    def summarise(self, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
        return _mean_and_total(np.log(y), weight)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        alpha = jnp.exp(auxiliary[0])
        return alpha * (auxiliary[0] + value) - log_gamma(alpha)


@dataclass(frozen=True)
class Beta(Family):
    """With precision kappa: the shapes are μ kappa and (1 − μ) kappa."""

    name, links, auxiliary = "beta", ("logit", "probit", "cloglog"), ("kappa",)
    plateaus, continuous, row_work = ("high",), True, 60.0

    def statistic(self, y: np.ndarray) -> np.ndarray:
        return special.logit(y)

    def kernel(self, statistic: Array, eta: Array, auxiliary: Array) -> Array:
        a, b = (jnp.exp(auxiliary[0] + part) for part in _log_chances(self.link, eta))
        return a * statistic - log_gamma(a) - log_gamma(b)

    def summarise(self, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
        return _mean_and_total(np.log1p(-y), weight)

    def normaliser(self, value: Array, auxiliary: Array) -> Array:
        kappa = jnp.exp(auxiliary[0])
        return kappa * value + log_gamma(kappa)


def _mean_and_total(value: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    return np.average(value, weights=weight, keepdims=True), weight.sum(keepdims=True)


FAMILIES = {
    kind.name: kind
    for kind in (
        Gaussian,
        StudentT,
        Bernoulli,
        Binomial,
        Poisson,
        NegativeBinomial,
        Gamma,
        Beta,
    )
}


def choose_family(name: str, link: str | None, known_errors: bool) -> Family:
    """The family that a user names, in any letter case."""
    kind = FAMILIES.get(str(name).casefold())
    if kind is None:
        raise unknown("family", name, FAMILIES)
    link = kind.links[0] if link is None else str(link).casefold()
    if link not in LINKS:
        raise unknown("link", link, kind.links)
    if link not in kind.links:
        choices = " or ".join(map(repr, kind.links))
        raise InputError(
            f"The {kind.name} family takes the link {choices}, not {link!r}."
        )
    if known_errors and kind is not Gaussian:
        raise InputError(f"se() needs the gaussian family, not {kind.name}.")
    return KnownErrors(link) if known_errors else kind(link)

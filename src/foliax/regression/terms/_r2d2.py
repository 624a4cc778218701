"""The scales of the R2D2 prior (Zhang et al. 2022).

Coefficient j has prior variance τ λⱼ, where λⱼ is Gamma(concentration). So the shares
φⱼ = λⱼ / Σλ are Dirichlet. The variance explained is τ Σλ, and τ has the density that
makes R² = τ Σλ / (τ Σλ + σ²) a beta variable, whatever σ and the λ.
"""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.special

from foliax._arrays import Array, log_sigmoid, log_sum_exp, rsqrt, special, split, xp
from foliax._elementary import exp
from foliax.priors import Beta
from foliax.regression._special import softplus
from foliax.regression.blocks import pytree
from foliax.regression.terms._context import Context
from foliax.regression.terms._term import Check, Draws, Unpacked


@pytree
class R2D2Scales:
    """Variances are in squares of the predictor's spread."""

    shapes: np.ndarray
    """The two of R², then that of λ."""
    log_spread: np.ndarray
    log_sigma: np.ndarray
    """What stands for it if the family has none."""
    log_tau: np.ndarray
    """Its prior mean and sd, roughly."""
    bends: np.ndarray
    """The numbers of `_log_gamma`."""

    name, variables = "R2D2", ("R2", "phi")
    min_precision = 0.25
    """Of the normal that stands in for a large coefficient's prior."""

    @classmethod
    def of(cls, prior: Any, count: int, context: Context) -> Self:
        shapes = prior.precision * np.array([prior.mean, 1 - prior.mean])
        sigma = context.start[1] if context.link == "identity" else 1.0
        typical = (sigma / context.spread) ** 2 / (count * prior.concentration)
        centre = np.log(typical) + scipy.special.digamma(shapes) @ [1, -1]
        sd = np.sqrt(scipy.special.polygamma(1, shapes).sum())
        return cls(
            shapes=np.append(shapes, prior.concentration),
            log_spread=np.array(np.log(context.spread)),
            log_sigma=np.array(np.log(sigma)),
            log_tau=np.array([centre, sd]),
            bends=_fit_bends(prior.concentration),
        )

    def checks(self, names: list[str], draws: Draws, held: Any) -> Iterator[Check]:
        """Of R²."""
        prior = Beta(*self.shapes[:2].tolist())
        yield Check(names[0], draws.values(names[0]), "logit", prior=prior)

    def precision(self, tau: float, own: np.ndarray) -> np.ndarray:
        """A coefficient's, at those coordinates of τ and λ."""
        logs = self.log_tau @ [1, tau] + _log_gamma(own, self.bends)[0]
        return np.exp(-logs.clip(-300))

    def log_mass(self, count: int) -> float:
        """Of `unpack`'s density for so many coefficients, with that of R²."""
        own = count * scipy.special.gammaln(self.shapes[2]) - np.log(self.log_tau[1])
        return own + scipy.special.betaln(*self.shapes[:2])

    def unpack(self, leading: Array, x: Array) -> tuple[Unpacked, Array]:
        """From the coordinates of τ and each λ. With the precisions."""
        (tau,), x = split(x, [1, len(x) - 1])
        tau = self.log_tau[0] + self.log_tau[1] * tau
        logs, slope = _log_gamma(x, self.bends)
        total = (self.shapes[2] * logs - exp(logs) + xp.log(slope)).sum(0)
        whole = log_sum_exp(logs)

        def with_sigma(log_sigma: Array | None) -> tuple[Array, dict[str, Array]]:
            log_sigma = self.log_sigma if log_sigma is None else log_sigma
            odds = tau + whole + 2 * (self.log_spread - log_sigma)
            a, b = self.shapes[:2]
            beta = a * log_sigmoid(odds) + b * log_sigmoid(-odds)
            return beta, {"scales": special.expit(odds)[None]}

        found = Unpacked(total, {"lambda": exp(logs - whole)}, with_sigma=with_sigma)
        return found, exp(-xp.maximum(tau + logs, -600))


def _log_gamma(x: Array, bends: Array) -> tuple[Array, Array]:
    """a + b · asinh(x) − c · softplus(−x)², and its slope. With suitable numbers it is
    nearly the logarithm of a gamma quantile at Φ(x), whose lower tail is
    −x² / (2 shape).
    """
    (a, b, c), low = bends, softplus(-x)
    slope = b * rsqrt(1 + x**2) + 2 * c * low * special.expit(-x)
    return a + b * xp.arcsinh(x) - c * low**2, slope


def _fit_bends(shape: float) -> np.ndarray:
    """By least squares, with most weight where the prior has its mass."""
    x = np.linspace(-3, 4, 29)
    quantiles = scipy.special.gammaincinv(shape, scipy.special.ndtr(x))
    tiny = (scipy.special.log_ndtr(x) + scipy.special.gammaln(1 + shape)) / shape
    logs = np.where(quantiles > 1e-100, np.log(quantiles + 1e-300), tiny)
    weights = np.exp(-(x**2) / 8) / np.gradient(logs)
    columns = np.array([_log_gamma(x, each)[0] for each in np.eye(3)])
    a, b, c = np.linalg.lstsq((columns * weights).T, logs * weights)[0]
    return np.array([a, max(b, 0.1 / np.sqrt(1 + shape)), max(c, 0.0)])

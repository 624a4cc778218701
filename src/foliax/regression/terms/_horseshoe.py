"""The scales of the regularised horseshoe (Piironen and Vehtari 2017).

Coefficient j has prior precision 1 / (τ λⱼ)² + 1 / slab², with half-Cauchy τ and λⱼ.
"""

import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from foliax._arrays import Array, rsqrt, split, xp
from foliax.priors import HalfCauchy, InverseGamma
from foliax.regression._special import softplus
from foliax.regression.blocks import pytree
from foliax.regression.terms._context import Context
from foliax.regression.terms._term import Check, Draws, Unpacked


@pytree
class HorseshoeScales:
    slab_sigma: np.ndarray
    slab_nu: np.ndarray
    tau_sigma: np.ndarray

    name, variables = "horseshoe", ("tau", "slab", "lambda")

    @classmethod
    def of(cls, prior: Any, count: int, context: Context) -> Self:
        """τ's scale is share / (1 − share) times a standardised coefficient's standard
        error."""
        rows, trials = (context.across.total(each.sum()) for each in context.weights)
        error = rows**-0.5 if context.link in ("identity", "log") else 2 / trials**0.5
        tau = error * prior.share / (1 - prior.share)
        return cls(
            *(np.array(x, float) for x in (prior.slab_sigma, prior.slab_nu, tau))
        )

    @property
    def min_precision(self) -> float:
        return float(self.slab_sigma) ** -2

    def checks(self, names: list[str], draws: Draws, held: Any) -> Iterator[Check]:
        """Of τ, and of the slab's square."""
        (tau, slab), half = names, float(self.slab_nu) / 2
        squared = InverseGamma(half, half * float(self.slab_sigma) ** 2)
        scale = HalfCauchy(float(self.tau_sigma))
        yield Check(tau, draws.values(tau), "log", prior=scale)
        yield Check(f"{slab}²", draws.values(slab) ** 2, "log", prior=squared)

    def precision(self, tau: float, own: np.ndarray) -> np.ndarray:
        """A coefficient's, at those coordinates of τ and λ, with a typical slab."""
        sd = self.tau_sigma * np.exp(_log_scale(own) + _log_scale(tau))
        return sd**-2 + self.min_precision

    def log_mass(self, count: int) -> float:
        """Of `unpack`'s density for so many coefficients. A half-Cauchy has π / 2."""
        half = float(self.slab_nu) / 2
        slab = math.lgamma(half) + (0.5 - half) * math.log(half)
        return slab + (1 + count) * math.log(math.pi / 2)

    def unpack(self, leading: Array, x: Array) -> tuple[Unpacked, Array]:
        """From the coordinates of the slab, and of τ and each λ. With the
        precisions."""
        slab = leading[0] * rsqrt(2 * self.slab_nu)
        total = -self.slab_nu * (slab + xp.exp(-2 * slab) / 2)
        logs, slope = _log_scale(x), (math.pi + x**2) * rsqrt(2 * math.pi + x**2)
        total = total + (logs - softplus(2 * logs) + xp.log(slope)).sum(0)
        (tau,), logs = split(logs, [1, len(logs) - 1])
        slab, tau = slab + xp.log(self.slab_sigma), tau + xp.log(self.tau_sigma)
        precision = xp.exp(-2 * xp.maximum(tau + logs, -300)) + xp.exp(-2 * slab)
        values = {"scales": xp.exp(xp.stack([tau, slab])), "lambda": xp.exp(logs)}
        return Unpacked(total, values), precision


def _log_scale(x: Array) -> Array:
    """Nearly the logarithm of the half-Cauchy quantile at Φ(x)."""
    return x * xp.sqrt(math.pi / 2 + x**2 / 4)

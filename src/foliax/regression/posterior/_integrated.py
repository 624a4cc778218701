"""One term's effects integrated out of a Gaussian model, level by level.

All is in units of sigma. Level j has information wⱼ, and its rows' columns have the
means mⱼ. With the other unknowns at x, and a last entry of 1 for the offset, the data
say that its effect is −mⱼ·x with variance 1 / wⱼ. Integrating the effects out leaves
exp(−½ Σⱼ fⱼ (eⱼ·x)²), with innovations eⱼ and their precisions fⱼ.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from foliax._arrays import Array, xp
from foliax.regression.blocks import Scale, pytree


class Filtered(NamedTuple):
    """The effects given the data up to each level, with axes (level, chain, ·)."""

    innovations: Array
    precisions: Array
    means: Array
    """Times −x, the effects' means."""
    variances: Array

    @property
    def squares(self) -> Array:
        """Σⱼ fⱼ eⱼeⱼᵀ, for each chain."""
        weighted = self.innovations * self.precisions[..., None]
        return weighted.transpose(1, 2, 0) @ self.innovations.transpose(1, 0, 2)


@pytree
class Exchangeable:
    """Effects that are N(0, v) each: a factor's, or a field's in its eigenbasis."""

    information: np.ndarray
    """(levels, 1)"""
    means: np.ndarray
    """(levels, 1, columns)"""

    def filter(self, scale: Scale) -> Filtered:
        """eⱼ = mⱼ and fⱼ = wⱼ / (1 + wⱼv)."""
        variance = scale.root[0, 0] ** 2
        kept = 1 / (1 + variance * self.information)
        precisions = kept * self.information
        means = (variance * precisions)[..., None] * self.means
        return Filtered(self.means, precisions, means, variance * kept)

    def draw(
        self, filtered: Filtered, x: Array, noise: Array, scale: Scale
    ) -> tuple[Array, Array]:
        """The effects, and their log prior plus the map's log-determinant."""
        variance = scale.root[0, 0] ** 2
        effects = xp.sqrt(filtered.variances) * noise - (filtered.means * x).sum(2)
        terms = xp.log(filtered.variances / variance) - effects**2 / variance
        return effects, 0.5 * terms.sum(0)


@pytree
class Autoregressive(Exchangeable):
    """bⱼ = ρ bⱼ₋₁ + N(0, (1 − ρ²) v)."""

    def filter(self, scale: Scale) -> Filtered:
        """Kalman's filter, on all columns at once."""
        variance, rho, step = _transition(scale)

        def advance(
            predicted: tuple[Array, Array], level: tuple[Array, Array]
        ) -> tuple[tuple[Array, Array], Filtered]:
            (mean, spread), (information, seen) = predicted, level
            kept = 1 / (1 + information * spread)
            innovation = seen - mean
            mean += (spread * information * kept)[:, None] * innovation
            found = Filtered(innovation, information * kept, mean, spread * kept)
            return (rho[:, None] * mean, rho**2 * found.variances + step), found

        start = jnp.zeros((len(variance), self.means.shape[2])), variance
        levels = jnp.asarray(self.information), jnp.asarray(self.means)
        return jax.lax.scan(advance, start, levels)[1]

    def draw(
        self, filtered: Filtered, x: Array, noise: Array, scale: Scale
    ) -> tuple[Array, Array]:
        """Backwards, each effect given the next (Carter and Kohn 1994)."""
        variance, rho, step = _transition(scale)
        means = -(filtered.means * x).sum(2)
        ahead = rho**2 * filtered.variances + step
        gains = (rho * filtered.variances / ahead).at[-1].set(0)
        variances = filtered.variances * (step / ahead).at[-1].set(1)
        fresh = means * (1 - gains * rho) + jnp.sqrt(variances) * noise

        def recede(later: Array, level: tuple[Array, Array]) -> tuple[Array, Array]:
            return (effect := level[0] + level[1] * later), effect

        effects = jax.lax.scan(recede, 0 * step, (fresh, gains), reverse=True)[1]
        changes = effects[1:] - rho * effects[:-1]
        total = jnp.log(variances).sum(0) - jnp.log(variance)
        total -= len(changes) * jnp.log(step)
        total -= effects[0] ** 2 / variance + (changes**2).sum(0) / step
        return effects, 0.5 * total


def _transition(scale: Scale) -> tuple[Array, Array, Array]:
    """v, ρ, and the variance of a step."""
    assert scale.transition is not None
    variance = scale.root[0, 0, 0] ** 2
    return variance, scale.transition[0], variance * scale.transition[1]

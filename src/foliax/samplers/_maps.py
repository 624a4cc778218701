"""Changes of coordinates, and a target seen through them."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, permutations
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax.samplers._conjugate import Target
from foliax.samplers._preconditioner import Numbers

KNOTS = np.array([-4.0, -2.0, 0.0, 2.0, 4.0])
"""Where a tall layer's functions bend, in half sds: every sd, to the last with data."""
MAX_CROSSED = 3
"""Up to so many conditioning variables also multiply each other's hinges. Beyond, those
5k(k − 1) features would swamp the rest."""
FAR = 50
"""So many sds out, a density that is NaN has overflowed, and counts as zero."""


class Map(Protocol):
    """A smooth bijection. It must be a pytree."""

    def position(self, coordinates: Array) -> tuple[Array, Array]:
        """The position, and the log-determinant of the map up to a constant."""
        ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mapped:
    """A target in the coordinates of a map. Its density must be differentiable."""

    target: Target
    map: Map

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        placed, log_determinant = self.map.position(position)
        log_density, draw = self.target.evaluate(placed)
        overflowed = jnp.isnan(log_density) & (jnp.abs(position).max() > FAR)
        return jnp.where(overflowed, -jnp.inf, log_density + log_determinant), draw

    def gradient(self, position: Array) -> Array:
        gradient = jax.grad(lambda position: self.evaluate(position)[0])(position)
        return jnp.where(jnp.isfinite(gradient), gradient, 0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Affine:
    """A diagonal matrix times the identity, stretched along a few orthonormal axes.

    With as many axes as dimensions it whitens any quadratic generator. With k it costs
    2k numbers a dimension. The methods take many points on their first axes.
    """

    centre: Numbers
    scale: Numbers
    axes: Numbers
    """(dimension, k)"""
    stretch: Numbers
    """(k,)"""

    @property
    def root(self) -> np.ndarray:
        """The map's matrix."""
        return (self._stretched(np.eye(len(self.scale)), 1) * self.scale).T

    def position(self, coordinates: Any) -> tuple[Any, Any]:
        return self.centre + self.scale * self._stretched(coordinates, 1), 0.0

    def whiten(self, positions: Any, gradients: Any) -> tuple[Any, Any]:
        """z = S⁻¹(x − centre) and Sᵀg, for positions x, gradients g and the `root`
        S."""
        z = self._stretched((positions - self.centre) / self.scale, -1)
        return z, self.pull_back(gradients)

    def pull_back(self, gradients: Any) -> Any:
        """Sᵀg: gradients in the positions, as gradients in the coordinates."""
        return self._stretched(gradients * self.scale, 1)

    def restore(self, coordinates: Any, gradients: Any) -> tuple[Any, Any]:
        """The inverse of `whiten`."""
        positions = self.position(coordinates)[0]
        return positions, self._stretched(gradients, -1) / self.scale

    def _stretched(self, x: Any, power: int) -> Any:
        return x + (x @ self.axes * (self.stretch**power - 1)) @ self.axes.T


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class TallFlow:
    """A factored tall layer, after which comes a square one.

    A few conditioning variables s pass through `inner`. Given them the rest are
    Gaussian: γ = μ(s) + σ(s) · z. Here μ and log σ are linear in `features(s)`, so that
    least squares trains them, and a funnel or a parabola is matched exactly.
    """

    inner: "TallFlow | None"
    mean: Numbers
    """(features, rest)"""
    log_sd: Numbers
    """(features that grow linearly, rest)"""
    mixing: Numbers | None
    """(rest, rest), which takes γ to the rest's axes."""
    order: Numbers
    """The place of each axis in (s, γ)."""
    centre: Numbers
    scale: Numbers

    @property
    def latent_dim(self) -> int:
        """The number of conditioning variables."""
        return len(self.order) - self.mean.shape[1]

    @property
    def core(self) -> int:
        """How many leading coordinates no layer makes Gaussian."""
        return self.latent_dim if self.inner is None else self.inner.core

    def position(self, coordinates: Array) -> tuple[Any, Array]:
        s, z = jnp.split(coordinates, [self.latent_dim])
        s, log_determinant = (s, 0.0) if self.inner is None else self.inner.position(s)
        mean, log_sd = self.given(s)
        rest = mean + jnp.exp(log_sd) * z
        rest = rest if self.mixing is None else rest @ self.mixing
        placed = jnp.concatenate([s, rest]).at[self.order].get(**_PERMUTATION)
        return self.centre + self.scale * placed, log_determinant + log_sd.sum()

    def given(self, s: Any) -> tuple[Any, Any]:
        """μ(s) and log σ(s)."""
        terms = features(s)
        return terms @ self.mean, terms[..., : len(self.log_sd)] @ self.log_sd


_PERMUTATION: Any = {"unique_indices": True, "mode": "promise_in_bounds"}


def features(s: Any) -> Any:
    """1, s and the hinges softplus(2sᵢ − knot), then products of those."""
    xp, (*batch, count) = s.__array_namespace__(), s.shape
    hinges = xp.logaddexp(2 * s[..., None] - KNOTS, 0.0).reshape(*batch, -1)
    terms = xp.concatenate([xp.ones_like(s[..., :1]), s, hinges], axis=-1)
    first, second = _factors(count)
    return xp.concatenate([terms, terms[..., first] * terms[..., second]], axis=-1)


@cache
def _factors(count: int) -> np.ndarray:
    """The places, among the other features, of the two factors of each product."""
    pairs = [*combinations_with_replacement(range(1, 1 + count), 2)]
    if count <= MAX_CROSSED:
        hinges = np.arange(1 + count, linear_features(count)).reshape(count, -1)
        pairs += [
            (1 + i, k) for i, j in permutations(range(count), 2) for k in hinges[j]
        ]
    return np.transpose(pairs)


def linear_features(latent_dim: int) -> int:
    """How many of the features grow only linearly."""
    return 1 + latent_dim * (1 + len(KNOTS))

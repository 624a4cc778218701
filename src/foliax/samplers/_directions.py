"""Rules that choose a sweep's directions as it goes.

A direction may depend on fresh randomness and on the dual coordinates that the sweep
has already fixed. If it depends on anything else about the chain, the sampler is
biased. So a rule is never shown the chain.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from foliax import geometry
from foliax.geometry import Generator
from foliax.samplers._leaf import normal_noise
from foliax.samplers._preconditioner import Numbers

ANCHOR_STEPS = 40  # a failure costs only efficiency, so the search is short


class Known(NamedTuple):
    """All that a block's directions may depend on."""

    generator: Generator
    first: Array | int
    """How many directions the sweep has taken."""
    taken: Array
    """A, whose first `first` columns span them. Any further columns are zero."""
    level: Array
    """The dual coordinates Aᵀ∇F, which stay fixed for the rest of the sweep."""
    centre: Array
    root: Array
    """`centre + root @ z`, for standard normal z, is roughly a draw of the target."""


class DirectionRule(Protocol):
    """It must be a pytree."""

    def noise(self, key: Array, batch: tuple[int, ...], dimension: int) -> Any:
        """The randomness of many sweeps: a pytree whose arrays start with `batch`."""
        ...

    def block(self, noise: Any, known: Known, size: int) -> Array:
        """The next directions, (dimension, size), from one sweep's noise.

        Only their span with the earlier ones matters. The sweep replaces one that is
        zero, not finite, or already in that span.
        """
        ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shuffled:
    """The columns of a square matrix, in a fresh random order each sweep."""

    columns: Numbers

    def noise(self, key: Array, batch: tuple[int, ...], dimension: int) -> Array:
        return jnp.argsort(jax.random.bits(key, (*batch, dimension), jnp.uint32))

    def block(self, noise: Array, known: Known, size: int) -> Array:
        chosen = jax.lax.dynamic_slice_in_dim(noise, known.first, size)
        return jnp.asarray(self.columns)[:, chosen]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Gradients:
    """Orthogonal Gradient's rule: ∇F at a fresh anchor, embedded in the current leaf.

    The anchor is drawn from the approximation, and Newton's method starts from it. If
    that fails, the direction is the anchor's own, which is random.
    """

    def noise(self, key: Array, batch: tuple[int, ...], dimension: int) -> Array:
        return normal_noise(key, (*batch, dimension, dimension))

    def block(self, noise: Array, known: Known, size: int) -> Array:
        generator = known.generator

        def direction(normal: Array) -> Array:
            offset = known.root @ normal
            anchor = known.centre + offset
            usable = generator.contains(anchor)
            if known.taken.size:
                found = geometry.minimize(
                    generator,
                    anchor,
                    directions=known.taken,
                    level=known.level,
                    tolerance=1e-3,
                    max_steps=ANCHOR_STEPS,
                )
                anchor, usable = found.point, found.converged
            return jnp.where(usable, generator.gradient(anchor), offset)

        normals = jax.lax.dynamic_slice_in_dim(noise, known.first, size)
        return jax.vmap(direction, out_axes=1)(normals)

"""The leaves of a quadratic generator: planes along conjugate directions.

Newton's method and the determinant drop out, and the sweep is Gibbs sampling in the
preconditioner's coordinates. It is exact for any target, log-concave or not.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from foliax.samplers._leaf import Leaf, Point
from foliax.samplers._preconditioner import Frame


class Target(Protocol):
    """A density to sample. It must be a pytree."""

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        """The log density, and the position as users know it, which draws record."""
        ...

    def gradient(self, position: Array) -> Array:
        """The gradient of the log density, as exactly as is cheap."""
        ...


class ConjugateState(NamedTuple):
    """A chain's state under `ConjugateLeaves`."""

    position: Array
    log_density: Array
    """Of the coordinates."""
    draw: Array
    coordinates: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ConjugateLeaves:
    """The foliation whose blocks are runs of a preconditioner's directions."""

    target: Target
    preconditioner: Frame

    def init(self, position: Array) -> ConjugateState:
        return self.state_at(self.preconditioner.coordinates(jnp.asarray(position)))

    def state_at(self, coordinates: Array) -> ConjugateState:
        position, log_determinant = self.preconditioner.position(coordinates)
        log_density, draw = self.target.evaluate(position)
        return ConjugateState(
            position, log_density + log_determinant, draw, coordinates
        )

    def gradient_at(self, coordinates: Array) -> Array:
        """∇ (log π(T(z)) + log |det T′(z)|), for the preconditioner T."""
        transform = self.preconditioner.position
        (position, volume), pull_back = jax.vjp(transform, coordinates)
        return pull_back((self.target.gradient(position), jnp.ones_like(volume)))[0]

    def noise(self, key: Array, batch: tuple[int, ...]) -> None:
        return None

    def begin(self, noise: None, state: ConjugateState) -> None:
        return None

    def leaf(
        self,
        memory: None,
        state: ConjugateState,
        first: Array | int,
        size: int,
        end: int,
    ) -> tuple[Leaf, None]:
        def put(block: Array) -> Array:
            return jax.lax.dynamic_update_slice(state.coordinates, block, (first,))

        def take(whole: Array) -> Array:
            return jax.lax.dynamic_slice(whole, (first,), (size,))

        def point(state: ConjugateState) -> Point:
            return Point(take(state.coordinates), state.log_density, state)

        leaf = Leaf(
            start=point(state),
            at=lambda block: point(self.state_at(put(block))),
            force=lambda block: take(self.gradient_at(put(block))),
        )
        return leaf, None

"""The engine's subsampler: fresh draws, local moves and Hamiltonian paths in one."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from foliax.samplers._leaf import Info, Leaf, Point, metropolis, normal_noise

SHORTEST_TURN = 0.02
"""A local move turns by between this share of the full angle and all of it."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Hamiltonian:
    """Hamiltonian Monte Carlo that follows a normal reference density exactly.

    Under N(0, s²) position and velocity turn on a circle, and a quarter turn is a fresh
    draw. What the leaf's density adds to the reference acts through `kicks` evenly
    spaced pushes (Shahbaba et al. 2014, split HMC), so a nearly normal leaf needs few.
    With none, this is an independence sampler that costs one density evaluation.

    The scale s is drawn for each step, around the chain's own distance from the centre,
    which makes the reference close to a Student t. That, and an occasional short turn,
    keep the chain from sticking in tails that the reference misses.

    No field is static, so one compiled program serves every setting.
    """

    kicks: Array | int = 4
    angle: Array | float = math.pi / 2
    heaviness: Array | float = 0.15
    """size / (size + ν) for a reference like Student's t with ν degrees of freedom."""
    local: Array | float = 0.1
    """The share of steps that take a short turn."""

    def noise(
        self, key: Array, batch: tuple[int, ...], size: int
    ) -> tuple[Array, Array]:
        first, second = jax.random.split(key)
        uniform = jax.random.uniform(second, (2 * math.prod(batch),), jnp.float32)
        return normal_noise(first, (*batch, size + 1)), uniform.reshape(*batch, 2)

    def step(self, noise: tuple[Array, Array], leaf: Leaf) -> tuple[Point, Info]:
        start = leaf.start.coordinates
        normal, (length, threshold) = (a.astype(start.dtype) for a in noise)
        spread = 2 * self.heaviness / start.size

        def typical_variance(x: Array) -> Array:
            return 1 + self.heaviness * (jnp.mean(x**2) - 1)

        variance = typical_variance(start) * jnp.exp(jnp.sqrt(spread) * normal[0])

        def log_scale_density(x: Array) -> Array:
            return -0.5 * jnp.log(variance / typical_variance(x)) ** 2 / spread

        def energy(point: Point, velocity: Array) -> Array:
            potential = -point.log_density - log_scale_density(point.coordinates)
            return potential + 0.5 * jnp.sum(velocity**2) / variance

        arc = self.angle * self._share(length) / jnp.maximum(self.kicks, 1)
        cos, sin = jnp.cos(arc / 2), jnp.sin(arc / 2)

        def half_turn(x: Array, velocity: Array) -> tuple[Array, Array]:
            return cos * x + sin * velocity, cos * velocity - sin * x

        def kick(index: Array, phase: tuple[Array, Array]) -> tuple[Array, Array]:
            x, velocity = phase
            force = leaf.force(x) + jax.grad(log_scale_density)(x)
            phase = half_turn(x, velocity + arc * (variance * force + x))
            further = half_turn(*phase)
            last = index + 1 == self.kicks
            return jax.tree.map(lambda a, b: jnp.where(last, a, b), phase, further)

        velocity = jnp.sqrt(variance) * normal[1:]
        middle = half_turn(start, velocity)
        phase = jax.tree.map(
            lambda a, b: jnp.where(self.kicks > 0, a, b), middle, half_turn(*middle)
        )
        end, end_velocity = jax.lax.fori_loop(0, self.kicks, kick, phase)
        proposal = leaf.at(end)
        log_ratio = energy(leaf.start, velocity) - energy(proposal, end_velocity)
        return metropolis(leaf.start, proposal, log_ratio, threshold)

    def _share(self, uniform: Array) -> Array:
        """This step's share of the angle: short, or jittered against resonance."""
        short = jnp.exp(math.log(SHORTEST_TURN) * uniform / self.local)
        jitter = 0.85 + 0.3 * (uniform - self.local) / (1 - self.local)
        return jnp.where(uniform < self.local, short, jitter)

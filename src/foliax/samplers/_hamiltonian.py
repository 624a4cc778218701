"""The engine's subsamplers, which follow a normal reference density exactly.

Under N(0, s²) position and velocity turn on a circle, and a quarter turn is a fresh
draw. The scale s is drawn for each step, around the chain's own distance from the
centre, which makes the reference close to a Student t. That, and an occasional short
turn, keep a chain from sticking in tails that the reference misses.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr
from numpy.polynomial.legendre import leggauss

from foliax._arrays import xp
from foliax.samplers._leaf import Info, Leaf, Point, metropolis, normal_noise

SHORTEST_TURN = 0.02
"""A local move's share of the angle is log-uniform from this to 1, so that some are
accepted where the target is up to 50 times as narrow as the reference."""
MAX_ORDER = 4  # every order is padded to this, so that one program serves all

type Phase = tuple[Array, Array]


def _rule(order: int) -> np.ndarray:
    """The Gauss-Legendre nodes on [0, 1], their weights, and the gap after each."""
    nodes, weights = leggauss(order)
    rule = np.array([nodes + 1, weights, np.diff(nodes, append=nodes[0] + 2)]) / 2
    return np.pad(rule, ((0, 0), (0, MAX_ORDER - order)))


_RULES = np.array([_rule(order + 1) for order in range(MAX_ORDER)])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Independence:
    """Propose a fresh draw from the reference, at the cost of one density.

    It is the fastest subsampler on a leaf that is nearly standard normal, and fails on
    one that is not, the sooner the larger the block.
    """

    angle: Array | float = math.pi / 2
    heaviness: Array | float = 0.12
    """size / (size + ν) for a reference like Student's t with ν degrees of freedom."""
    local: Array | float = 0.04
    """The share of steps that take a short turn."""

    def noise(self, key: Array, batch: tuple[int, ...], size: int) -> Array:
        """A velocity, then a normal each for the scale, the angle and the verdict."""
        return normal_noise(key, (*batch, size + 3))

    def step(self, noise: Array, leaf: Leaf) -> tuple[Point, Info]:
        """Draw log s² ~ N(log(1 + h(mean(x²) − 1)), 2h / size), h the `heaviness`, and
        v ~ N(0, s²). Accept on the energy −log π(x) − log p(s² | x) + |v|² / 2s²."""
        start = leaf.start.coordinates
        length, threshold = ndtr(noise[-2:]).astype(start.dtype)
        noise = noise.astype(start.dtype)
        spread = 2 * self.heaviness / start.size

        def typical_variance(x: Array) -> Array:
            return 1 + self.heaviness * (jnp.mean(x**2) - 1)

        variance = typical_variance(start) * jnp.exp(jnp.sqrt(spread) * noise[-3])

        def log_scale_density(x: Array) -> Array:
            return -0.5 * jnp.log(variance / typical_variance(x)) ** 2 / spread

        def acceleration(x: Array) -> Array:
            """s² ∇ log(π(x) p(s² | x)), less the reference's own acceleration −x."""
            return variance * (leaf.force(x) + jax.grad(log_scale_density)(x)) + x

        def energy(point: Point, velocity: Array) -> Array:
            potential = -point.log_density - log_scale_density(point.coordinates)
            return potential + 0.5 * jnp.sum(velocity**2) / variance

        velocity = jnp.sqrt(variance) * noise[:-3]
        angle = self.angle * self._share(length)
        end, end_velocity = self._travel((start, velocity), angle, acceleration)
        proposal = leaf.at(end)
        log_ratio = energy(leaf.start, velocity) - energy(proposal, end_velocity)
        return metropolis(leaf.start, proposal, log_ratio, threshold)

    def _share(self, uniform: Array) -> Array:
        """This step's share of the angle: short, or jittered against resonance."""
        short = xp.exp(math.log(SHORTEST_TURN) * uniform / self.local)
        width = xp.minimum(0.06 * self.angle**2, 0.6)
        jitter = 1 + width * (2 * (uniform - self.local) / (1 - self.local) - 1)
        return xp.where(uniform < self.local, short, jitter)

    def _travel(self, phase: Phase, angle: Array, acceleration: Callable) -> Phase:
        return _turn(phase, jnp.cos(angle), jnp.sin(angle))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Hamiltonian(Independence):
    """Split Hamiltonian Monte Carlo (Shahbaba et al. 2014).

    `kicks` is the number of leapfrog steps. Each costs one gradient: it adds to the
    velocity what the leaf's density adds to the reference's acceleration, and then
    follows the reference exactly. A nearly normal leaf needs few. One compiled program
    serves any number of them, from 1 up.

    The steps come in runs of `order`, at Gauss-Legendre nodes (Laskar and Robutel
    2001). That all but removes the error of first order in what is added, which rules
    when many directions are each nearly normal. An order of 1 spaces them evenly, which
    is the most stable. `kicks` is rounded up to a multiple of it.
    """

    kicks: Array | int = 4
    order: Array | int = 1

    def _travel(self, phase: Phase, angle: Array, acceleration: Callable) -> Phase:
        order = jnp.clip(self.order, 1, MAX_ORDER)
        runs = -(-self.kicks // order)
        lead, weights, gaps = jnp.asarray(_RULES)[order - 1] * (angle / runs)
        cos, sin = jnp.cos(gaps), jnp.sin(gaps)

        def leapfrog(index: Array, phase: Phase) -> Phase:
            (x, velocity), node = phase, index % order
            velocity += weights[node] * acceleration(x)
            return _turn((x, velocity), cos[node], sin[node])

        # Every step ends with the turn to the next, so the last turns too far.
        cos_lead, sin_lead = jnp.cos(lead[0]), jnp.sin(lead[0])
        phase = jax.lax.fori_loop(
            0, runs * order, leapfrog, _turn(phase, cos_lead, sin_lead)
        )
        return _turn(phase, cos_lead, -sin_lead)


def _turn(phase: Phase, cos: Array, sin: Array) -> Phase:
    x, velocity = phase
    return cos * x + sin * velocity, cos * velocity - sin * x

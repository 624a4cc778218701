"""BlackJAX's kernels as subsamplers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from foliax.samplers._leaf import Info, Leaf, Point, failures


def with_gradient(evaluate: Callable[[Array], tuple[Array, Array]]) -> Callable:
    """The function whose value and gradient are the pair that `evaluate` gives."""

    def log_density(x: Array) -> Array:
        still = lax.stop_gradient(x)
        value, gradient = lax.stop_gradient(evaluate(still))
        return value + gradient @ (x - still)

    return log_density


def nuts(log_density: Callable, step_size: Array, size: int) -> Any:
    import blackjax  # Slow to import.

    return blackjax.nuts(log_density, step_size, jnp.ones(size))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BlackJax:
    """One step of a BlackJAX algorithm on the leaf, by default NUTS.

    `build(log_density, step_size, size)` makes the algorithm. Its state must be a
    function of the position, and its info must have an `acceptance_rate`, which warm-up
    brings near `acceptance`. Gradients are the leaf's, which may be approximate.
    A divergence is reported as an acceptance of 0.
    """

    build: Callable[[Callable, Any, int], Any] = field(
        default=nuts, metadata={"static": True}
    )
    step_size: Array | float = 0.5
    acceptance: Array | float = 0.85

    def noise(self, key: Array, batch: tuple[int, ...], size: int) -> Array:
        return jax.random.split(key, batch)

    def step(self, noise: Array, leaf: Leaf) -> tuple[Point, Info]:
        start = leaf.start.coordinates
        log_density = with_gradient(lambda x: (leaf.at(x).log_density, leaf.force(x)))
        algorithm = self.build(log_density, self.step_size, len(start))
        state, info = algorithm.step(noise, algorithm.init(start))
        point = leaf.at(state.position)
        diverged = getattr(info, "is_divergent", False) | jnp.isnan(
            info.acceptance_rate
        )
        moved = jnp.isfinite(point.log_density)
        return (
            jax.tree.map(lambda a, b: jnp.where(moved, a, b), point, leaf.start),
            Info(jnp.where(diverged, 0.0, info.acceptance_rate), *failures(point)),
        )

    def adapt(self, acceptance: float) -> Self:
        change = math.exp(2.5 * (acceptance - float(self.acceptance)))
        return replace(self, step_size=float(self.step_size) * change)

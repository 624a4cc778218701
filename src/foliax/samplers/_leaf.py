"""A leaf, its points and a step's report, and the parts that subsamplers share."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array


class Point(NamedTuple):
    """A point of a leaf."""

    coordinates: Array
    """(size,), in units that make the leaf's density roughly standard normal."""
    log_density: Array
    """Of the target conditioned on the leaf, in these coordinates."""
    state: Any
    """The chain's state, should it move here."""
    unsolved: Array | bool = False
    """Newton's method did not find the point. Its log density is then −∞."""


class Leaf(NamedTuple):
    """The target conditioned on one block's leaf."""

    start: Point
    at: Callable[[Array], Point]
    force: Callable[[Array], Array]
    """The gradient of the log density, or any approximation that depends on the
    coordinates alone: only efficiency rests on it."""


class Info(NamedTuple):
    """What one step on one leaf reports."""

    acceptance: Array
    """The probability with which the step's proposal was accepted."""
    nan_densities: Array
    failed_solves: Array


class Subsampler(Protocol):
    """A Markov step that leaves a leaf's density invariant. It must be a pytree."""

    def noise(self, key: Array, batch: tuple[int, ...], size: int) -> Any:
        """The randomness of many steps, as a pytree whose arrays start with `batch`.

        Random numbers cost far less in bulk than step by step. A step that cannot know
        how many it needs takes keys: `jax.random.split(key, batch)`.
        """
        ...

    def step(self, noise: Any, leaf: Leaf) -> tuple[Point, Info]:
        """One step from `leaf.start`: the point that it reaches, and a report."""
        ...


def metropolis(
    current: Point, proposal: Point, log_ratio: Array, uniform: Array
) -> tuple[Point, Info]:
    """Accept `proposal` with probability exp(log_ratio), and never if that is NaN."""
    acceptance = jnp.exp(jnp.minimum(log_ratio, 0.0))
    acceptance = jnp.where(jnp.isfinite(proposal.log_density), acceptance, 0.0)
    acceptance = jnp.where(jnp.isnan(acceptance), 0.0, acceptance)
    accept = uniform < acceptance
    point = jax.tree.map(lambda a, b: jnp.where(accept, a, b), proposal, current)
    return point, Info(
        acceptance,
        jnp.isnan(proposal.log_density).astype(jnp.int32),
        jnp.asarray(proposal.unsolved, jnp.int32),
    )


def normal_noise(key: Array, shape: tuple[int, ...]) -> Array:
    """Standard normal float32 numbers, drawn as one row, which XLA vectorises."""
    row = jax.random.normal(key, (math.prod(shape),), jnp.float32)
    return jax.lax.optimization_barrier(row).reshape(shape)


def uniform_noise(key: Array, shape: tuple[int, ...]) -> Array:
    """Numbers strictly between 0 and 1, in float32."""
    row = jax.random.uniform(key, (math.prod(shape),), jnp.float32) + 2.0**-24
    return jax.lax.optimization_barrier(row).reshape(shape)


def failures(point: Point) -> Array:
    """How many NaN densities and failed solves one point adds: 0 or 1 of each."""
    return jnp.array([jnp.isnan(point.log_density), point.unsolved], jnp.int32)


def axis_by_axis(
    step: Callable[[Any, Point, Array, Callable[[Array], Point]], tuple[Point, Info]],
    noise: Any,
    leaf: Leaf,
) -> tuple[Point, Info]:
    """Apply `step(noise, start, x, at)`, which moves one number x, along each axis."""

    def along(point: Point, axis: Any) -> tuple[Point, Info]:
        index, noise = axis
        coordinates = point.coordinates

        def at(x: Array) -> Point:
            return leaf.at(coordinates.at[index].set(x))

        return step(noise.astype(coordinates.dtype), point, coordinates[index], at)

    if len(noise) == 1:
        return along(leaf.start, (0, noise[0]))
    point, info = jax.lax.scan(along, leaf.start, (jnp.arange(len(noise)), noise))
    return point, Info(
        info[0].mean(), *(each.sum(dtype=jnp.int32) for each in info[1:])
    )

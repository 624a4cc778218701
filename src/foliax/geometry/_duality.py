"""Dual coordinates, the Legendre dual, and the two kinds of geodesic."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from foliax._pytrees import pytree
from foliax.geometry._generator import Expanded, Expansion, Generator, as_point
from foliax.geometry._newton import first_status
from foliax.geometry._solve import minimize
from foliax.geometry._status import Status, nan_unless, require


def _invert(
    generator: Generator, dual: Array, start: ArrayLike | None
) -> tuple[Array, Array]:
    point = generator.inverse_gradient(dual)
    if point is None:
        start = jnp.zeros_like(dual) if start is None else start
        solution = minimize(generator, start, level=dual)
        return solution.point, solution.status
    inside = jnp.all(jnp.isfinite(point)) & generator.contains(point)
    return point, first_status((inside, Status.CONVERGED), otherwise=Status.NO_SOLUTION)


def dual_coordinates(generator: Generator, point: ArrayLike) -> Array:
    """η = ∇F(θ), or NaN outside the domain."""
    point = as_point(point)
    return jnp.where(generator.contains(point), generator.gradient(point), jnp.nan)


def primal_coordinates(
    generator: Generator, dual: ArrayLike, start: ArrayLike | None = None
) -> Array:
    """The θ with ∇F(θ) = η: in closed form, or by Newton's method from `start`.

    `start` is any point of the domain, by default the origin. A failure raises
    `InputError`, or gives NaN under `jit`.
    """
    return require(*_invert(generator, as_point(dual), start))


@pytree
class _LegendreDual(Expanded):
    generator: Generator
    start: Array | None

    def expand(self, point: Array, directions: Array | None = None) -> Expansion:
        dual = as_point(point)
        primal, status = _invert(self.generator, dual, self.start)
        primal = nan_unless(status == 0, primal)
        value = primal @ dual - self.generator.value(primal)
        metric = jnp.linalg.inv(self.generator.metric(primal))
        if directions is None:
            return Expansion(value, primal, metric)
        return Expansion(value, primal @ directions, directions.T @ metric @ directions)

    def inverse_gradient(self, dual: Array) -> Array:
        return dual_coordinates(self.generator, dual)


def legendre_dual(generator: Generator, start: ArrayLike | None = None) -> Generator:
    """The generator F*(η) = θ·η − F(θ), whose domain is the range of ∇F.

    `start` is as in `primal_coordinates`. The dual of a dual is the original.
    """
    if isinstance(generator, _LegendreDual):
        return generator.generator
    return _LegendreDual(generator, None if start is None else as_point(start))


def primal_geodesic(a: ArrayLike, b: ArrayLike, time: ArrayLike) -> Array:
    """The e-geodesic, straight in θ, which is at a at time 0 and at b at time 1."""
    time = jnp.asarray(time)
    return (1 - time) * as_point(a) + time * as_point(b)


def dual_geodesic(
    generator: Generator, a: ArrayLike, b: ArrayLike, time: ArrayLike
) -> Array:
    """The m-geodesic, straight in η. Its ends and its result are primal points."""
    ends = dual_coordinates(generator, a), dual_coordinates(generator, b)
    start = primal_geodesic(a, b, jnp.clip(time, 0, 1))
    return primal_coordinates(generator, primal_geodesic(*ends, time), start)

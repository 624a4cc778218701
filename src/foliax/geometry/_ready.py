"""Generators made from a function, and the ready-made ones."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial
from jax.typing import ArrayLike

from foliax._pytrees import pytree, static
from foliax.errors import InputError
from foliax.geometry._generator import Expansion, Generator, as_point, as_pytree

type Function = Callable[..., Array]
type Domain = Callable[[Array], Array] | None


@pytree
class Box:
    """The domain lower < θ < upper. A bound is a number or a vector."""

    lower: ArrayLike = -jnp.inf
    upper: ArrayLike = jnp.inf

    def __call__(self, point: Array) -> Array:
        lower, upper = jnp.asarray(self.lower), jnp.asarray(self.upper)
        return jnp.all((lower < point) & (point < upper))


@pytree
class _Function(Generator):
    function: Callable[[Array], Array]
    sign: int = static()

    def value(self, point: Array) -> Array:
        value = jnp.asarray(self.function(point))
        if value.shape != ():
            raise InputError(
                f"The function must return one number, but returned shape "
                f"{value.shape}. Sum its terms."
            )
        return self.sign * value


def convex(function: Function, *data: Any, domain: Domain = None) -> Generator:
    """The generator F(θ) = function(*data, θ), with derivatives from JAX.

    `data` are pytree leaves, so new data reuse compiled code. The domain is where F
    is finite and `domain(θ)` is true.
    """
    generator = _Function(as_pytree(function, *data), 1)
    return generator if domain is None else generator.restrict(domain)


def posterior(log_density: Function, *data: Any, domain: Domain = None) -> Generator:
    """The generator F(θ) = −log_density(*data, θ) of a log-concave density."""
    generator = _Function(as_pytree(log_density, *data), -1)
    return generator if domain is None else generator.restrict(domain)


@pytree
class Quadratic(Generator):
    """F(θ) = ½ θᵀΛθ − w·θ, the posterior generator of N(Λ⁻¹w, Λ⁻¹).

    The precision Λ is a positive-definite matrix, a vector (its diagonal) or a
    number. The shift w is a vector or a number.
    """

    precision: ArrayLike
    shift: ArrayLike = 0.0

    def _precision(self, point: Array) -> Array:
        precision, size = jnp.asarray(self.precision), len(point)
        shift_shape = jnp.asarray(self.shift).shape
        allowed = ((), (size,), (size, size))
        if precision.shape not in allowed or shift_shape not in allowed[:2]:
            raise InputError(
                f"A precision of shape {precision.shape} and a shift of shape "
                f"{shift_shape} do not fit a point with {size} coordinates."
            )
        # θᵀΛθ sees only the symmetric part, so the derivatives must too.
        return (precision + precision.T) / 2

    def value(self, point: Array) -> Array:
        point = as_point(point)
        return 0.5 * point @ (self.gradient(point) - jnp.asarray(self.shift))

    def gradient(self, point: Array) -> Array:
        point = as_point(point)
        precision = self._precision(point)
        product = point @ precision if precision.ndim == 2 else point * precision
        return product - jnp.asarray(self.shift)

    def metric(self, point: Array) -> Array:
        point = as_point(point)
        precision = self._precision(point)
        if precision.ndim == 2:
            return precision.astype(jnp.result_type(precision, point))
        return jnp.diag(precision * jnp.ones_like(point))

    def along(self, directions: Array) -> Callable[[Array], Expansion]:
        origin = jnp.zeros(len(directions), directions.dtype)
        at_origin = self.expand(origin, directions)
        slopes = self.metric(origin) @ directions
        return Partial(Quadratic._expand, self, at_origin, slopes)

    def _expand(self, at_origin: Expansion, slopes: Array, point: Array) -> Expansion:
        gradient = at_origin.gradient + point @ slopes
        return Expansion(self.value(point), gradient, at_origin.metric)

    @property
    def is_quadratic(self) -> bool:
        return True


@pytree
class Euclidean(Generator):
    """F(θ) = ½ θ·θ, in any dimension. Its dual coordinates are the primal ones."""

    def value(self, point: Array) -> Array:
        return 0.5 * jnp.sum(as_point(point) ** 2)

    def gradient(self, point: Array) -> Array:
        return as_point(point)

    def inverse_gradient(self, dual: Array) -> Array:
        return dual

    @property
    def is_quadratic(self) -> bool:
        return True

"""Generators: the convex functions that give a space its dually flat geometry."""

from __future__ import annotations

import abc
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import Tracer
from jax.tree_util import Partial
from jax.typing import ArrayLike

from foliax._pytrees import pytree
from foliax.errors import InputError


def as_point(values: Any) -> Array:
    """A floating-point vector. Floats keep their precision."""
    point = jnp.asarray(values)
    if point.ndim != 1:
        raise InputError(
            f"A point must be a vector, but this has shape {point.shape}. "
            "Use jax.vmap for many points, and [x] for a single number."
        )
    return point.astype(jnp.result_type(point, float))


def is_traced(values: Array) -> bool:
    """Whether the values are hidden by a transformation, so cannot be checked."""
    return isinstance(values, Tracer)


def as_pytree(function: Callable[..., Array], *data: Any) -> Callable[..., Array]:
    """A callable that `jit` accepts as an argument, with `data` passed first."""
    if not callable(function):
        raise InputError(f"Expected a function, but got {type(function).__name__}.")
    if jax.tree_util.all_leaves([function]):
        return Partial(function, *data)
    return Partial(_call, function, *data) if data else function


def _call(function: Callable[..., Array], *arguments: Any) -> Array:
    return function(*arguments)


class Expansion(NamedTuple):
    """A generator to second order along the columns of A: F, Aᵀ∇F and AᵀGA."""

    value: Array
    gradient: Array
    metric: Array


class Generator(abc.ABC):
    """A smooth, strictly convex function F on an open convex set.

    Every method takes one point. A subclass is a frozen dataclass registered with
    `jax.tree_util.register_dataclass`. It defines `value`, and may replace
    `gradient`, `metric`, `expand` and `inverse_gradient` with closed forms.
    Generators add to each other, and multiply by positive numbers.
    """

    __array_ufunc__ = None  # so that a NumPy number times a generator is a generator

    @abc.abstractmethod
    def value(self, point: Array) -> Array:
        """The formula for F, whether or not the point is in the domain."""

    def in_domain(self, point: Array) -> Array:
        """Whether the point is within the declared bounds. F is not evaluated."""
        return jnp.asarray(True)

    def gradient(self, point: Array) -> Array:
        """The dual coordinates η = ∇F."""
        return jax.grad(self.value)(as_point(point))

    def metric(self, point: Array) -> Array:
        """G = ∇²F."""
        return jax.jacfwd(self.gradient)(as_point(point))

    def inverse_gradient(self, dual: Array) -> Array | None:
        """(∇F)⁻¹ in closed form, or None if that takes Newton's method."""
        return None

    @property
    def is_quadratic(self) -> bool:
        """Whether G is constant, so that all leaves are planes. Known under `jit`."""
        return False

    def expand(self, point: Array, directions: Array | None = None) -> Expansion:
        """F, Aᵀ∇F and AᵀGA, for the columns A of `directions` (default: all axes)."""
        point = as_point(point)
        value = self.value(point)
        if directions is None:
            return Expansion(value, self.gradient(point), self.metric(point))
        if type(self).metric is Generator.metric:
            # One Hessian product a column: G itself is never formed.
            gradient, times_metric = jax.linearize(self.gradient, point)
            rows = jax.vmap(times_metric)(directions.T.astype(point.dtype))
        else:
            gradient, rows = self.gradient(point), directions.T @ self.metric(point)
        return Expansion(value, gradient @ directions, rows @ directions)

    def along(self, directions: Array) -> Callable[[Array], Expansion]:
        """`expand` along fixed directions, as a function of the point, for many calls.

        Work that does not depend on the point is done here. The function is a pytree.
        """
        return Partial(type(self).expand, self, directions=directions)

    def __call__(self, point: ArrayLike) -> Array:
        """F, or +∞ outside the domain and wherever the formula is not finite."""
        point = as_point(point)
        value = self.value(point)
        return jnp.where(self.in_domain(point) & jnp.isfinite(value), value, jnp.inf)

    def contains(self, point: ArrayLike) -> Array:
        """Whether the point is within the declared bounds and F is finite there."""
        return jnp.isfinite(self(point))

    def divergence(self, a: ArrayLike, b: ArrayLike) -> Array:
        """D(a, b) = F(a) − F(b) − ∇F(b)·(a − b), or +∞ outside the domain."""
        a, b = as_point(a), as_point(b)
        if self.is_quadratic:
            gap = 0.5 * self.expand(b, (a - b)[:, None]).metric[0, 0]
        else:
            gap = self.value(a) - self.value(b) - self.gradient(b) @ (a - b)
        return jnp.where(self.contains(a) & self.contains(b), gap, jnp.inf)

    def restrict(self, domain: Callable[[Array], Array]) -> Generator:
        """This generator on the convex set where `domain(point)` is true."""
        return Sum((self,), (1.0,), as_pytree(domain))

    def __add__(self, other: Generator) -> Generator:
        if not isinstance(other, Generator):
            return NotImplemented
        return Sum((self, other), (1.0, 1.0))

    def __mul__(self, weight: ArrayLike) -> Generator:
        if isinstance(weight, int | float) and not weight > 0:
            raise InputError(
                f"A generator times {weight} is not convex. Use a positive number."
            )
        return Sum((self,), (weight,))

    __rmul__ = __mul__


@pytree
class Sum(Generator):
    """Σ wᵢFᵢ, on the intersection of the terms' domains with its own."""

    terms: tuple[Generator, ...]
    weights: tuple[ArrayLike, ...]
    domain: Callable[[Array], Array] | None = None

    def _total(self, part: Callable[[Generator], Any]) -> Any:
        return _weighted_sum(self.weights, [part(term) for term in self.terms])

    def value(self, point: Array) -> Array:
        return self._total(lambda term: term.value(point))

    def gradient(self, point: Array) -> Array:
        return self._total(lambda term: term.gradient(point))

    def metric(self, point: Array) -> Array:
        return self._total(lambda term: term.metric(point))

    def expand(self, point: Array, directions: Array | None = None) -> Expansion:
        return self._total(lambda term: term.expand(point, directions))

    def along(self, directions: Array) -> Callable[[Array], Expansion]:
        parts = [term.along(directions) for term in self.terms]
        return Partial(_expand_sum, self.weights, parts)

    def inverse_gradient(self, dual: Array) -> Array | None:
        if len(self.terms) == 1:
            return self.terms[0].inverse_gradient(dual / self.weights[0])
        return None

    def in_domain(self, point: Array) -> Array:
        inside = jnp.all(True if self.domain is None else self.domain(point))
        for term in self.terms:
            inside &= term.in_domain(point)
        return inside

    @property
    def is_quadratic(self) -> bool:
        return all(term.is_quadratic for term in self.terms)


def _weighted_sum(weights: tuple[ArrayLike, ...], trees: list[Any]) -> Any:
    def add(*parts: Array) -> Any:
        return sum(w * p for w, p in zip(weights, parts, strict=True))

    return jax.tree.map(add, *trees)


def _expand_sum(weights: tuple[ArrayLike, ...], parts: Any, point: Array) -> Expansion:
    return _weighted_sum(weights, [part(point) for part in parts])


class Expanded(Generator):
    """A generator whose value and derivatives come from one solve, in `expand`."""

    @abc.abstractmethod
    def expand(self, point: Array, directions: Array | None = None) -> Expansion: ...

    def value(self, point: Array) -> Array:
        return self.expand(point).value

    def gradient(self, point: Array) -> Array:
        return self.expand(point).gradient

    def metric(self, point: Array) -> Array:
        return self.expand(point).metric

"""Families with several parameters an outcome: the normals and the categorical."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from foliax._pytrees import pytree, static
from foliax.errors import InputError
from foliax.geometry._family import ExponentialFamily
from foliax.geometry._generator import as_point


def _sized(values: ArrayLike, size: int, family: ExponentialFamily) -> Array:
    vector = as_point(values)
    if len(vector) != size:
        raise InputError(f"{family} expects {size} numbers here, not {len(vector)}.")
    return vector


@pytree
class Normal(ExponentialFamily):
    """Unknown mean and variance: T(y) = (−y², y) and θ = (1/(2σ²), μ/σ²), θ₁ > 0."""

    def from_moments(self, mean: ArrayLike, variance: ArrayLike) -> Array:
        """The θ of N(μ, σ²)."""
        return jnp.array([0.5, mean]) / variance

    def to_moments(self, point: ArrayLike) -> tuple[Array, Array]:
        """μ and σ²."""
        first, second = _sized(point, 2, self)
        return second / (2 * first), 1 / (2 * first)

    def value(self, point: Array) -> Array:
        first, second = _sized(point, 2, self)
        return second**2 / (4 * first) + 0.5 * jnp.log(math.pi / first)

    def statistic(self, outcome: Array) -> Array:
        outcome = _sized(jnp.atleast_1d(outcome), 1, self)
        return jnp.concatenate([-(outcome**2), outcome])

    def inverse_gradient(self, dual: Array) -> Array:
        square, mean = _sized(dual, 2, self)
        return self.from_moments(mean, -square - mean**2)

    def in_domain(self, point: Array) -> Array:
        return point[0] > 0


@pytree
class MultivariateNormal(ExponentialFamily):
    """Unknown mean μ and precision Λ, in `dimension` variables.

    θ is the lower triangle of Λ/2, row by row, and then Λμ. T(y) is the lower
    triangle of −yyᵀ, doubled off the diagonal, and then y. In one variable this is
    `Normal`.
    """

    dimension: int = static()

    def _pack(self, matrix: Array, vector: Array, off_diagonal: int) -> Array:
        rows, columns = np.tril_indices(self.dimension)
        lower = matrix[rows, columns]
        lower = jnp.where(rows == columns, lower, off_diagonal * lower)
        return jnp.concatenate([lower, vector])

    def _unpack(self, packed: ArrayLike, off_diagonal: int) -> tuple[Array, Array]:
        rows, columns = np.tril_indices(self.dimension)
        packed = _sized(packed, len(rows) + self.dimension, self)
        index = np.empty((self.dimension, self.dimension), int)
        index[rows, columns] = index[columns, rows] = np.arange(len(rows))
        matrix, diagonal = packed[index], np.eye(self.dimension, dtype=bool)
        return jnp.where(diagonal, matrix, matrix / off_diagonal), packed[len(rows) :]

    def from_moments(self, mean: ArrayLike, covariance: ArrayLike) -> Array:
        """The θ of N(μ, Σ)."""
        precision = jnp.linalg.inv(jnp.asarray(covariance))
        shift = precision @ _sized(mean, self.dimension, self)
        return self._pack(precision / 2, shift, 1)

    def to_moments(self, point: ArrayLike) -> tuple[Array, Array]:
        """μ and Σ."""
        half, shift = self._unpack(point, 1)
        covariance = jnp.linalg.inv(2 * half)
        return covariance @ shift, covariance

    def value(self, point: Array) -> Array:
        half, shift = self._unpack(point, 1)
        factor = jnp.linalg.cholesky(half)
        white = jax.scipy.linalg.solve_triangular(factor, shift, lower=True)
        return jnp.sum(white**2 / 4 + jnp.log(math.sqrt(math.pi) / jnp.diag(factor)))

    def statistic(self, outcome: Array) -> Array:
        outcome = _sized(outcome, self.dimension, self)
        return self._pack(-jnp.outer(outcome, outcome), outcome, 2)

    def inverse_gradient(self, dual: Array) -> Array:
        squares, mean = self._unpack(dual, 2)
        return self.from_moments(mean, -squares - jnp.outer(mean, mean))

    def in_domain(self, point: Array) -> Array:
        return jnp.all(jnp.diag(jnp.linalg.cholesky(self._unpack(point, 1)[0])) > 0)


@pytree
class Categorical(ExponentialFamily):
    """Outcomes 0, …, categories − 1. θᵢ = log(pᵢ/p₀) and Tᵢ = [y = i], for i ≥ 1."""

    categories: int = static()

    def value(self, point: Array) -> Array:
        point = _sized(point, self.categories - 1, self)
        return jax.nn.logsumexp(jnp.pad(point, (1, 0)))

    def statistic(self, outcome: Array) -> Array:
        return jnp.where(outcome == jnp.arange(1, self.categories), 1.0, 0.0)

    def log_base(self, outcome: Array) -> Array:
        return jnp.where(jnp.any(outcome == jnp.arange(self.categories)), 0.0, -jnp.inf)

    def inverse_gradient(self, dual: Array) -> Array:
        return jnp.log(dual) - jnp.log1p(-jnp.sum(dual))

"""Flat leaves. Each is itself a generator: the one it inherits, in its coordinates."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from foliax import subspace
from foliax._pytrees import pytree
from foliax.geometry._elimination import solve_definite
from foliax.geometry._generator import Expanded, Expansion, Generator, as_point
from foliax.geometry._solve import follow, minimize
from foliax.geometry._status import Solution, Status, nan_unless


@pytree
class EFlatLeaf(Generator):
    """The plane θ = Aα + Bβ through `anchor`, on which β is fixed and α is free."""

    generator: Generator
    directions: Array
    anchor: Array

    def coordinates(self, point: ArrayLike) -> Array:
        """The α of a point."""
        return subspace.coordinates(self.directions, as_point(point))

    def embed(self, coordinates: ArrayLike) -> Array:
        """The point at α."""
        origin = subspace.project_complement(self.directions, self.anchor)
        return origin + self.directions @ as_point(coordinates)

    def conditional_log_density(
        self, log_density: Callable[[Array], Array], coordinates: ArrayLike
    ) -> Array:
        """The log density of α given β, up to a constant; −∞ outside the domain."""
        point = self.embed(coordinates)
        return jnp.where(self.generator.contains(point), log_density(point), -jnp.inf)

    def project(self, point: ArrayLike) -> Array:
        """The m-projection of a point s: the q on the leaf with the least D(q, s)."""
        dual = self.generator.gradient(as_point(point)) @ self.directions
        level = jnp.where(self.generator.contains(point), dual, jnp.nan)
        return minimize(self.generator, self.anchor, self.directions, level).result()

    def value(self, point: Array) -> Array:
        return self.generator.value(self.embed(point))

    def in_domain(self, point: Array) -> Array:
        return self.generator.in_domain(self.embed(point))

    @property
    def is_quadratic(self) -> bool:
        return self.generator.is_quadratic


@pytree
class MFlatLeaf(Expanded):
    """The surface Aᵀ∇F = d through `anchor`, with coordinates β = B⁺θ.

    Its embedding is L(β) = Aα(β) + Bβ, and its generator is F(L(β)) − α(β)·d.
    """

    generator: Generator
    directions: Array
    complement: Array
    anchor: Array

    @property
    def level(self) -> Array:
        """The dual coordinates d that are fixed on the leaf."""
        return self.generator.gradient(self.anchor) @ self.directions

    def coordinates(self, point: ArrayLike) -> Array:
        """The β of a point."""
        return subspace.coordinates(self.complement, as_point(point))

    def solve(self, coordinates: ArrayLike) -> Solution:
        """L(β) with its status, for callers that handle failure themselves."""
        move = self.complement @ (as_point(coordinates) - self.coordinates(self.anchor))
        return follow(self.generator, self.anchor, self.directions, move)

    def embed(self, coordinates: ArrayLike) -> Array:
        """L(β). A failure raises `InputError`, or gives NaN under `jit`."""
        return self.solve(coordinates).result()

    def jacobian(self, coordinates: ArrayLike) -> Array:
        """∂L/∂β = (I − A(AᵀGA)⁻¹AᵀG) B."""
        return self._tangents(self.generator.metric(self.embed(coordinates)))

    def _tangents(self, metric: Array) -> Array:
        rows = self.directions.T @ metric
        drift = solve_definite(rows @ self.directions, rows @ self.complement)
        return self.complement - self.directions @ drift.solution

    def conditional_log_density(
        self, log_density: Callable[[Array], Array], coordinates: ArrayLike
    ) -> Array:
        """log π(L(β)) − log det(AᵀGA): the density of β given d, up to a constant.

        It is −∞ where the leaf has no point, and NaN if Newton's method fails.
        """
        found = self.solve(coordinates)
        value = log_density(found.point) - found.log_determinant
        absent = found.status == Status.NO_SOLUTION.value
        return jnp.where(absent, -jnp.inf, nan_unless(found.converged, value))

    def project(self, point: ArrayLike) -> Array:
        """The e-projection of a point s: the q on the leaf with the least D(s, q)."""
        return minimize(self.generator, point, self.directions, self.level).result()

    def expand(self, point: Array, directions: Array | None = None) -> Expansion:
        found = self.solve(point)
        embedded = nan_unless(found.converged, found.point)
        value, gradient, metric = self.generator.expand(embedded)
        value -= subspace.coordinates(self.directions, embedded) @ self.level
        tangents, complement = self._tangents(metric), self.complement
        if directions is not None:
            tangents, complement = tangents @ directions, complement @ directions
        return Expansion(value, gradient @ complement, tangents.T @ metric @ tangents)

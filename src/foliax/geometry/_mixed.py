"""Mixed coordinates: dual along some directions, and primal across them."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from foliax import subspace
from foliax._pytrees import pytree
from foliax.errors import InputError
from foliax.geometry._duality import dual_coordinates
from foliax.geometry._generator import Generator, as_point, is_traced
from foliax.geometry._leaves import EFlatLeaf, MFlatLeaf
from foliax.geometry._solve import as_directions, follow, minimize
from foliax.geometry._status import Status, explain


@pytree
class MixedCoordinates:
    """Coordinates ξ = (Aᵀ∇F(θ), B⁺θ), from `mixed_coordinates` or `k_cut`."""

    generator: Generator
    directions: Array
    complement: Array

    def _point(self, values: ArrayLike) -> Array:
        point, size = as_point(values), len(self.directions)
        if len(point) != size:
            raise InputError(f"Expected {size} coordinates, but got {len(point)}.")
        return point

    def _anchor(self, values: ArrayLike) -> Array:
        point = self._point(values)
        inside = self.generator.contains(point)
        if not is_traced(inside) and not inside:
            raise InputError(explain(Status.OUTSIDE_DOMAIN))
        return point

    def from_primal(self, point: ArrayLike) -> Array:
        """ξ at θ."""
        point = self._point(point)
        level = dual_coordinates(self.generator, point) @ self.directions
        return jnp.concatenate([level, subspace.coordinates(self.complement, point)])

    def to_primal(self, mixed: ArrayLike, start: ArrayLike | None = None) -> Array:
        """θ at ξ. If Bβ may be outside the domain, give any `start` inside.

        A failure raises `InputError`, or gives NaN under `jit`.
        """
        level, free = jnp.split(self._point(mixed), [self.directions.shape[1]])
        across = self.complement @ free
        if start is None:
            return minimize(self.generator, across, self.directions, level).result()
        start = self._point(start)
        move = across - subspace.project_complement(self.directions, start)
        return follow(self.generator, start, self.directions, move, level).result()

    def metric(self, point: ArrayLike) -> Array:
        """The metric in these coordinates, at the primal point θ.

        It is block diagonal, with (AᵀGA)⁻¹ and the Schur complement of AᵀGA.
        """
        count = self.directions.shape[1]
        basis = jnp.hstack([self.directions, self.complement])
        metric = self.generator.expand(self._point(point), basis).metric
        inverse, cross = jnp.linalg.inv(metric[:count, :count]), metric[:count, count:]
        schur = metric[count:, count:] - cross.T @ inverse @ cross
        blocks = jnp.zeros_like(metric).at[:count, :count].set(inverse)
        return blocks.at[count:, count:].set(schur)

    def e_leaf(self, point: ArrayLike) -> EFlatLeaf:
        """The leaf through θ on which the primal part of ξ is fixed."""
        return EFlatLeaf(self.generator, self.directions, self._anchor(point))

    def m_leaf(self, point: ArrayLike) -> MFlatLeaf:
        """The leaf through θ on which the dual part of ξ is fixed."""
        anchor = self._anchor(point)
        return MFlatLeaf(self.generator, self.directions, self.complement, anchor)


def mixed_coordinates(
    generator: Generator, directions: ArrayLike, complement: ArrayLike | None = None
) -> MixedCoordinates:
    """The mixed coordinates that are dual along the columns of A, `directions`.

    The columns of B, `complement`, span the rest of the space, with AᵀB = 0. By
    default they are orthonormal.
    """
    directions = as_directions(directions)
    size, count = directions.shape
    if complement is None:
        complement = subspace.complement_basis(directions)
    complement = as_directions(complement, size)
    if complement.shape[1] != size - count:
        raise InputError(
            f"The complement of {count} directions in {size} dimensions has "
            f"{size - count} columns, not {complement.shape[1]}."
        )
    basis = jnp.hstack([directions, complement])
    if not is_traced(basis):
        basis = np.asarray(basis)
        lengths = np.linalg.norm(basis, axis=0)
        usable = np.all(np.isfinite(lengths) & (lengths > 0))
        if not usable or np.linalg.matrix_rank(unit := basis / lengths) < size:
            raise InputError(
                "The directions and their complement must be finite and linearly "
                "independent. Remove zero or repeated columns."
            )
        cosines = np.abs(unit[:, :count].T @ unit[:, count:])
        if np.any(cosines > np.finfo(basis.dtype).eps ** 0.5):
            raise InputError(
                "The complement is not orthogonal to the directions. Leave it out, "
                "and one is made."
            )
    return MixedCoordinates(generator, directions, complement)


def k_cut(generator: Generator, cut: int, dimension: int) -> MixedCoordinates:
    """The mixed coordinates (η₁, …, ηₖ, θₖ₊₁, …, θₚ), for k = `cut`."""
    if not 0 <= cut <= dimension:
        raise InputError(f"The cut must be between 0 and {dimension}, but is {cut}.")
    # Exact in float32, which leaves the precision to the points.
    axes = jnp.eye(dimension, dtype=jnp.float32)
    return MixedCoordinates(generator, axes[:, :cut], axes[:, cut:])

"""Bases, projections and volume, all from A = QR: forming AᵀA would lose digits."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from foliax.errors import InputError


def as_tall(matrix: ArrayLike) -> Array:
    """`matrix` as a floating-point array, refused unless it is tall or square."""
    matrix = jnp.asarray(matrix)
    if matrix.ndim != 2 or matrix.shape[0] < matrix.shape[1]:
        raise InputError(
            "Expected a matrix with at least as many rows as columns, "
            f"not an array of shape {matrix.shape}."
        )
    return matrix.astype(jnp.result_type(matrix, float))


def log_diagonal(triangle: Array) -> Array:
    """log |det| of triangular matrices."""
    return jnp.log(jnp.abs(jnp.diagonal(triangle, axis1=-2, axis2=-1))).sum(-1)


def column_basis(matrix: ArrayLike) -> Array:
    """An orthonormal basis of the columns of A, of shape (N, M)."""
    return jnp.linalg.qr(as_tall(matrix))[0]


def complement_basis(matrix: ArrayLike) -> Array:
    """An orthonormal basis U⊥ of the complement of A's columns, of shape (N, N − M).

    No choice of basis is continuous over all matrices. This one is Householder's,
    which jumps where a pivot changes sign.
    """
    matrix = as_tall(matrix)
    return jnp.linalg.qr(matrix, mode="complete")[0][:, matrix.shape[1] :]


def pseudo_inverse(matrix: ArrayLike) -> Array:
    """A⁺ = (AᵀA)⁻¹Aᵀ, of shape (M, N)."""
    q, r = jnp.linalg.qr(as_tall(matrix))
    return solve_triangular(r, q.T)


def coordinates(matrix: ArrayLike, x: ArrayLike) -> Array:
    """A⁺x: the z for which Az is nearest to x."""
    return jnp.asarray(x) @ pseudo_inverse(matrix).T


def project(matrix: ArrayLike, x: ArrayLike) -> Array:
    """AA⁺x: the part of x that lies along the columns of A."""
    q = column_basis(matrix)
    return (jnp.asarray(x) @ q) @ q.T


def project_complement(matrix: ArrayLike, x: ArrayLike) -> Array:
    """(I − AA⁺)x: the part of x that is orthogonal to the columns of A."""
    return jnp.asarray(x) - project(matrix, x)


def log_volume(matrix: ArrayLike) -> Array:
    """½ log |AᵀA|: the log of the volume that A gives to a unit cube."""
    return log_diagonal(jnp.linalg.qr(as_tall(matrix))[1])

"""Solve with a symmetric matrix, and learn on the way whether it is definite."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

# Up to this size, elimination in array operations beats a LAPACK call a chain.
_LARGEST_ELIMINATED = 20


class Elimination(NamedTuple):
    """M⁻¹b and log det M, which mean nothing unless M is `definite`."""

    solution: Array
    log_determinant: Array
    definite: Array


def pad_metric(metric: Array, directions: Array | None) -> Array:
    """AᵀGA with 1 on the diagonal for each zero column of A, which is then inert."""
    if directions is None:
        return metric
    return metric + jnp.diag(~jnp.any(directions != 0, axis=0)).astype(metric.dtype)


def solve_definite(matrix: Array, right: Array) -> Elimination:
    """Solve Mx = b for a symmetric M and a vector or matrix b. Fast under `vmap`.

    M counts as definite if every pivot stands clear of the rounding error in its
    diagonal entry, a test that does not depend on the units of the coordinates.
    """
    size = len(matrix)
    if 0 < size <= _LARGEST_ELIMINATED:
        solution, pivots = _gauss_jordan(matrix, right)
    else:
        solution, pivots = _cholesky(matrix, right)
    rounding = 4 * size * jnp.finfo(pivots.dtype).eps * jnp.abs(_diagonal(matrix))
    return Elimination(solution, jnp.sum(jnp.log(pivots)), jnp.all(pivots > rounding))


def _diagonal(matrix: Array) -> Array:
    """The diagonal, as a strided slice, which fuses where a gather does not."""
    return lax.slice(matrix.ravel(), (0,), (matrix.size,), (matrix.shape[1] + 1,))


def _gauss_jordan(matrix: Array, right: Array) -> tuple[Array, Array]:
    size = len(matrix)

    def clear(index: Array, table: Array) -> Array:
        column = lax.dynamic_index_in_dim(table, index, 1)
        row = lax.dynamic_index_in_dim(table, index, 0)
        pivot = lax.dynamic_index_in_dim(row, index, 1)
        is_pivot = jnp.arange(size)[:, None] == index
        return table - jnp.where(is_pivot, 0, column / pivot) * row

    # Unrolled, the loop runs no faster and takes six times as long to compile.
    table = lax.fori_loop(0, size, clear, jnp.column_stack([matrix, right]))
    pivots = _diagonal(table)
    return (table[:, size:] / pivots[:, None]).reshape(right.shape), pivots


def _cholesky(matrix: Array, right: Array) -> tuple[Array, Array]:
    factor = jnp.linalg.cholesky(matrix, symmetrize_input=False)
    return jax.scipy.linalg.cho_solve((factor, True), right), jnp.diag(factor) ** 2

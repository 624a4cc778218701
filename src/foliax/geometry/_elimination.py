"""Solve with a symmetric matrix, and learn on the way whether it is definite."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

# Up to this size, elimination in array operations beats a LAPACK call a chain.
_LARGEST_ELIMINATED = 12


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
    rounding = 4 * size * jnp.finfo(pivots.dtype).eps * jnp.abs(jnp.diag(matrix))
    return Elimination(solution, jnp.sum(jnp.log(pivots)), jnp.all(pivots > rounding))


def _gauss_jordan(matrix: Array, right: Array) -> tuple[Array, Array]:
    size = len(matrix)
    table, pivots = jnp.column_stack([matrix, right]), []
    for index in range(size):
        # Each pass drops the column that it clears.
        column, rest = table[:, :1], table[:, 1:]
        pivots.append(column[index, 0])
        row = rest[index] / pivots[-1]
        is_pivot = (jnp.arange(size) == index)[:, None]
        table = jnp.where(is_pivot, row, rest - column * row)
    return table.reshape(right.shape), jnp.stack(pivots)


def _cholesky(matrix: Array, right: Array) -> tuple[Array, Array]:
    factor = jnp.linalg.cholesky(matrix)
    return jax.scipy.linalg.cho_solve((factor, True), right), jnp.diag(factor) ** 2

"""Small matrices, one for each level and chain: (rows, columns, levels or 1, chains).

LAPACK takes them one at a time. Here each step runs over all at once, which with 8
columns is three times as fast, and the compiled code hardly grows with the columns.
"""

from functools import reduce

import jax
import numpy as np

from foliax._arrays import Array, is_jax, rsqrt, xp


def times(first: Array, second: Array) -> Array:
    if first.shape[2] == 1 and first.shape[3] == second.shape[3]:
        columns = second.reshape(len(second), -1, second.shape[3]).transpose(2, 0, 1)
        found = xp.matmul(first[:, :, 0].transpose(2, 0, 1), columns)
        return found.transpose(1, 2, 0).reshape(len(first), *second.shape[1:])
    if is_jax(first, second):
        return _times(first, second)
    return np.einsum("ij...,jk...->ik...", first, second)


def inverse_root(matrices: Array) -> Array:
    """U⁻¹, for the upper triangular U with UUᵀ the matrix."""
    return (_inverse_root if is_jax(matrices) else _sweep)(matrices)


def _sweep(matrices: Array) -> Array:
    """Gaussian elimination of (M, I) from the last row up, with what I becomes kept
    where M is cleared."""
    column = np.arange(len(matrices))[:, None, None]
    row = column[:, None]

    def step(done: Array, left: Array) -> Array:
        k = len(left) - 1 - done
        inverse = rsqrt(left[k, k])
        pivot = inverse * xp.where(column == k, 1, left[k])
        rest = xp.where((column == k) & (row < k), 0, left)
        rest = rest - xp.where(row < k, pivot[:, None], 0) * pivot
        return xp.where(row == k, xp.where(column >= k, pivot, 0), rest)

    if is_jax(matrices):
        return jax.lax.fori_loop(0, len(matrices), step, matrices)
    return reduce(lambda left, done: step(done, left), range(len(matrices)), matrices)


def _sweep_gradient(inverse: Array, slope: Array) -> tuple[Array]:
    """dU⁻¹ = −Φ(U⁻¹ dM U⁻ᵀ) U⁻¹, where Φ keeps the upper triangle and half of the
    diagonal."""
    half = np.tri(len(inverse)).T - np.eye(len(inverse)) / 2
    inner = -half[..., None, None] * _sum(slope, inverse.swapaxes(0, 1))
    return (_sum(inverse.swapaxes(0, 1), _sum(inner, inverse)),)


def _sum(first: Array, second: Array) -> Array:
    """The product, as one loop. XLA's reductions over a short axis are slow, and
    without the barrier it would multiply again for each entry that is read."""
    terms = (first[:, k, None] * second[k] for k in range(len(second)))
    return jax.lax.optimization_barrier(reduce(xp.add, terms))


def _sum_gradient(given: tuple[Array, Array], slope: Array) -> tuple[Array, ...]:
    first, second = (each.swapaxes(0, 1) for each in given)
    return _sum(slope, second), _sum(first, slope)


def _times(first: Array, second: Array) -> Array:
    shape = np.broadcast_shapes(first.shape[2:], second.shape[2:])
    return _product(*(xp.broadcast_to(a, a.shape[:2] + shape) for a in (first, second)))


_inverse_root, _product = jax.custom_vjp(_sweep), jax.custom_vjp(_sum)
_inverse_root.defvjp(lambda matrices: (_sweep(matrices),) * 2, _sweep_gradient)
_product.defvjp(lambda *given: (_sum(*given), given), _sum_gradient)

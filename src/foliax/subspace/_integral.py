"""The integral of a Gaussian along the columns of a tall matrix.

It has two forms. The direct one fits x by weighted least squares on the M columns. The
dual one is the density of U⊥ᵀx, in N − M dimensions. We take the smaller. Below,
`basis` is an orthonormal basis of the columns or of their complement, as `dual` says.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.custom_batching import custom_vmap
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from foliax.errors import InputError
from foliax.subspace._normal_equations import by_normal_equations
from foliax.subspace._split import as_tall, complement_basis, log_diagonal, log_volume


def log_gaussian_integral(
    x: ArrayLike,
    matrix: ArrayLike,
    *,
    variance: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
) -> Array:
    """log Z(x | A, Σ) = log ∫ N(x | Az, Σ) dz, at each point of `x`.

    Give Σ as `variance`, of shape (..., N), or as `covariance`, of shape (..., N, N).
    Leading axes broadcast against those of `x`. Variances too unequal for the normal
    equations send the whole batch by a slower route, which stays accurate.
    """
    matrix, x = as_tall(matrix), jnp.asarray(x)
    n, m = matrix.shape
    if x.shape[-1:] != (n,):
        raise InputError(f"The matrix has {n} rows, but x has shape {x.shape}.")
    if (variance is None) == (covariance is None):
        raise InputError("Give one of `variance` and `covariance`.")

    dual = n - m < m
    if dual:
        basis, volume = complement_basis(matrix), log_volume(matrix)
    else:
        # Any constant change of basis is exact, so it needs no derivative.
        r = jnp.linalg.qr(jax.lax.stop_gradient(matrix), mode="r")
        basis, volume = solve_triangular(r, matrix.T, trans=1).T, log_diagonal(r)

    if covariance is not None:
        full = jnp.vectorize(partial(_full, dual, basis), signature="(n),(n,n)->()")
        value = full(x, covariance)
    else:
        dtype = jnp.result_type(x, basis, variance)
        x, variance = jnp.broadcast_arrays(x.astype(dtype), jnp.array(variance, dtype))
        value = jax.lax.cond(
            _well_conditioned(jax.lax.stop_gradient(variance)),
            partial(by_normal_equations, dual),
            jax.checkpoint(partial(_diagonal, dual)),  # costs nothing when not taken
            basis.astype(dtype),
            x,
            variance,
        )
    return value - volume - (n - m) / 2 * math.log(2 * math.pi)


@custom_vmap
def _well_conditioned(variance: Array) -> Array:
    """Whether the normal equations keep half of the digits at every point."""
    limit = jnp.finfo(variance.dtype).eps ** -0.5
    return (variance.max(-1) <= limit * variance.min(-1)).all()


@_well_conditioned.def_vmap
def _one_answer(size: int, batched: list, variance: Array) -> tuple[Array, bool]:
    """With an answer for each point, `vmap` would run both routes."""
    return _well_conditioned(variance), False


def _by_qr(dual: bool, columns: Array, white: Array) -> Array:
    """With Σ = LLᵀ: `white` is L⁻¹x, and `columns` is L⁻¹A or LᵀU⊥.

    The exponent is the part of `white` across the first, which is its part along the
    second. It is a sum of squares, never a difference of two large quadratics.
    """
    q, r = jnp.linalg.qr(columns)
    along = jnp.vecmat(white, q)
    part = along if dual else white - jnp.matvec(q, along)
    return -(part**2).sum(-1) / 2 - log_diagonal(r)


def _diagonal(dual: bool, basis: Array, x: Array, variance: Array) -> Array:
    scale = jnp.sqrt(variance)
    # Householder's QR is accurate in every row if the heaviest rows come first.
    order = jnp.argsort(scale, descending=dual)
    x, scale = (jnp.take_along_axis(a, order, -1) for a in (x, scale))
    rows = basis[order]
    if dual:
        return _by_qr(dual, rows * scale[..., None], x / scale)
    return _by_qr(dual, rows / scale[..., None], x / scale) - jnp.log(scale).sum(-1)


def _full(dual: bool, basis: Array, x: Array, covariance: Array) -> Array:
    root = jnp.linalg.cholesky(covariance)
    whiten = partial(solve_triangular, root, lower=True)
    if dual:
        return _by_qr(dual, root.T @ basis, whiten(x))
    return _by_qr(dual, whiten(basis), whiten(x)) - log_diagonal(root)

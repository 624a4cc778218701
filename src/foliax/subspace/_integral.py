"""The integral of a Gaussian along the columns of a tall matrix.

With Σ = LLᵀ and v = L⁻¹x, the integral is a least-squares problem. Its exponent is the
squared length of the part of v that is orthogonal to L⁻¹A, which is also the part that
lies along LᵀU⊥. We factor whichever of those two matrices has fewer columns, by QR.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular
from jax.typing import ArrayLike

from foliax.errors import InputError
from foliax.subspace._split import as_tall, complement_basis, log_diagonal, log_volume

UNROLLED_COLUMNS = 8  # up to here, a LAPACK call for each point costs more than it does


def log_gaussian_integral(
    x: ArrayLike,
    matrix: ArrayLike,
    *,
    variance: ArrayLike | None = None,
    covariance: ArrayLike | None = None,
) -> Array:
    """log Z(x | A, Σ) = log ∫ N(x | Az, Σ) dz, at each point of `x`.

    Give Σ as `variance`, of shape (..., N), or as `covariance`, of shape (..., N, N).
    Leading axes broadcast against those of `x`. The value's rounding error grows with
    the ratio of the largest standard deviation to the smallest, and the gradient's
    with its square.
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
        # Any constant change of basis is exact. This one undoes A's ill-conditioning.
        r = jnp.linalg.qr(jax.lax.stop_gradient(matrix), mode="r")
        basis, volume = solve_triangular(r, matrix.T, trans=1).T, log_diagonal(r)

    if covariance is not None:
        full = jnp.vectorize(partial(_full, dual, basis), signature="(n),(n,n)->()")
        value = full(x, covariance)
    else:
        dtype = jnp.result_type(x, basis, variance)
        x, variance = jnp.broadcast_arrays(x.astype(dtype), jnp.array(variance, dtype))
        value = _diagonal(dual, basis.astype(dtype), x, variance)
    return value - volume - (n - m) / 2 * math.log(2 * math.pi)


def _full(dual: bool, basis: Array, x: Array, covariance: Array) -> Array:
    root = jnp.linalg.cholesky(covariance)
    whiten = partial(solve_triangular, root, lower=True)
    basis = root.T @ basis if dual else whiten(basis)
    white = whiten(x)
    value = _diagonal(dual, basis.astype(white.dtype), white, jnp.ones_like(white))
    return value if dual else value - log_diagonal(root)


class _Parts(NamedTuple):
    """A vector v split by QR = diag(weights) · basis. Vectors have shape (..., N)."""

    along: Array  # QQᵀv
    across: Array  # v − QQᵀv
    leverage: Array  # the diagonal of QQᵀ
    log_det: Array  # log |R|
    # Maps u, and a change D of the basis, to ⟨(uvᵀ − I)QR⁻ᵀ, diag(weights) · D⟩.
    derivative: Callable[[Array, Array], Array]


def _gram_schmidt(basis: Array, weights: Array, v: Array) -> _Parts:
    """Modified Gram-Schmidt, unrolled, with the points on the fastest axis."""
    weights, across = jnp.moveaxis(weights, -1, 0), jnp.moveaxis(v, -1, 0)
    m, log_det = basis.shape[1], jnp.zeros_like(v[..., 0])

    def weigh(matrix: Array) -> list[Array]:
        return [jnp.expand_dims(a, range(1, v.ndim)) * weights for a in matrix.T]

    q, r = weigh(basis), {}  # r holds R, with its diagonal inverted
    for j in range(m):
        r[j, j] = jax.lax.rsqrt((q[j] ** 2).sum(0))
        q[j], log_det = q[j] * r[j, j], log_det - jnp.log(r[j, j])
        for k in range(j + 1, m):
            r[j, k] = (q[j] * q[k]).sum(0)
            q[k] -= r[j, k] * q[j]

    c = [0.0] * m
    for j in [*range(m)] * 2:  # the second pass removes the first one's rounding
        step = (q[j] * across).sum(0)
        across, c[j] = across - step * q[j], c[j] + step

    def derivative(u: Array, change: Array) -> Array:
        u, g = jnp.moveaxis(u, -1, 0), {}
        for j in reversed(range(m)):
            g[j] = (u * c[j] - q[j] - sum(r[j, k] * g[k] for k in g)) * r[j, j]
        terms = ((g[j] * d).sum(0) for j, d in enumerate(weigh(change)))
        return sum(terms, jnp.zeros_like(log_det))

    along = sum((q[j] * c[j] for j in range(m)), jnp.zeros_like(across))
    leverage = sum((column**2 for column in q), jnp.zeros_like(across))
    along, across, leverage = (
        jnp.moveaxis(a, 0, -1) for a in (along, across, leverage)
    )
    return _Parts(along, across, leverage, log_det, derivative)


def _householder(basis: Array, weights: Array, v: Array) -> _Parts:
    """R from LAPACK; Q and the derivative from one large product each."""
    r = jnp.linalg.qr(basis * weights[..., None], mode="r")
    identity = jnp.broadcast_to(jnp.eye(r.shape[-1], dtype=r.dtype), r.shape)
    inverse_t = solve_triangular(r, identity).mT
    weights = weights[..., None, :]
    q_t = (inverse_t @ basis.T) * weights

    def split(v: Array) -> tuple[Array, Array]:
        c = (q_t * v[..., None, :]).sum(-1)
        return c, (q_t * c[..., None]).sum(-2)

    c, along = split(v)
    c_again, along_again = split(v - along)  # removes the first pass's rounding

    def derivative(u: Array, change: Array) -> Array:
        g_t = ((c + c_again)[..., None] * u[..., None, :] - q_t) * weights
        return ((inverse_t @ change.T) * g_t).sum((-2, -1))

    across = (v - along) - along_again
    leverage = (q_t**2).sum(-2)
    return _Parts(along + along_again, across, leverage, log_diagonal(r), derivative)


def _solve(dual: bool, basis: Array, x: Array, variance: Array) -> tuple[Array, _Parts]:
    split = _gram_schmidt if basis.shape[1] <= UNROLLED_COLUMNS else _householder
    precision_root = jax.lax.rsqrt(variance)
    weights = jnp.sqrt(variance) if dual else precision_root
    parts = split(basis, weights, x * precision_root)
    terms = parts.along**2 if dual else parts.across**2 + jnp.log(variance)
    return -terms.sum(-1) / 2 - parts.log_det, parts


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _diagonal(dual: bool, basis: Array, x: Array, variance: Array) -> Array:
    return _solve(dual, basis, x, variance)[0]


@_diagonal.defjvp
def _diagonal_jvp(dual: bool, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Closed forms, which cost far less than differentiating the factorisation."""
    variance, (d_basis, d_x, d_variance) = primals[2], tangents
    value, parts = _solve(dual, *primals)
    residual = parts.along if dual else parts.across
    expected_square = parts.leverage if dual else 1 - parts.leverage
    by_x = -residual * jax.lax.rsqrt(variance)
    by_variance = (residual**2 - expected_square) / (2 * variance)
    by_basis = parts.derivative(-parts.across if dual else parts.across, d_basis)
    return value, (by_x * d_x + by_variance * d_variance).sum(-1) + by_basis

"""The fast route to the Gaussian integral, for a diagonal covariance.

Each point has its own small matrix J = Bᵀ diag(w) B, for one basis B. The weights w are
the precisions in the direct form and the variances in the dual one. Inside this module
the points lie along the last axis, where short vectors still fill the CPU's registers.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from foliax.subspace._split import log_diagonal

UNROLLED = 4  # up to this size, J is inverted with no loop
SMALL = 24  # up to this size, a LAPACK call for each point is mostly overhead

# log |J|; the map from h to J⁻¹h; the diagonal of BJ⁻¹Bᵀ; and the map from a change D
# of the basis to the trace of J⁻¹Bᵀ diag(w) D.
type Inverse = tuple[Array, Callable[[Array], Array], Array, Callable[[Array], Array]]


def _invert_small(basis: Array, weights: Array) -> Inverse:
    """Every J from one product, inverted by Goodnight's sweep operator."""
    m = basis.shape[1]

    def pairs(other: Array) -> Array:
        return basis.T[:, None] * other.T

    def sweep(j: Array, k: Array | int) -> tuple[Array, Array]:
        at = (jnp.arange(m) == k)[:, None]
        row, pivot = jnp.where(at, -1, j[k]), j[k, k]
        return jnp.where(at[:, None] | at, 0, j) - row[:, None] * (row / pivot), pivot

    swept, log_det = pairs(basis) @ weights, jnp.zeros_like(weights[0])
    if m > UNROLLED:
        swept, pivots = jax.lax.scan(sweep, swept, jnp.arange(m))
        log_det = jnp.log(pivots).sum(0)
    else:
        for k in range(m):
            swept, pivot = sweep(swept, k)
            log_det += jnp.log(pivot)
    inverse = -swept
    return (
        log_det,
        # Term by term: on a CPU, XLA takes ten times as long to reduce this product.
        lambda h: sum((inverse[k] * h[k] for k in range(m)), jnp.zeros_like(h)),
        jnp.einsum("ijn,ijp->np", pairs(basis), inverse),
        lambda change: (inverse * (pairs(change) @ weights)).sum((0, 1)),
    )


def _invert_large(basis: Array, weights: Array) -> Inverse:
    weighted = basis.T * weights.T[:, None]
    root = jnp.linalg.cholesky(weighted @ basis, symmetrize_input=False)
    identity = jnp.broadcast_to(jnp.eye(len(basis.T), dtype=root.dtype), root.shape)
    half = solve_triangular(root, identity, lower=True)
    inverse = half.mT @ half
    product = inverse @ basis.T
    return (
        2 * log_diagonal(root),
        lambda h: (inverse * h.T[:, None]).sum(-1).T,
        (product * basis.T).sum(1).T,
        lambda change: ((product * change.T).sum(1) * weights.T).sum(-1),
    )


def _columns(points: Array) -> Array:
    return points.reshape(-1, points.shape[-1]).T


def _solve(
    dual: bool, basis: Array, x: Array, variance: Array
) -> tuple[Array, Callable]:
    """The value, and its derivative in closed form as a function of the tangents."""
    shape, x, variance = x.shape[:-1], _columns(x), _columns(variance)
    weights = variance if dual else 1 / variance
    invert = _invert_small if basis.shape[1] <= SMALL else _invert_large
    log_det, solve, diagonal, trace = invert(basis, weights)
    coordinates = basis.T @ x
    if dual:
        z = solve(coordinates)
        pull = basis @ z  # Σ⁻¹r, for the residual r
        value = -((z * coordinates).sum(0) + log_det) / 2
        expected, lever = diagonal, pull * variance - x
    else:
        across = x - basis @ coordinates  # so that rounding scales with Σ, not with x
        z = solve(basis.T @ (across * weights))
        residual = across - basis @ z
        pull, z = residual * weights, z + coordinates
        value = -((pull * residual + jnp.log(variance)).sum(0) + log_det) / 2
        expected, lever = weights * (1 - weights * diagonal), pull

    def derivative(d_basis: Array, d_x: Array, d_variance: Array) -> Array:
        terms = (pull**2 - expected) / 2 * _columns(d_variance) - pull * _columns(d_x)
        by_basis = ((d_basis.T @ lever) * z).sum(0) - trace(d_basis)
        return (terms.sum(0) + by_basis).reshape(shape)

    return value.reshape(shape), derivative


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def by_normal_equations(dual: bool, basis: Array, x: Array, variance: Array) -> Array:
    """log Z, without its constant and the volume."""
    return _solve(dual, basis, x, variance)[0]


@by_normal_equations.defjvp
def _jvp(dual: bool, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    value, derivative = _solve(dual, *primals)
    return value, derivative(*tangents)

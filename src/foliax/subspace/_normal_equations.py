"""The fast route to the Gaussian integral, for a diagonal covariance.

Each point has its own small matrix J = Bᵀ diag(w) B, for one basis B. The weights w are
the precisions in the direct form and the variances in the dual one. Arrays with M or M²
values for each point have the points along their last axis, where they fill the CPU's
registers. So do those with N values, unless N is long enough to fill them itself.

`apart` keeps XLA from merging steps. It would otherwise fold a small transpose into a
matrix product that then runs three times slower, and repeat early sweeps in later ones.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier as apart
from jax.scipy.linalg import solve_triangular

from foliax.subspace._split import log_diagonal

UNROLLED = 4  # up to this size, J is inverted with no loop
SMALL = 24  # up to this size, a LAPACK call for each point is mostly overhead
LONG = 24  # from this N, transposing the points costs more than it saves

# log |J|; the map from h to J⁻¹h; the diagonal of BJ⁻¹Bᵀ; and the map from a change D
# of the basis to the trace of J⁻¹Bᵀ diag(w) D.
type Inverse = tuple[Array, Callable[[Array], Array], Array, Callable[[Array], Array]]


class _Layout(NamedTuple):
    """Arrays with N values for each point, which lie along `axis`."""

    axis: int

    def arrange(self, points: Array) -> Array:
        rows = points.reshape(-1, points.shape[-1])
        return rows if self.axis else rows.T

    def down(self, matrix: Array, long: Array) -> Array:
        """matrixᵀ times each point."""
        if not self.axis:
            return matrix.T @ long
        return apart(long @ matrix).T

    def up(self, matrix: Array, short: Array) -> Array:
        """The matrix times each point."""
        if not self.axis:
            return matrix @ short
        if not 0 < len(short) <= UNROLLED:
            return apart(short.T) @ matrix.T
        short, rows = apart((short, matrix.T))  # a few terms fuse with what follows
        return reduce(jnp.add, map(jnp.outer, short, rows))


def _invert_small(layout: _Layout, basis: Array, weights: Array) -> Inverse:
    """Every J from one product, inverted by Goodnight's sweep operator."""
    m = basis.shape[1]

    def pairs(other: Array) -> Array:
        return (basis[..., None] * other[:, None]).reshape(len(basis), m * m)

    def products(other: Array) -> Array:
        flat = layout.down(pairs(other), weights)
        return flat.reshape(m, m, flat.shape[1])

    def sweep(j: Array, k: Array | int) -> tuple[Array, Array]:
        at = (jnp.arange(m) == k)[:, None]
        row, pivot = jnp.where(at, -1, j[k]), j[k, k]
        return jnp.where(at[:, None] | at, 0, j) - row[:, None] * (row / pivot), pivot

    swept = products(basis)
    log_det = jnp.zeros(swept.shape[2], swept.dtype)
    if m > UNROLLED:
        swept, pivots = jax.lax.scan(sweep, swept, jnp.arange(m))
        log_det = jnp.log(pivots).sum(0)
    else:
        for k in range(m):
            swept, pivot = apart(sweep(swept, k))
            log_det += jnp.log(pivot)
    inverse = -swept
    return (
        log_det,
        # Term by term: on a CPU, XLA takes ten times as long to reduce this product.
        lambda h: sum((inverse[k] * h[k] for k in range(m)), jnp.zeros_like(h)),
        layout.up(pairs(basis), inverse.reshape(m * m, len(log_det))),
        lambda change: (inverse * products(change)).sum((0, 1)),
    )


def _invert_large(layout: _Layout, basis: Array, weights: Array) -> Inverse:
    """Every J inverted by Cholesky. N exceeds LONG, so the points are in rows."""
    weighted = basis.T * weights[:, None]
    root = jnp.linalg.cholesky(weighted @ basis, symmetrize_input=False)
    identity = jnp.broadcast_to(jnp.eye(len(basis.T), dtype=root.dtype), root.shape)
    half = solve_triangular(root, identity, lower=True)
    inverse = half.mT @ half
    product = inverse @ basis.T
    return (
        2 * log_diagonal(root),
        lambda h: (inverse * h.T[:, None]).sum(-1).T,
        (product * basis.T).sum(1),
        lambda change: ((product * change.T).sum(1) * weights).sum(-1),
    )


def _solve(
    dual: bool, basis: Array, x: Array, variance: Array
) -> tuple[Array, Callable]:
    """The value, and its derivative in closed form as a function of the tangents."""
    layout = _Layout(int(len(basis) >= LONG))
    arrange, down, up, axis = layout.arrange, layout.down, layout.up, layout.axis
    shape, x, variance = x.shape[:-1], arrange(x), arrange(variance)
    weights = variance if dual else 1 / variance
    invert = _invert_small if basis.shape[1] <= SMALL else _invert_large
    log_det, solve, diagonal, trace = invert(layout, basis, weights)
    coordinates = down(basis, x)
    if dual:
        z = solve(coordinates)
        score = up(basis, z)  # Σ⁻¹r, for the residual r
        value = -((z * coordinates).sum(0) + log_det) / 2
        expected, lever = diagonal, score * variance - x
    else:
        across = x - up(basis, coordinates)  # so that rounding scales with Σ, not x
        z = solve(down(basis, across * weights))
        residual = across - up(basis, z)
        score, z = residual * weights, z + coordinates
        value = -((score * residual + jnp.log(variance)).sum(axis) + log_det) / 2
        expected, lever = weights * (1 - weights * diagonal), score

    def derivative(d_basis: Array, d_x: Array, d_variance: Array) -> Array:
        terms = (score**2 - expected) / 2 * arrange(d_variance) - score * arrange(d_x)
        by_basis = (down(d_basis, lever) * z).sum(0) - trace(d_basis)
        return (terms.sum(axis) + by_basis).reshape(shape)

    return value.reshape(shape), derivative


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def by_normal_equations(dual: bool, basis: Array, x: Array, variance: Array) -> Array:
    """log Z, without its constant and the volume."""
    return _solve(dual, basis, x, variance)[0]


@by_normal_equations.defjvp
def _jvp(dual: bool, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    value, derivative = _solve(dual, *primals)
    return value, derivative(*tangents)

"""The integral of a Gaussian along the columns of a tall matrix."""

import math

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from foliax.subspace._split import as_tall, log_diagonal


def log_gaussian_integral(
    x: ArrayLike, matrix: ArrayLike, *, variance: ArrayLike
) -> Array:
    """log Z(x | A, Σ) = log ∫ N(x | Az, Σ) dz, for a diagonal Σ."""
    matrix, scale = as_tall(matrix), jnp.sqrt(variance)
    n, m = matrix.shape
    q, r = jnp.linalg.qr(matrix / scale[..., None])
    residual = x / scale
    residual -= jnp.matvec(q, jnp.vecmat(residual, q))
    log_det = log_diagonal(r) + jnp.log(scale).sum(-1)
    return -((residual**2).sum(-1) + (n - m) * math.log(2 * math.pi)) / 2 - log_det

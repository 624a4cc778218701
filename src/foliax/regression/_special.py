"""Special functions in plain arithmetic, which XLA vectorises.

XLA's own float64 logarithm goes one number at a time, and its log-gamma and digamma
carry a reflection that positive arguments never need. These are where rows spend time.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.polynomial import Chebyshev, Polynomial

# log1p(x) = s · f(s²) for s = x / (2 + x), with f(q) = 2 atanh(√q) / √q on [0, 1/9].
_SERIES = Polynomial(2 / np.arange(1, 41, 2)).convert([0, 1 / 9], Chebyshev)
_LOG1P = _SERIES.truncate(11).convert(kind=Polynomial).coef.tolist()
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_SHIFT = 8


def _horner(coefficients: list[float] | tuple[float, ...], x: Array) -> Array:
    total = jnp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


@jax.custom_jvp
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), to a small relative error everywhere."""
    small = jnp.exp(-jnp.abs(x))
    s = small / (2 + small)
    return jnp.maximum(x, 0) + s * _horner(_LOG1P, s * s)


@softplus.defjvp
def _softplus_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), (tangent,) = primals, tangents
    if x.dtype == jnp.float32:  # Forces need only a small absolute error.
        return softplus(x), tangent * (0.5 + 0.5 * jnp.tanh(0.5 * x))
    return softplus(x), tangent * jax.nn.sigmoid(x)


def log_gamma(x: Array) -> Array:
    """log Γ(x) for x > 0, by Stirling's series at x + 8."""
    z = x + _SHIFT
    inverse = 1 / z
    steps = math.prod((x + i) * inverse for i in range(_SHIFT))
    series = inverse * _horner(_STIRLING, inverse * inverse)
    constant = 0.5 * math.log(2 * math.pi)
    return (x - 0.5) * jnp.log(z) - z - jnp.log(steps) + series + constant


def log_rising(a: Array, count: Array | float) -> Array:
    """log Γ(a + count) − log Γ(a), without cancelling when a is huge."""
    large = count * jnp.log(a) + (a + count - 0.5) * jnp.log1p(count / a) - count
    large += (1 / (a + count) - 1 / a) / 12
    return jnp.where(a > 1e3, large, log_gamma(a + count) - log_gamma(a))

"""The exponential and log(1 + x) in plain arithmetic, which XLA vectorises.

On a CPU its own are slower in float64, as `benchmarks/special.py` measures. An
accelerator keeps its own, which also know subnormal numbers.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from foliax._arrays import Array, custom_jvp, is_jax, on_cpu, xp

# log1p(x) = s · f(s²) for s = x / (2 + x), with f(q) = 2 atanh(√q) / √q on [0, 1/9].
_SERIES = Polynomial(2 / np.arange(1, 41, 2)).convert([0, 1 / 9], Chebyshev)
_LOG1P = _SERIES.truncate(11).convert(kind=Polynomial).coef.tolist()
# exp(r) = 1 + r · e(r) on |r| ≤ ½ log 2.
_TAYLOR = Polynomial([1 / math.factorial(k) for k in range(1, 20)])
_SHORT = _TAYLOR.convert([-0.347, 0.347], Chebyshev).truncate(11)
_EXPM1 = _SHORT.convert(kind=Polynomial).coef.tolist()
_LOG2 = 0.6931471803691238, 1.9082149292705877e-10
"""In two parts, of which the first times an exponent is exact."""


def horner(coefficients: list[float] | tuple[float, ...], x: Array) -> Array:
    total = xp.full_like(x, coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def log1p(x: Array) -> Array:
    """For −½ ≤ x ≤ 1."""
    if not (is_jax(x) and on_cpu()):
        return xp.log1p(x)
    s = x / (2 + x)
    return s * horner(_LOG1P, s * s)


@custom_jvp
def exp(x: Array) -> Array:
    """The exponential. It overflows from 709.4 on, a little early."""
    if not (is_jax(x) and x.dtype == jnp.float64 and on_cpu()):
        return xp.exp(x)
    x = jnp.clip(x, -709, 710)
    whole = jnp.floor(x * (1 / math.log(2)) + 0.5)
    r = x - whole * _LOG2[0] - whole * _LOG2[1]
    bits = jax.lax.bitcast_convert_type(whole + (2.0**52 + 1023), jnp.int64)
    series = horner(_EXPM1[::2], r * r) + r * horner(_EXPM1[1::2], r * r)
    return (1 + r * series) * jax.lax.bitcast_convert_type(bits << 52, jnp.float64)


exp.defjvps(lambda tangent, found, _: tangent * found)

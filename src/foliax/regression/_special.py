"""Special functions in plain arithmetic, which XLA vectorises.

XLA's own log-gamma and digamma carry a reflection that positive arguments never need.
These are where rows spend time. In NumPy, SciPy's are quicker.
"""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx, gammaln

from foliax._arrays import Array, custom_jvp, is_jax, special, xp
from foliax._elementary import exp, horner, log1p

# log erfcx(z) = log u + g(2u − 1) for u = 2 / (2 + z), with g smooth on [−1, 1].
_TAIL = Chebyshev.interpolate(
    lambda y: np.log(erfcx(4 / (y + 1) - 2) * 2 / (y + 1)), 25
)
_MILLS = _TAIL.convert(kind=Polynomial).coef.tolist()
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360)
_SHIFT = 8  # From 8 up, the series' error is about 1e-14.


@custom_jvp
def softplus(x: Array) -> Array:
    """log(1 + exp(x)), to a small relative error everywhere."""
    if not is_jax(x) and np.max(x, initial=0) < 700:  # Nothing overflows.
        return np.log1p(np.exp(x))
    return xp.maximum(x, 0) + log1p(exp(-xp.abs(x)))


@softplus.defjvp
def _softplus_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (x,), (tangent,) = primals, tangents
    if x.dtype == np.float32:  # Gradients need only a small absolute error.
        return softplus(x), tangent * (0.5 + 0.5 * xp.tanh(0.5 * x))
    return softplus(x), tangent * special.expit(x)


@custom_jvp
def logistic_tails(x: Array) -> tuple[Array, Array]:
    """log σ(x) and log σ(−x). They and their slopes have small relative errors."""
    rest = log1p(exp(-xp.abs(x)))
    return xp.minimum(x, 0) - rest, -xp.maximum(x, 0) - rest


@logistic_tails.defjvp
def _logistic_tails_jvp(primals: tuple[Array], tangents: tuple[Array]) -> Any:
    (x,), (tangent,) = primals, tangents
    odds = exp(-xp.abs(x))
    common = 1 / (1 + odds)
    slopes = xp.where(x > 0, odds, 1) * common, -xp.where(x > 0, 1, odds) * common
    return logistic_tails(x), (tangent * slopes[0], tangent * slopes[1])


@custom_jvp
def normal_tails(x: Array) -> tuple[Array, Array]:
    """log Φ(x) and log Φ(−x)."""
    return _normal_tails(x)[:2]


@normal_tails.defjvp
def _normal_tails_jvp(primals: tuple[Array], tangents: tuple[Array]) -> Any:
    (x,), (tangent,) = primals, tangents
    below, above, scaled = _normal_tails(x)
    steep, rare = xp.exp(-scaled) / math.sqrt(math.tau), xp.exp(scaled - x * x / 2)
    gentle = steep * rare / (1 - rare)
    slopes = xp.where(x > 0, gentle, steep), -xp.where(x > 0, steep, gentle)
    return (below, above), (tangent * slopes[0], tangent * slopes[1])


def _normal_tails(x: Array) -> tuple[Array, Array, Array]:
    """Also the smaller of the two, plus x² / 2."""
    if is_jax(x):
        u = 1 / (1 + xp.abs(x) / math.sqrt(8))
        scaled = xp.log(u / 2) + horner(_MILLS, 2 * u - 1)
    else:
        scaled = np.log(erfcx(np.abs(x) / math.sqrt(2)) / 2)
    rare = scaled - x * x / 2
    common = log1p(-xp.exp(rare))
    return xp.where(x > 0, common, rare), xp.where(x > 0, rare, common), scaled


def log_tilted_tail(z: Array, tilt: Array) -> Array:
    """log Φ(z − t) + t² / 2 − tz, whose terms must not cancel when the tilt t is
    large."""
    below, _, scaled = _normal_tails(z - tilt)
    return xp.where(z > tilt, below + tilt * (tilt / 2 - z), scaled - z * z / 2)


def log_gamma(x: Array) -> Array:
    """log Γ(x) for x > 0, by Stirling's series at x + 8."""
    if not is_jax(x):
        return gammaln(x)
    z = x + _SHIFT
    inverse = 1 / z
    steps = math.prod((x + i) * inverse for i in range(_SHIFT))
    series = inverse * horner(_STIRLING, inverse * inverse)
    constant = 0.5 * math.log(2 * math.pi)
    return (x - 0.5) * xp.log(z) - z - xp.log(steps) + series + constant


def log_rising(a: Array, count: Array | float) -> Array:
    """log Γ(a + count) − log Γ(a), without cancelling when a is huge."""
    plain = log_gamma(a + count) - log_gamma(a)
    if not is_jax(a, count) and np.all(a <= 1e3):
        return plain
    large = count * xp.log(a) + (a + count - 0.5) * xp.log1p(count / a) - count
    large = large + (1 / (a + count) - 1 / a) / 12
    return xp.where(a > 1e3, large, plain)


def gamma_tails(a: Array, log_x: Array) -> tuple[Array, Array]:
    """The logarithms of a gamma distribution's mass below x, and above it."""
    x = xp.exp(log_x)
    low = x < a
    rare = xp.where(low, special.gammainc(a, x), special.gammaincc(a, x))
    divisor = xp.where(low, a - a * x / (a + 1), x + 1 - a)
    return _tails(low, rare, a * log_x - x - log_gamma(a) - xp.log(divisor))


@custom_jvp
def beta_tails(a: Array, b: Array, logit: Array) -> tuple[Array, Array]:
    """Likewise for a beta distribution, at the point with that logit."""
    a, b, logit = xp.broadcast_arrays(a, b, logit)
    low = logit < xp.log((a + 1) / (b + 1))
    a, b, logit = xp.where(low, xp.stack([a, b, logit]), xp.stack([b, a, -logit]))
    x = special.expit(logit)
    front = log_rising(b, a) - log_gamma(a + 1) - a * softplus(-logit)
    front = front - b * softplus(logit)
    far = front - xp.log(1 - (a + b) * x / (a + 1))
    return _tails(low, special.betainc(a, b, x), far)


@beta_tails.defjvp
def _beta_tails_jvp(primals: Any, tangents: Any) -> Any:
    """JAX has no derivative in the shapes. Differences serve: gradients only steer."""
    a, b, logit = xp.broadcast_arrays(*primals)
    step = 1e-6 * np.eye(4, 3, -1).T.reshape(3, 4, *(1,) * a.ndim)
    both = beta_tails(a + a * step[0], b + b * step[1], logit + step[2])
    moves = tangents[0] / a, tangents[1] / b, tangents[2]
    changes = (
        sum((t[i + 1] - t[0]) / 1e-6 * m for i, m in enumerate(moves)) for t in both
    )
    return (both[0][0], both[1][0]), tuple(changes)


def _tails(low: Array, rare: Array, far: Array) -> tuple[Array, Array]:
    """`rare` is the mass on the side of `low`. Where it would underflow, `far` is its
    logarithm, from the first step of its continued fraction."""
    rare = xp.minimum(rare, 1 - 1e-16)
    own = xp.where(rare > 1e-280, xp.log(xp.maximum(rare, 1e-280)), far)
    other = xp.log1p(-rare)
    return xp.where(low, own, other), xp.where(low, other, own)

"""Bijections that FlowJAX lacks. As there, `transform` runs from latent to data."""

# Pyright cannot see Equinox's abstract fields, or FlowJAX's conversion of arguments.
# pyright: reportIncompatibleMethodOverride=false
# pyright: reportIncompatibleVariableOverride=false

import math
from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flowjax.bijections import AbstractBijection
from jax import Array
from numpy.typing import ArrayLike
from paramax import non_trainable
from scipy.stats import ortho_group

from foliax.errors import InputError
from foliax.flows._layer import Seed, Shape, as_shape, parameter


class ActNorm(AbstractBijection):
    """z = (x − shift) / scale for each channel. Training starts them from the data."""

    shape: Shape
    cond_shape: ClassVar[None] = None
    shift: Array
    log_scale: Array
    initialised: Array

    def __init__(self, shape: int | Sequence[int]) -> None:
        self.shape = as_shape(shape)
        self.shift = self.log_scale = parameter(np.zeros(self.shape[-1]))
        self.initialised = jax.device_put(np.array(False))

    def transform_and_log_det(self, x: Array, condition: Array | None = None) -> tuple:
        log_det = math.prod(self.shape[:-1]) * self.log_scale.sum()
        return x * jnp.exp(self.log_scale) + self.shift, log_det

    def inverse_and_log_det(self, y: Array, condition: Array | None = None) -> tuple:
        log_det = math.prod(self.shape[:-1]) * self.log_scale.sum()
        return (y - self.shift) * jnp.exp(-self.log_scale), -log_det


class Dense(AbstractBijection):
    """z = xW + b along the last axis: on an image, an invertible 1×1 convolution.

    W starts as `matrix`, or else as a random rotation.
    """

    shape: Shape
    cond_shape: ClassVar[None] = None
    matrix: Array
    bias: Array

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        matrix: ArrayLike | None = None,
        seed: Seed = 0,
    ) -> None:
        self.shape = as_shape(shape)
        size = self.shape[-1]
        if matrix is None:
            matrix = ortho_group.rvs(size, random_state=np.random.default_rng(seed))
        matrix = np.asarray(matrix, float)
        if matrix.shape != (size, size) or not np.linalg.slogdet(matrix)[0]:
            raise InputError(f"`matrix` must be an invertible {size} × {size} matrix.")
        self.matrix, self.bias = parameter(matrix), parameter(np.zeros(size))

    def _log_det(self) -> Array:
        return math.prod(self.shape[:-1]) * jnp.linalg.slogdet(self.matrix)[1]

    def transform_and_log_det(self, x: Array, condition: Array | None = None) -> tuple:
        return (x - self.bias) @ jnp.linalg.inv(self.matrix), -self._log_det()

    def inverse_and_log_det(self, y: Array, condition: Array | None = None) -> tuple:
        return y @ self.matrix + self.bias, self._log_det()


class Logit(AbstractBijection):
    """Maps the values between `lower` and `upper` to the whole line.

    With one end infinite it is the inverse softplus of (distance to the end) / `scale`,
    and with both it is the identity. A value on a bound counts as just inside, and one
    beyond a bound has density zero.
    """

    shape: Shape
    cond_shape: ClassVar[None] = None
    lower: Array
    upper: Array
    scale: Array

    def __init__(
        self,
        shape: int | Sequence[int],
        lower: ArrayLike = 0,
        upper: ArrayLike = 1,
        scale: ArrayLike = 1,
    ) -> None:
        self.shape = as_shape(shape)
        if not np.less(lower, upper).all():
            raise InputError("Each lower bound must be below its upper bound.")
        values = map(parameter, (lower, upper, scale))
        self.lower, self.upper, self.scale = non_trainable(tuple(values))

    def _affine(self) -> tuple[Array, Array, Array, Array]:
        """Which values have two bounds, which have any, and x = origin + unit · u."""
        low, high = jnp.isfinite(self.lower), jnp.isfinite(self.upper)
        origin = jnp.where(low, self.lower, jnp.where(high, self.upper, 0))
        unit = jnp.where(low, self.scale, -self.scale)
        unit = jnp.where(low & high, self.upper - self.lower, unit)
        return low & high, low | high, origin, unit

    def _log_det(self, z: Array) -> Array:
        two, bounded, _, unit = self._affine()
        terms = jax.nn.log_sigmoid(z) + jnp.where(two, jax.nn.log_sigmoid(-z), 0)
        return jnp.where(bounded, terms + jnp.log(abs(unit)), 0).sum()

    def transform_and_log_det(self, x: Array, condition: Array | None = None) -> tuple:
        two, bounded, origin, unit = self._affine()
        y = origin + unit * jnp.where(two, jax.nn.sigmoid(x), jax.nn.softplus(x))
        ends = jax.lax.stop_gradient((self.lower, self.upper))
        y = jnp.clip(y, jnp.nextafter(*ends), jnp.nextafter(*ends[::-1]))
        return jnp.where(bounded, y, x), self._log_det(x)

    def inverse_and_log_det(self, y: Array, condition: Array | None = None) -> tuple:
        two, bounded, origin, unit = self._affine()
        u, rest = (y - origin) / unit, (origin + unit - y) / unit
        u, rest = (jnp.where(v > 0, v, jnp.finfo(y.dtype).eps) for v in (u, rest))
        z = jnp.where(two, jnp.log(u) - jnp.log(rest), u + jnp.log(-jnp.expm1(-u)))
        z = jnp.where(bounded, z, y)
        outside = ((y < self.lower) | (y > self.upper)).any()
        return z, jnp.where(outside, -jnp.inf, -self._log_det(z))


class Standardise(AbstractBijection):
    """A fixed map for each value: z = (asinh((x − centre) / width) − mean) / sd.

    It is linear near the centre and logarithmic far from it, so it can take out skew
    and heavy tails, and no outlier reaches the networks at its full size.
    """

    shape: Shape
    cond_shape: ClassVar[None] = None
    centre: Array
    width: Array
    mean: Array
    sd: Array

    def __init__(
        self, centre: ArrayLike, width: ArrayLike, mean: ArrayLike, sd: ArrayLike
    ) -> None:
        self.shape = np.shape(centre)
        values = map(parameter, (centre, width, mean, sd))
        self.centre, self.width, self.mean, self.sd = non_trainable(tuple(values))

    def _log_det(self, angle: Array) -> Array:
        log_cosh = jnp.logaddexp(angle, -angle) - math.log(2)
        return (log_cosh + jnp.log(self.width * self.sd)).sum()

    def transform_and_log_det(self, x: Array, condition: Array | None = None) -> tuple:
        angle = x * self.sd + self.mean
        return self.centre + self.width * jnp.sinh(angle), self._log_det(angle)

    def inverse_and_log_det(self, y: Array, condition: Array | None = None) -> tuple:
        angle = jnp.arcsinh((y - self.centre) / self.width)
        return (angle - self.mean) / self.sd, -self._log_det(angle)

"""Layers for pixels, and for other values on a grid."""

# Equinox lets a class variable fill an abstract field.
# pyright: reportIncompatibleVariableOverride=false

from collections.abc import Sequence
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from foliax.errors import InputError
from foliax.flows._layer import Encoded, Given, Layer, Shape, as_shape


class Squeeze(Layer):
    """Moves each 2 × 2 patch of a (height, width, channels) image into the channels."""

    shape: Shape
    latent_shape: Shape
    cond_shape: ClassVar[None] = None
    exact: ClassVar[bool] = True

    def __init__(self, shape: Sequence[int]) -> None:
        self.shape = as_shape(shape)
        if len(self.shape) != 3 or self.shape[0] % 2 or self.shape[1] % 2:
            raise InputError(
                f"Squeeze needs (height, width, channels) with even sides, not {shape}."
            )
        height, width, channels = self.shape
        self.latent_shape = (height // 2, width // 2, channels * 4)

    def encode(self, x: Array, condition: Given = None, key: Given = None) -> Encoded:
        patches = x.reshape(self.latent_shape[0], 2, self.latent_shape[1], 2, -1)
        z = patches.transpose(0, 2, 4, 1, 3).reshape(self.latent_shape)
        return z, jnp.zeros((), x.dtype)

    def decode(self, z: Array, condition: Given = None, key: Given = None) -> Array:
        patches = z.reshape(*self.latent_shape[:2], -1, 2, 2)
        return patches.transpose(0, 3, 1, 4, 2).reshape(self.shape)


class Dequantise(Layer):
    """Adds uniform noise to the whole numbers that `where` marks: z = x + u.

    With `levels`, the numbers run from 0 to levels − 1 and z is divided by `levels`,
    which puts it between 0 and 1. The flow then has a bound on the probability of x.
    """

    shape: Shape
    latent_shape: Shape
    cond_shape: ClassVar[None] = None
    exact: ClassVar[bool] = False
    levels: int | None
    where: Array

    def __init__(
        self,
        shape: int | Sequence[int],
        levels: int | None = None,
        *,
        where: ArrayLike = True,
    ) -> None:
        self.shape = self.latent_shape = as_shape(shape)
        self.levels = None if levels is None else int(levels)
        self.where = jax.device_put(np.array(where, bool))

    def encode(self, x: Array, condition: Given = None, key: Given = None) -> Encoded:
        noise = 0.5 if key is None else jax.random.uniform(key, self.shape, x.dtype)
        levels = jnp.array(self.levels or 1, x.dtype)
        count = jnp.broadcast_to(self.where, self.shape).sum(dtype=x.dtype)
        return jnp.where(self.where, (x + noise) / levels, x), -count * jnp.log(levels)

    def decode(self, z: Array, condition: Given = None, key: Given = None) -> Array:
        whole = jnp.floor(z * (self.levels or 1))
        if self.levels:
            whole = jnp.clip(whole, 0, self.levels - 1)
        return jnp.where(self.where, whole, z)

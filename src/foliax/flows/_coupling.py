"""Couplings: half of the values set the parameters of a map on the other half."""

# FlowJAX converts each method's arguments to arrays before they arrive.
# pyright: reportIncompatibleMethodOverride=false

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flowjax.bijections import AbstractBijection
from jax import Array

from foliax.errors import InputError
from foliax.flows import _mixture
from foliax.flows._layer import (
    Seed,
    Shape,
    as_shape,
    condition_shape,
    defensive_weight,
    parameter,
    soft_clip,
)
from foliax.flows._networks import Network, NetworkMaker, make_network, run_network


def _is_checkerboard(shape: Shape) -> bool:
    return len(shape) == 3 and shape[-1] == 1


def _odd_rows(x: Array, flip: Array) -> Array:
    return ((jnp.arange(len(x)) % 2 == 1) ^ flip)[:, None, None]


def _split(x: Array, flip: Array, checkerboard: bool) -> tuple[Array, Array]:
    if checkerboard:
        odd, left, right = _odd_rows(x, flip), x[:, ::2], x[:, 1::2]
        return jnp.where(odd, right, left), jnp.where(odd, left, right)
    x = jnp.where(flip, x[..., ::-1], x)
    return x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]


def _merge(first: Array, second: Array, flip: Array, checkerboard: bool) -> Array:
    if checkerboard:
        odd = _odd_rows(first, flip)
        pairs = [jnp.where(odd, second, first), jnp.where(odd, first, second)]
        return jnp.stack(pairs, 2).reshape(len(first), -1, 1)
    x = jnp.concatenate([first, second], -1)
    return jnp.where(flip, x[..., ::-1], x)


class MixtureCoupling(AbstractBijection):
    """Flow++'s coupling, with the logit that follows it: z = logit F(x).

    F is the CDF of a mixture of logistics. A network of the first half of the last axis
    gives the mixtures of the second half, and the first half learns its own. `flip`
    swaps the halves. An image of one channel is halved as a checkerboard. With one
    component the map is affine.

    The CDF and the logit are one layer because F rounds to 0 or 1 in the tails.

    Narrow components send a point that misses them far out, where the next coupling
    sends it further. A `defensive` weight w goes to a fixed logistic of scale 2, so
    that |z| ≤ |x| / 2 + log(2 / w) whatever is learned. No component is then wider
    than that, which holds draws in as well.
    """

    shape: Shape
    cond_shape: Shape | None
    flip: Array
    own: Array  # (3, components, channels): the first half's mixtures
    offset: Array  # likewise; added to the network's output
    network: Network
    defensive: float | None

    def __init__(
        self,
        shape: int | Sequence[int],
        *,
        components: int = 8,
        flip: bool = False,
        defensive: float | None = None,
        network: NetworkMaker | None = None,
        cond_dim: int | None = None,
        seed: Seed = 0,
    ) -> None:
        self.shape, self.cond_shape = as_shape(shape), condition_shape(cond_dim)
        self.flip = jax.device_put(np.array(flip, bool))
        self.defensive = defensive_weight(defensive)
        first = self.shape[-1] // 2
        second = self.shape[-1] - first
        if _is_checkerboard(self.shape):
            first = 1
            if self.shape[1] % 2:
                raise InputError(f"A checkerboard needs an even width, not {shape}.")
        if components < 1:
            raise InputError(f"`components` must be at least 1, not {components}.")
        # Close to the identity, with the components apart so that they can differ.
        start = np.zeros((3, components, 1))
        start[1, :, 0] = 3 * (np.arange(components) + 0.5) / components - 1.5
        start[2] = 0.15 * (components > 1)
        self.own = parameter(start.repeat(first, -1))
        self.offset = parameter(start.repeat(second, -1))
        size = self.offset.size
        self.network = make_network(network, self.shape, first, size, cond_dim, seed)

    def _mixtures(self, *halves: tuple[Array, Array]) -> _mixture.Mixture:
        """One mixture for each value of the halves, in the order of `ravel`.

        A half comes with its parameters, of shape (..., 3, components, channels).
        """

        def flat(x: Array, raw: Array) -> Array:
            raw = jnp.broadcast_to(raw, (*x.shape[:-1], *raw.shape[-3:]))
            return jax.lax.collapse(jnp.moveaxis(raw, (-3, -2), (0, 1)), 2)

        weight, mean, rate = jnp.concatenate([flat(*half) for half in halves], -1)
        widest = None if self.defensive is None else math.log(2)
        weight, rate = soft_clip(weight, 8), soft_clip(rate, 4, below=widest)
        learned = _mixture.Mixture(jnp.exp(weight), mean, jnp.exp(rate))
        return _mixture.defend(learned, self.defensive)

    def _given(self, first: Array, condition: Array | None) -> Array:
        """The parameters of the second half."""
        condition = None if self.cond_shape is None else condition
        if _is_checkerboard(self.shape):
            masked = _merge(first, jnp.zeros_like(first), self.flip, True)
            output = run_network(self.network, masked, condition)
            raw = _split(output, self.flip, True)[1]
        else:
            raw = run_network(self.network, first, condition)
        return self.offset + raw.reshape(*raw.shape[:-1], *self.offset.shape)

    def inverse_and_log_det(self, y: Array, condition: Array | None = None) -> tuple:
        layout = self.flip, _is_checkerboard(self.shape)
        first, second = _split(y, *layout)
        given = self._given(first, condition)
        mixtures = self._mixtures((first, self.own), (second, given))
        z, log_slope = _mixture.transform(mixtures, jnp.append(first, second))
        a, b = jnp.split(z, [first.size])
        z = _merge(a.reshape(first.shape), b.reshape(second.shape), *layout)
        return z, log_slope.sum()

    def transform_and_log_det(self, x: Array, condition: Array | None = None) -> tuple:
        def invert(z: Array, raw: Array) -> Array:
            return _mixture.invert(self._mixtures((z, raw)), z.ravel()).reshape(z.shape)

        layout = self.flip, _is_checkerboard(self.shape)
        first, second = _split(x, *layout)
        first = invert(first, self.own)
        y = _merge(first, invert(second, self._given(first, condition)), *layout)
        return y, -self.inverse_and_log_det(y, condition)[1]

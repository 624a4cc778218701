"""Conditioners. Each starts by returning zeros, so that its layer starts out simple."""

import itertools
import math
from collections.abc import Callable
from functools import reduce

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax.errors import InputError
from foliax.flows._layer import Seed, Shape, parameter

type Network = Callable[[Array], Array]
type NetworkMaker = Callable[..., Network]  # called as maker(inputs, outputs, seed=...)


def _weights(rng: np.random.Generator, *shape: int, fan_in: int) -> Array:
    return parameter(rng.normal(size=shape) / math.sqrt(max(fan_in, 1)))


class MLP(eqx.Module):
    """`depth` hidden layers of `width` SiLU units, applied along the last axis.

    Such a network goes on in a straight line beyond its training data. With a `reach`
    it levels off: an input past ±`reach` grows only by the tanh of its excess.
    """

    weights: tuple[Array, ...]
    biases: tuple[Array, ...]
    reach: float | None

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        width: int = 64,
        depth: int = 2,
        reach: float | None = None,
        seed: Seed = 0,
    ) -> None:
        if reach is not None and not reach >= 0:
            raise InputError(f"`reach` cannot be negative, as {reach} is.")
        self.reach = None if reach is None else float(reach)
        rng, sizes = np.random.default_rng(seed), [inputs, *[width] * depth]
        pairs = itertools.pairwise(sizes)
        hidden = [_weights(rng, a, b, fan_in=(a + 1) // 2) for a, b in pairs]
        self.weights = (*hidden, parameter(np.zeros((sizes[-1], outputs))))
        biases = [_weights(rng, width, fan_in=a + 1) for a in sizes[:-1]]
        self.biases = (*biases, parameter(np.zeros(outputs)))

    def __call__(self, x: Array) -> Array:
        if self.reach is not None:
            inside = jnp.clip(x, -self.reach, self.reach)
            x = inside + jnp.tanh(x - inside)
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = jax.nn.silu(x @ weight + bias)
        return x @ self.weights[-1] + self.biases[-1]


class ResidualConv(eqx.Module):
    """Residual blocks on a (height, width, channels) image, then a 1×1 convolution.

    A block is a 3×3 convolution to `width` channels, ReLU, a 1×1 convolution, ReLU,
    and a 3×3 convolution back to the input's channels.
    """

    kernels: tuple[Array, Array, Array]  # the first axis counts the blocks
    biases: tuple[Array, Array, Array]
    head: MLP

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        width: int = 64,
        blocks: int = 4,
        seed: Seed = 0,
    ) -> None:
        rng = np.random.default_rng(seed)
        self.kernels = (
            _weights(rng, blocks, 3, 3, inputs, width, fan_in=5 * inputs),
            _weights(rng, blocks, width, width, fan_in=width // 2),
            _weights(rng, blocks, 3, 3, width, inputs, fan_in=9 * width * blocks),
        )
        inner, outer = (parameter(np.zeros((blocks, n))) for n in (width, inputs))
        self.biases = (inner, inner, outer)
        self.head = MLP(inputs, outputs, depth=0)

    def __call__(self, x: Array) -> Array:
        def block(x: Array, parameters: tuple) -> tuple[Array, None]:
            kernels, biases = parameters
            hidden = jax.nn.relu(_convolve(x, kernels[0]) + biases[0])
            hidden = jax.nn.relu(hidden @ kernels[1] + biases[1])
            return x + _convolve(hidden, kernels[2]) + biases[2], None

        return self.head(jax.lax.scan(block, x, (self.kernels, self.biases))[0])


def _convolve(image: Array, kernel: Array) -> Array:
    """A 3×3 convolution with zero padding, as one matrix product and nine shifts.

    The shifts are made on the side with fewer channels. On a CPU, the gradient of XLA's
    own convolution is several times slower inside a `scan`.
    """
    height, width, channels = image.shape
    taps = list(itertools.product(range(3), repeat=2))
    border = [(1, 1), (1, 1), (0, 0)]
    if channels <= kernel.shape[-1]:
        padded = jnp.pad(image, border)
        patches = [padded[i : i + height, j : j + width] for i, j in taps]
        return jnp.concatenate(patches, -1) @ kernel.reshape(-1, kernel.shape[-1])
    parts = jnp.pad(jnp.einsum("hwk,ijkc->ijhwc", image, kernel), [(0, 0)] * 2 + border)
    shifted = (parts[i, j, i : i + height, j : j + width] for i, j in taps)
    return reduce(jnp.add, shifted)


def make_network(
    maker: NetworkMaker | None,
    shape: Shape,
    inputs: int,
    outputs: int,
    cond_dim: int | None,
    seed: Seed,
) -> Network:
    maker = maker or (ResidualConv if len(shape) == 3 else MLP)
    return maker(inputs + (cond_dim or 0), outputs, seed=seed)


def run_network(network: Network, x: Array, condition: Array | None) -> Array:
    """Run it with the condition appended to the last axis, at every pixel."""
    if condition is None:
        return network(x)
    condition = jnp.broadcast_to(condition, (*x.shape[:-1], len(condition)))
    return network(jnp.concatenate([x, condition], -1))

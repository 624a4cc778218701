"""Conditioners. Each starts by returning zeros, so that its layer starts out simple."""

import itertools
import math
from collections.abc import Callable
from functools import partial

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
        # Computing the hidden units again for the gradient is faster than storing them.
        @partial(jax.checkpoint, prevent_cse=False)
        def block(x: Array, parameters: tuple) -> tuple[Array, None]:
            (first, middle, last), biases = parameters
            width = len(middle)
            hidden = first.reshape(-1, width).T @ _patches(x).reshape(9 * len(x), -1)
            hidden = middle.T @ jax.nn.relu(hidden + biases[0][:, None])
            hidden = jax.nn.relu(hidden + biases[1][:, None])
            parts = last.mT.reshape(-1, width) @ hidden
            change = _overlap(parts.reshape(9, *x.shape)[::-1])
            return x + change + biases[2][:, None, None], None

        # With the channels first, no product has to transpose the hidden units.
        x, _ = jax.lax.scan(block, jnp.moveaxis(x, -1, 0), (self.kernels, self.biases))
        return self.head(jnp.moveaxis(x, 0, -1))


# A 3×3 convolution is one matrix product and nine shifts, which are made on the side
# with few channels. On a CPU, the gradient of XLA's own is several times slower.


def _patches(image: Array) -> Array:
    """The nine shifts of a (channels, height, width) image, filled in with zeros."""
    padded, (_, height, width) = jnp.pad(image, [(0, 0), (1, 1), (1, 1)]), image.shape
    taps = itertools.product(range(3), repeat=2)
    return jnp.stack([padded[:, i : i + height, j : j + width] for i, j in taps])


def _overlap(parts: Array) -> Array:
    """The transpose of `_patches`: nine images, shifted back and added."""
    return jax.linear_transpose(_patches, parts[0])(parts)[0]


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

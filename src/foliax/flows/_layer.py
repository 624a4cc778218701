"""What a layer is. FlowJAX's bijections count as layers too."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from flowjax.bijections import AbstractBijection, Chain, Scan
from jax import Array
from numpy.typing import ArrayLike

from foliax.errors import InputError

type Shape = tuple[int, ...]
type Seed = int | np.random.Generator
type Given = Array | None
type Encoded = tuple[Array, Array]


class Layer(eqx.Module):
    """One step between data and latent space that need not be a bijection.

    Its methods take one point. Given no key, they leave their noise at its centre.
    """

    shape: eqx.AbstractVar[Shape]
    latent_shape: eqx.AbstractVar[Shape]
    cond_shape: eqx.AbstractVar[Shape | None]
    exact: eqx.AbstractVar[bool]

    @abstractmethod
    def encode(self, x: Array, condition: Given = None, key: Given = None) -> Encoded:
        """The latent point z, and a term t for which p(x) = E[p(z) exp(t)].

        An exact layer ignores the key, so that log p(x) = log p(z) + t.
        """

    @abstractmethod
    def decode(self, z: Array, condition: Given = None, key: Given = None) -> Array:
        """A draw of x given z."""


type AnyLayer = Layer | AbstractBijection


def latent_shape(layer: AnyLayer) -> Shape:
    return layer.latent_shape if isinstance(layer, Layer) else layer.shape


def is_exact(layer: AnyLayer) -> bool:
    return not isinstance(layer, Layer) or layer.exact


def encode(layer: AnyLayer, x: Array, condition: Given, key: Given) -> Encoded:
    condition = None if layer.cond_shape is None else condition
    if isinstance(layer, Layer):
        return layer.encode(x, condition, key)
    return layer.inverse_and_log_det(x, condition)


def decode(layer: AnyLayer, z: Array, condition: Given, key: Given) -> Array:
    condition = None if layer.cond_shape is None else condition
    if isinstance(layer, Layer):
        return layer.decode(z, condition, key)
    return layer.transform(z, condition)


def stack(blocks: Sequence[Sequence[AbstractBijection]]) -> Scan:
    """Blocks of bijections that differ only in their arrays, compiled once for all.

    Like a flow's layers, the blocks and their contents run from the data inwards.
    """

    def join(*leaves: Any) -> Any:
        first = leaves[0]
        return jax.device_put(np.stack(leaves)) if eqx.is_array(first) else first

    chains = [Chain(block[::-1]) for block in reversed(blocks)]
    if len({str(chain) for chain in chains}) != 1:
        raise InputError("`stack` needs blocks that differ only in their arrays.")
    return Scan(jax.tree.map(join, *chains))


def parameter(value: ArrayLike) -> Array:
    """A copy in JAX's default float, converted by NumPy so that nothing compiles."""
    return jax.device_put(np.array(value, jnp.result_type(float)))


def as_shape(shape: int | Sequence[int]) -> Shape:
    sizes = np.atleast_1d(shape)
    if sizes.dtype.kind not in "iu" or (sizes < 1).any():
        raise InputError(f"A shape needs positive whole numbers, not {shape!r}.")
    return tuple(sizes.tolist())


def condition_shape(cond_dim: int | None) -> Shape | None:
    return None if cond_dim is None else as_shape(cond_dim)


def defensive_weight(weight: float | None) -> float | None:
    if weight is not None and not 0 < weight < 1:
        raise InputError(f"`defensive` must be between 0 and 1, not {weight!r}.")
    return None if weight is None else float(weight)


def soft_clip(x: Array, limit: float, below: float | None = None) -> Array:
    """Close to x near zero, and between −`limit`, or −`below`, and `limit`."""
    end = limit if below is None else jnp.where(x < 0, below, limit)
    return end * jnp.tanh(x / end)

"""A list of layers as a distribution."""

import itertools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from flowjax.bijections import AbstractBijection
from flowjax.distributions import AbstractDistribution, StandardNormal
from jax import Array
from paramax import unwrap

from foliax._compiled import full_precision
from foliax._fork import check_not_forked
from foliax.errors import InputError
from foliax.flows import _layer
from foliax.flows._layer import AnyLayer, Given, Layer, Shape
from foliax.flows._rosenblatt import mixture_terms
from foliax.flows._tables import Names, as_points

CHUNK_VALUES = 2**16  # data pass the layers in chunks, which bounds the activations


class Flow(AbstractDistribution):
    """Layers, listed from the data inwards, over a `base` that defaults to N(0, I).

    Methods take any leading axes, and compile themselves. `condition_layer` is applied
    to the condition before any layer sees it. With `columns` and `condition_columns`,
    a DataFrame's columns are picked by name.
    """

    layers: tuple[AnyLayer, ...]
    base: AbstractDistribution | None
    condition_layer: AbstractBijection | None
    shape: Shape
    cond_shape: Shape | None
    columns: Names = eqx.field(static=True)
    condition_columns: Names = eqx.field(static=True)

    def __init__(
        self,
        layers: Sequence[AnyLayer],
        base: AbstractDistribution | None = None,
        *,
        condition_layer: AbstractBijection | None = None,
        columns: Names = None,
        condition_columns: Names = None,
    ) -> None:
        kinds = Layer | AbstractBijection
        if not layers or not all(isinstance(a, kinds) for a in layers):
            raise InputError("A flow needs a list of layers or FlowJAX bijections.")
        self.layers, self.base = tuple(layers), base
        self.condition_layer = condition_layer
        self.columns = tuple(columns) if columns else None
        self.condition_columns = tuple(condition_columns) if condition_columns else None
        parts: list = [*layers] if base is None else [*layers, base]
        for i, (outer, inner) in enumerate(itertools.pairwise(parts)):
            if _layer.latent_shape(outer) != inner.shape:
                raise InputError(
                    f"Layer {i} ({type(outer).__name__}) gives the shape "
                    f"{_layer.latent_shape(outer)}, but the {type(inner).__name__} "
                    f"after it takes {inner.shape}."
                )
        conditions = {part.cond_shape for part in parts} - {None}
        if len(conditions) > 1:
            raise InputError(f"The layers take different conditions: {conditions}.")
        self.shape, self.cond_shape = layers[0].shape, next(iter(conditions), None)

    @property
    def latent_shape(self) -> Shape:
        """The shape of one point of the latent space."""
        return _layer.latent_shape(self.layers[-1])

    @property
    def exact(self) -> bool:
        """Whether the flow has `log_prob`, and not only a bound and an estimate."""
        return all(map(_layer.is_exact, self.layers))

    @property
    def dtype(self) -> Any:
        """The floating-point type in which it computes."""
        arrays = filter(eqx.is_inexact_array, jax.tree.leaves(self))
        return next((a.dtype for a in arrays), jnp.result_type(float))

    def log_prob(self, x: Any, condition: Any = None) -> Array:
        """The exact log density."""
        return _over_points(Flow._log_prob, self, *self._points(x, condition))

    def log_prob_bound(
        self, key: Array, x: Any, condition: Any = None, *, draws: int = 1
    ) -> Array:
        """An unbiased estimate, from `draws` draws, of a lower bound on log p(x)."""
        return self._log_weights(key, x, condition, draws).mean(0)

    def log_prob_estimate(
        self, key: Array, x: Any, condition: Any = None, *, draws: int = 256
    ) -> Array:
        """An importance-sampled estimate, which rises to log p(x) as `draws` grows."""
        weights = self._log_weights(key, x, condition, draws)
        return jax.nn.logsumexp(weights, 0) - math.log(len(weights))

    def bits_per_dim(self, x: Any, condition: Any = None) -> Array:
        """−log₂ p(x), divided by the number of values in a point."""
        return self._bits(self.log_prob(x, condition))

    def bits_per_dim_bound(
        self, key: Array, x: Any, condition: Any = None, *, draws: int = 1
    ) -> Array:
        """`log_prob_bound` in bits per dimension, where it is an upper bound."""
        return self._bits(self.log_prob_bound(key, x, condition, draws=draws))

    def encode(self, x: Any, condition: Any = None, *, key: Given = None) -> Array:
        """Latent points. Without a key, any noise stays at its centre."""
        return _over_points(Flow._latent, self, *self._points(x, condition), key)

    def decode(self, z: Any, condition: Any = None, *, key: Given = None) -> Array:
        """Points on the learned surface or, with a key, with its noise added."""
        z = as_points(z, "z", self.latent_shape, None, self.dtype)
        points = z, len(self.latent_shape), self._condition(condition)
        return _over_points(Flow._decode, self, *points, key)

    def sample(
        self, key: Array, sample_shape: Shape = (), condition: Any = None
    ) -> Array:
        """Draws, of shape sample_shape + the condition's leading axes + shape."""
        if not isinstance(sample_shape, Sequence):
            sample_shape = (sample_shape,)
        return _sample(self, key, tuple(sample_shape), self._condition(condition))

    def save(self, path: str | os.PathLike) -> None:
        """Write the flow to one file, which `foliax.flows.load` reads."""
        from foliax.flows._files import save  # that module needs this class

        save(path, self)

    def _bits(self, log_prob: Array) -> Array:
        return log_prob / (-math.log(2) * math.prod(self.shape))

    def _condition(self, condition: Any) -> Array | None:
        check_not_forked()  # Every method that computes passes here.
        if (condition is None) != (self.cond_shape is None):
            wants = "takes no" if self.cond_shape is None else "needs a"
            raise InputError(f"This flow {wants} condition.")
        if self.cond_shape is None:
            return None
        names = self.condition_columns
        return as_points(condition, "condition", self.cond_shape, names, self.dtype)

    def _points(self, x: Any, condition: Any) -> tuple[Array, int, Array | None]:
        x = as_points(x, "x", self.shape, self.columns, self.dtype)
        return x, len(self.shape), self._condition(condition)

    def _log_weights(self, key: Array, x: Any, condition: Any, draws: int) -> Array:
        if draws < 1:
            raise InputError(f"`draws` must be at least 1, not {draws}.")
        if self.exact:
            return self.log_prob(x, condition)[None]
        return _log_weights(self, *self._points(x, condition), key, draws)

    # The methods below take one point, and a flow that `paramax` has unwrapped.

    def _keys(self, key: Array | None) -> list[Array | None]:
        if key is None:
            return [None] * len(self.layers)
        return [jax.random.fold_in(key, i) for i in range(len(self.layers))]

    def _embed(self, condition: Array | None) -> Array | None:
        if condition is None or self.condition_layer is None:
            return condition
        return self.condition_layer.inverse(condition)

    def _encode(self, x: Array, condition: Any, key: Any) -> tuple[Array, Array]:
        condition, total = self._embed(condition), jnp.zeros((), x.dtype)
        for layer, layer_key in zip(self.layers, self._keys(key), strict=True):
            x, term = _layer.encode(layer, x, condition, layer_key)
            total += term
        return x, total

    def _latent(self, x: Array, condition: Any, key: Any) -> Array:
        return self._encode(x, condition, key)[0]

    def _decode(self, z: Array, condition: Any, key: Any) -> Array:
        condition = self._embed(condition)
        for layer, layer_key in zip(self.layers[::-1], self._keys(key), strict=True):
            z = _layer.decode(layer, z, condition, layer_key)
        return z

    def _base(self, condition: Any) -> tuple[AbstractDistribution, Array | None]:
        base = StandardNormal(self.latent_shape) if self.base is None else self.base
        return base, None if base.cond_shape is None else self._embed(condition)

    def _log_weight(self, x: Array, condition: Any, key: Any) -> Array:
        z, total = self._encode(x, condition, key)
        base, condition = self._base(condition)
        return (base._log_prob(z, condition) + total).astype(x.dtype)

    def _log_prob(self, x: Array, condition: Any = None, key: None = None) -> Array:
        if not self.exact:
            kinds = {type(a).__name__ for a in self.layers if not _layer.is_exact(a)}
            raise InputError(
                f"This flow has no exact density, because it has a "
                f"{' and a '.join(sorted(kinds))} layer. Use `log_prob_bound`, "
                "`log_prob_estimate` or `bits_per_dim_bound`."
            )
        return self._log_weight(x, condition, None)

    def _sample(self, key: Array, condition: Any = None) -> Array:
        base_key, key = jax.random.split(key)
        base, base_condition = self._base(condition)
        z = base._sample(base_key, base_condition).astype(self.dtype)
        return self._decode(z, condition, key)


def _in_chunks(function: Callable, arguments: Any, count: int, values: int) -> Array:
    """`vmap` in bounded memory. Padding saves compiling a last, shorter chunk."""
    chunks = min(count, -(-count * values // CHUNK_VALUES))
    if chunks <= 1:
        return jax.vmap(function)(*arguments)
    size = -(-count // chunks)
    rows = jnp.minimum(jnp.arange(chunks * size), count - 1).reshape(chunks, size)
    arguments = jax.tree.map(lambda a: a[rows], arguments)
    result = jax.lax.map(lambda chunk: jax.vmap(function)(*chunk), arguments)
    return result.reshape(chunks * size, *result.shape[2:])[:count]


def _values(flow: Flow) -> int:
    """A point's share of a chunk. A coupling has about eight terms for each value."""
    return max(math.prod(flow.shape), mixture_terms(flow.layers) // 8)


def _leading(flow: Flow, condition: Array | None) -> Shape:
    if condition is None:
        return ()
    return condition.shape[: condition.ndim - len(flow.cond_shape or ())]


@eqx.filter_jit
@full_precision()
def _over_points(
    method: Any, flow: Flow, x: Array, ndim: int, condition: Given, key: Given = None
) -> Array:
    """Apply a method of one point, which has `ndim` axes, over all leading axes."""
    shapes = x.shape[: x.ndim - ndim], _leading(flow, condition)
    try:
        leading = jnp.broadcast_shapes(*shapes)
    except ValueError:
        message = "The points and the conditions differ in number: {} and {}."
        raise InputError(message.format(*shapes)) from None
    count = math.prod(leading)

    def rows(a: Array, shape: Shape) -> Array:
        return jnp.broadcast_to(a, leading + shape).reshape(count, *shape)

    x = rows(x, x.shape[x.ndim - ndim :])
    condition = None if condition is None else rows(condition, flow.cond_shape or ())
    keys = None if key is None else jax.random.split(key, count)
    flow = unwrap(flow)
    points, values = (x, condition, keys), _values(flow)
    result = _in_chunks(lambda *point: method(flow, *point), points, count, values)
    return result.reshape(leading + result.shape[1:])


@eqx.filter_jit
def _log_weights(
    flow: Flow, x: Array, ndim: int, condition: Array | None, key: Array, draws: int
) -> Array:
    def draw(key: Array) -> Array:
        return _over_points(Flow._log_weight, flow, x, ndim, condition, key)

    points = max(
        math.prod(x.shape[: x.ndim - ndim]), math.prod(_leading(flow, condition))
    )
    values = points * _values(flow)
    return _in_chunks(draw, [jax.random.split(key, draws)], draws, values)


@eqx.filter_jit
def _sample(flow: Flow, key: Array, shape: Shape, condition: Array | None) -> Array:
    def draw(flow: Flow, _: Array, condition: Array | None, key: Array) -> Array:
        return flow._sample(key, condition)

    slots = jnp.zeros(shape + _leading(flow, condition))
    return _over_points(draw, flow, slots, 0, condition, key)

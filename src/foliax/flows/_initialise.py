"""Start each ActNorm from the data that reaches it."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from flowjax.bijections import Chain, Scan
from jax import Array
from paramax import unwrap

from foliax.flows import _layer
from foliax.flows._flow import Flow
from foliax.flows._square import ActNorm


def initialise(flow: Flow, x: Any, condition: Any, seed: int) -> Flow:
    """Give the batch mean 0 and variance 1 after each ActNorm that has not had this."""
    parts = jax.tree.leaves(flow, is_leaf=lambda part: isinstance(part, ActNorm))
    if all(np.all(np.asarray(p.initialised)) for p in parts if isinstance(p, ActNorm)):
        return flow
    return _initialise(flow, x, condition, jax.random.key(seed))


@eqx.filter_jit
def _initialise(flow: Flow, x: Array, condition: Array | None, key: Array) -> Flow:
    condition = None if condition is None else jax.vmap(unwrap(flow)._embed)(condition)

    def through(layers: Any, x: Array, key: Array) -> tuple[tuple, Array]:
        started = []
        for i, layer in enumerate(layers):
            layer, x = one(layer, x, jax.random.fold_in(key, i))
            started.append(layer)
        return tuple(started), x

    def one(layer: Any, x: Array, key: Array) -> tuple[Any, Array]:
        if isinstance(layer, Chain):
            started, x = through(layer.bijections[::-1], x, key)
            return Chain(started[::-1]), x
        if isinstance(layer, Scan):
            arrays, rest = eqx.partition(layer.bijection, eqx.is_array)

            def step(x: Array, arrays: Any) -> tuple[Array, Any]:
                started, x = one(eqx.combine(arrays, rest), x, key)
                return x, eqx.filter(started, eqx.is_array)

            x, arrays = jax.lax.scan(step, x, arrays, reverse=True)
            return Scan(eqx.combine(arrays, rest)), x
        if isinstance(layer, ActNorm):
            layer = _start(layer, x.reshape(-1, x.shape[-1]))
        encode = jax.vmap(lambda *point: _layer.encode(unwrap(layer), *point)[0])
        return layer, encode(x, condition, jax.random.split(key, len(x)))

    return eqx.tree_at(lambda flow: flow.layers, flow, through(flow.layers, x, key)[0])


def _start(layer: ActNorm, x: Array) -> ActNorm:
    sd, done = x.std(0), layer.initialised
    shift = jnp.where(done, layer.shift, x.mean(0))
    log_scale = jnp.where(done, layer.log_scale, jnp.log(jnp.where(sd > 0, sd, 1)))
    values = shift, log_scale, jnp.array(True)
    return eqx.tree_at(lambda a: (a.shift, a.log_scale, a.initialised), layer, values)

"""Samplers are written for one chain, and a regression's density for a batch."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import jax
import jax.numpy as jnp

from foliax._arrays import Array
from foliax._compiled import jit

_width = ContextVar("width", default=1)


def over_chains(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap`, which tells `for_one_chain` how many chains there are."""

    def mapped(*arguments: Any) -> Any:
        token = _width.set(len(jax.tree.leaves(arguments)[0]))
        try:
            return jax.vmap(function)(*arguments)
        finally:
            _width.reset(token)

    return mapped


def for_one_chain(batched: Callable[[Any, Array], Any]) -> Callable[..., Any]:
    """The function of one position whose `vmap` is `batched`, which takes the chains on
    its last axis.

    JAX traces the function of one position even where only its `vmap` is used. So there
    it is given the batch's width, and both share one trace.
    """
    batched = jit(batched)

    def single(owner: Any, position: Array) -> Any:
        copies = jnp.broadcast_to(position[:, None], (len(position), _width.get()))
        return jax.tree.map(lambda a: a[..., 0], batched(owner, copies))

    def rule(size: int, mapped: Any, owner: Any, positions: Array) -> Any:
        result = jax.tree.map(jnp.transpose, batched(owner, positions.T))
        return result, jax.tree.map(lambda _: True, result)

    function = jax.custom_batching.custom_vmap(single)
    function.def_vmap(rule)
    return function

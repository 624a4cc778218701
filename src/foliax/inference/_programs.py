"""The compiled programs: to start or advance a batch of chains, and for gradients."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax._batching import over_chains
from foliax._compiled import outer_jit
from foliax.samplers import Foliation, Hamiltonian, Info, Stage, Sweep, Target


@outer_jit
def start(foliation: Foliation, positions: Array) -> Any:
    return over_chains(foliation.init)(positions)


@outer_jit
def gradients(target: Target, positions: Array) -> Array:
    return over_chains(target.gradient)(positions)


def still(
    stages: tuple[Stage, ...], shapes: Any, leaves: Any, positions: np.ndarray
) -> tuple[Sweep, Any]:
    """A sweep of the engine's moves that turns by no angle, and states that lack their
    density. `advance` then does the work of `start`: it accepts each position as it is,
    unless its density is not finite."""

    def idle(stage: Stage) -> Stage:
        own: Any = stage.subsampler
        steps = {"kicks": 1, "order": 1} if isinstance(own, Hamiltonian) else {}
        return replace(stage, subsampler=replace(own, angle=0.0, **steps))

    state = shapes._replace(
        position=positions,
        log_density=np.full(len(positions), -np.inf),
        draw=np.zeros(shapes.draw.shape),
        coordinates=jax.device_get(leaves.preconditioner).coordinates(positions),
    )
    return Sweep(leaves, tuple(map(idle, stages))), state


def compiled_advance(one_core: bool) -> Any:
    return outer_jit(advance, static_argnames="capacity", one_core=one_core)


def advance(
    sweep: Sweep,
    state: Any,
    key: Array,
    span: tuple[int, int],
    positions: bool,
    capacity: int,
) -> Any:
    """Of the `capacity` sweeps that `key` fixes, take those in `span`.

    Returns the batch's state, and a record whose other rows are zero.
    """
    width, length = len(state.draw), max(state.position.shape[1], state.draw.shape[1])
    key = jax.random.wrap_key_data(key, impl="philox4x32")
    noise = sweep.noise(key, (capacity, width))

    def body(index: Array, carry: Any) -> Any:
        state, record = carry
        place = {"index": index, "axis": 0, "allow_negative_indices": False}
        take = partial(jax.lax.dynamic_index_in_dim, **place, keepdims=False)
        state, info = over_chains(sweep.advance)(jax.tree.map(take, noise), state)
        either = (
            jnp.pad(a, ((0, 0), (0, length - a.shape[1])))
            for a in (state.position, state.draw)
        )
        row = (
            jnp.where(positions, *either),
            jnp.column_stack([state.log_density, *info]),
        )
        put = partial(jax.lax.dynamic_update_index_in_dim, **place)
        return state, jax.tree.map(put, record, row)

    record = tuple(jnp.zeros((capacity, width, n)) for n in (length, reported(sweep)))
    return jax.lax.fori_loop(*span, body, (state, record))


def reported(sweep: Sweep) -> int:
    """A sweep reports its log density, and then each field of `Info` for each block."""
    return 1 + len(Info._fields) * sum(stage.blocks for stage in sweep.stages)

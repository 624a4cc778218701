"""The compiled steps of training.

The parameters are one flat vector, so the optimiser is a few large operations. That
compiles and dispatches several times faster than a few for every array.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from paramax import NonTrainable, unwrap

from foliax.flows._data import Rows
from foliax.flows._flow import Flow

WARM_UP = 20  # steps over which the rate rises, as Adam's first moments are noise
MEMORY = 100  # steps in the running average, as in b2 below, to even out batch noise

_ADAM = optax.chain(optax.clip_by_global_norm(1), optax.scale_by_adam(b2=0.99))


class Layout(NamedTuple):
    """All of a flow but its arrays. Flows with equal layouts share compiled code."""

    structure: Any
    others: tuple  # for each leaf: the leaf, or None for an array
    shapes: tuple  # for each leaf: its shape, or None unless it is trained

    def build(self, vector: Any, fixed: list) -> Flow:
        sizes = [math.prod(shape) for shape in self.shapes if shape is not None]
        split = np.split if isinstance(vector, np.ndarray) else jnp.split
        trained, arrays = iter(split(vector, np.cumsum(sizes)[:-1])), iter(fixed)

        def leaf(other: Any, shape: tuple | None) -> Any:
            if shape is not None:
                return next(trained).reshape(shape)
            return next(arrays) if other is None else other

        return jax.tree.unflatten(self.structure, map(leaf, self.others, self.shapes))


def take_apart(flow: Flow) -> tuple[Layout, np.ndarray, list]:
    """The layout, the trained parameters as a vector, and the other arrays."""

    def is_frozen(part: Any) -> bool:
        return isinstance(part, NonTrainable)

    def mark(part: Any) -> Any:
        if is_frozen(part):
            return jax.tree.map(lambda _: False, part)
        return eqx.is_inexact_array(part)

    leaves, structure = jax.tree.flatten(flow)
    marks = jax.tree.leaves(jax.tree.map(mark, flow, is_leaf=is_frozen))
    pairs = list(zip(leaves, marks, strict=True))
    layout = Layout(
        structure,
        tuple(None if eqx.is_array(a) else a for a in leaves),
        tuple(a.shape if trained else None for a, trained in pairs),
    )
    vector = [np.asarray(a).ravel() for a, trained in pairs if trained]
    fixed = [a for a, trained in pairs if eqx.is_array(a) and not trained]
    return layout, np.concatenate([np.empty(0, flow.dtype), *vector]), fixed


class State(NamedTuple):
    parameters: Any
    average: Any  # what is validated and returned
    adam: Any


def first_state(vector: np.ndarray) -> State:
    shapes = jax.eval_shape(_ADAM.init, vector)
    adam = jax.tree.map(lambda a: np.zeros(a.shape, a.dtype), shapes)
    return jax.device_put(State(vector, vector, adam))


def _total(
    layout: Layout, vector: Array, fixed: list, rows: Rows, seed: Array
) -> Array:
    """The weighted sum of the log densities, or of their bounds."""
    flow = unwrap(layout.build(vector, fixed))
    keys = None
    if not flow.exact:
        key = jax.random.fold_in(jax.random.key(seed[0]), seed[1])
        keys = jax.random.split(key, len(rows.x))
    condition = rows.condition if flow.cond_shape else None
    return jax.vmap(flow._log_weight)(rows.x, condition, keys) @ rows.weights


total = jax.jit(_total, static_argnums=0)


@partial(jax.jit, static_argnums=0)
def step(
    layout: Layout, state: State, fixed: list, rows: Rows, seed: Array, rate: Array
) -> tuple[State, Array]:
    """One step of Adam, and the batch's total. A step that is not finite is skipped."""
    both = jax.value_and_grad(_total, 1)
    value, gradient = both(layout, state.parameters, fixed, rows, seed)
    direction, adam = _ADAM.update(gradient / rows.x.size, state.adam)
    count = seed[1].astype(rate.dtype) + 1
    warm = jnp.minimum(count / WARM_UP, 1)
    parameters = state.parameters + rate * warm * jnp.asarray(direction)
    share = jnp.maximum(1 / MEMORY, 9 / (count + 8))
    new = State(parameters, state.average + share * (parameters - state.average), adam)
    finite = jnp.isfinite(value + gradient.sum())
    kept = jax.tree.map(lambda a, b: jnp.where(finite, a, b), new, state)
    return kept, jnp.where(finite, value, jnp.nan)

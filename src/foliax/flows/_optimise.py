"""The compiled steps of training.

The parameters are one flat vector, so the optimiser is a few large operations. That
compiles and dispatches several times faster than a few for every array.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from paramax import NonTrainable, unwrap

from foliax import _compiled
from foliax._arrays import on_cpu
from foliax.flows._data import Rows
from foliax.flows._flow import Flow
from foliax.flows._paces import paces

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

    def paces(self, dtype: Any) -> np.ndarray:
        """Each parameter's multiple of the learning rate, or one for all."""
        outline = jax.tree.unflatten(self.structure, range(len(self.shapes)))
        values = np.array(jax.tree.leaves(paces(outline)), dtype)
        sizes = [0 if shape is None else math.prod(shape) for shape in self.shapes]
        return values[0] if np.ptp(values) == 0 else values.repeat(sizes)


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


def _term(vector: Array, layout: Layout, fixed: list, row: Rows, key: Array) -> Array:
    """One row's weighted log density, or its bound."""
    flow = unwrap(layout.build(vector, fixed))
    condition = row.condition if flow.cond_shape else None
    return flow._log_weight(row.x, condition, None if flow.exact else key) * row.weights


def _together(vector: Array, layout: Layout, fixed: list, *each: Any) -> Array:
    return jax.vmap(partial(_term, vector, layout, fixed))(*each).sum()


def _one_by_one(function: Callable, like: Any, *each: Any) -> Any:
    """The sum of a function over rows. It has the shape of `like`."""

    def add(total: Any, row: tuple) -> tuple[Any, None]:
        return jax.tree.map(jnp.add, total, function(*row)), None

    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, like), each)[0]


def _keys(x: Array | np.ndarray, seed: Array) -> Array:
    key = jax.random.fold_in(jax.random.key(seed[0]), seed[1])
    return jax.random.split(key, len(x))


def total(
    layout: Layout, singly: bool, vector: Array, fixed: list, rows: Rows, seed: Array
) -> Array:
    """The weighted sum of the log densities, or of their bounds."""
    given, each = (vector, layout, fixed), (rows, _keys(rows.x, seed))
    if singly:
        return _one_by_one(partial(_term, *given), rows.weights[0], *each)
    return _together(*given, *each)


def encode(layout: Layout, _: bool, fixed: list, x: Array, seed: Array) -> Array:
    """Each row's latent point and then its term, for a flow with nothing to train."""
    flow = unwrap(layout.build(np.empty(0), fixed))
    keys = None if flow.exact else _keys(x, seed)
    return jnp.column_stack(jax.vmap(flow._encode)(x, None, keys))


def step(
    layout: Layout,
    singly: bool,
    state: State,
    fixed: list,
    rows: Rows,
    seed: Array,
    rate: Array,
) -> tuple[State, Array]:
    """One step of Adam, and the batch's total. A step that is not finite is skipped.

    Taken `singly`, an image's activations stay in a CPU's cache until its gradient
    needs them, and memory does not grow with the batch.
    """
    given, each = (state.parameters, layout, fixed), (rows, _keys(rows.x, seed))
    if singly:
        both = partial(jax.value_and_grad(_term), *given)
        value, gradient = _one_by_one(both, (rate, state.parameters), *each)
    else:
        value, gradient = jax.value_and_grad(_together)(*given, *each)
    direction, adam = _ADAM.update(gradient / rows.x.size, state.adam)
    count = seed[1].astype(rate.dtype) + 1
    warm = jnp.minimum(count / WARM_UP, 1)
    rates = rate * warm * layout.paces(rate.dtype)
    parameters = state.parameters + rates * jnp.asarray(direction)
    share = jnp.maximum(1 / MEMORY, 9 / (count + 8))
    new = State(parameters, state.average + share * (parameters - state.average), adam)
    finite = jnp.isfinite(value + gradient.sum())
    kept = jax.tree.map(lambda a, b: jnp.where(finite, a, b), new, state)
    return kept, jnp.where(finite, value, jnp.nan)


@cache
def compiled(program: Callable) -> Callable:
    """A program above. Each is many short loops, too short to share among cores."""
    options = _compiled.SHORT_LOOPS | _compiled.ONE_CORE if on_cpu() else None
    program = _compiled.full_precision()(program)
    return jax.jit(program, static_argnums=(0, 1), compiler_options=options)

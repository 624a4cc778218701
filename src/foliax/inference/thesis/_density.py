"""A user's log density and start, checked and made into what the engine samples."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax.errors import InputError
from foliax.inference import Problem, Variable
from foliax.samplers import Approximation, LogDensity, laplace

MOST_DIMENSION = 20_000
MOST_DENSE = 500
"""With more parameters there is no Laplace approximation, and the frame is diagonal."""


def flatten(
    log_density: Callable[[Any], Any], init: Any
) -> tuple[LogDensity, np.ndarray, list[Variable]]:
    """The density of one vector, the start as that vector, and how to cut it up."""
    if not callable(log_density):
        raise InputError(
            f"log_density must be a function, not {type(log_density).__name__}."
        )
    named = isinstance(init, Mapping)
    arrays = {k: _numbers(k, v) for k, v in (init if named else {"x": init}).items()}
    variables = [
        Variable(name, {f"{name}_dim_{i}": range(n) for i, n in enumerate(a.shape)})
        for name, a in arrays.items()
    ]
    axes = {"chain", "draw", *(axis for v in variables for axis in v.axes)}
    for name in arrays:
        if not isinstance(name, str) or not name or name in axes:
            raise InputError(
                f"{name!r} cannot name a variable. Use a text that names no axis of "
                "the trace, such as 'chain' or 'draw'."
            )
    bounds = list(accumulate((v.size for v in variables), initial=0))
    if not 0 < bounds[-1] <= MOST_DIMENSION:
        raise InputError(
            f"init must hold between 1 and {MOST_DIMENSION:,} numbers, but holds "
            f"{bounds[-1]:,}."
        )

    # A new function for each run, so JAX never reuses data that it closed over before.
    def of_vector(position: Array) -> Array:
        parts = {
            v.name: position[first:last].reshape(v.shape)
            for v, (first, last) in zip(variables, pairwise(bounds), strict=True)
        }
        return jnp.asarray(log_density(parts if named else parts["x"]), float)

    start = np.concatenate([a.ravel() for a in arrays.values()])
    return LogDensity.of(of_vector), start, variables


def _numbers(name: Any, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if not np.isfinite(array).all():
        raise InputError(
            f"init must be an array of finite numbers, or a dict of them, but {name!r} "
            "is not."
        )
    return array


def pose(target: LogDensity, start: np.ndarray) -> Problem:
    """The problem in the user's coordinates, with work as XLA counts it."""
    try:
        compiled = jax.jit(lambda x: target.evaluate(x)[0]).lower(start).compile()
    except jax.errors.JAXTypeError as error:
        raise InputError(
            "log_density cannot be traced by JAX. Write it with jax.numpy, and with "
            "jnp.where in place of `if`."
        ) from error
    if not np.isfinite(value := compiled(start)):
        raise InputError(
            f"The log density at init is {value}, so init is outside the support. "
            "Give an init at which it is finite."
        )
    counts: Any = compiled.cost_analysis() or {}
    own = 0.3 * counts.get("flops", 0) + 4 * counts.get("transcendentals", 0)
    dimension = len(start)
    dense = dimension if dimension <= MOST_DENSE else 1
    rest = 200 + 60 * dimension + 0.3 * dense**2
    return Problem(target, dimension, dense, own + rest, 2 * own + rest)


def find_mode(target: LogDensity, start: np.ndarray) -> Approximation | None:
    """Laplace's approximation, unless there is no smooth mode or it costs too much."""
    try:
        return laplace(target, start) if len(start) <= MOST_DENSE else None
    except InputError:
        return None


def axis_scales(target: LogDensity, start: np.ndarray) -> np.ndarray:
    """How far along each axis, either way, the log density stays near its tangent."""

    @jax.jit
    def search(start: Array) -> Array:
        level, force = target.evaluate(start)[0], target.force(start)

        def scale(index: Array) -> Array:
            def narrow(turn: Array, logarithm: Array) -> Array:
                steps = jnp.exp(logarithm) * jnp.array([-1, 1])
                moved = jax.vmap(lambda step: start.at[index].add(step))(steps)
                change = jax.vmap(target.evaluate)(moved)[0] - level
                # Uphill a wall or the bend ends the search, and downhill the fall.
                near = (jnp.abs(change - force[index] * steps) < 0.5) & (change > -0.5)
                return logarithm + jnp.where(near.any(), 16, -16) * 0.5**turn

            return jnp.exp(jax.lax.fori_loop(0, 7, narrow, 0.0))

        return jax.lax.map(scale, jnp.arange(len(start)), batch_size=16)

    return np.asarray(search(start))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Standardised:
    """The target at `centre + root @ position`. A vector stands for a diagonal root."""

    target: LogDensity
    centre: np.ndarray
    root: np.ndarray

    def evaluate(self, position: Array) -> tuple[Array, Array]:
        return self.target.evaluate(self._place(position))

    def force(self, position: Array) -> Array:
        placed, pull_back = jax.vjp(self._place, position)
        return pull_back(self.target.force(placed))[0]

    def _place(self, position: Array) -> Array:
        moved = position @ self.root.T if self.root.ndim == 2 else position * self.root
        return moved + self.centre

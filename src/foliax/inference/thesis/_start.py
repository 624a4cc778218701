"""Where a named sampler starts on a user's density."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from foliax._compiled import jit
from foliax.errors import InputError
from foliax.inference import Problem
from foliax.inference.thesis._work import Start, check_size
from foliax.samplers import Approximation, LogDensity, Method, laplace


def find_start(method: Method, problem: Problem, start: np.ndarray) -> Start:
    """Laplace's approximation, or slices if there is no smooth mode."""
    target: Any = problem.target
    check_size(method, problem)
    try:
        return Start(problem, method, laplace(target, start))
    except InputError:  # The mode is at a wall, a corner or infinity.
        if method.subsampler is None:
            method = replace(method, subsampler="slice")
    check_size(method, problem)
    precision = np.diag(axis_scales(target, start) ** -2)
    return Start(problem, method, Approximation(start, precision))


def axis_scales(target: LogDensity, start: np.ndarray) -> np.ndarray:
    """How far along each axis, either way, the log density stays near its tangent."""

    @jit
    def search(start: Array) -> Array:
        log_p, gradient = target.evaluate(start)[0], target.gradient(start)

        def scale(index: Array) -> Array:
            def narrow(turn: Array, logarithm: Array) -> Array:
                steps = jnp.exp(logarithm) * jnp.array([-1, 1])
                moved = jax.vmap(lambda step: start.at[index].add(step))(steps)
                change = jax.vmap(target.evaluate)(moved)[0] - log_p
                # Uphill a wall or the bend ends the search, and downhill the fall.
                bend = change - gradient[index] * steps
                near = (jnp.abs(bend) < 0.5) & (change > -0.5)
                return logarithm + jnp.where(near.any(), 16, -16) * 0.5**turn

            return jnp.exp(jax.lax.fori_loop(0, 7, narrow, 0.0))

        return jax.lax.map(scale, jnp.arange(len(start)), batch_size=16)

    return np.asarray(search(start))

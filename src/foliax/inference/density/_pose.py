"""A density of one vector, checked and made into a problem for the engine."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from foliax._compiled import jit
from foliax.errors import InputError
from foliax.inference import Problem
from foliax.samplers import LogDensity

MAX_DIMENSION = 20_000  # 8,000 draws of so many take 1.3 GB
MAX_DENSE = 500
"""A dense generator costs d² a step, so beyond this it is a diagonal plus low rank."""


def pose(
    target: LogDensity, starts: np.ndarray, explain: Callable[[float], str]
) -> tuple[Problem, np.ndarray]:
    """The problem, with work as XLA counts it, and the first start in the support.

    `explain` is given the first start's log density if none is finite.
    """
    dimension = starts.shape[1]
    compiled = jit(lambda x: target.evaluate(x)[0]).lower(starts[0]).compile()
    start = next((x for x in starts if np.isfinite(compiled(x))), None)
    if start is None:
        raise InputError(explain(float(compiled(starts[0]))))
    try:
        jax.eval_shape(target.gradient, start)
    except (ValueError, NotImplementedError) as error:
        raise InputError(
            f"JAX cannot differentiate the log density. {error}"
        ) from error
    counts: Any = compiled.cost_analysis() or {}
    own = 0.3 * counts.get("flops", 0) + 4 * counts.get("transcendentals", 0)
    dense = dimension if dimension <= MAX_DENSE else 1
    rest = 200 + 60 * dimension + 0.3 * dense**2
    return Problem(target, dimension, dense, own + rest, 2 * own + rest), start

"""A density of one vector, checked and made into a problem for the engine."""

from collections.abc import Callable, Iterable
from itertools import batched
from typing import Any

import jax
import numpy as np

from foliax._compiled import jit
from foliax.errors import InputError
from foliax.inference import Problem
from foliax.inference.density._density import WIDTH, Density, differentiating
from foliax.samplers import LogDensity

MAX_DIMENSION = 20_000  # 8,000 draws of so many take 1.3 GB
MAX_DENSE = 500
"""A dense generator costs d² a step, so beyond this it is a diagonal plus low rank."""


def pose(
    target: LogDensity, starts: np.ndarray, explain: Callable[[float], str]
) -> tuple[Problem, np.ndarray]:
    """The problem for a named method, and the first start in the support.

    `explain` is given the first start's log density if none is finite.
    """
    compiled = jit(lambda x: target.evaluate(x)[0]).lower(starts[0]).compile()
    start = _first_inside(starts, map(compiled, starts), explain)
    with differentiating():
        jax.eval_shape(target.gradient, start)
    own = _work(compiled)
    return _problem(target, len(start), own, 2 * own), start


def pose_density(
    density: Density, starts: np.ndarray, explain: Callable[[float], str]
) -> tuple[Problem, np.ndarray]:
    """Likewise for the engine, with nothing compiled but the density's one program."""
    heights = (h for some in batched(starts, WIDTH) for h in density(np.array(some))[0])
    start, both = (
        _first_inside(starts, heights, explain),
        _work(density.program) / WIDTH,
    )
    return _problem(density, len(start), both / 2, both), start


def _first_inside(
    starts: np.ndarray, heights: Iterable[Any], explain: Callable[[float], str]
) -> np.ndarray:
    seen = []
    for start, height in zip(starts, heights, strict=True):
        if np.isfinite(height):
            return start
        seen.append(float(height))
    raise InputError(explain(seen[0]))


def _work(compiled: Any) -> float:
    """As XLA counts it."""
    counts = compiled.cost_analysis() or {}
    return 0.3 * counts.get("flops", 0) + 4 * counts.get("transcendentals", 0)


def _problem(target: Any, dimension: int, density: float, gradient: float) -> Problem:
    dense = dimension if dimension <= MAX_DENSE else 1
    rest = 200 + 60 * dimension + 0.3 * dense**2
    return Problem(target, dimension, dense, density + rest, gradient + rest)

"""One damped Newton step on a few hyperparameters."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from foliax.regression.posterior._bounds import barrier

type Objective = Callable[[np.ndarray], tuple[np.ndarray, Any]]
"""From points (parameter, point) to their values, and None. A compiled one takes a
single point, and gives its gradient in the place of None."""

STEP = 3e-3
"""Of differences: well above the cube root of the rounding in a sum over many rows."""
MIN_PRECISION, LONGEST = 0.5, 1.5
"""On the log scale, no quadratic is trusted further than this."""
MAX_PAIRED = 15
"""Differences in all pairs of more parameters take too many points. Their Hessian is
taken as diagonal, and warm-up learns the rest. A covariance of 5 columns has 15."""


def ascend(
    objectives: Sequence[Objective],
    start: np.ndarray,
    free: np.ndarray,
    bounds: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The step up their sum in the parameters that are `free`, and its precision.

    A `barrier` holds them within their (parameters, 2) `bounds`. One that those fix has
    precision 1.
    """
    parts = zip(*(derivatives(each, start) for each in objectives), strict=True)
    value, slope, bends = (np.sum(each, 0) for each in parts)
    values, vectors = np.linalg.eigh(np.nan_to_num(bends))
    precision = (vectors * np.maximum(np.abs(values), MIN_PRECISION)) @ vectors.T
    (push, stiffness), (lower, upper) = barrier(start, bounds), bounds.T
    fixed, slope = lower == upper, slope + push
    precision = precision * np.outer(~fixed, ~fixed) + np.diag(stiffness + fixed)
    step, free = np.zeros(len(start)), free & ~fixed
    step[free] = np.linalg.solve(precision[free][:, free], np.nan_to_num(slope)[free])
    step /= max(1, np.abs(step).max() / LONGEST)

    def gain(share: float) -> float:
        gaps, moved = start[:, None] - bounds, share * step[:, None]
        walls = np.log1p(moved[free] / gaps[free]).sum()
        there = (each(start[:, None] + moved)[0][0] for each in objectives)
        return float(sum(there) - value + walls)

    return step * backtrack(gain), precision


def backtrack(gain: Callable[[float], float]) -> float:
    """The first of 1, ½, ¼, … that does not lose, or else 0."""
    return next((share for share in 0.5 ** np.arange(30) if gain(share) > -1e-6), 0.0)


def derivatives(
    objective: Objective, at: np.ndarray, paired: int = MAX_PAIRED
) -> tuple[Any, Any, Any]:
    """The value, the gradient and the Hessian."""
    (value,), slope = objective(at[:, None])
    if slope is not None:
        nudged = [objective((at + STEP * e)[:, None])[1] for e in np.eye(len(at))]
        bends = (np.reshape(nudged, (len(at), -1)) - np.ravel(slope)) / STEP
        return value, np.ravel(slope), (bends + bends.T) / 2
    stencil, (i, j) = _stencil(len(at), paired)
    changes = np.asarray(objective(at[:, None] + STEP * stencil)[0]) - value
    up, down, both = np.split(changes, [len(at), 2 * len(at)])
    bends = np.diag(up + down)
    bends[i, j] = bends[j, i] = both - up[i] - up[j]
    return value, (up - down) / (2 * STEP), bends / STEP**2


@cache
def _stencil(size: int, paired: int) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    unit, (i, j) = np.eye(size), np.triu_indices(size * (size <= paired), 1)
    return np.hstack([unit, -unit, unit[:, i] + unit[:, j]]), (i, j)

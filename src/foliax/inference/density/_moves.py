"""The engine's sweep for all chains at once, in NumPy.

It is the twin of `foliax.samplers.Hamiltonian` and `Independence`, which give the
formulas, and from the same noise it takes the same step.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr

from foliax.inference.density._batched import Batched
from foliax.samplers import ConjugateState, Hamiltonian, Sweep
from foliax.samplers._hamiltonian import _RULES, MAX_ORDER, _turn


def blocks(sweep: Sweep) -> list[tuple[Any, slice]]:
    """Each block's move, and its coordinates."""
    found, first = [], 0
    for stage in sweep.stages:
        for _ in range(stage.blocks):
            found.append((stage.subsampler, slice(first, first := first + stage.size)))
    return found


def calls(sweep: Sweep) -> int:
    """Of the density's program, in one sweep."""
    return sum(1 + getattr(move, "kicks", 0) for move, _ in blocks(sweep))


def advance(
    leaves: Batched, sweep: Sweep, noise: Sequence[np.ndarray], state: ConjugateState
) -> tuple[ConjugateState, np.ndarray]:
    """`noise` is each block's, (chains, size + 3). Returns the states, whose positions
    are left as they were, and the sweep's report."""
    acceptances, failures = [], []
    for (move, block), own in zip(blocks(sweep), noise, strict=True):
        state, acceptance, failed = _step(leaves, move, block, own, state)
        acceptances.append(acceptance)
        failures.append(failed)
    solves = [np.zeros(len(state.draw))] * len(failures)
    return state, np.array([state.log_density, *acceptances, *failures, *solves]).T


def _step(
    leaves: Batched, move: Any, block: slice, noise: np.ndarray, state: ConjugateState
) -> tuple[ConjugateState, np.ndarray, np.ndarray]:
    z: Any = state.coordinates
    start, (length, threshold) = z[:, block], ndtr(noise[:, -2:]).T
    size, heaviness = start.shape[1], move.heaviness
    spread = 2 * heaviness / size

    def put(x: Any) -> np.ndarray:
        if size == z.shape[1]:
            return x
        whole = z.copy()
        whole[:, block] = x
        return whole

    def typical_variance(x: Any) -> np.ndarray:
        return (1 - heaviness + heaviness / size * np.vecdot(x, x))[:, None]

    variance = typical_variance(start) * np.exp(spread**0.5 * noise[:, -3:-2])

    def energy(x: Any, velocity: Any) -> np.ndarray:
        scale = np.log(variance / typical_variance(x))[:, 0] ** 2 / spread
        return 0.5 * (scale + np.vecdot(velocity, velocity) / variance[:, 0])

    x, velocity = start, np.sqrt(variance) * noise[:, :-3]
    before = energy(x, velocity) - state.log_density
    angle = move.angle * move._share(length)[:, None]
    if isinstance(move, Hamiltonian):
        order = min(max(int(move.order), 1), MAX_ORDER)
        runs = -(-int(move.kicks) // order)
        lead, weights, gaps = _RULES[order - 1][..., None, None] * (angle / runs)
        cos, sin, cos_lead, sin_lead = (
            np.cos(gaps),
            np.sin(gaps),
            np.cos(lead[0]),
            np.sin(lead[0]),
        )
        x, velocity = _turn((x, velocity), cos_lead, sin_lead)
        for node in [*range(order)] * runs:
            ratio = variance / typical_variance(x)
            force = leaves(put(x)).gradient()[:, block]
            force = variance * np.where(np.isfinite(force), force, 0)
            velocity = velocity + weights[node] * (
                force + (ratio * np.log(ratio) + 1) * x
            )
            x, velocity = _turn((x, velocity), cos[node], sin[node])
        x, velocity = _turn((x, velocity), cos_lead, -sin_lead)
    else:
        x, velocity = _turn((x, velocity), np.cos(angle), np.sin(angle))
    log_p, draws, _ = leaves(proposed := put(x))
    acceptance = np.exp(np.minimum(before - energy(x, velocity) + log_p, 0))
    acceptance = np.where(np.isfinite(log_p + acceptance), acceptance, 0)
    accept = threshold < acceptance
    state = state._replace(
        log_density=np.where(accept, log_p, state.log_density),
        draw=np.where(accept[:, None], draws, state.draw),
        coordinates=np.where(accept[:, None], proposed, z),
    )
    return state, acceptance, np.isnan(log_p)

"""Carry a flow further into the tails than any chain has been.

A chain turns back where the flow stops fitting, so its draws never show how to mend it.
But training needs no draws: any points will do. These are made by the flow itself.
"""

import numpy as np

from foliax.inference.density._tall import (
    Points,
    ValueAndGradient,
    encode,
    forward,
    retrain,
)
from foliax.samplers import TallFlow

MAX_STRETCH, MAX_ROUNDS = 1.7, 7  # short enough for each flow to fit the next points
DEPTH = 12
"""How far the core's log density may fall: no run would draw a point e¹² times as
rare."""
NEW, OLD = 400, 400
"""So many points are tried in a round, and so many draws hold the fit in the bulk."""
HARMLESS = 0.5
"""The misfit at a point that costs a chain there little."""


def extend_to_tails(
    flow: TallFlow,
    points: Points,
    evaluate: ValueAndGradient,
    random: np.random.Generator,
) -> TallFlow:
    """The flow retrained on points ever further out, or itself if it fits there."""
    some = random.permutation(len(points[0]))[:OLD]
    bulk = known = points[0][some], points[1][some]
    typical = _misfits(flow, bulk).mean()
    front = bulk[0]
    for _ in range(MAX_ROUNDS):
        found = _push(flow, bulk[0], front, evaluate, random)
        if len(found[0]) < NEW / 20:
            break
        front = found[0]
        known = np.vstack([known[0], front]), np.vstack([known[1], found[1]])
        before = _misfits(flow, found).mean()
        if before < 2 * typical + HARMLESS:
            continue
        # Knots that spread with these points would be too few where the density bends.
        other = retrain(flow, *known, same_knots=True)
        harms = not _misfits(other, bulk).mean() < 1.2 * typical + HARMLESS / 2
        if harms or not _misfits(other, found).mean() < before:
            break
        flow = other
    return flow


def _misfits(flow: TallFlow, points: Points) -> np.ndarray:
    """|z + g|² over the rest given the core, at each point: 0 if they are normal."""
    return np.square(np.add(*encode(flow, *points)))[:, flow.core :].sum(1)


def _push(
    flow: TallFlow,
    bulk: np.ndarray,
    front: np.ndarray,
    evaluate: ValueAndGradient,
    random: np.random.Generator,
) -> Points:
    """Points beyond the front at which the core still has some density.

    Each is moved out along one axis, so that a short tail does not hold back a long.
    """
    z = encode(flow, bulk, 0 * bulk)[0]
    middle, log_p = np.median(z, axis=0), np.median(_settled(flow, z, evaluate)[0])
    out = (encode(flow, front, 0 * front)[0] - middle)[:, : flow.core]
    chances = out.ravel() ** 2
    picked = random.choice(out.size, NEW, p=chances / chances.sum())
    rows, axes = np.unravel_index(picked, out.shape)
    z = random.standard_normal((NEW, len(middle)))
    z[:, : flow.core] = middle[: flow.core] + out[rows]
    more = random.uniform(0, MAX_STRETCH - 1, NEW)
    z[np.arange(NEW), axes] += more * out[rows, axes]
    marginal, positions, gradients = _settled(flow, z, evaluate)
    kept = marginal > log_p - DEPTH
    return positions[kept], gradients[kept]


def _settled(
    flow: TallFlow, z: np.ndarray, evaluate: ValueAndGradient
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The core's log density, roughly, and positions and gradients to go with it.

    A Newton step on the rest makes up for a flow whose mean is astray.
    """
    positions, log_determinants, _ = forward(flow, z)
    log_p, gradients = evaluate(positions)
    step = np.add(*encode(flow, positions, gradients))
    step[:, : flow.core] = 0
    moved = forward(flow, z + step)[0]
    others, slopes = evaluate(moved)
    better = others > log_p
    positions[better], gradients[better] = moved[better], slopes[better]
    noise = 0.5 * np.square(z[:, flow.core :]).sum(1)
    return np.fmax(log_p, others) + log_determinants + noise, positions, gradients

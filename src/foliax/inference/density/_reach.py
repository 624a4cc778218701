"""Carry a flow further into the tails than any chain has been.

A chain turns back where the flow stops fitting, so its draws never show how to mend it.
But training needs no draws: any points will do. These are made by the flow itself.
"""

import numpy as np

from foliax.inference.density._tall import Points, Probe, decode, encode, retrain
from foliax.samplers import TallFlow

MOST_STRETCH, MOST_ROUNDS = 1.7, 7
DEPTH = 12
"""How far the core's log density may fall, on the way out."""
NEW, OLD = 400, 400
"""So many points are tried in a round, and so many draws hold the fit in the bulk."""
HARMLESS = 0.5
"""The misfit at a point that costs a chain there little."""


def reach(
    flow: TallFlow, points: Points, probe: Probe, random: np.random.Generator
) -> TallFlow:
    """A flow that fits out there already is returned itself."""
    some = random.permutation(len(points[0]))[:OLD]
    bulk = known = points[0][some], points[1][some]
    typical = _misfits(flow, bulk).mean()
    front = bulk[0]
    for _ in range(MOST_ROUNDS):
        found = _push(flow, bulk[0], front, probe, random)
        if len(found[0]) < NEW / 20:
            break
        front = found[0]
        known = np.vstack([known[0], front]), np.vstack([known[1], found[1]])
        before = _misfits(flow, found).mean()
        if before < 2 * typical + HARMLESS:
            continue
        other = retrain(flow, *known)
        harms = not _misfits(other, bulk).mean() < 1.2 * typical + HARMLESS / 2
        if harms or not _misfits(other, found).mean() < before:
            break
        flow = other
    return flow


def _misfits(flow: TallFlow, points: Points) -> np.ndarray:
    """At each point, how far the rest given the core are from standard normal."""
    return np.square(np.add(*encode(flow, *points)))[:, flow.core :].sum(1)


def _push(
    flow: TallFlow,
    bulk: np.ndarray,
    front: np.ndarray,
    probe: Probe,
    random: np.random.Generator,
) -> Points:
    """Points beyond the front at which the core still has some density.

    Each is moved out along one axis, so that a short tail does not hold back a long.
    """
    z = encode(flow, bulk, 0 * bulk)[0]
    middle, level = np.median(z, axis=0), np.median(_settled(flow, z, probe)[0])
    out = (encode(flow, front, 0 * front)[0] - middle)[:, : flow.core]
    chances = out.ravel() ** 2
    picked = random.choice(out.size, NEW, p=chances / chances.sum())
    rows, axes = np.unravel_index(picked, out.shape)
    z = random.standard_normal((NEW, len(middle)))
    z[:, : flow.core] = middle[: flow.core] + out[rows]
    more = random.uniform(0, MOST_STRETCH - 1, NEW)
    z[np.arange(NEW), axes] += more * out[rows, axes]
    marginal, positions, forces = _settled(flow, z, probe)
    kept = marginal > level - DEPTH
    return positions[kept], forces[kept]


def _settled(
    flow: TallFlow, z: np.ndarray, probe: Probe
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The core's log density, roughly, and positions and forces to go with it.

    A Newton step on the rest makes up for a flow whose mean is astray.
    """
    positions, log_determinants = decode(flow, z)
    levels, forces = probe(positions)
    step = np.add(*encode(flow, positions, forces))
    step[:, : flow.core] = 0
    moved = decode(flow, z + step)[0]
    others, pulls = probe(moved)
    better = others > levels
    positions[better], forces[better] = moved[better], pulls[better]
    noise = 0.5 * np.square(z[:, flow.core :]).sum(1)
    return np.fmax(levels, others) + log_determinants + noise, positions, forces

"""Choose a tall flow for positions and the forces at them: which drivers, how many."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from foliax.inference.density._affine import settle
from foliax.inference.density._layer import MOST_MIXED, fit_layer
from foliax.samplers import TallFlow

MOST_DRIVERS, MOST_INNER = 5, 2
GAIN = 0.75
"""A driver must leave at most this share of the divergence."""
ENOUGH = 0.05
"""A divergence that costs the sampler nothing."""
BINS, TRIED = 6, 3

type Points = tuple[np.ndarray, np.ndarray]


class Trained(NamedTuple):
    flow: TallFlow | None
    drivers: list[int]
    whitened: Points
    """The points in the flow's coordinates, after the best affine map."""

    @property
    def divergence(self) -> float:
        return fisher_divergence(*self.whitened)


def fisher_divergence(z: np.ndarray, forces: np.ndarray) -> float:
    return float((z + forces).var(0).sum())


def choose_flow(
    positions: np.ndarray, forces: np.ndarray, most: int = MOST_DRIVERS
) -> Trained:
    """Add drivers one by one, for as long as each removes much of the divergence."""
    dimension = positions.shape[1]

    def inner(s: np.ndarray, pull: np.ndarray) -> TallFlow | None:
        return choose_flow(s, pull, MOST_INNER).flow if s.shape[1] > 1 else None

    # A location on which many others hang shows in no bin, but has a large force.
    stiffest = np.argsort(-forces.std(0) * positions.std(0))
    best = Trained(None, [], settle(positions, forces).whiten(positions, forces))
    while len(best.drivers) < min(most, dimension - 1) and best.divergence > ENOUGH:
        count = TRIED if dimension <= MOST_MIXED else 1
        left = _left_by_each(positions, *best.whitened)
        tried = dict.fromkeys(
            int(j)
            for order, some in ((np.argsort(left), count), (stiffest, 1))
            for j in order[~np.isin(order, best.drivers)][:some]
        )
        found = [_train(positions, forces, [*best.drivers, j], inner) for j in tried]
        other = min(found, key=lambda each: each.divergence)
        if not other.divergence < GAIN * best.divergence:
            break
        best = other
    return best


def retrain(flow: TallFlow, positions: np.ndarray, forces: np.ndarray) -> Trained:
    """A flow of the same shape, which shares its compiled programs."""

    def inner(s: np.ndarray, pull: np.ndarray) -> TallFlow | None:
        return flow.inner and retrain(flow.inner, s, pull).flow

    drivers = np.argsort(flow.order)[: flow.drivers].tolist()
    return _train(positions, forces, drivers, inner)


def _train(
    positions: np.ndarray,
    forces: np.ndarray,
    drivers: list[int],
    inner: Callable[[np.ndarray, np.ndarray], TallFlow | None],
) -> Trained:
    """`inner` trains the drivers' own flow, on their marginal forces."""
    flow = fit_layer(positions, forces, drivers)
    marginal = (a[:, : len(drivers)] for a in encode(flow, positions, forces))
    flow = replace(flow, inner=inner(*marginal))
    points = encode(flow, positions, forces)
    return Trained(flow, drivers, settle(*points).whiten(*points))


def marginal_force(
    flow: TallFlow | None, axis: int, positions: np.ndarray, forces: np.ndarray
) -> np.ndarray:
    """The force along an axis, with the rest following it as a flow has them do.

    It has the same mean as the plain force, at each place, and far less noise.
    """
    if len(positions[0]) == 1:
        return forces[:, 0]
    if flow is None or flow.order[axis] >= flow.drivers:
        flow = fit_layer(positions, forces, [axis])
    pulls = encode(replace(flow, inner=None), positions, forces)[1]
    return pulls[:, flow.order[axis]] / flow.scale[axis]


def encode(flow: TallFlow, positions: np.ndarray, forces: np.ndarray) -> Points:
    """The flow's coordinates of the positions, and the forces in those coordinates."""
    first = np.argsort(flow.order)
    s, y = np.hsplit(((positions - flow.centre) / flow.scale)[:, first], [flow.drivers])
    pull, f = np.hsplit((forces * flow.scale)[:, first], [flow.drivers])
    if flow.mixing is not None:
        y, f = np.linalg.solve(flow.mixing.T, y.T).T, f @ flow.mixing.T
    mean, log_sd = flow.given(s)
    for i, nudge in enumerate(1e-5 * np.eye(flow.drivers)):
        rise, growth = (
            np.subtract(flow.given(s + nudge), flow.given(s - nudge))
        ) / 2e-5
        pull[:, i] += np.sum(f * (rise + growth * (y - mean)) + growth, axis=1)
    if flow.inner is not None:
        s, pull = encode(flow.inner, s, pull)
    sd = np.exp(log_sd)
    return np.hstack([s, (y - mean) / sd]), np.hstack([pull, f * sd])


def _left_by_each(
    positions: np.ndarray, z: np.ndarray, forces: np.ndarray
) -> np.ndarray:
    """For each axis, the divergence left if the rest were rescaled in bins along it."""
    worst = np.argsort((z + forces).var(0))[-MOST_MIXED:]
    z, forces = z[:, worst], forces[:, worst]
    moments = np.hstack([z, forces, z * z, forces * forces, z * forces])
    bins = np.argsort(np.argsort(positions, axis=0), axis=0) * BINS // len(z)
    left = np.zeros(positions.shape[1])
    for each in range(BINS):
        shares = (bins == each) / np.sum(bins == each, axis=0)
        x, f, xx, ff, xf = np.hsplit(shares.T @ moments, 5)
        left += np.sum(
            np.sqrt(np.abs((xx - x * x) * (ff - f * f))) + xf - x * f, axis=1
        )
    return left

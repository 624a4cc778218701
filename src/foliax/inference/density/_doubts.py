"""Signs that draws miss part of the posterior, which ESS and R-hat do not show."""

import math
from collections.abc import Sequence

import numpy as np

from foliax.inference.density._pose import MOST_DENSE
from foliax.inference.density._tall import Probe, marginal_force

HOPELESS = 1e-3
"""A proposal that is accepted less often than this counts as a divergence."""
GRAVE = 0.003
"""The share of draws held by divergences that is enough by itself."""
MANY, CLUSTERED = 0.01, 1.5
"""So is this share of any divergences, if they lie so many sds to one side."""
TAIL, MOST_PROBES = 0.03, 4000
FLANK, MOST_FITTED = 0.4, 1200
"""The draws beside a tail that help to train its layer."""
LEAST_CUT, MOST_ERRORS = 0.3, 3
MOST_NUMBERS = 10_000_000
MARGIN = 0.5
"""A witness is missed if it lies this share of the draws' range beyond that range."""


def stuck(acceptance: np.ndarray) -> np.ndarray:
    """Which draws, (chain, draw), lie in a run of divergences too long for chance.

    A wild proposal diverges once. Where the chain's own place is at fault, as at the
    mouth of a neck, one follows another. Such a place is as hard to enter as to leave,
    so what lies beyond it is missing from the draws.
    """
    diverged = acceptance < HOPELESS
    onsets = diverged[:, 1:] & ~diverged[:, :-1]
    chance = np.clip((onsets.sum() + 1) / (np.sum(~diverged) + 1), 1e-3, 0.9)
    length = max(8, math.ceil(math.log(1e-4 / diverged.size) / math.log(chance)))
    runs = _runs(diverged)
    return diverged & (np.bincount(runs.ravel())[runs] >= length)


def _runs(marks: np.ndarray) -> np.ndarray:
    """Number the runs of equal marks along each chain."""
    changes = np.diff(marks, prepend=~marks[:, :1], axis=1)
    return np.cumsum(changes).reshape(marks.shape)


def neck(
    diverged: np.ndarray,
    held: np.ndarray,
    draws: np.ndarray,
    probe: Probe,
    names: Sequence[str],
    drivers: Sequence[int],
) -> str | None:
    """`held` marks those divergences for which the chain's own place was at fault.

    A proposal can leap into a neck from anywhere, so both tails of a flow's
    `drivers` are tested whatever the divergences say.
    """
    ends, sure = [(axis, side) for axis in drivers for side in (-1, 1)], False
    if diverged.any():
        faulty = draws[held if held.any() else diverged]
        shifts = (faulty.mean(0) - draws.mean((0, 1))) / (draws.std((0, 1)) + 1e-300)
        worst = int(np.abs(shifts).argmax())
        ends.insert(0, (worst, 1 if shifts[worst] > 0 else -1))
        clustered = diverged.mean() > MANY and abs(shifts[worst]) > CLUSTERED
        sure = clustered or held.mean() > GRAVE
    for axis, side in dict.fromkeys(ends):
        if sure or is_cut_off(draws, axis, side, probe, drivers):
            return (
                f"The draws have not converged: they stop short where {names[axis]} "
                f"is {'high' if side > 0 else 'low'}. The posterior has a neck or a "
                "tail there that the chains cannot enter. Use priors that say more, "
                "or, if that parameter is a scale, write the model in a non-centred "
                "form."
            )
    return None


def is_cut_off(
    draws: np.ndarray, axis: int, side: int, probe: Probe, drivers: Sequence[int] = ()
) -> bool:
    """Whether the draws' tail on one side of an axis ends before the density does.

    By Stein's identity, E[(x − c) · force + 1 | x > c] is 0 in a whole tail. In one
    that is cut off it is not, because no force accounts for the end. The test takes
    visits to the tail as independent, and the terms' sd as at least 1, which it is in
    an exponential tail: a sample without its rare deep visits would show less.
    """
    values = side * draws[..., axis]
    flank, cut = np.quantile(values, [1 - FLANK, 1 - TAIL])
    inside = values > cut
    visits = _runs(inside)[inside]
    taken = slice(None, None, math.ceil(len(visits) / MOST_PROBES) or 1)
    if (count := len(np.unique(visits[taken]))) < 10:
        return False
    tail, excess = draws[inside][taken], values[inside][taken] - cut
    beyond = tail[np.argsort(excess)[-10:]]
    beyond[:, axis] += side * excess.max() / 2
    if np.isneginf(probe(beyond)[0]).mean() > 0.5:
        return False  # A wall of the model's own.
    near = np.argwhere((values > flank) & ~inside)
    near = np.vstack([draws[*near[:: math.ceil(len(near) / MOST_FITTED) or 1].T], tail])
    force = marginal_force(drivers, axis, near, probe(near)[1])[-len(tail) :]
    terms = excess * side * force + 1
    spread = np.linalg.norm(np.bincount(visits[taken], terms - terms.mean()))
    error = max(spread / len(terms), count**-0.5)
    return bool(terms.mean() > max(LEAST_CUT, MOST_ERRORS * error))


def missing_mode(
    witnesses: np.ndarray, draws: np.ndarray, names: Sequence[str]
) -> str | None:
    """`witnesses` are places at which chains settled with much mass about them."""
    draws = np.vstack(list(draws[:, :: math.ceil(draws.size / MOST_NUMBERS)]))
    beyond = _beyond(witnesses, draws)
    furthest = beyond.max(1)
    if 1 < draws.shape[1] <= min(MOST_DENSE, len(draws) / 10):
        sds = draws.std(0) + 1e-300
        unit = (draws - draws.mean(0)) / sds
        axes = np.linalg.eigh(unit.T @ unit)[1] / sds[:, None]
        furthest = np.maximum(furthest, _beyond(witnesses @ axes, draws @ axes).max(1))
    if furthest.max() < MARGIN:
        return None
    worst = beyond[furthest.argmax()].argmax()
    return (
        "The draws have not converged: a chain settled during warm-up at a mode that "
        f"they miss, where {names[worst]} is different. Add a constraint that leaves "
        "one mode, such as an order, or sample each mode from an init of its own."
    )


def _beyond(points: np.ndarray, draws: np.ndarray) -> np.ndarray:
    low, high = draws.min(0), draws.max(0)
    return np.maximum(low - points, points - high) / (high - low + 1e-300)

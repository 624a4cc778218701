"""Signs that draws miss part of the posterior, which ESS and R-hat do not show."""

import math
from collections.abc import Sequence

import numpy as np

from foliax.inference.density._pose import MAX_DENSE
from foliax.inference.density._tall import ValueAndGradient, marginal_gradient

DIVERGENT = 1e-3
"""A proposal accepted less often than this, an energy error of 7, counts as
divergent."""
MAX_HELD = 0.003
"""The share of draws held by divergences that fails by itself: an eighth of what lies
beyond one end of a 95% interval."""
MANY, CLUSTERED = 0.01, 1.5
"""So is this share of any divergences, if they lie so many sds to one side."""
TAIL, MAX_PROBES = 0.03, 4000  # the tested share, which holds a 95% interval's end
FLANK, MAX_FITTED = 0.4, 1200
"""The draws beside a tail that help to train its layer."""
MIN_CUT, MAX_ERRORS = 0.3, 3  # a cut's least size, and least z-score
MAX_ERRORS_UNHELD = 4
"""The least z-score where no chain was held. Nearly every run tests some tail, and in a
short one, whose error exceeds `MIN_CUT` / 4, chance would fail one in a few hundred."""
MAX_NUMBERS = 10_000_000  # draws are thinned to 80 MB for the search for modes
MARGIN = 0.5
"""A pilot chain is at another mode if it lies this share of the draws' range beyond
that range: for a normal, at about 8 sds."""


def stuck(acceptance: np.ndarray) -> np.ndarray:
    """Which draws, (chain, draw), lie in a run of divergences too long for chance.

    A wild proposal diverges once. Where the chain's own place is at fault, as at the
    mouth of a funnel, one follows another. Such a place is as hard to enter as to
    leave, so what lies beyond it is missing from the draws.
    """
    diverged = acceptance < DIVERGENT
    onsets = diverged[:, 1:] & ~diverged[:, :-1]
    chance = np.clip((onsets.sum() + 1) / (np.sum(~diverged) + 1), 1e-3, 0.9)
    length = max(8, math.ceil(math.log(1e-4 / diverged.size) / math.log(chance)))
    runs = _runs(diverged)
    return diverged & (np.bincount(runs.ravel())[runs] >= length)


def _runs(marks: np.ndarray) -> np.ndarray:
    """Number the runs of equal marks along each chain."""
    changes = np.diff(marks, prepend=~marks[:, :1], axis=1)
    return np.cumsum(changes).reshape(marks.shape)


def missing_tail(
    diverged: np.ndarray,
    held: np.ndarray,
    draws: np.ndarray,
    evaluate: ValueAndGradient,
    names: Sequence[str],
    conditioning: Sequence[int],
) -> str | None:
    """A message if the draws stop short of a funnel's narrow end or of another tail.

    `held` marks those divergences for which the chain's own place was at fault. A
    proposal can leap into a funnel from anywhere, so both tails of a flow's
    `conditioning` variables are tested whatever the divergences say.
    """
    ends, sure = [(axis, side) for axis in conditioning for side in (-1, 1)], False
    if diverged.any():
        faulty = draws[held if held.any() else diverged]
        shifts = (faulty.mean(0) - draws.mean((0, 1))) / (draws.std((0, 1)) + 1e-300)
        worst = int(np.abs(shifts).argmax())
        ends.insert(0, (worst, 1 if shifts[worst] > 0 else -1))
        clustered = diverged.mean() > MANY and abs(shifts[worst]) > CLUSTERED
        sure = clustered or held.mean() > MAX_HELD
    errors = MAX_ERRORS if held.any() else MAX_ERRORS_UNHELD
    for axis, side in dict.fromkeys(ends):
        if sure or is_cut_off(draws, axis, side, evaluate, conditioning, errors):
            return (
                f"The draws have not converged: they stop short where {names[axis]} "
                f"is {'high' if side > 0 else 'low'}. The posterior has a funnel or a "
                "tail there that the chains cannot enter. Use priors that say more, "
                "or, if that parameter is a scale, write the model in a non-centred "
                "form."
            )
    return None


def is_cut_off(
    draws: np.ndarray,
    axis: int,
    side: int,
    evaluate: ValueAndGradient,
    conditioning: Sequence[int] = (),
    errors: float = MAX_ERRORS,
) -> bool:
    """Whether the draws' tail on one side of an axis ends before the density does.

    By Stein's identity, E[(x − c) ∂log π/∂x + 1 | x > c] is 0 in a whole tail. In one
    that is cut off it is not, because no gradient accounts for the end. The test takes
    visits to the tail as independent, and the terms' sd as at least 1, which it is in
    an exponential tail: a sample without its rare deep visits would show less.
    """
    values = side * draws[..., axis]
    flank, cut = np.quantile(values, [1 - FLANK, 1 - TAIL])
    inside = values > cut
    visits = _runs(inside)[inside]
    taken = slice(None, None, math.ceil(len(visits) / MAX_PROBES) or 1)
    if (count := len(np.unique(visits[taken]))) < 10:
        return False
    tail, excess = draws[inside][taken], values[inside][taken] - cut
    beyond = tail[np.argsort(excess)[-10:]]
    beyond[:, axis] += side * excess.max() / 2
    if np.isneginf(evaluate(beyond)[0]).mean() > 0.5:
        return False  # A wall of the model's own.
    near = np.argwhere((values > flank) & ~inside)
    near = np.vstack([draws[*near[:: math.ceil(len(near) / MAX_FITTED) or 1].T], tail])
    gradient = marginal_gradient(conditioning, axis, near, evaluate(near)[1])[
        -len(tail) :
    ]
    terms = excess * side * gradient + 1
    spread = np.linalg.norm(np.bincount(visits[taken], terms - terms.mean()))
    error = max(spread / len(terms), count**-0.5)
    return bool(terms.mean() > max(MIN_CUT, errors * error))


def missing_mode(
    pilot_ends: np.ndarray, draws: np.ndarray, names: Sequence[str]
) -> str | None:
    """A message if a pilot chain ended, with much mass about it, far from all draws."""
    draws = np.vstack(list(draws[:, :: math.ceil(draws.size / MAX_NUMBERS)]))
    beyond = _beyond(pilot_ends, draws)
    furthest = beyond.max(1)
    if 1 < draws.shape[1] <= min(MAX_DENSE, len(draws) / 10):
        sds = draws.std(0) + 1e-300
        unit = (draws - draws.mean(0)) / sds
        axes = np.linalg.eigh(unit.T @ unit)[1] / sds[:, None]
        furthest = np.maximum(furthest, _beyond(pilot_ends @ axes, draws @ axes).max(1))
    if furthest.max() < MARGIN:
        return None
    worst = beyond[furthest.argmax()].argmax()
    return (
        "The draws have not converged: warm-up found a mode that "
        f"they miss, where {names[worst]} is different. Add a constraint that leaves "
        "one mode, such as an order, or sample each mode from an init of its own."
    )


def too_many_modes(found: int, most: int) -> str:
    return (
        f"The draws have not converged: the posterior has at least {found} separate "
        f"modes, and they cover only the heaviest {most}. Add a constraint that leaves "
        "fewer, such as an order on a mixture's components."
    )


def _beyond(points: np.ndarray, draws: np.ndarray) -> np.ndarray:
    low, high = draws.min(0), draws.max(0)
    return np.maximum(low - points, points - high) / (high - low + 1e-300)

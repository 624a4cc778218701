"""Drop the modes that have no mass, and share the parameter space among the rest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from foliax import inference
from foliax.inference import Problem
from foliax.regression.posterior._prior import Responsibility

DRAWS = 256
"""Masses need only be right to a factor of e or so, since warm-up weighs again."""
NEGLIGIBLE = np.log(1e-6)
"""A mode with less of the mass would not get one draw in a run of the whole budget."""
LAPLACE_ERROR = 0.02
"""For each position of a large field, far more than Laplace's approximation to the log
mass is off by. The weights of thousands of positions spread too far to bound it."""
MAX_KEPT = 8
"""Each step evaluates the density of every mode that is kept."""


def weigh(
    modes: Sequence[Problem], log_volumes: Sequence[float], *, large_field: bool = False
) -> Problem:
    """`log_volumes` are the constants that the modes' densities leave out.

    A mode's mass is the mean weight w = π / q of draws from its standard normal q.
    Where q fits badly that is too low, and a mode is then dropped only if it would be
    even by the lognormal's mean, exp(median + s² / 2), with s from the upper half of
    log w.
    """
    draws = np.random.default_rng(0).standard_normal((DRAWS, modes[0].dimension))
    low, high, landmarks = [], [], []
    for mode, volume in zip(modes, log_volumes, strict=True):
        log_density, marks = probe(mode, draws)
        log_w = log_density + volume + 0.5 * (draws**2).sum(1)
        log_w = log_w.clip(-1e300)
        middle, upper = np.quantile(log_w, [0.5, 0.84])
        spread = min(upper - middle, np.sqrt(mode.dimension))
        low.append(np.logaddexp.reduce(log_w) - np.log(DRAWS))
        high.append(max(low[-1] + spread, middle + spread**2 / 2))
        if large_field:
            at_centre = probe(mode, 0 * draws[:1])[0][0] + volume
            laplace = max(at_centre, log_w.max()) + LAPLACE_ERROR * mode.dimension
            high[-1] = min(high[-1], laplace)
        landmarks.append(np.quantile(marks, [0.25, 0.5, 0.75], axis=0))
    order = np.argsort(-np.array(low))
    kept = [i for i in order if high[i] > max(low) + NEGLIGIBLE][:MAX_KEPT]
    if len(kept) == 1:
        return modes[kept[0]]

    log_masses = np.array(low)[kept]
    below, centres, above = np.moveaxis(np.array(landmarks)[kept], 1, 0)[..., None]
    sds = (above - below) / 1.35 + 1e-300
    # Halved, so that no mode's heavy tail claims the centre of a far lighter one.
    log_heights = (log_masses[:, None] - log_masses.max()) / 2 - np.log(sds).sum(1)

    def restricted(own: int, i: int) -> Problem:
        share = Responsibility(
            centres, sds, log_heights, np.array(own), np.array(log_volumes[i])
        )
        target: Any = modes[i].target
        return replace(modes[i], target=target.restricted(share))

    return inference.join(
        list(map(restricted, range(len(kept)), kept)), softmax(log_masses)
    )


def probe(problem: Problem, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log density, which is −∞ in place of NaN, and the landmarks."""
    target: Any = problem.target
    batches = np.split(positions, range(DRAWS, len(positions), DRAWS))
    with np.errstate(all="ignore"):
        found = [target.with_landmarks(each.T.copy())[::2] for each in batches]
    densities, landmarks = (np.hstack(each).T for each in zip(*found, strict=True))
    return np.where(np.isfinite(densities), densities, -np.inf), landmarks

"""Look for modes, by fitting the Gaussian approximation from many starts.

Modes differ in how they explain the same rows: as signal or as noise, as the bulk or as
outliers. So the starts vary one sd or dispersion at a time over the range in which it
matters, or fit the mean to a part of the rows. A start is dropped as soon as it comes
near a known mode, which usually takes three or four iterations.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._clusters import Clustered, clustered_levels
from foliax.regression.posterior._fitting import MAX_ITERATIONS, take_turns
from foliax.regression.posterior._no_noise import (
    fit_unless_exact,
    refuse_exact_fit,
    towards_no_noise,
)
from foliax.regression.posterior._starts import starts

MAX_STARTS, MAX_MODES = 48, 16
"""They bound the search's time. A model with a few sds has 10 to 20 starts."""
NEAR = 4
"""In sds. The valley between normal modes so close is under 2 in log density."""
NEAR_LOGS = 0.5
"""Sds or dispersions that differ by less on the log scale are also near."""


class Mode(NamedTuple):
    fitted: Sequence[Approximation]
    """Each submodel's Gaussian approximation."""
    clustered: list[Clustered]
    """The levels whose other clusters count as parts of this mode."""


def find_modes(first: Sequence[Approximation]) -> list[Mode]:
    """Fit `first` from where it stands, and add the modes that other starts lead to."""
    fit_unless_exact(first)
    towards_no_noise(first)
    found = [Mode(first, clustered_levels(first))]

    def every_start() -> Iterator[Sequence[Approximation]]:
        for mode in found:  # It grows: two terms may both need to change.
            yield from starts(mode.fitted, mode is found[0])

    with np.errstate(all="ignore"):
        for start in islice(every_start(), MAX_STARTS):
            if len(found) < MAX_MODES and _leads_elsewhere(start, found):
                found.append(Mode(start, clustered_levels(start)))
                refuse_exact_fit(start)
    for each in (each for mode in found for each in mode.fitted):
        each.finish()
    return found


def _leads_elsewhere(start: Sequence[Approximation], found: Sequence[Mode]) -> bool:
    try:
        for _ in range(MAX_ITERATIONS):
            settled = take_turns(start)
            held = any(each.hold.turns for each in start)
            if not held and any(_within(start, mode) for mode in found):
                return False
            if settled:
                break
    except ValueError:  # LinAlgError, or SciPy's refusal of infinities: all overflows.
        return False
    return start[0].across.every([np.isfinite(each.eta).all() for each in start])


def _within(start: Sequence[Approximation], mode: Mode) -> bool:
    free = [[each.direction for each in mode.clustered if each.key is None]]
    return all(map(_near, start, mode.fitted, free + [[]] * len(start)))


def _near(first: Approximation, second: Approximation, free: list[np.ndarray]) -> bool:
    """In the hyperparameters one by one, and in the coefficients by both metrics,
    but for any gap along the `free` directions."""
    precision = np.maximum(*(np.diag(each.hyper_precision) for each in (first, second)))
    reach = np.clip(NEAR / np.sqrt(precision), NEAR_LOGS, 1.5)
    for places in first.constants.values():
        # Where the terms can fit all rows, a dispersion has a plateau, not two modes.
        reach[places[0]] /= max(
            1 - max(first.mean_leverage, second.mean_leverage), 0.01
        )
    if np.any(np.abs(first.hyper - second.hyper) > reach):
        return False
    columns = np.column_stack([first.coefficients - second.coefficients, *free])
    for each in (first, second):
        gap, spanned = np.split(np.linalg.solve(each.covariance_root, columns), [1], 1)
        if free:
            gap = gap - spanned @ np.linalg.lstsq(spanned, gap)[0]
        if not np.linalg.norm(gap) < NEAR:
            return False
    return True

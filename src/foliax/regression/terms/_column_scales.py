"""The size of an ordinary change in each column, to which its default prior is scaled.

For most columns that is the sd. But a long tail or an outlier makes the sd far larger
than the changes that the response shows, and then a prior scaled to it overrules the
data. A rare level makes it far smaller, and then the prior is so wide that a level with
no events has nearly all its posterior far from zero.
"""

from typing import NamedTuple

import numpy as np

from foliax._arrays import Array
from foliax.regression.data import AllReduce
from foliax.regression.data._chunks import chunks
from foliax.regression.terms._collinearity import Collinearity, widening
from foliax.regression.terms._context import Context

SAMPLE = 20_000
"""Quantiles come from so many rows of a process at most, and are then good to 1%."""
SHORT = 0.5
"""A step of fewer sds is short. Columns up to about a lognormal(1) keep their sd."""
FEW_EVENTS = 2
"""No event where so many are expected is unremarkable: it has probability 0.14."""
TIED = 1e-12
"""Values that differ by less than so many sds differ by rounding alone."""


class ColumnScales(NamedTuple):
    scale: np.ndarray
    bulk: np.ndarray
    """Where a step is short, how much further than that the median lies from 0."""


def scale_columns(
    matrix: np.ndarray,
    means: np.ndarray | None,
    sds: np.ndarray,
    context: Context,
    collinearity: Collinearity | None = None,
) -> ColumnScales:
    """Each column's scale: max(sd / widening, step / max(1, events / 2)).

    A column's step is the upper quartile of its distances from its median, leaving out
    those of zero: 1.15 sds for a normal column, and 1 for any indicator. A short step
    takes the sd's place. So does a short step among the events, as of a rate that dies
    out within a small part of the column's range.

    Args:
        means: Of the columns, or None to take distances and `sds` from 0.
        collinearity: How far they follow from each other, if that is to widen the
            priors.
    """
    weights = (context.weights[0] * each for each in (1, *context.events))
    found = [_medians_and_steps(matrix, means, sds, w, context.across) for w in weights]
    medians, steps = np.swapaxes(found, 0, 1)
    short = steps < SHORT * sds
    scale = np.where(short, steps, sds).min(axis=0)
    bulk = np.where(short, np.abs(medians) - scale, 0).max(axis=0, initial=0)
    if collinearity is not None:
        scale /= collinearity.widening
    if context.events:
        centre = 0 if means is None else means
        least = _least(matrix, centre, sds, steps[0], context, collinearity)
        scale = np.fmax(scale, least)
    return ColumnScales(scale, bulk)


def _medians_and_steps(
    matrix: Array, means: Array | None, sds: Array, weights: Array, across: AllReduce
) -> np.ndarray:
    """(2, columns). A step is NaN if the column has one value in the rows sampled."""
    rows = np.flatnonzero(weights)
    shares = weights[rows]
    if len(rows) > SAMPLE:  # One from each of so many runs of equal weight.
        places = np.arange(SAMPLE) + np.random.default_rng(0).random(SAMPLE)
        totals = np.cumsum(shares)
        shares = np.full(SAMPLE, totals[-1] / SAMPLE)
        rows = rows[np.searchsorted(totals[:-1], places * shares)]
    shares = across.joined(shares)
    found = np.full((2, len(sds)), np.nan)
    for j, sd in enumerate(sds):
        values = across.joined(matrix[rows, j]) - (0 if means is None else means[j])
        found[0, j] = 0 if means is None else _quantile(values, shares, 0.5)
        distances = np.abs(values - found[0, j])
        apart = distances > TIED * sd
        found[1, j] = _quantile(distances[apart], shares[apart], 0.75)
    return found


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    if not len(values):
        return np.nan
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))


def _least(
    matrix: np.ndarray,
    means: np.ndarray | float,
    sds: np.ndarray,
    steps: np.ndarray,
    context: Context,
    collinearity: Collinearity | None,
) -> np.ndarray:
    """The least scale that each column's events allow, or NaN if it is constant.

    A coefficient is told by u, the part of its column that the others do not explain.
    For a level of a factor, u is zero but in that level and the reference, and larger
    in the rarer. So events count by u², in units of its size where it is not small,
    √(Σu⁴ / Σu²).
    """
    residuals = None if collinearity is None else collinearity.residuals()
    weights, events = context.weights, context.events
    sums = np.zeros((4 + len(events), len(sds)))
    for chunk in chunks(len(matrix)):
        x, weight = matrix[chunk] - means, weights[1][chunk]
        full = np.square(x / sds)
        own = full if residuals is None else np.square(x @ residuals / sds)
        sums[:4] += [weight @ a for a in (full, full * full, own, own * own)]
        sums[4:] += [weights[0][chunk] * each[chunk] for each in events] @ own
    sums = context.across.total(sums)
    with np.errstate(invalid="ignore"):
        size, own_size = np.sqrt(sums[[1, 3]] / sums[[0, 2]])
    steps = np.where(np.isnan(steps), size * sds, steps)
    unit = own_size * np.minimum(steps / (size * sds), 1)  # Less for a long tail.
    count = sums[4:].min(axis=0) / unit**2
    return steps / widening(size / own_size) / np.maximum(count / FEW_EVENTS, 1)

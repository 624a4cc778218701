"""Pareto smoothing of importance ratios, for many rows at once.

The estimates are ArviZ's, which fits one row at a time: Zhang and Stephens's posterior
mean over a grid, with the weak prior on k of Vehtari and others.
"""

import math

import numpy as np

LONGEST_PRODUCT = 32
"""Longer ones save little, and leave the processor's cache."""
LEVEL_TAIL = 0.5
"""If a whole tail is above this share of its largest ratio, no few draws dominate."""


def smooth_tails(tails: np.ndarray, cutoffs: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's Pareto k, and the fitted quantiles that take the place of its tail.

    A tail is sorted, lies above its cutoff and ends with 1. It is left as it is if the
    fit fails, and k is then ∞. Nor can it be fitted if its first quarter is constant,
    where ArviZ gives NaN. Either the ratios hardly vary, which is the limit k = −∞, or
    a few dwarf the rest, which have underflowed or repeat one draw, and k is ∞.
    """
    count = tails.shape[1]
    excess = tails - cutoffs[:, None]
    quartile = excess[:, int(count / 4 - 0.5)]
    varied = ~(quartile <= excess[:, 0])
    slope = _mean_slope(excess, np.where(varied, quartile, 1))
    shape = np.log1p(-slope[:, None] * excess).mean(1)
    scale = -shape / slope
    shape = (count * shape + 5) / (count + 10)

    depths = -np.log1p(-np.arange(0.5, count) / count)
    quantiles = (scale / shape)[:, None] * np.expm1(shape[:, None] * depths)
    quantiles = np.minimum(cutoffs[:, None] + quantiles, 1)
    shape[~varied | np.isnan(shape)] = np.inf
    shape[~varied & (tails[:, 0] > LEVEL_TAIL)] = -np.inf
    return shape, np.where(np.isfinite(shape)[:, None], quantiles, tails)


def _mean_slope(excess: np.ndarray, quartile: np.ndarray) -> np.ndarray:
    """The posterior mean of −k / σ, with k at its best for each value on a grid."""
    count = excess.shape[1]
    points = 30 + math.isqrt(count)
    grid = 1 - np.sqrt(points / np.arange(0.5, points))
    slopes = grid[:, None] / (3 * quartile) + 1 / excess[:, -1]
    shapes = _sum_of_logs(slopes, excess) / count
    # At a slope of 0 the distribution is exponential, and its scale is the mean.
    rates = np.where(abs(shapes) < 1e-8, 1 / excess.mean(1), -slopes / shapes)
    likelihood = count * (np.log(rates) - shapes)
    weights = np.exp(likelihood - likelihood.max(0))
    return (weights * slopes).sum(0) / weights.sum(0)


def _sum_of_logs(slopes: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Σ log(1 − slope × excess), by logarithms of products too short to overflow."""
    extremes = abs(np.log1p(-slopes[[0, -1]] * excess[:, -1]))
    reach = extremes.max(initial=1, where=np.isfinite(extremes))
    step = int(np.clip(700 // reach, 1, LONGEST_PRODUCT))
    columns, total = np.ascontiguousarray(excess.T), np.zeros(slopes.shape)
    for first in range(0, len(columns), step):
        terms = columns[first : first + step, None] * slopes
        total += np.log(np.subtract(1, terms, terms).prod(0))
    return total

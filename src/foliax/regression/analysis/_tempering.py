"""A row's predictive density, from posteriors in which it has less of its weight.

Let ℓ be its log-likelihood, and Z(w) the evidence when that is multiplied by w. Then
p(yᵢ | y₋ᵢ) = Z(1) / Z(0). The mean of exp ℓ over a refit without the row estimates
that, but falls far short for an outlier, which only the refit's far tail predicts. So
both ends are used, and weights between them if they lie too far apart.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from foliax.inference import diagnose
from foliax.regression.analysis._elpd import log_mean

TOLERANCE, RELATIVE_TOLERANCE = 0.1, 0.002
"""The standard error may be the larger of the first, which is about that of PSIS where
k is 0.7, and that share of the estimate."""
MAX_REFITS = 8  # Each halves a gap, so these span a shift of hundreds of sds.
MIN_OVERLAP = 10
"""Of effective draws that could be from either posterior, for a bridge's error to be
known."""


class Tempered(NamedTuple):
    weight: float
    values: np.ndarray
    """The draws of ℓ."""
    ess: float

    @classmethod
    def of(cls, weight: float, values: np.ndarray) -> "Tempered":
        """From (chain, draw)."""
        ess = diagnose(np.nan_to_num(values)[..., None]).ess_bulk[0]
        return cls(weight, values.ravel(), float(np.fmin(ess, values.size)))


def log_predictive(
    whole: np.ndarray, refit: Callable[[float], np.ndarray | None]
) -> tuple[float, bool]:
    """log Z(1) / Z(0), which is NaN if there was no refit, and whether it is precise.

    `whole` is ℓ in the fit, and `refit` gives it at another weight, or None.
    """
    path, weight = [Tempered.of(1.0, whole)], 0.0
    total = math.nan
    while len(path) <= MAX_REFITS and (values := refit(weight)) is not None:
        path = sorted([*path, Tempered.of(weight, values)], key=lambda e: e.weight)
        estimates, errors = np.transpose([_step(*pair) for pair in pairwise(path)])
        total = float(estimates.sum())
        if np.linalg.norm(errors) <= max(TOLERANCE, RELATIVE_TOLERANCE * abs(total)):
            return total, True
        worst = errors.argmax()
        weight = _between(path[worst], path[worst + 1])
    return total, False


@np.errstate(all="ignore")
def _step(lower: Tempered, upper: Tempered) -> tuple[float, float]:
    """The log ratio of their evidences, and its error, by the better of two ways.

    Importance sampling from the lower one tends to fall short of it, and from the upper
    one to exceed it. An estimate whose error is great is kept between those.
    """
    a, b = (each.values * (upper.weight - lower.weight) for each in (lower, upper))
    sizes = np.array([lower.ess, upper.ess])
    found = _bridge(a, b, sizes), _path(a, b, sizes)
    estimate, error = min(found, key=lambda each: np.fmin(each[1], np.inf))
    if not error <= TOLERANCE:
        least, most = sorted([float(log_mean(a)), -float(log_mean(-b))])
        estimate = np.fmin(np.fmax(estimate, least), most)
    return estimate, np.fmin(error, np.inf)


def _bridge(a: np.ndarray, b: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """Bennett's (1976) r, for which expit(a − r) and expit(r − b) have equal means."""
    from scipy.optimize import brentq  # Slow to import.

    def gap(r: float) -> float:
        return expit(a - r).mean() - expit(r - b).mean()

    ends = b.min() - 30, b.max() + 30
    if not gap(ends[0]) > 0 > gap(ends[1]):
        return math.nan, math.inf
    r = float(brentq(gap, *ends))  # pyright: ignore[reportArgumentType]
    terms = expit(a - r), expit(r - b)
    overlap = terms[0].mean()
    if overlap * sizes.min() < MIN_OVERLAP:
        return r, math.inf
    return r, math.sqrt(np.sum([each.var() for each in terms] / sizes)) / overlap


def _path(a: np.ndarray, b: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """The integral of the mean of ℓ over w, whose slope is the variance of ℓ, by the
    corrected trapezoidal rule (Friel, Hurn and Wyse 2014).

    If the mean is a quadratic, it rises by the average of the two variances. The rule's
    own error is a small share of any `misfit`, unless those differ greatly.
    """
    terms = a / 2 + (a - a.mean()) ** 2 / 12, b / 2 - (b - b.mean()) ** 2 / 12
    misfit = b.mean() - a.mean() - (a.var() + b.var()) / 2
    bias = misfit * np.maximum(1, abs(np.log(a.var() / b.var()))) / 10
    variance = np.sum([each.var() for each in terms] / sizes)
    return terms[0].mean() + terms[1].mean(), np.sqrt(variance + bias**2)


@np.errstate(all="ignore")
def _between(lower: Tempered, upper: Tempered) -> float:
    """The weight that is as many sds of ℓ from each, if 1 / sd is linear in it."""
    ratio = np.fmin(lower.values.std() / upper.values.std(), np.inf)
    share = np.clip(1 / (1 + np.sqrt(ratio)), 0.01, 0.99)
    return float(lower.weight + share * (upper.weight - lower.weight))

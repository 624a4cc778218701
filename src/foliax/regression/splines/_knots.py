"""The knots that one curve needs, judged by penalised least squares."""

from typing import NamedTuple

import numpy as np
from scipy.fft import dct
from scipy.special import chdtrc

from foliax.regression.data._limits import MAX_KNOTS
from foliax.regression.data._values import State
from foliax.regression.splines._basis import (
    curvatures,
    integrate_twice,
    line_columns,
    on_unit,
)

MIN_KNOTS = 10  # mgcv's default
SIZES = (7, MIN_KNOTS, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320, MAX_KNOTS)
"""A spline's error falls as the fourth power of its size: to a quarter at each step."""
TIE = 2.0
"""In nats. A larger basis must gain so much, which noise alone seldom gives it."""
COST = 1.4
"""Of a degree of freedom. At 1, cross-validation now and then follows the noise."""
VARIANCES = np.logspace(-3, 14, 69)
"""Of the coefficients, from a straight line to the limit of float64, in units of the
variance with which the data fix the best known one."""


class Axis:
    """A smooth's variable on the scale from 0 to 1, and the ways to put knots on it."""

    def __init__(self, distinct: np.ndarray) -> None:
        self.values = (distinct - distinct[0]) / np.ptp(distinct)
        ranks = np.linspace(0, 1, len(distinct))
        self._blend = (self.values + ranks) / 2
        self.uneven = bool(abs(self.values - ranks).max() > 0.1)
        """Whether `spread` moves the knots by more than a uniform sample's would."""

    def knots(self, count: int, spread: bool = False) -> np.ndarray:
        """At equally spaced quantiles of the distinct values.

        Those leave the tail of a skewed variable almost bare. If `spread`, the knots
        are the values equally spaced in the mean of rank and position, so there is at
        least half the density of either spacing, but none in a gap.
        """
        steps = np.linspace(0, 1, min(count, len(self.values)))
        if spread and count < len(self.values):
            return np.unique(self.values[np.searchsorted(self._blend, steps)])
        return np.quantile(self.values, steps)

    def bins(self, x: np.ndarray, count: int) -> np.ndarray:
        """Each value's, of so many at most."""
        centres = self.knots(count, spread=True)
        return np.searchsorted((centres[1:] + centres[:-1]) / 2, x)


def axis_of(scale: State, distinct: np.ndarray) -> Axis:
    """On the `scale` of `measure`. A cycle's knots end where they began."""
    if "period" not in scale:
        return Axis(distinct)
    return Axis(np.append(np.unique(on_unit(scale, distinct)), 1))


class Means(NamedTuple):
    """A response averaged in narrow bins of one or more x, with variances σ² /
    weight."""

    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    within: float
    """The weighted sum of squares within the bins."""
    rows: float
    """How many observations the bins hold."""


class Curve(NamedTuple):
    score: float
    fitted: np.ndarray
    noise: float
    """The estimate of σ²."""


def fit_curve(means: Means, knots: np.ndarray) -> Curve:
    basis = integrate_twice(knots, curvatures(knots), means.x)
    return fit_penalised(means, line_columns(means.x), basis)


def fit_penalised(means: Means, free: np.ndarray, basis: np.ndarray) -> Curve:
    """The penalised fit with the best score, −½ n log(RSS / (n − `COST` · edf)²).

    That is generalised cross-validation, on the scale of a log likelihood. It takes up
    a faint wiggle sooner than the posterior does, so the knots will not be what stops
    the posterior. With the `free` columns projected out, let Z'WZ have eigenvalues d,
    and Z'Wy components s along them. Under the penalty 1/τ the coefficients are
    τs / (1 + τd).
    """
    root = np.sqrt(means.weight)
    line = np.linalg.qr(root[:, None] * free).Q
    both = np.c_[means.y, basis]
    both *= root[:, None]
    both -= line @ (line.T @ both)
    y, basis = both[:, 0], both[:, 1:]
    powers, rotation = np.linalg.eigh(basis.T @ basis)
    scores, total = rotation.T @ (basis.T @ y), y @ y + means.within

    variances = VARIANCES[:, None] / (powers[-1] or 1)
    shrunk = 1 / (1 + variances * powers.clip(0))
    coefficients = scores * variances * shrunk
    squares = total - (coefficients * (1 + shrunk)) @ scores
    squares = np.maximum(squares, 1e-12 * total + 1e-300)
    freedom = np.maximum(
        means.rows - COST * (line.shape[1] + (1 - shrunk).sum(1)), 1e-9
    )
    score = -means.rows / 2 * np.log(squares / freedom**2)
    best = score.argmax()
    residual = (y - basis @ (rotation @ coefficients[best])) / root
    return Curve(score[best], means.y - residual, squares[best] / freedom[best])


def search_knots(means: Means, axis: Axis, limit: int) -> tuple[int, bool, Curve]:
    """The least of `SIZES` that fits as well as any, whether it is spread, and its fit.

    The search goes on while a step gains, or a pattern is left in the residuals: a
    quick cycle gains nothing until there are about two knots to each period.
    """
    tried: list[tuple[int, bool, Curve]] = []
    best = -np.inf
    for size in SIZES:
        both = axis.uneven and MIN_KNOTS <= size < len(axis.values)
        for spread in (False, True) if both else (False,):
            knots = axis.knots(min(size, limit), spread)
            if len(knots) > 2:
                tried.append((size, spread, fit_curve(means, knots)))
        leader = max((curve for *_, curve in tried), key=lambda curve: curve.score)
        settled, best = leader.score < best + TIE / 2, leader.score
        if size >= min(limit, len(axis.values)) or (
            settled and size > MIN_KNOTS and not _patterned(means, leader, limit)
        ):
            break
    return next(each for each in tried if each[2].score >= best - TIE)


def _patterned(means: Means, curve: Curve, limit: int) -> bool:
    """Whether the residuals' cosine transform has too much power in some run of terms.

    Runs of one find a cycle, and long runs a bump. The level is about 1% in all.
    """
    residuals = (means.y - curve.fitted) * np.sqrt(means.weight / curve.noise)
    powers = np.asarray(dct(residuals, norm="ortho"))[:limit] ** 2
    sums = np.r_[0, powers.cumsum()]
    return any(
        chdtrc(run, (sums[run:] - sums[:-run]).max()) < 0.001 * run / len(powers)
        for run in 2 ** np.arange(len(powers).bit_length())
    )

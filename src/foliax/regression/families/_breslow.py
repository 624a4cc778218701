"""A pilot fit by Cox's partial likelihood, which gives a baseline its scale of time.

A strong predictor makes the baseline span many orders of magnitude within the first few
events. Splines that missed that would bias the predictor's coefficient. Against a rough
estimate of the cumulative hazard, in place of time, any hazard is nearly level.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from foliax.regression.data import AllReduce

MAX_STEPS, SETTLED = 30, 0.01
"""Of Newton's method, which ends at a squared step of so many sds."""
MAX_MOVE = 4.0
"""Of any row's log risk in one step. A skewed column would otherwise overshoot."""
MIN_RIDGE = 0.04
"""A prior sd of 5 for each sd of a column, which bounds one that separates the rows."""
RUN_EVENTS, RUN_RISE = 6, 1.5
"""A run of events ends once it has so many, and the log cumulative hazard has risen so
far. That leaves about four runs, and more only where the predictors call for them."""
FAR = 1e6
"""In log time, beyond any float."""


class AtRisk(NamedTuple):
    """Rows, each at risk from `entry` until `exit`."""

    entry: np.ndarray
    exit: np.ndarray
    events: np.ndarray
    """The row's weight if it ends with an event, and else 0."""
    risk: np.ndarray
    """Its weight, times its relative hazard."""

    def take(self, rows: np.ndarray) -> "AtRisk":
        return AtRisk(*(each[rows] for each in self))


class RiskSets:
    """For each distinct time of an event, the rows that are at risk then."""

    def __init__(self, rows: AtRisk, across: AllReduce) -> None:
        self.times, self._across = across.unique(rows.exit[rows.events > 0]), across
        self._ends = np.searchsorted(self.times, [rows.entry, rows.exit], "right")
        count = len(rows.exit)
        self._first, self._last = (
            sparse.csc_array(
                (np.ones(count), each, np.arange(count + 1)),
                (len(self.times) + 1, count),
            )
            for each in self._ends
        )
        self.events = across.total(self._last @ rows.events)[1:]

    def sums(self, values: np.ndarray) -> np.ndarray:
        """From the last time back, so that huge risks do not swamp later small ones."""
        changes = self._across.total(self._last @ values - self._first @ values)
        return np.cumsum(changes[:0:-1], 0)[::-1]

    def jumps(self, risk: np.ndarray) -> np.ndarray:
        """Of Breslow's estimate of the cumulative hazard."""
        return self.events / np.maximum(self.sums(risk), 1e-100)

    def expected(self, risk: np.ndarray) -> np.ndarray:
        """Each row's number of events, by that estimate."""
        first, last = np.r_[0, np.cumsum(self.jumps(risk))][self._ends]
        return risk * (last - first)


def relative_risks(
    rows: AtRisk, strata: list[np.ndarray], matrix: np.ndarray, across: AllReduce
) -> np.ndarray:
    """exp(x · β), for centred columns x. A ridge is learned by MacKay's rule, so that
    many columns do not overfit."""
    x = matrix - across.average(matrix, rows.risk)
    sds = np.sqrt(across.average(x**2, rows.risk))
    varying = sds > 1e-9 * across.average(np.abs(matrix), rows.risk)
    x = x[:, varying] / sds[varying]
    sets = [RiskSets(rows.take(each), across) for each in strata]
    slopes, unit, ridge = np.zeros(x.shape[1]), np.eye(x.shape[1]), 1.0
    for _ in range(MAX_STEPS if len(slopes) else 0):
        risk, expected = rows.risk * np.exp(x @ slopes), np.zeros(len(x))
        precision = ridge * unit
        for own, at in zip(sets, strata, strict=True):
            expected[at] = own.expected(risk[at])
            totals = own.jumps(risk[at])[:, None] * own.sums(risk[at, None] * x[at])
            precision -= totals.T / own.events @ totals
        precision += across.total(x.T * expected @ x)
        gradient = across.total((rows.events - expected) @ x) - ridge * slopes
        step = (covariance := np.linalg.inv(precision)) @ gradient
        longest = np.max(across.gather(np.abs(x @ step).max()))
        slopes = slopes + step / max(1, longest / MAX_MOVE)
        used = len(unit) - ridge * covariance.trace()
        ridge = np.clip(used / (slopes @ slopes + 1e-9), MIN_RIDGE, 1e6)
        if step @ gradient < SETTLED:
            break
    return np.exp(x @ slopes)


class Clock(NamedTuple):
    """An increasing function u(t). Its logarithm is a cubic in log t between some
    points, and straight beyond them, as a Weibull distribution's cumulative hazard
    is."""

    log_times: tuple[float, ...]
    log_values: tuple[float, ...]

    @classmethod
    def fitted_to(cls, rows: AtRisk, across: AllReduce) -> Self:
        """Through the means of runs of events. With too few, u is t."""
        sets = RiskSets(rows, across)
        jumps, seen = sets.jumps(rows.risk), np.r_[0, np.cumsum(sets.events)]
        points = np.log([sets.times, np.cumsum(jumps) - jumps / 2])
        firsts, first = [], 0
        while seen[-1] - seen[first] >= RUN_EVENTS:
            firsts.append(first)
            first = max(
                np.searchsorted(seen[:-1], seen[first] + RUN_EVENTS),
                np.searchsorted(points[1], points[1, first] + RUN_RISE),
            )
        if len(firsts) < 2:
            return cls((0.0, 1.0), (0.0, 1.0))
        sums = np.add.reduceat(
            np.vstack([points * sets.events, sets.events]), firsts, 1
        )
        return cls(*map(tuple, (sums[:2] / sums[2]).tolist()))

    def at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """u, and du/dt."""
        times = times.clip(1e-300)
        logs, slopes = self._curve(np.log(times))
        values = np.exp(logs.clip(max=500)) * (times > 1e-300)
        return values, values * slopes / times

    def times(self, values: np.ndarray) -> np.ndarray:
        """The inverse, by a table that is good to about 1 part in 10⁴."""
        table = np.linspace(self.log_times[:-1], self.log_times[1:], 64)
        table = np.r_[-FAR, np.unique(table), FAR]
        return np.exp(
            np.interp(np.log(values.clip(1e-300)), self._curve(table)[0], table)
        )

    def _curve(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Hermite's, and its slope. Harmonic means of the secants keep it rising."""
        knots, values = np.array(self)
        secants = np.diff(values) / np.diff(knots)
        slopes = 2 / (1 / np.r_[secants[0], secants] + 1 / np.r_[secants, secants[-1]])
        inside = x.clip(knots[0], knots[-1])
        i = np.searchsorted(knots[1:-1], inside)
        step, width = inside - knots[i], np.diff(knots)[i]
        cubic = (slopes[i] + slopes[i + 1] - 2 * secants[i]) * (step / width) ** 2
        square = (3 * secants[i] - 2 * slopes[i] - slopes[i + 1]) * step / width
        slope = slopes[i] + 2 * square + 3 * cubic
        value = values[i] + step * (slopes[i] + square + cubic)
        return value + slope * (x - inside), slope

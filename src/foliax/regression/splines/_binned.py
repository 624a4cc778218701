"""A smooth in the pilot fit, which sees a response as its means in narrow bins."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from foliax.regression.data import AllReduce
from foliax.regression.splines._knots import (
    MIN_KNOTS,
    SIZES,
    TIE,
    Axis,
    Curve,
    Means,
    fit_curve,
    fit_penalised,
    search_knots,
)

BINS = 4096
"""Eight for each column of the largest basis."""
PATTERN = 3.0
"""In sds. Noise alone makes neighbours' residuals so alike once in 700 times."""

type Size = tuple[int, ...]


class Binned:
    """The smooth of the places `x` is multiplied by `by`, if there is one."""

    def __init__(self, x: np.ndarray, bins: np.ndarray, by: np.ndarray | None) -> None:
        self.x, self.bin, self.by = x, bins, by
        self.key = x if x.ndim == 1 else bins
        """Equal for rows that the smooth cannot tell apart."""
        self.latest: Any = ()
        """The size that a search last gave."""
        self.needed: Any = ()
        """The largest of those with which the fit of any response ended."""

    def fit(
        self,
        y: np.ndarray,
        residual: np.ndarray,
        weights: tuple[np.ndarray, np.ndarray],
        *,
        search: bool,
        clustered: bool,
        across: AllReduce,
    ) -> np.ndarray:
        """The curve at each row. The `residual`s show where the noise is larger.

        If the rows of a bin are `clustered`, the noise is judged between bins alone.
        """
        from scipy.ndimage import uniform_filter1d

        repeats, weight = (
            w if self.by is None else w * (self.by != 0) for w in weights
        )
        by = 1.0 if self.by is None else self.by
        own = weight * by**2
        parts = repeats, own, weight * by * y, weight * y**2, weight * residual**2
        parts = *parts, *(own * each for each in np.atleast_2d(self.x.T))
        sums = across.total(np.array([np.bincount(self.bin, a, BINS) for a in parts]))
        seen = sums[1] > 0
        count, total, first, second, noise, *x = sums[:, seen]
        if len(total) <= 2 * len(x) or not noise.any():
            return np.zeros(len(y))
        # Fifty bins or more give the local variance to within about 20%. The floor
        # is for stretches with no events, where it would be zero.
        noise, near = uniform_filter1d([noise, count], max(50, len(total) // 8))
        noise = noise / near
        noise = noise / noise.mean() + 0.05
        within = ((second - first**2 / total).clip(0) / noise).sum()
        x = (x / total).T.reshape(-1, *self.x.shape[1:])
        means = Means(x, first / total, total / noise, within, count.sum())
        if clustered:
            means = means._replace(within=0.0, rows=len(x))
        fitted = np.zeros(BINS)
        fitted[seen] = self._curve(means, search).fitted
        return by * fitted[self.bin]

    def _curve(self, means: Means, search: bool) -> Curve:
        raise NotImplementedError


class PilotCurve(Binned):
    """With no `knots` given, it looks for up to `limit`, and whether to spread them."""

    def __init__(
        self,
        x: np.ndarray,
        axis: Axis,
        knots: np.ndarray | None,
        limit: int,
        by: np.ndarray | None = None,
    ) -> None:
        """`x` is on the scale of the `axis`."""
        super().__init__(x, axis.bins(x, BINS), by)
        self.axis, self.knots, self.limit = axis, knots, limit
        self.latest = self.needed = 0, False

    def needed_knots(self) -> np.ndarray | None:
        """None if the fewest will do.

        A smooth gets the next of `SIZES` after the one that its pilot fit needs, since
        that fit is rough, and spare knots cost only time. Spread knots go up two sizes,
        as they are half as dense where most rows are.
        """
        size, spread = self.needed
        if size < MIN_KNOTS:
            return None
        count = SIZES[min(SIZES.index(size) + 1 + spread, len(SIZES) - 1)]
        return self.axis.knots(min(count, self.limit), spread)

    def _curve(self, means: Means, search: bool) -> Curve:
        if search and self.knots is None:
            size, spread, curve = search_knots(means, self.axis, self.limit)
            self.latest = size, spread
            return curve
        knots = self.axis.knots(MIN_KNOTS) if self.knots is None else self.knots
        return fit_curve(means, knots)


class Ladder(NamedTuple):
    """The sizes that a surface's basis may have."""

    rungs: Sequence[Sequence[int]]
    """For each number of a size, its values in order."""
    limit: int
    """Of their product."""

    @property
    def first(self) -> Size:
        return tuple(each[0] for each in self.rungs)

    def above(self, size: Size) -> Iterator[Size]:
        """With some of its numbers one rung higher."""
        pairs = zip(self.rungs, size, strict=True)
        steps = ([n for n in rungs if n >= now][:2] for rungs, now in pairs)
        return (s for s in product(*steps) if prod(size) < prod(s) <= self.limit)

    def spare(self, size: Size) -> Size:
        """The size to use if that one is needed, for a curve's reasons."""
        return max(self.above(size), key=prod, default=size)


class PilotSurface(Binned):
    """`basis` gives the free and the penalised columns of a size, at some places."""

    def __init__(
        self,
        x: np.ndarray,
        basis: Callable[[np.ndarray, Size], tuple[np.ndarray, np.ndarray]],
        ladder: Ladder,
        by: np.ndarray | None,
        across: AllReduce,
    ) -> None:
        bins, count = np.zeros(len(x), int), round(BINS ** (1 / x.shape[1]))
        for own in x.T:
            distinct = across.unique(own)
            unit = (own - distinct[0]) / np.ptp(distinct)
            bins = bins * count + Axis(distinct).bins(unit, count)
        super().__init__(x, bins, by)
        self.ladder, self._basis, self._columns = ladder, basis, {}
        self.latest = self.needed = ladder.first

    def _curve(self, means: Means, search: bool) -> Curve:
        """As `search_knots` does, but each step goes the way that gains most."""

        def fit(size: Size) -> Curve:
            if size not in self._columns:
                self._columns[size] = self._basis(means.x, size)
            return fit_penalised(means, *self._columns[size])

        tried = {(size := self.ladder.first): fit(size)}
        while search and (steps := list(self.ladder.above(size))):
            before = max(curve.score for curve in tried.values())
            tried |= {each: fit(each) for each in steps if each not in tried}
            size = max(steps, key=lambda each: tried[each].score)
            leader = max(tried.values(), key=lambda curve: curve.score)
            if leader.score < before + TIE / 2 and not _patterned(means, leader):
                break
        best = max(curve.score for curve in tried.values())
        size = min((s for s in tried if tried[s].score >= best - TIE), key=prod)
        self.latest = size if search else self.latest
        return tried[size]


def _patterned(means: Means, curve: Curve) -> bool:
    """Whether the residuals of nearest neighbours are alike: Moran's statistic."""
    from scipy.spatial import KDTree

    x = means.x / (means.x.std(0) + 1e-300)
    pairs = np.unique(np.sort(KDTree(x).query(x, 2)[1]), axis=0)
    products = ((means.y - curve.fitted) * np.sqrt(means.weight))[pairs].prod(1)
    return bool(products.sum() > PATTERN * np.linalg.norm(products))

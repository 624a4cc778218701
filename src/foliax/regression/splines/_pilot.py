"""A rough additive fit by least squares, which shows how many knots each smooth needs.

It is Hastie and Tibshirani's backfitting: each term in turn is fitted to what the
others leave. Only sums over rows enter, so the rows may be split over processes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from foliax.regression.data import AllReduce
from foliax.regression.data._chunks import chunks
from foliax.regression.splines._binned import Binned

SWEEPS = 4
"""Each lets the smooths see what the larger terms hid in the one before."""
ROUGH_FITS = 2
"""To weigh the rows before the search. In the first, the noisiest spoil the rest."""
OUTLYING = 6
"""Residuals are cut off at so many times their median size: four sds, if normal."""
POWERS = (1, 0.5, 0)
"""Box and Cox's. The root evens out the variance of counts, and the logarithm makes a
multiplicative model additive."""
CAPS = 16
"""Tried for a row's precision. Weights that are off by a factor of two lose little."""


class OtherTerms(NamedTuple):
    """What a predictor holds beside its smooths."""

    matrix: np.ndarray
    offset: np.ndarray
    varying: list[tuple[np.ndarray, int, np.ndarray]]
    """For effects by level: each row's level, how many there are, and their column."""


class Pilot:
    """A predictor's terms. A row counts `repeats` times, with variance 1 / `trials`.

    That variance is revised from the residuals, by the terms of the `scales` (such as
    sigma's) and for overdispersion.
    """

    def __init__(
        self,
        others: OtherTerms,
        smooths: Sequence[Binned],
        repeats: np.ndarray,
        trials: np.ndarray | float = 1.0,
        *,
        scales: Sequence["Pilot"] = (),
        across: AllReduce,
    ) -> None:
        self.smooths, self._scales, self._across = smooths, scales, across
        self._total = across.total
        self.repeats = np.where(repeats * trials > 0, repeats, 0)
        self._trials = np.where(self.repeats > 0, trials, 1.0)
        self._unequal = bool(scales) or not across.every((self._trials == 1).all())
        self._count = self._total(self.repeats.sum())
        self._columns = others.matrix, others.offset[:, None]
        self._weigh(self._trials)
        self._varying = others.varying

        def nested(x: np.ndarray, index: np.ndarray, levels: int, _: object) -> bool:
            return across.every((across.examples(x, index, levels)[index] == x).all())

        numbered = list(enumerate(self._varying))
        self._nested = [[j for j, v in numbered if nested(s.key, *v)] for s in smooths]

    def fit(self, y: np.ndarray) -> np.ndarray:
        """Size the smooths for `y`, and return the residuals."""
        values = self._across.joined(y[self.weight > 0])
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) < 2:
            return np.zeros(len(y))
        choices = [(y - distinct[0]) / np.ptp(distinct)]
        if distinct[0] >= 0 and len(distinct) > 2:
            positive = np.maximum(y, distinct[0]) + (distinct[0] == 0) * distinct[1] / 2
            # Divided by their geometric mean, all the powers have the same Jacobian.
            positive /= np.exp(self._mean(np.log(positive)))
            choices = [positive**p / p if p else np.log(positive) for p in POWERS]
            choices.sort(key=lambda z: self._mean(self._backfit(z) ** 2))
        for _ in range(ROUGH_FITS if self._unequal else 0):
            self._reweigh(self._backfit(choices[0]))
        # Where one value is common, as in rare events, the others are no outliers.
        robust = bool(counts.max() < len(values) / 3)
        residuals = self._backfit(choices[0], search=True, robust=robust)
        for smooth in self.smooths:
            smooth.needed = max(smooth.needed, smooth.latest)
        return residuals

    def _weigh(self, precision: np.ndarray) -> None:
        self._precision, self.weight = precision, self.repeats * precision
        total = self._total(self.weight.sum())
        sums = self._total(np.hstack([self.weight @ a for a in self._columns]))
        self._centre = sums / total
        gram = self._total(sum(a.T * self.weight[at] @ a for at, a in self._centred()))
        # The ridge settles columns that repeat others, or vary only by rounding.
        ridge = 1e-9 * gram.diagonal() + 1e-20 * self._centre**2 * total + 1e-300
        self._cholesky = cho_factor(gram + np.diag(ridge))

    def _reweigh(self, residual: np.ndarray) -> None:
        """Feasible weighted least squares: regress log |residual| on the scales."""
        precision = self._trials
        for scale in self._scales:
            standard = residual * np.sqrt(precision)
            logs = log_sizes(standard, self.repeats > 0, self._across)
            precision = precision * np.exp(-2 * (logs - scale._backfit(logs)))
        self._weigh(overdispersed(precision, residual, self.repeats, self._across))

    def _mean(self, values: np.ndarray) -> float:
        return self._total(self.weight @ values) / self._total(self.weight.sum())

    def _backfit(
        self, y: np.ndarray, *, search: bool = False, robust: bool = False
    ) -> np.ndarray:
        """The residuals. Without a `search` it is one sweep, with the fewest knots."""
        residual = y.copy()
        curves = np.zeros((len(self.smooths), len(y)))
        effects = np.zeros((len(self._varying), len(y)))
        for sweep in range(SWEEPS if search else 1):
            beyond = 0.0
            if self._unequal and sweep:
                self._reweigh(residual)
            if robust and sweep:
                root = np.sqrt(self._precision)
                sizes = self._across.joined(abs(residual * root)[self.weight > 0])
                limit = OUTLYING * np.median(sizes) / root
                beyond = residual - residual.clip(-limit, limit)
            residual -= beyond
            residual -= self._linear(residual)
            for j, term in enumerate(self._varying):
                noise = self._total(self.weight @ residual**2) / self._count
                residual += effects[j]
                effects[j] = self._shrunk(residual, noise, *term)
                residual -= effects[j]
            for i, smooth in enumerate(self.smooths):
                # Effects of levels that share one x would hide any shape of the curve.
                nested = self._nested[i]
                residual += effects[nested].sum(0)
                effects[nested] = 0
                partial = residual + curves[i]
                curves[i] = smooth.fit(
                    partial,
                    residual,
                    (self.repeats, self.weight),
                    search=search,
                    clustered=bool(nested),
                    across=self._across,
                )
                residual = partial - curves[i]
            residual += beyond
        return residual

    def _centred(self) -> Iterator[tuple[slice, np.ndarray]]:
        for rows in chunks(len(self.weight)):
            yield rows, np.hstack([a[rows] for a in self._columns]) - self._centre

    def _linear(self, y: np.ndarray) -> np.ndarray:
        """The offset gets a coefficient, since `y` need not be on the link's scale."""
        mean = self._mean(y)
        weighted = self.weight * (y - mean)
        sums = self._total(sum(weighted[rows] @ a for rows, a in self._centred()))
        slopes = cho_solve(self._cholesky, sums)
        return mean + np.hstack([a @ slopes for _, a in self._centred()])

    def _shrunk(
        self,
        y: np.ndarray,
        noise: float,
        index: np.ndarray,
        levels: int,
        column: np.ndarray,
    ) -> np.ndarray:
        """Independent effects, whose variance τ² is found by the method of moments.

        A level's sum s = Σ w·column·y has variance h²τ² + hσ², for h = Σ w·column².
        """
        weighted = self.weight * column
        s = self._total(np.bincount(index, weighted * y, levels))
        h = self._total(np.bincount(index, weighted * column, levels))
        excess = (s[h > 0] ** 2 / h[h > 0] - noise).sum()
        if excess <= 0:
            return np.zeros(len(y))
        return column * (s / (h + noise * h.sum() / excess + 1e-300))[index]


def log_sizes(
    residual: np.ndarray, counted: np.ndarray, across: AllReduce
) -> np.ndarray:
    """log(|residual| / median), within the sizes of the `counted` rows.

    The least 1% are raised, since a residual may be zero by chance or by overfitting.
    """
    sizes = across.joined(abs(residual[counted & (residual != 0)]))
    if not len(sizes):
        return np.zeros(len(residual))
    low, middle, high = np.quantile(sizes, [0.01, 0.5, 1])
    return np.log(abs(residual).clip(low, high) / middle)


def overdispersed(
    precision: np.ndarray, residual: np.ndarray, repeats: np.ndarray, across: AllReduce
) -> np.ndarray:
    """1 / (1 / precision + φ), for the φ under which the residuals are likeliest.

    A negative binomial's rate has such a variance, which no exposure brings below φ.
    So has any row, when φ stands for what the pilot fit cannot express. The likelihood
    is the normal one, with the scale profiled out.
    """
    counted = across.joined(precision[repeats > 0])
    floors = 1 / np.geomspace(10 * counted.max(), counted.min(), CAPS)
    squares, variance = repeats * residual**2, 1 / precision
    variances = (variance + floor for floor in floors)
    sums = [(squares @ (1 / v), repeats @ np.log(v)) for v in variances]
    scale, logs = across.total(np.array(sums)).T
    deviance = across.total(repeats.sum()) * np.log(scale + 1e-300) + logs
    return 1 / (variance + floors[deviance.argmin()])

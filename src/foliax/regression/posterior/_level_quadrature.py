"""The exact conditional of each level's intercept, given all else, on a grid."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy import sparse, special

from foliax.regression.model import Likelihood

GRID = np.linspace(-7, 7, 48)
"""In sds. A skewed conditional's long tail needs the width, and its short one the
spacing."""
STEP = 1e-6
"""Of forward differences in one row's log-likelihood."""


class Sites(NamedTuple):
    """A quadratic, hη − ½ cη², that stands for each row's log-likelihood."""

    canonical: np.ndarray
    curvature: np.ndarray


class Quadrature:
    """Levels with equal rows are one pattern, and share all the work.

    Attributes:
        rows: An example of each distinct row of each pattern.
        distinct: Each row's place among those.
        patterns: Each level's pattern.
        counts: How many levels have each pattern.
        owners: Each distinct row's pattern.
        repeats: How often one level has that row.
        by_pattern: The matrix that sums over one level of each pattern.
    """

    def __init__(self, data: Likelihood, index: np.ndarray, levels: int) -> None:
        """`data` lacks these effects, and `index` is each row's level."""
        arrays = jax.tree.leaves((data.rows, data.statistic, data.weight))
        table = pd.DataFrame(np.column_stack(arrays))
        # Rows that shared a hash by accident would only get poor coordinates.
        hashes = pd.util.hash_pandas_object(table, index=False).to_numpy()
        sums = np.zeros(levels, np.uint64)
        np.add.at(sums, index, hashes)
        _, _, self.patterns, self.counts = np.unique_all(sums)
        pairs = pd.factorize(hashes)[0] * levels + self.patterns[index]
        _, self.rows, self.distinct, seen = np.unique_all(pairs)
        self.owners = self.patterns[index[self.rows]]
        self.repeats = seen / self.counts[self.owners]
        self.data: Likelihood = data.take(self.rows)
        self.by_pattern = sparse.csr_array(
            (self.repeats, (self.owners, np.arange(len(seen)))),
            (len(self.counts), len(seen)),
        )

    def kernel(self, eta: np.ndarray, fixed: np.ndarray) -> np.ndarray:
        """The log-likelihood at (distinct rows, points)."""
        statistic = jax.tree.map(lambda a: a[:, None], self.data.statistic)
        found = self.data.observation.kernel(statistic, [eta], fixed[:, None])
        return self.data.weight[:, None] * found

    def conditional(
        self, sites: Sites, eta: np.ndarray, own: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pattern's effect at the `GRID` of the normal that `sites` imply, the
        probability of each point, and each row's log-likelihood there.

        `eta` is the rest of the predictor. `own` is the effects' log sd, and then any
        parameter of the family.
        """
        prior = np.exp(-2 * own[0])
        variance = 1 / (self.by_pattern @ sites.curvature + prior)
        mean = variance * (self.by_pattern @ (sites.canonical - sites.curvature * eta))
        effects = mean[:, None] + np.sqrt(variance)[:, None] * GRID
        kernel = self.kernel(eta[:, None] + effects[self.owners], own[1:])
        logs = self.by_pattern @ kernel - prior / 2 * effects**2
        return effects, special.softmax(logs, 1), kernel

    def misfit(self, sites: Sites, eta: np.ndarray, own: np.ndarray) -> float:
        """About the variance of the log importance weights if each effect came from
        its best normal: Σ skewness² / 6 + excess kurtosis² / 24."""
        chances = self.conditional(sites, eta, own)[1]
        gaps = GRID - (chances @ GRID)[:, None]
        second, third, fourth = ((chances * gaps**k).sum(1) for k in (2, 3, 4))
        each = third**2 / second**3 / 6 + (fourth / second**2 - 3) ** 2 / 24
        return float(self.counts @ each)

    def match(
        self, sites: Sites, eta: np.ndarray, spread: np.ndarray, own: np.ndarray
    ) -> tuple[Sites, np.ndarray]:
        """A step of expectation propagation, on average over `eta` ± each pattern's
        `spread`. Also the gradient in `own` of the marginal log-likelihood.

        A row's site is the regression of its score on the level's effect. With these,
        integrating out a normal effect gives the exact marginal gradient in η, and the
        exact curvature along a level.
        """
        found, gradient, owners = [], np.zeros(len(own)), self.owners
        seen = self.repeats * self.counts[owners]
        for shifted in (eta - spread[owners], eta + spread[owners]):
            effects, chances, kernel = self.conditional(sites, shifted, own)
            at, mean = shifted[:, None] + effects[owners], np.vecdot(chances, effects)
            gaps = effects - mean[:, None]
            variance, weights = np.vecdot(chances, gaps**2), chances[owners]
            scores = weights * (self.kernel(at + STEP, own[1:]) - kernel) / STEP
            covariance = np.vecdot(scores, gaps[owners])
            found.append([mean[owners], variance[owners], scores.sum(1), covariance])
            gradient[0] += self.counts @ ((mean**2 + variance) / np.exp(2 * own[0]) - 1)
            for i, nudge in enumerate(STEP * np.eye(len(own) - 1), 1):
                change = self.kernel(at, own[1:] + nudge) - kernel
                gradient[i] += seen @ np.vecdot(weights, change) / STEP
        mean, variance, score, covariance = np.mean(found, 0)
        curvature = np.maximum(-covariance / variance, 0)
        return Sites(score + curvature * (eta + mean), curvature), gradient / 2

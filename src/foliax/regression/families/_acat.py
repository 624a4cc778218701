"""Adjacent categories: P(y = k + 1 | y is k or k + 1) = F(−aₖ), with aₖ the row's
distance below threshold k."""

import numpy as np

from foliax._arrays import Array, log_sum_exp, xp
from foliax.regression.families._links import log_chances
from foliax.regression.families._ordinal import Ordinal


class AdjacentCategory(Ordinal):
    name, single_precision = "acat", True

    def sides(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return counts[:-1], counts[1:]

    def log_chances(self, distances: Array) -> Array:
        odds = -distances
        if self.link != "logit":
            odds = xp.subtract(*log_chances(self.link, odds))
        logs = xp.concatenate([xp.zeros_like(odds[:1]), xp.cumsum(odds, 0)])
        return logs - log_sum_exp(logs)

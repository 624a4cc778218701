"""A row passes the labels in turn, and at each it stops or goes on.

With aₖ its distance below threshold k, the stopping ratio P(y = k | y ≥ k) is F(aₖ), or
else the continuation ratio P(y > k | y ≥ k) is F(−aₖ). They differ only under cloglog.
"""

import numpy as np

from foliax._arrays import Array, xp
from foliax.regression.families._links import Tails, log_chances
from foliax.regression.families._ordinal import Ordinal


class StoppingRatio(Ordinal):
    name, single_precision = "sratio", True

    def sides(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return counts[:-1], counts[::-1].cumsum()[-2::-1]

    def log_chances(self, distances: Array) -> Array:
        stop, go = self._stop_or_go(distances)
        zero = xp.zeros_like(go[:1])
        return xp.concatenate([zero, xp.cumsum(go, 0)]) + xp.concatenate([stop, zero])

    def _stop_or_go(self, distances: Array) -> Tails:
        return log_chances(self.link, distances)


class ContinuationRatio(StoppingRatio):
    name = "cratio"

    def _stop_or_go(self, distances: Array) -> Tails:
        return log_chances(self.link, -distances)[::-1]

"""Damp the rows' spreads once they swing to and fro.

Beside a steep wall of the likelihood, wide spreads reach it and find a large curvature,
so the next are narrow. Those find none, so the next are wide again. A part of each
change, on the log scale, leads to the same fixed point with no cycle.
"""

from typing import NamedTuple

import numpy as np

from foliax.regression.data import AllReduce

MIN_SHARE = 1 / 8
"""With less, a spread that is ten times too wide would need all the turns there are."""
MIN_SWING = 0.2
"""Of the logarithm of a spread. Less in every row counts as settled."""


class Damping(NamedTuple):
    share: float = 1.0
    swing: np.ndarray | None = None
    """The last change that was called for."""

    def apply(
        self, old: np.ndarray, new: np.ndarray, across: AllReduce
    ) -> tuple[np.ndarray, "Damping"]:
        """The share is halved whenever a change would undo over half of the last."""
        swing, share = np.log(new / old).astype(np.float32), self.share
        if (last := self.swing) is not None:
            large = np.sum(np.abs(swing) > MIN_SWING)
            sums = np.array([swing @ last, last @ last, large], float)
            product, square, large = across.total(sums)
            if large and product < -square / 2:
                share = max(share / 2, MIN_SHARE)
        return new if share == 1 else old * (new / old) ** share, Damping(share, swing)

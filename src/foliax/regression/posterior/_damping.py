"""Damp the rows' spreads once they swing to and fro.

Beside a steep wall of the likelihood, wide spreads reach it and find a large curvature,
so the next are narrow. Those find none, so the next are wide again. A part of each
change, on the log scale, leads to the same fixed point with no cycle.
"""

from typing import NamedTuple

import numpy as np

from foliax.regression.data import AllReduce

MIN_SHARE = 1 / 4
"""With less, a fit would move so little in a turn that it passed for settled."""
UNDONE, REVERSALS = 0.7, 2
"""A cycle is so many changes in a row that each undo so much of the last. The first
turns of a sound fit often overshoot once."""
MIN_SWING = 0.2
"""Of the logarithm of a spread. Less in every row counts as settled."""


class Damping(NamedTuple):
    share: float = 1.0
    swing: np.ndarray | None = None
    """The last change that was called for."""
    reversals: int = 0

    def apply(
        self, old: np.ndarray, new: np.ndarray, across: AllReduce
    ) -> tuple[np.ndarray, "Damping"]:
        """The share of a change that is taken is halved at each cycle."""
        swing, share, reversals = np.log(new / old).astype(np.float32), self.share, 0
        if (last := self.swing) is not None:
            large = np.sum(np.abs(swing) > MIN_SWING)
            sums = np.array([swing @ last, last @ last, large], float)
            product, square, large = across.total(sums)
            if large and product < -UNDONE * square:
                reversals = self.reversals + 1
        if reversals == REVERSALS:
            share, reversals = max(share / 2, MIN_SHARE), 0
        taken = new if share == 1 else old * (new / old) ** share
        return taken, Damping(share, swing, reversals)

"""The sds of many curves, each sampled through its own quantile function.

A curve's log sd is skewed, with a long tail wherever the curve may be straight, and a
proposal for a dozen of them at once is seldom accepted. But given the rest they are all
but independent. So each is a local parameter z, with log sd = T(z), and T is fitted to
its posterior on a grid, which makes z nearly standard normal.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from foliax._arrays import Array, xp
from foliax.priors import Prior
from foliax.priors._mass import log_scales_mass
from foliax.regression.blocks import Scale, pytree
from foliax.regression.terms._hyperpriors import Independent
from foliax.regression.terms._term import TermPrior, Unpacked

REACH, SPACING = 5.0, 0.25
NODES = np.arange(-REACH - SPACING, REACH + 1.5 * SPACING, SPACING)
"""Of z. T is a quadratic B-spline of the quantiles there, and straight beyond."""
GRID = np.arange(-22, 16, 0.04)
"""About the first guess. 500 coefficients fix a log sd to 0.03, and a quick wiggle may
need e¹⁰ times an ordinary sd."""


@pytree
class ManySds(TermPrior):
    sds: Independent
    starts: np.ndarray
    """(curves, 1)"""
    quantiles: np.ndarray
    """(curves, nodes)"""

    @classmethod
    def of(cls, sds: Independent, starts: Any) -> Self:
        starts = np.array(starts)[:, None]
        return cls(sds, starts, starts + NODES)

    def log_mass(self, priors: Sequence[Prior]) -> float:
        """The slopes are for each step between nodes."""
        return log_scales_mass(priors) + len(priors) * np.log(SPACING)

    def unpack(self, free: Array, local: Array) -> Unpacked:
        place = xp.nan_to_num(local + REACH) / SPACING + 1
        node = xp.clip(xp.round(place), 1, len(NODES) - 2).astype(int)
        below, at, above = (
            xp.take_along_axis(self.quantiles, node + i, 1) for i in (-1, 0, 1)
        )
        t, bend = xp.clip(place - node, -0.5, 0.5), above - 2 * at + below
        slope = (above - below) / 2 + t * bend
        logs = at + (0.25 - t * t) * bend / 2 + (place - node) * slope
        log_prior = self.sds.log_density_of_logs(logs) + xp.log(slope).sum(0)
        sds = xp.exp(logs)
        return Unpacked(log_prior, {"scalars": sds}, (Scale.of_sd(sds),))

    def adapt(self, free: Array, mean: np.ndarray, of: Any) -> tuple[Self, float]:
        """`of` are the `PlacedCurves`."""
        grid = self.starts + GRID
        logs = of.by_curve(Scale.of_sd(np.exp(grid))) + grid
        logs += self.sds.by_entry(np.exp(grid))
        masses = special.softmax(logs, 1) + 1e-14
        below = np.cumsum(masses, 1) / (masses.sum(1, keepdims=True) + 1e-14)
        ends = grid + (GRID[1] - GRID[0]) / 2
        pairs = zip(special.ndtri(below.clip(0, 1 - 1e-15)), ends, strict=True)
        quantiles = np.array([np.interp(NODES, *pair) for pair in pairs]) + 1e-3 * NODES
        middle = len(NODES) // 2
        sds = (quantiles[:, middle + 4] - quantiles[:, middle - 4]) / (8 * SPACING)
        steps = (quantiles - self.quantiles)[:, middle] / sds
        return replace(self, quantiles=quantiles), float(np.mean(steps**2))

"""Skewed proposals for the many effects whose conditionals are not quite normal.

A level with twenty binary rows has a skewness of about 0.1. That is harmless alone, but
each adds κ₃² / 6 to the variance of the log weights, and hundreds add up.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MEAN = 2.2186
"""Of √(4 + z²), so that a warp moves no mean."""
PER_CUBIC, STRONGEST = 5.2, 0.8
"""A warp of strength k adds about k / 5.2 times z³ − 3z to the log density. It ceases
to be monotone at |k| = 1."""
TOLERATED, HOPELESS = 0.2, 9.0
"""Variances of the log weights: one that costs only 18% of the draws, and one that
would still be too great if a warp removed most of it."""
PROBE, POINTS, ROUNDS = 128, 4, 3
"""So many points tell that variance. So many for each coordinate remove four fifths of
what a warp can, in each round."""

type Map = Callable[
    [Callable[[np.random.Generator], np.ndarray], int], list[np.ndarray]
]


class Skew(NamedTuple):
    """x = z + k (√(4 + z²) − `MEAN`), for standard normal z of (coordinates,
    points)."""

    strengths: np.ndarray | None = None
    """Each k, as a column."""

    def place(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """x, and its log density."""
        log_q = -0.5 * np.einsum("ij,ij->j", z, z)
        if (k := self.strengths) is None:
            return z, log_q
        root = np.sqrt(4 + z * z)
        return z + k * (root - MEAN), log_q - np.log(1 + k * z / root).sum(0)

    def noise(self, x: np.ndarray) -> np.ndarray:
        if (k := self.strengths) is None:
            return x
        y, rest = x + k * MEAN, 1 - k * k
        return (y - k * np.sqrt(y * y + 4 * rest)) / rest


def fit_skew(
    log_density: Callable[[np.ndarray], np.ndarray],
    shape: tuple[int, int],
    calls: Map,
    affordable: float,
) -> tuple[Skew, float]:
    """Regress the log weights on each z³ − 3z, and shrink as James and Stein do.

    Also returns the variance that is left, roughly.

    Args:
        shape: Of the coordinates and points that the density takes at once.
        calls: Calls a function of a random generator until it has seen so many points.
        affordable: The most points of a round.
    """
    skew, (size, width) = Skew(), shape

    def moments(random: np.random.Generator) -> np.ndarray:
        z = random.standard_normal(shape)
        x, log_q = skew.place(z)
        log_w = log_density(x) - log_q
        log_w -= log_w.mean()
        return np.append((z * (z * z - 3)) @ log_w / 6, log_w @ log_w) / (width - 1)

    left = gain = np.mean(calls(moments, PROBE), 0)[-1]
    for _ in range(ROUNDS if POINTS * size <= affordable else 0):
        if not TOLERATED < gain < HOPELESS:
            break
        found = calls(moments, max(POINTS * size, 4 * PROBE))
        cubics, variance = np.split(np.mean(found, 0), [size])
        noise = size * variance[0] / (6 * len(found) * width)
        cubics *= (kept := 1 - noise / (cubics @ cubics))
        if not kept > 0.2:  # Something else is amiss.
            break
        strengths = PER_CUBIC * cubics[:, None]
        strengths += 0 if skew.strengths is None else skew.strengths
        skew = Skew(strengths.clip(-STRONGEST, STRONGEST))
        left = variance[0] - (gain := 6 * cubics @ cubics / kept)
    return skew, float(left)

"""The peaks of a density of a few dimensions, by Newton's method from many starts.

All starts climb together, on finite differences, so the density is only ever evaluated
on batches of points and its derivatives are never compiled.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np
from scipy.special import softmax

from foliax.samplers import NormalMixture

MAX_STARTS, MAX_STEPS = 24, 30  # four starts for each peak that is kept
DIFFERENCE = 0.01
"""Far above rounding, and far below the scale on which a log sd's density bends."""
LONGEST_STEP, WIDEST = 2.0, 2.0
"""A Newton step and an sd are cut to these, since a plateau has no curvature to bound
them."""
PEAKS = 6
"""Always so many components, some of them repeats, so that fits share compiled code."""

type LogDensity = Callable[[np.ndarray], np.ndarray]
"""Of (points, dimension). It may be −∞, but never NaN."""


def find_peaks(
    log_density: LogDensity, x: np.ndarray, heights: np.ndarray, power: float
) -> NormalMixture:
    """Laplace's approximations at the heaviest peaks, with shares that go as a `power`
    of their masses. Climbs begin at those of the points `x` that top their
    neighbours."""
    from scipy.spatial import KDTree  # Slow to import.

    scaled = x / x.std(0)
    neighbours = KDTree(scaled).query(scaled, 2 * x.shape[1] + 6)[1]
    tops = np.flatnonzero(
        np.isfinite(heights) & (heights >= heights[neighbours].max(1))
    )
    tops = tops[np.argsort(-heights[tops])[:MAX_STARTS]]
    x, heights = x[tops], heights[tops]
    covariances, active = np.zeros((*x.shape, x.shape[1])), np.arange(len(x))
    for _ in range(MAX_STEPS):
        step, covariances[active] = _newton(log_density, x[active], heights[active])
        tried = x[active] + np.array([1, 0.3, 0.05])[:, None, None] * step
        found = log_density(tried.reshape(-1, x.shape[1])).reshape(3, -1)
        best, gain = found.argmax(0), found.max(0) - heights[active]
        x[active[gain > 0]] = tried[best, np.arange(len(best))][gain > 0]
        heights[active] += gain.clip(0)
        if not len(active := active[gain > 0.05]):
            break

    log_masses, kept = heights + np.linalg.slogdet(covariances)[1] / 2, []
    for i in np.argsort(-log_masses):
        gaps = (x[kept] - x[i])[..., None]
        if np.all(gaps.mT @ np.linalg.solve(covariances[kept], gaps) > 1):
            kept.append(i)
    kept = np.resize(kept, PEAKS)
    shares = softmax(power * log_masses[kept]) + 1e-4
    return NormalMixture.of(shares, x[kept], covariances[kept])


def _newton(
    log_density: LogDensity, x: np.ndarray, heights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The step |H|⁻¹g from each point, and |H|⁻¹: H with its eigenvalues made
    positive."""
    size, axes = x.shape[1], DIFFERENCE * np.eye(x.shape[1])
    first, second = np.array(list(combinations(range(size), 2)), int).reshape(-1, 2).T
    moves = np.vstack([axes, -axes, axes[first] + axes[second]])
    found = log_density((x[:, None] + moves).reshape(-1, size)).reshape(len(x), -1)
    rises = np.nan_to_num(found - heights[:, None], neginf=0)
    up, down, both = np.split(rises, [size, 2 * size], axis=1)
    hessian = (up + down)[..., None] * np.eye(size)
    hessian[:, second, first] = both - up[:, first] - up[:, second]
    values, vectors = np.linalg.eigh(hessian / DIFFERENCE**2)
    covariances = vectors / np.abs(values).clip(WIDEST**-2)[:, None] @ vectors.mT
    step = (covariances @ (up - down)[..., None])[..., 0] / (2 * DIFFERENCE)
    length = np.linalg.norm(step, axis=1, keepdims=True)
    return step / np.maximum(length / LONGEST_STEP, 1), covariances

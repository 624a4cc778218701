"""A peak of a density, and Laplace's approximation there from gradients alone."""

from typing import NamedTuple

import numpy as np

from foliax.inference.density._density import WIDTH
from foliax.inference.density._tall import ValueAndGradient

FLAT = 8.0
"""One sd from a peak a normal has fallen by ½. If the density has fallen by this on
both sides, the peak is a point on a curved ridge."""
NEAR = 0.01  # in sds, for differences of gradients: far above rounding
MAX_MISFIT = 0.5
"""Of (z + g)² a coordinate, at draws from Laplace's approximation: an sd that is 30%
off. In a funnel's neck it is over 10."""
SAME, ABOVE = 2, 1
"""A point within so many sds of a peak belongs to it, unless it is so much higher."""


class Peak(NamedTuple):
    """Laplace's approximation, in the density's own coordinates."""

    centre: np.ndarray
    root: np.ndarray
    height: float

    @property
    def log_mass(self) -> float:
        return self.height + np.linalg.slogdet(self.root)[1]

    def placed(self, z: np.ndarray) -> np.ndarray:
        return self.centre + z @ self.root.T

    def whitened(self, points: np.ndarray) -> np.ndarray:
        return np.linalg.solve(self.root, (points - self.centre).T).T

    def distances(self, points: np.ndarray) -> np.ndarray:
        """In its own sds."""
        return np.linalg.norm(self.whitened(points), axis=1)

    def holds(self, points: np.ndarray, heights: np.ndarray) -> np.ndarray:
        return (self.distances(points) <= SAME) & (heights < self.height + ABOVE)

    def reaches(self, point: np.ndarray) -> bool:
        """Whether a chain in this mode could be there. Most are √d sds away."""
        return bool(self.distances(point[None]) < 4 + 2 * len(point) ** 0.5)

    def overlap(self, other: "Peak") -> float:
        """log ∫√(pq) of the two normals if they had one centre: −½ Σ log cosh log kᵢ,
        for the ratios kᵢ of their sds."""
        ratios = np.linalg.svdvals(np.linalg.solve(self.root, other.root))
        return -0.5 * np.log((ratios + 1 / ratios) / 2).sum()


def is_normal(
    evaluate: ValueAndGradient, peak: Peak, random: np.random.Generator
) -> bool:
    """Whether the density is roughly the peak's normal, where that has its mass."""
    z = random.standard_normal((WIDTH, len(peak.centre)))
    misfits = np.square(z + evaluate(peak.placed(z))[1] @ peak.root).mean(1)
    return bool(np.median(misfits) < MAX_MISFIT)


def curvature(
    evaluate: ValueAndGradient, centre: np.ndarray, steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The higher log density at either end of each column of `steps`, and the
    eigenvalues and eigenvectors of −H in their units. Those are 0 if it overflows."""
    heights, gradients = evaluate(centre + np.vstack([steps.T, -steps.T]))
    bend = -np.subtract(*np.split(gradients @ steps, 2))
    bend = (bend + bend.T) / 4 if np.isfinite(bend).all() else np.zeros_like(bend)
    values, vectors = np.linalg.eigh(bend)
    return np.fmax(*np.split(heights, 2)), values, vectors


def laplace(
    evaluate: ValueAndGradient, centre: np.ndarray, guess: np.ndarray, height: float
) -> Peak | None:
    """From differences of gradients: first close by, and then an sd away, where a
    corner looks like any other peak. None at a saddle or on a ridge."""
    root, found = NEAR * guess, None
    for turn in range(3):
        heights, values, vectors = curvature(evaluate, centre, root)
        if turn and np.any(heights < height - FLAT):
            return None
        if values[0] <= 0:
            break
        found = Peak(centre, root := root @ vectors / np.sqrt(values), height)
        if turn and np.abs(np.log(values)).max() < 0.5:
            break
    return found

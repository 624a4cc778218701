"""Learn a quadratic generator from positions and the log density's gradients there."""

from dataclasses import replace

import numpy as np

from foliax.inference._preconditioner import conjugate_root, geometric_scale
from foliax.inference.density._pose import MAX_DENSE
from foliax.samplers import Affine

RANK = 32  # beyond `MAX_DENSE`: cheap, and few enough for 160 points to measure
MAX_GROWTH = 30
"""A direction along which the gradient is constant is taken as so many sds wide."""


def standard(centre: np.ndarray) -> Affine:
    rank = len(centre) if len(centre) <= MAX_DENSE else RANK
    axes = np.eye(len(centre), rank)
    return Affine(centre, np.ones_like(centre), axes, np.ones(rank))


def fit_affine(positions: np.ndarray, gradients: np.ndarray, guess: Affine) -> Affine:
    """The map that leaves the least Fisher divergence, with `guess` as a weak prior."""
    z, g = guess.whiten(positions, gradients)
    z -= z.mean(0)
    g = g - z / (MAX_GROWTH**2 * z.var(0) + 1e-300)
    centre = positions.mean(0)
    if len(centre) > MAX_DENSE:
        scale = np.asarray(guess.scale) * geometric_scale(z, g)
        return _low_rank(centre, scale, *guess.restore(z, g))
    return with_root(centre, guess.root @ conjugate_root(z, g, np.eye(len(centre))))


def with_root(centre: np.ndarray, root: np.ndarray) -> Affine:
    """The map that whitens a normal whose covariance is root · rootᵀ."""
    scale = np.linalg.norm(root, axis=1)
    axes, stretch, _ = np.linalg.svd(root / scale[:, None])
    return Affine(centre, scale, axes, np.maximum(stretch, 1e-12))


def settle(positions: np.ndarray, gradients: np.ndarray) -> Affine:
    """`fit_affine` with no guess."""
    affine = standard(positions.mean(0))
    affine = replace(affine, scale=positions.std(0) + 1e-100)
    for _ in range(6):
        affine, before = fit_affine(positions, gradients, affine), affine
        if distance(before, affine) < 0.2:
            break
    return affine


def distance(first: Affine, second: Affine) -> float:
    """Roughly the greatest |log(length under one / length under the other)|."""
    probes = np.vstack([second.axes.T, np.ones(len(second.scale))])
    probes /= np.linalg.norm(probes, axis=1, keepdims=True)
    moved = second.position(probes)[0] - second.centre + first.centre
    lengths = np.linalg.norm(first.whiten(moved, moved)[0], axis=1)
    return float(np.abs(np.log(lengths + 1e-300)).max())


def _low_rank(
    centre: np.ndarray, scale: np.ndarray, positions: np.ndarray, gradients: np.ndarray
) -> Affine:
    """The diagonal, stretched in the leading span of z + g, which is what it missed.

    Half the points find that span and the others measure it, since among so many
    directions some always look wide by chance.
    """
    z = (positions - positions.mean(0)) / scale
    g = (gradients - gradients.mean(0)) * scale
    half = len(z) // 2
    misses = (z + g)[:half][:: max(1, half // 256)]
    misses = np.pad(misses, ((0, max(0, RANK - len(misses))), (0, 0)))
    span = np.linalg.qr(misses.T @ np.linalg.eigh(misses @ misses.T)[1][:, -RANK:])[0]
    root = np.eye(RANK)
    for _ in range(3):
        root = conjugate_root(z[half:] @ span, g[half:] @ span, root)
    turn, stretch, _ = np.linalg.svd(root)
    return Affine(centre, scale, span @ turn, np.maximum(stretch, 1e-12))

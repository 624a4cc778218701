"""Mixtures of normals for whitened rows, by EM in NumPy, which costs no compiling.

One component is split into two, each of those into two, and so on. The result is an
average of all those levels, which is again a mixture. Its coarse levels give it the
tails that its fine ones lack, so it can grow finer than any one level could.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import linalg

LEVELS = 7  # so 64 components at the finest, and 127 in all
ITERATIONS = 8  # each level starts from the last, and gains little after these
MIN_ROWS = 4  # a component with fewer is dropped, as it has little left without one
MIN_TO_SPLIT = 20  # rows, so that both halves are likely to stay above that
RIDGES = np.logspace(-5, 0.5, 12)  # shares of a parent's covariance, about 3 apart
FLOOR = 1e-6  # the least variance, so that float32 resolves a component on tied values
GAIN = 0.002  # in nats a dimension: a level that gains less is the last


class Component(NamedTuple):
    rows: float
    mean: np.ndarray
    covariance: np.ndarray
    ridge: float


class Clusters(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    log_density: np.ndarray  # of each row, without the factor (2π)^(−size / 2)


def grow(
    x: np.ndarray, weights: np.ndarray, split: int, axes: np.ndarray
) -> Iterator[Clusters]:
    """Ever finer mixtures, for as long as the rows from `split` onwards gain.

    A component is split across its longest axis in the coordinates `x @ axes`.
    """
    weights = weights / weights.mean()
    fitted, held = weights * (np.arange(len(x)) < split), weights[split:]
    shares, parents = np.ones((1, len(x))), [np.eye(x.shape[1])]
    levels, densities, best = [], [], -np.inf
    while len(levels) < LEVELS:
        components, shares, density = _em(x, fitted, shares, parents)
        levels.append(components)
        densities.append(density)
        stacking, density = _stack(np.array(densities), held)
        score = np.average(density[split:], weights=held)
        if score < best + GAIN * x.shape[1]:
            return
        best = score
        counts = [np.array([part.rows for part in level]) for level in levels]
        sizes = [w * n / n.sum() for w, n in zip(stacking, counts, strict=True)]
        _, means, covariances, _ = map(np.array, zip(*chain(*levels), strict=True))
        yield Clusters(np.concatenate(sizes), means, covariances, density)
        shares, parents = _split(x, components, shares, axes)


def _em(x: np.ndarray, weights: np.ndarray, shares: np.ndarray, parents: list) -> tuple:
    """The components, their shares of each row, and each row's log density.

    Each row is judged by components fitted without it, or small ones would keep any row
    that they start with.
    """
    ridges, components, density = {}, [], np.zeros(len(x))
    by_label = dict(enumerate(shares))
    for step in range(ITERATIONS if len(shares) > 1 else 1):
        sizes = {k: share @ weights for k, share in by_label.items()}
        kept = [k for k in sizes if sizes[k] >= min(MIN_ROWS, max(sizes.values()))]
        # Choosing ridges is most of the cost of a step, and they change slowly.
        ridges = ridges if step % 3 != 1 else {}
        found = [
            _fit(x, by_label[k] * weights, parents[k], ridges.get(k)) for k in kept
        ]
        components, terms = map(list, zip(*found, strict=True))
        ridges = {k: part.ridge for k, part in zip(kept, components, strict=True)}
        top = np.max(terms, 0)
        shares = np.exp(np.maximum(terms - top, -50))  # subnormals are slow
        total = shares.sum(0)
        shares /= total
        by_label = dict(zip(kept, shares, strict=True))
        density = top + np.log(total / weights.sum())
    return components, shares, density


def _fit(
    x: np.ndarray, weights: np.ndarray, parent: np.ndarray, ridge: float | None
) -> tuple[Component, np.ndarray]:
    """A component with the covariance S + ridge · parent, and its log terms."""
    count, size = weights.sum(), x.shape[1]
    mean = weights @ x / count
    x, own = x - mean, np.flatnonzero(weights > 1e-3 * weights.max())
    inside = x[own]
    scatter = inside.T * weights[own] @ inside / count + FLOOR * np.eye(size)
    if ridge is None:
        variances, directions = linalg.eigh(scatter, parent, check_finite=False)
        ridged, some = np.maximum(variances, 0)[:, None] + RIDGES, weights[own[:500]]
        squares = (inside[:500] @ directions) ** 2 @ (1 / ridged)
        terms = _left_out(squares, some[:, None] / count, size)
        ridge = float(RIDGES[np.argmax(some @ (terms - np.log(ridged).sum(0) / 2))])
    covariance = scatter + ridge * parent
    whiten = np.linalg.inv(np.linalg.cholesky(covariance))
    errors = x @ whiten.T
    terms = _left_out(np.einsum("ij,ij->i", errors, errors), weights / count, size)
    terms += np.log(count) + np.log(whiten.diagonal()).sum()
    return Component(count, mean, covariance, ridge), terms


def _left_out(squares: np.ndarray, share: np.ndarray, size: int) -> np.ndarray:
    """−d²/2 for a squared Mahalanobis distance, corrected for leaving the row out.

    With the row's `share` s of the weight and k = 1 / (1 − s), the rest have the
    covariance k (Σ − s k δδᵀ), and the row lies kδ from their mean. Sherman and
    Morrison give the new distance and determinant. The weight falls by k.
    """
    k = 1 / np.maximum(1 - share, 1e-3)
    left = np.maximum(1 - share * k * squares, 1e-12)
    return -(k * squares / left + (size + 2) * np.log(k) + np.log(left)) / 2


def _stack(densities: np.ndarray, held: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The levels' weights that fit the last rows best, and all rows' log densities.

    Each level is credited with one row more, so that none is dropped.
    """
    top = densities.max(0)
    ratios, weights = np.exp(densities - top), np.ones(len(densities))
    last = ratios[:, -len(held) :]
    for _ in range(20):
        weights = 1 + weights * (last @ (held / (weights @ last)))
    weights /= weights.sum()
    return weights, top + np.log(weights @ ratios)


def _split(
    x: np.ndarray, components: list, shares: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, list]:
    """The next level's first shares, and the covariance of each one's parent."""
    children, parents = [], []
    for (count, mean, covariance, _), share in zip(components, shares, strict=True):
        longest = axes @ np.linalg.eigh(axes.T @ covariance @ axes)[1][:, -1]
        side = (x - mean) @ longest > 0
        parts = [share * side, share * ~side] if count >= MIN_TO_SPLIT else [share]
        children += parts
        parents += [covariance] * len(parts)
    return np.array(children), parents

"""Mixtures of normals for whitened rows, by EM in NumPy, which costs no compiling.

One component is split into two, each of those into two, and so on. The result is an
average of all those levels, which is again a mixture. Its coarse levels give it the
tails that its fine ones lack, so it can grow finer than any one level could.

A row is shared only among the children of its few likeliest components, so a level
costs about the same however many components it has.
"""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import linalg

LEVELS = 9  # so 256 components at the finest; a density or a draw costs all 511
NEAREST = 8  # components whose children a row may join; the others have little of it
ITERATIONS = 8  # each level starts from the last, and gains little after these
MIN_ROWS = 4  # a component with fewer is dropped, as it has little left without one
MIN_TO_SPLIT = 20  # rows, so that both halves are likely to stay above that
RIDGES = np.logspace(-5, 0.5, 12)  # shares of a parent's covariance, about 3 apart
FLOOR = 1e-6  # the least variance, so that float32 resolves a component on tied values
NEVER = -1e30  # a dropped component's log term, finite so that it can be subtracted
GAIN = 0.002  # in nats a dimension: a level that gains less is the last


class Component(NamedTuple):
    rows: float
    mean: np.ndarray
    covariance: np.ndarray
    ridge: float


class Shares(NamedTuple):
    """A row for each row of data. The children of component k are 2k and 2k + 1."""

    labels: np.ndarray
    values: np.ndarray  # the row's probability of coming from each of those

    def places(self) -> dict[int, np.ndarray]:
        """Where each label is in the flattened arrays, in the order of the rows."""
        labels = self.labels.ravel()
        parts = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum())
        return {label: part for label, part in enumerate(parts) if len(part)}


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
    shares = Shares(np.zeros((len(x), 1), np.int16), np.ones((len(x), 1)))
    parents = {0: np.eye(x.shape[1])}
    levels, densities, best = [], [], -np.inf
    while True:
        components, shares, density = _em(x, fitted, shares, parents)
        levels.append(list(components.values()))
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
        if len(levels) == LEVELS:
            return
        shares = _split(x, components, shares, axes)
        parents = {label: part.covariance for label, part in components.items()}


def _em(
    x: np.ndarray, weights: np.ndarray, shares: Shares, parents: dict[int, np.ndarray]
) -> tuple[dict[int, Component], Shares, np.ndarray]:
    """The components by label, their shares of each row, and each row's log density.

    Each row is judged by components fitted without it, or small ones would keep any row
    that they start with.
    """
    places, values = shares.places(), shares.values
    members = {k: x[where // values.shape[1]] for k, where in places.items()}
    ridges, components, density = {}, {}, np.zeros(len(x))
    for step in range(ITERATIONS if len(places) > 1 else 1):
        weighted = (values * weights[:, None]).ravel()
        own = {k: weighted[where] for k, where in places.items()}
        sizes = {k: share.sum() for k, share in own.items()}
        enough = min(MIN_ROWS, max(sizes.values()))
        places = {k: where for k, where in places.items() if sizes[k] >= enough}
        # Choosing ridges is most of the cost of a step, and they change slowly.
        ridges = ridges if step % 3 != 1 else {}
        components, terms = {}, np.full(values.shape, NEVER)
        for k, where in places.items():
            found = _fit(members[k], own[k], parents[k // 2], ridges.get(k))
            components[k], terms.ravel()[where] = found
        ridges = {k: part.ridge for k, part in components.items()}
        top = terms.max(1)
        values = np.exp(np.maximum(terms - top[:, None], -300))  # subnormals are slow
        total = values.sum(1)
        values /= total[:, None]
        density = top + np.log(total / weights.sum())
    return components, shares._replace(values=values), density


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
    x: np.ndarray, components: dict[int, Component], shares: Shares, axes: np.ndarray
) -> Shares:
    """The next level's first shares. A small component's second child gets none."""
    nearest = np.argsort(-shares.values, 1)[:, :NEAREST]
    shares = Shares(*(np.take_along_axis(a, nearest, 1) for a in shares))
    places, sides = shares.places(), np.zeros((shares.values.size, 2))
    for k in places.keys() & components.keys():
        (count, mean, covariance, _), where = components[k], places[k]
        longest = axes @ np.linalg.eigh(axes.T @ covariance @ axes)[1][:, -1]
        beyond = (x[where // nearest.shape[1]] - mean) @ longest > 0
        sides[where, np.int8(beyond & (count >= MIN_TO_SPLIT))] = 1
    labels = 2 * shares.labels.reshape(-1, 1) + np.arange(2, dtype=np.int16)
    values = shares.values.reshape(-1, 1) * sides
    return Shares(labels.reshape(len(x), -1), values.reshape(len(x), -1))

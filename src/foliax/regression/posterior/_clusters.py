"""Find the levels whose rows fall into clusters, any of which a t could follow.

Such a level, of a grouping factor or of a predictor, has a mode at each cluster, almost
whatever the other levels do. With K of them there are 2ᴷ modes or more, too many to fit
one by one, so each level gets a switch.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from foliax.regression.blocks import Key
from foliax.regression.model import Likelihood
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._fitting import fit
from foliax.regression.posterior._structure import intercepts

CLUSTERS = 4
"""The most for one level, its present one included."""
OUTLYING = 3
"""In sigmas. A cluster that is nearer leaves no valley to speak of."""
MIN_OUTLYING = 0.2
"""Under this share of a level's rows cannot outweigh the rest."""
VALLEY, NEGLIGIBLE = 1.0, 9.0
"""In log density: the least dip that counts, and how far below the best a cluster may
be."""
STARTS, EM_STEPS, MAX_COLUMNS = 8, 15, 500


class Clustered(NamedTuple):
    """One level, and the shifts of its predictor that reach each cluster."""

    key: Key | None
    """Of its effects, or None for a level of a predictor, ..."""
    level: int
    direction: np.ndarray
    """... which this change of the coefficients shifts by 1."""
    shifts: np.ndarray
    shares: np.ndarray
    """Of the mass, roughly."""
    sigma: float
    row: Likelihood
    """One of its rows, ..."""
    eta: float
    """... and the predictor there before any shift."""


class _Rows(NamedTuple):
    eta: np.ndarray
    sigma: np.ndarray
    nu: np.ndarray
    weight: np.ndarray


def clustered_levels(mode: Sequence[Approximation]) -> list[Clustered]:
    """The approximation can settle between two clusters, with a level's sd covering
    both. Such a level is first moved to the nearer, and the approximation fitted
    again."""
    mean, found = mode[0], _find(mode[0])
    astray = [each for each in found if abs(each.shifts[0]) > each.sigma]
    if astray:
        mean.effects, coefficients = mean.effects.copy(), mean.coefficients.copy()
        for each in astray:
            coefficients += each.shifts[0] * each.direction
            if each.key is not None:
                mean.effects[mean.structure.places[each.key][0, each.level]] += (
                    each.shifts[0]
                )
        mean.set_coefficients(coefficients, narrowing=100)
        fit(mode)
        found = _find(mean)
    return found


def _find(mean: Approximation) -> list[Clustered]:
    data = mean.expander.likelihoods[0]
    observation = data.observation
    if (
        not observation.family.student_t
        or observation.prior_only
        or mean.submodel.composed
    ):
        return []
    eta, found, auxiliary = mean.expander.etas[0, 0], [], mean.expander.auxiliary()
    sigma, nu = (np.broadcast_to(np.exp(each), eta.shape) for each in auxiliary)
    outlying = data.weight * (np.abs(eta) > OUTLYING * sigma)
    for key, index, count in _classifications(mean):
        far, total = (
            mean.across.total(np.bincount(index, w, count))
            for w in (outlying, data.weight)
        )
        order = np.argsort(index, kind="stable")
        ends = np.searchsorted(index[order], np.arange(count + 1))
        for level in np.flatnonzero(far > MIN_OUTLYING * total).tolist():
            rows = order[ends[level] : ends[level + 1]]
            direction, prior = _freedom(mean, key, level, rows)
            if direction is None:
                continue
            own = _Rows(
                *(mean.across.joined(a[rows]) for a in (eta, sigma, nu, data.weight))
            )
            shifts, shares = _clusters(own, prior)
            if len(shifts) > 1:
                row = data.take(rows[:1]).mapped(lambda a: mean.across.joined(a)[:1])
                each = Clustered(
                    key=key,
                    level=level,
                    direction=direction,
                    shifts=shifts,
                    shares=shares,
                    sigma=float(own.sigma.mean()),
                    row=row,
                    eta=own.eta[0],
                )
                found.append(each)
    return found


def switchable(mean: Approximation) -> list[Key]:
    """The independent, normal effects that give each row of the mean an intercept."""
    effects, rows = mean.submodel.effects, mean.submodel.parts[0]
    plain = (
        k for k in mean.structure.index if effects[k].alike and not effects[k].penalty
    )
    return [key for key in plain if intercepts(rows, key, mean.across)]


def _classifications(
    mean: Approximation,
) -> Iterator[tuple[Key | None, np.ndarray, int]]:
    """Each row's level, and the number of levels: for each grouping factor that has
    intercepts, and for each run of columns that are indicators of distinct rows."""
    rows = mean.submodel.parts[0]
    for key in switchable(mean):
        index = mean.structure.index[key][: len(rows.offset)]
        yield key, index, mean.submodel.effects[key].levels
    if mean.prior.bounded.any() or len(mean.coefficients) > MAX_COLUMNS:
        return
    index, count = np.zeros(len(rows.offset), int), 1
    for column in rows.matrix.T:
        ends = mean.across.gather([column.min(), column.max()])
        on = column > np.min(ends)
        if np.ptp(ends) == 0 or not mean.across.every(
            np.all(column[on] == np.max(ends))
        ):
            continue
        if not mean.across.every(np.all(index[on] == 0)):
            yield None, index, count
            index, count = np.zeros_like(index), 1
        index[on], count = count, count + 1
    if count > 1:
        yield None, index, count


def _freedom(
    mean: Approximation, key: Key | None, level: int, rows: np.ndarray
) -> tuple[np.ndarray | None, tuple[Any, Any]]:
    """The coefficients' `direction`, if the level can move alone; and the slope and the
    precision of the prior, along a shift."""
    if key is not None:
        inverse = np.linalg.inv(mean.scales[key].root[..., 0, 0])
        precision = inverse[:, 0] @ inverse
        effects = mean.effects[mean.structure.places[key]]
        return 0 * mean.coefficients, (-precision @ effects[:, level], precision[0])
    x = mean.rows.matrix @ mean.basis
    sums = mean.across.total(x[rows].sum(0))
    step = np.linalg.lstsq(mean.across.total(x.T @ x), sums)[0]
    alone = sums @ step > (1 - 1e-6) * mean.across.total(len(rows))
    prior = mean.prior_gradient @ step, step @ mean.prior_precision @ step
    return mean.basis @ step if alone else None, prior


def _clusters(rows: _Rows, prior: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """The separate peaks of the log density of a shift, and their shares. EM climbs to
    them from quantiles of the residuals −η. The nearest comes first."""
    (eta, sigma, nu, weight), (slope, precision) = rows, prior

    def log_density(shifts: np.ndarray) -> np.ndarray:
        terms = (nu + 1) / 2 * np.log1p(((eta + shifts[:, None]) / sigma) ** 2 / nu)
        return slope * shifts - precision * shifts**2 / 2 - terms @ weight

    shifts = np.quantile(-eta, (np.arange(STARTS) + 0.5) / STARTS, method="nearest")
    for _ in range(EM_STEPS):
        weights = weight * (nu + 1) / (nu * sigma**2 + (eta + shifts[:, None]) ** 2)
        shifts = (slope - weights @ eta) / (precision + weights.sum(1))
    heights, kept = log_density(shifts), [np.abs(shifts).argmin()]
    for i in np.argsort(-heights):
        dips = (
            min(heights[i], heights[j])
            - log_density(np.linspace(shifts[i], shifts[j], 12)).min()
            for j in kept
        )
        if heights[i] > heights.max() - NEGLIGIBLE and min(dips) > VALLEY:
            kept = [*kept, i][:CLUSTERS]
    return shifts[kept], softmax(heights[kept])

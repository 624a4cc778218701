"""Coefficients that fit a part of the rows far better than the current ones do."""

from collections.abc import Iterator

import jax
import numpy as np

from foliax.regression.data import AllReduce
from foliax.regression.model import Rows
from foliax.regression.posterior._approximation import Approximation
from foliax.regression.posterior._expansion import Expansion

MAX_FITS = 8
"""Of each sort, as many as the modes that are kept."""
MAX_ROWS = 2000
"""Of those that a robust fit reads. They show any cluster that could make a mode."""
NU = 0.25
"""With this ν, a tight cluster of ν / (1 + ν) = 20% of the rows makes a mode."""
BANDS, MAX_ELEMENTAL, EM_STEPS = 8, 200, 25
EM_WORK = 2e7
"""The most multiplications in one step of all the robust fits."""
MAX_SUBSETS, NEWTON_STEPS = 60, 8


def robust_fits(mean: Approximation) -> list[tuple[np.ndarray, float]]:
    """Changes to the coefficients, each with the scale of the rows that it fits.

    They are the best distinct maxima of a t likelihood, found by EM. It starts from
    bands of the residuals, which find shifted rows, and from random elemental subsets
    (Rousseeuw and Van Driessen 2006), which find rows on another plane.
    """
    residuals = _residuals(mean)
    if residuals is None:
        return []
    # Processes sample rows of their own, but must then choose the same subsets.
    own, random = np.random.default_rng(0).spawn(2)
    some = own.choice(len(residuals), min(len(residuals), MAX_ROWS), replace=False)
    across, data = mean.across, mean.expander.likelihoods[0]
    x = across.joined(mean.rows.matrix[some] @ mean.basis)
    y, weight = (across.joined(a[some]) for a in (residuals, data.weight))
    rows, columns = x.shape
    ranks = np.argsort(np.argsort(y))
    chosen = [ranks * BANDS // rows == band for band in range(BANDS)]
    elemental = min(MAX_ELEMENTAL, int(EM_WORK / (rows * columns**2)))
    chosen += [random.permutation(rows) < columns for _ in range(elemental)]

    def least_squares(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each fit's coefficients, and its squared residuals."""
        weighted = (weights * weight)[:, None] * x.T
        gram = weighted @ x
        gram += np.eye(columns) * (1e-12 * gram + 1e-100)
        changes = np.linalg.solve(gram, weighted @ y[:, None])[..., 0]
        return changes, (y - changes @ x.T) ** 2 + 1e-16 * y.var() + 1e-200

    changes, squares = least_squares(np.array(chosen) + 1e-9)
    nearest = min(columns + rows // BANDS, rows - 1)
    variance = np.partition(squares, nearest)[:, [nearest]]
    for _ in range(EM_STEPS):
        weights = (NU + 1) / (NU + squares / variance)
        variance = ((weights * squares) @ weight / (weights @ weight))[:, None]
        changes, squares = least_squares(weights)
    heights = (
        -(np.log(variance) + (NU + 1) * np.log1p(squares / variance / NU)) @ weight
    )

    kept: list[int] = []
    for i in np.argsort(-heights):
        apart = np.mean(((changes[kept] - changes[i]) @ x.T) ** 2, axis=1)
        if len(kept) < MAX_FITS and np.all(apart > variance[kept, 0]):
            kept.append(i)
    return [(mean.basis @ changes[i], float(variance[i, 0]) ** 0.5) for i in kept]


def subset_steps(mean: Approximation) -> list[np.ndarray]:
    """Newton's steps for sets of rows that a dispersion's formula can single out.

    A set whose dispersion has grown to cover a misfit has a score statistic gᵀH⁻¹g near
    its number of rows, where a set that is fitted well has one near the columns'.
    """
    data, across, slots = mean.expander.likelihoods[0], mean.across, mean.submodel.slots
    others = [rows for name, rows in data.rows.items() if name != data.predictors[0]]
    if not others:
        return []
    x, eta, found = mean.rows.matrix @ mean.basis, mean.eta, []
    here = mean.expander.expand(slots, eta, mean.spread)
    spare = len(eta) - len(data.weight)
    ridge = 1e-6 * (across.total((x.T * here.curvature) @ x) + mean.prior_precision)

    def newton(rows: np.ndarray, at: Expansion) -> tuple[np.ndarray, float]:
        score = across.total(at.slope[rows] @ x[rows])
        own = across.total((x[rows].T * at.curvature[rows]) @ x[rows])
        return (step := np.linalg.solve(own + ridge, score)), score @ step

    def refined(rows: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Under another link, steps are at most 1 on the link's scale."""
        total = np.zeros(len(step))
        for _ in range(0 if mean.predicted.link == "identity" else NEWTON_STEPS):
            longest = np.max(across.gather(np.abs(x[rows] @ step).max(initial=1)))
            total += step / longest
            at = mean.expander.expand(slots, eta + rows * (x @ total), mean.spread)
            step = newton(rows, at)[0]
        return mean.basis @ (total + step)

    for subset in (rows for other in others for rows in _subsets(other, across)):
        step, statistic = newton(rows := np.pad(subset, (0, spare)), here)
        count = across.total(data.weight[subset].sum())
        if statistic > min(count / 4, 2 * len(step) + 4):
            found = sorted([*found, (statistic, rows, step)], key=lambda each: -each[0])
            del found[MAX_FITS:]
    return [refined(rows, step) for _, rows, step in found]


def _residuals(mean: Approximation) -> np.ndarray | None:
    """None unless the family can take rows for outliers."""
    data = mean.expander.likelihoods[0]
    family, eta = data.observation.family, mean.expander.etas[0, 0]
    if family.own and family.link == "identity":
        return jax.tree.leaves(data.statistic)[0] - eta
    return -eta if family.student_t else None


def _subsets(rows: Rows, across: AllReduce) -> Iterator[np.ndarray]:
    """The rows at either end of each column, those at the low end of all, as a factor's
    first level is, and those of the largest levels of each grouping factor."""
    columns = np.hstack([rows.matrix, *(each.values for each in rows.dense)])
    columns = columns[:, :MAX_SUBSETS]
    some = across.joined(columns[:: 1 + len(columns) // MAX_ROWS])
    low, high = np.quantile(some, [0.25, 0.75], axis=0)
    least = np.min(across.gather(columns.min(0)), axis=0)
    most = np.max(across.gather(columns.max(0)), axis=0)
    for j in np.flatnonzero(least < most):
        column = columns[:, j]
        yield column <= low[j] if low[j] < most[j] else column < most[j]
        yield column >= high[j] if high[j] > least[j] else column > least[j]
    yield np.all(columns == least, axis=1)
    for index in (each.index for each in rows.indexed):
        levels, counts = np.unique(across.joined(index), return_counts=True)
        for level in levels[np.argsort(-counts, kind="stable")[:MAX_SUBSETS]]:
            yield index == level

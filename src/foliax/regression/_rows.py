"""The rows that the sampler sees: centred, and as few as give the same likelihood."""

from collections.abc import Iterable
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd

from foliax.regression import _pool as pool
from foliax.regression._slabs import slabs, take
from foliax.regression.families import Likelihood


class Rows(NamedTuple):
    """What one linear predictor reads."""

    matrix: np.ndarray
    offset: np.ndarray
    indices: tuple[np.ndarray, ...]
    """Each factor's level in each row."""
    slopes: tuple[np.ndarray, ...]
    """Each factor's varying columns."""
    penalised: tuple[np.ndarray, ...]
    """Each field's level in each row, then the columns of smooths and a horseshoe."""


class Observations(NamedTuple):
    parts: tuple[Rows, ...]
    """The mean's predictor first."""
    statistic: Any
    weight: np.ndarray
    summary: tuple[np.ndarray, ...]
    """The values and weights that the family's normaliser is summed over."""

    def take(self, which: np.ndarray) -> "Observations":
        taken: dict[int, np.ndarray] = {}  # Predictors may share their arrays.

        def once(a: np.ndarray) -> np.ndarray:
            if id(a) not in taken:
                taken[id(a)] = take(a, which)
            return taken[id(a)]

        parts, statistic, weight = jax.tree.map(once, self[:3])
        return Observations(parts, statistic, weight, self.summary)


def reduce_rows(likelihood: Likelihood, data: Observations) -> Observations:
    """Merge equal rows. A Gaussian model with p columns and no groups keeps p + 1."""
    rows = data.parts[0]
    quadratic = likelihood.plain and likelihood.name in ("gaussian", "lognormal")
    quadratic &= likelihood.law.residual
    if quadratic and not _indices(rows):
        blocks = [rows.matrix, *rows.penalised]
        matrix = np.hstack(blocks) if rows.penalised else rows.matrix
        factor = triangle(matrix, rows.offset, data.weight)
        cuts = list(accumulate(block.shape[1] for block in blocks))
        matrix, *penalised, offset = np.split(factor, cuts, axis=1)
        rows = Rows(matrix, offset[:, 0], (), (), tuple(penalised))
        return Observations((rows,), (), np.ones(len(factor)), data.summary)
    data = _merge(data, likelihood.affine, quadratic)
    if not (indices := _indices(data.parts[0])):
        return data
    widest = max(indices, key=np.max)  # In its order, effects stay in the cache.
    return data.take(np.argsort(widest, kind="stable"))


def triangle(matrix: np.ndarray, last: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """R of the QR factorisation of √weight · [matrix, last], slab by slab."""
    factor = np.empty((0, matrix.shape[1] + 1))
    for part in slabs(len(matrix), 4 * matrix.shape[1]):
        slab = np.column_stack([matrix[part], last[part]]) * np.sqrt(weight[part, None])
        factor = np.linalg.qr(np.vstack([factor, slab]), "r")
    return factor


def pooled_triangle(
    matrix: np.ndarray, last: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    """`triangle`, of the rows of all processes."""
    own = triangle(matrix, last, weight)
    return np.linalg.qr(pool.joined(own), "r") if pool.shared() else own


def _indices(rows: Rows) -> list[np.ndarray]:
    return [*rows.indices, *(each for each in rows.penalised if each.ndim == 1)]


def _merge(data: Observations, affine: bool, quadratic: bool) -> Observations:
    """Merge rows with equal predictors. A quadratic kernel lets offsets differ."""
    rows, count = data.parts[0], len(data.weight)
    parts = (rows._replace(offset=np.zeros(count)),) if quadratic else data.parts
    arrays = jax.tree.leaves((_indices(rows), parts, () if affine else data.statistic))
    distinct = {id(a): a for a in arrays}.values()
    cell = _cells((c for a in distinct for c in np.atleast_2d(a.T)), count)
    if cell is None:
        return data
    weight = np.bincount(cell, data.weight)

    def average(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, data.weight * values) / weight

    example = np.empty(len(weight), int)
    example[cell] = np.arange(count)
    merged = data.take(example)._replace(weight=weight)
    if affine:
        merged = merged._replace(statistic=jax.tree.map(average, data.statistic))
    if not quadratic:
        return merged
    offset = average(rows.offset)
    within = np.average((rows.offset - offset[cell]) ** 2, weights=data.weight)
    return merged._replace(
        parts=(merged.parts[0]._replace(offset=offset),),
        summary=(np.sqrt([within]), data.summary[1]),
    )


def _cells(columns: Iterable[np.ndarray], count: int) -> np.ndarray | None:
    """Number the distinct rows; None as soon as too many are to be worth merging."""
    cell = np.zeros(count, np.int64)
    for column in columns:
        codes, values = pd.factorize(column)
        if len(values) > 0.97 * count:
            return None
        cell, distinct = pd.factorize(cell * len(values) + codes)
        if len(distinct) > 0.97 * count:
            return None
    return cell

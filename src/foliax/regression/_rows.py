"""The rows that the sampler sees: centred, and as few as give the same likelihood."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from foliax.regression._factors import Factor
from foliax.regression._families import Family, Gaussian, KnownErrors


@dataclass(frozen=True)
class Rows:
    matrix: np.ndarray
    offset: np.ndarray
    statistic: np.ndarray
    weight: np.ndarray
    indices: tuple[np.ndarray, ...]
    """Each factor's level in each row."""
    slopes: tuple[np.ndarray, ...]
    """Each factor's varying columns."""
    summary: tuple[np.ndarray, ...]
    """The values and weights that the family's normaliser is summed over."""

    def take(self, which: np.ndarray) -> "Rows":
        return Rows(
            self.matrix[which],
            self.offset[which],
            self.statistic[which],
            self.weight[which],
            tuple(index[which] for index in self.indices),
            tuple(slopes[which] for slopes in self.slopes),
            self.summary,
        )


def gather_rows(
    family: Family,
    matrix: np.ndarray,
    offset: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    factors: tuple[Factor, ...],
) -> Rows:
    """The rows that have weight. Under the identity link, y moves to the offset."""
    used = weight > 0
    summary = family.summarise(y[used], weight[used])
    if family.link == "identity":
        offset, y = offset - y, np.zeros_like(y)
    indices = tuple(factor.index for factor in factors)
    slopes = tuple(factor.matrix for factor in factors)
    rows = Rows(matrix, offset, family.statistic(y), weight, indices, slopes, summary)
    return rows if used.all() else rows.take(used)


def reduce_rows(family: Family, rows: Rows) -> Rows:
    """Merge equal rows. A Gaussian model with p columns and no groups keeps p + 1."""
    quadratic = isinstance(family, Gaussian | KnownErrors)
    if quadratic and not rows.indices:
        factor = triangle(rows.matrix, rows.offset, rows.weight)
        ones = np.ones(len(factor))
        return Rows(factor[:, :-1], factor[:, -1], 0 * ones, ones, (), (), rows.summary)
    rows = _merge(rows, quadratic)
    if not rows.indices:
        return rows
    widest = max(rows.indices, key=np.max)  # In its order, effects stay in the cache.
    return rows.take(np.argsort(widest, kind="stable"))


def triangle(matrix: np.ndarray, last: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """R of the QR factorisation of √weight · [matrix, last], slab by slab."""
    factor = np.empty((0, matrix.shape[1] + 1))
    step = max(4096, 4 * matrix.shape[1])
    for first in range(0, len(matrix), step):
        part = slice(first, first + step)
        slab = np.column_stack([matrix[part], last[part]]) * np.sqrt(weight[part, None])
        factor = np.linalg.qr(np.vstack([factor, slab]), "r")
    return factor


def _merge(rows: Rows, quadratic: bool) -> Rows:
    """Merge rows with equal predictors. A quadratic kernel lets offsets differ."""
    keys = [*rows.indices, *rows.matrix.T, *(c for s in rows.slopes for c in s.T)]
    cell = _cells(keys if quadratic else [rows.offset, *keys], len(rows.offset))
    if cell is None:
        return rows
    weight = np.bincount(cell, rows.weight)
    example = np.empty(len(weight), int)
    example[cell] = np.arange(len(cell))
    merged = rows.take(example)
    statistic = np.bincount(cell, rows.weight * rows.statistic) / weight
    merged = replace(merged, statistic=statistic, weight=weight)
    if not quadratic:
        return merged
    offset = np.bincount(cell, rows.weight * rows.offset) / weight
    within = np.average((rows.offset - offset[cell]) ** 2, weights=rows.weight)
    return replace(merged, offset=offset, summary=(np.sqrt([within]), rows.summary[1]))


def _cells(columns: Iterable[np.ndarray], count: int) -> np.ndarray | None:
    """Number the distinct rows; None as soon as too many are to be worth merging."""
    cell = np.zeros(count, np.int64)
    for column in columns:
        codes, values = pd.factorize(column)
        cell, distinct = pd.factorize(cell * len(values) + codes)
        if len(distinct) > 0.97 * count:
            return None
    return cell

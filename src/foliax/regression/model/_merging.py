"""The rows that the sampler sees: as few as give the same likelihood."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import accumulate

import jax
import numpy as np
import pandas as pd

from foliax.regression.data._chunks import triangle
from foliax.regression.model._regression import Likelihood, Rows

MAX_DISTINCT = 0.97
"""Merging copies the rows, which a gain of under 3% does not repay."""


def reduce_rows(data: Likelihood) -> Likelihood:
    """Merge equal rows. A Gaussian model with p columns and no groups keeps p + 1."""
    if data.correlated:
        return data
    rows = data.mean
    quadratic = data.observation.plain and data.observation.family.normal
    if quadratic and not rows.indexed:
        parts = [rows.matrix, *(each.values for each in rows.dense)]
        factor = triangle(
            np.hstack(parts) if rows.dense else rows.matrix, rows.offset, data.weight
        )
        cuts = list(accumulate(part.shape[1] for part in parts))
        matrix, *parts, offset = np.split(factor, cuts, axis=1)
        dense = (replace(a, values=b) for a, b in zip(rows.dense, parts, strict=True))
        rows = {data.predictors[0]: Rows(matrix, offset[:, 0], (), tuple(dense))}
        return replace(data, rows=rows, statistic=(), weight=np.ones(len(factor)))
    data = _merge(data, quadratic)
    if not data.mean.indexed:
        return data
    # In the order of the factor with most levels, effects stay in the cache.
    widest = max((each.index for each in data.mean.indexed), key=np.max)
    return data.take(np.argsort(widest, kind="stable"))


def _merge(data: Likelihood, quadratic: bool) -> Likelihood:
    """Merge rows with equal predictors. A quadratic kernel lets offsets differ."""
    rows, count, affine = data.mean, len(data.weight), data.observation.affine
    compared = rows._replace(offset=np.zeros(count)) if quadratic else data.rows
    indices = [each.index for each in rows.indexed]
    arrays = jax.tree.leaves((indices, compared, () if affine else data.statistic))
    distinct = {id(a): a for a in arrays}.values()
    cell = _cells((c for a in distinct for c in np.atleast_2d(a.T)), count)
    if cell is None:
        return data
    weight = np.bincount(cell, data.weight)

    def average(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, data.weight * values) / weight

    example = np.empty(len(weight), int)
    example[cell] = np.arange(count)
    merged = replace(data.take(example), weight=weight)
    if affine:
        merged = replace(merged, statistic=jax.tree.map(average, data.statistic))
    if not quadratic:
        return merged
    offset = average(rows.offset)
    within = np.average((rows.offset - offset[cell]) ** 2, weights=data.weight)
    rows = {data.predictors[0]: merged.mean._replace(offset=offset)}
    if data.observation.family.known_errors:  # No normaliser reads the summary.
        merged = replace(merged, constant=data.constant - within * weight.sum() / 2)
    return replace(merged, rows=rows, summary=(np.sqrt([within]), data.summary[1]))


def _cells(columns: Iterable[np.ndarray], count: int) -> np.ndarray | None:
    """Number the distinct rows; None as soon as too many are to be worth merging."""
    cell = np.zeros(count, np.int64)
    for column in columns:
        codes, values = pd.factorize(column)
        if len(values) > MAX_DISTINCT * count:
            return None
        cell, distinct = pd.factorize(cell * len(values) + codes)
        if len(distinct) > MAX_DISTINCT * count:
            return None
    return cell

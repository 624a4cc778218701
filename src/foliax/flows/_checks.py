"""Refuse data that has no density, on which the likelihood would grow without end."""

from typing import Any

import numpy as np

from foliax.errors import InputError, warn
from foliax.flows._data import Data
from foliax.flows._gaussian import typical
from foliax.flows._tables import name_columns


def refuse(data: Data, columns: np.ndarray, problem: str) -> None:
    """Raise if the mask `columns` marks any. `problem` has a place for their names."""
    if columns.any():
        marked = name_columns(np.flatnonzero(columns), data.names)
        raise InputError(problem.format(marked))


def whole_numbers(data: Data, dtype: Any) -> np.ndarray:
    """The columns of whole numbers small enough for `dtype` to add noise to."""
    size = np.maximum(abs(data.low), abs(data.high))
    return data.whole & (size * np.finfo(dtype).eps < 1 / 16)


def check_density(data: Data, discrete: np.ndarray, dtype: Any) -> None:
    """`discrete` marks the columns that will be dequantised."""
    fractional = discrete & ~data.whole
    refuse(data, fractional, "Only whole numbers can be dequantised, not {}.")
    continuous = ~np.broadcast_to(discrete, data.low.shape).ravel()
    x = data.sample.x.reshape(len(data.sample.x), -1).astype(float)
    constant = continuous & (np.ptp(x, axis=0) == 0)
    refuse(data, constant, "A constant has no density. Leave out {}.")
    centre, sd = np.median(x, 0), x.std(0)
    refuse(
        data,
        continuous & (sd < 100 * np.finfo(dtype).eps * abs(centre)),
        f"{np.dtype(dtype)} is too coarse for the differences within {{}}. Subtract "
        "a typical value, or fit float64 data under `jax.enable_x64()`.",
    )
    if data.sample.x.ndim == 2 and continuous.sum() > 1:
        dependent = np.zeros(len(continuous), bool)
        dependent[continuous] = _dependent(x[:, continuous], dtype)
        refuse(
            data,
            dependent,
            "There is no density, because each of {} is a copy or a linear function of "
            "the others. Leave out one from each such set.",
        )
    given = data.sample.condition[:, np.ptp(data.sample.condition * 1.0, axis=0) > 0]
    if data.sample.x.ndim == 2 and continuous.any() and given.size:
        dependent = np.zeros(len(continuous), bool)
        both = _dependent(np.hstack([x[:, continuous], given]), dtype)
        dependent[continuous] = both[: continuous.sum()]
        refuse(
            data,
            dependent,
            "There is no density, because `condition` determines {}, alone or "
            "together. Leave the condition's own columns out of the data.",
        )
    ordered, third = np.sort(x, 0), max(len(x) // 3, 10)
    spiked = continuous & (ordered[third:] == ordered[:-third]).any(0)
    if spiked.any():
        warn(
            f"One value fills a third or more of "
            f"{name_columns(np.flatnonzero(spiked), data.names)}, so the log density "
            "will mostly reward a spike there. If the values lie on a grid, scale them "
            "to whole numbers, which are dequantised."
        )


def _dependent(x: np.ndarray, dtype: Any) -> np.ndarray:
    """The columns that others determine, to within rounding."""
    # Shrinking each row keeps linear relations, and stops outliers from faking one.
    x = x - np.median(x, 0)
    x /= typical(x)
    shrink = 1 / np.maximum(abs(x).max(1, keepdims=True), 1)
    x = (x - np.average(x, 0, shrink[:, 0] ** 2)) * shrink
    x /= np.linalg.norm(x, axis=0)
    correlation, tolerance = x.T @ x, max((30 * np.finfo(dtype).eps) ** 2, 1e-13)
    if len(x) < x.shape[1] + 10:  # with so few rows, only copies show
        return (1 - abs(correlation) < tolerance).sum(0) > 1
    values, vectors = np.linalg.eigh(correlation)
    return (abs(vectors[:, values < tolerance]) > 1e-3).any(1)

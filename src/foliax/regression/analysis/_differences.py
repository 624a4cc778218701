"""The two designs of a central difference, at any scale and clear of any jump."""

import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.design import Design

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

STEP = 1e-4
"""In sds of the column."""
FINER = 1000
"""A step so many times shorter tells a jump, which it does not shrink, from a slope."""


def either_side(
    fit: "Fit", column: pd.Series, design: Callable[[pd.Series], Design]
) -> tuple[list[Design], np.ndarray]:
    """The designs with the column moved down and up, and each row's whole step."""
    ends = [_ends(fit, column, size) for size in (STEP, STEP / FINER)]
    coarse, fine = ([design(end) for end in pair] for pair in ends)
    near = np.zeros(len(column), bool)
    for a, b, c, d in zip(*map(_columns, coarse + fine), strict=True):
        far, close, rounding = np.abs(b - a), np.abs(d - c), 1e-13 * np.abs(a).max()
        if (close > 0.6 * far + rounding).any():
            raise InputError(
                f"The prediction jumps at some rows' values of {column.name!r}, so it "
                "has no slope there. Use contrasts()."
            )
        near |= far > 2 * FINER * (close + rounding)
    low, high = (a.mask(near, b) for a, b in zip(*ends, strict=True))
    distance = high - low
    if column.dtype.kind in "mM":
        distance = distance / pd.Timedelta(days=1)
    return [design(low), design(high)] if near.any() else coarse, distance.to_numpy()


def _ends(fit: "Fit", column: pd.Series, size: float) -> tuple[pd.Series, pd.Series]:
    """The column moved down and up, within its range."""
    fitted = [] if fit._rows is None else [fit._rows.table[column.name]]
    every = pd.concat([column, *fitted])
    if column.dtype.kind in "mM":
        reach = max((every.max() - every.min()) / 4, pd.Timedelta(hours=1))
        column, step = column.dt.as_unit("us"), reach.as_unit("us") * size
    else:
        column, every = column.astype(float), every.astype(float)
        sd = every.std(ddof=0) or abs(every.max()) or 1.0
        # A positive column may be under a logarithm, which bends ever more near zero.
        reach = column.clip(1e-4 * sd, sd) if every.min() > 0 else sd
        step = size * np.maximum(reach, 1e-7 * column.abs())
    low, high = column - step, column + step
    if every.min() == every.max():
        return low, high
    return low.clip(lower=every.min()), high.clip(upper=every.max())


def _columns(design: Design) -> Iterator[np.ndarray]:
    for name, predictor in design.predictors.items():
        yield predictor.offset
        for term in (predictor.population, *predictor.effects):
            for loading in itertools.chain(*term.loadings[name]):
                yield from loading.values.T

"""Average slopes and contrasts: how the prediction changes when a column does."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.analysis._average import Averages
from foliax.regression.analysis._columns import (
    distinct,
    is_number,
    like,
    predictors,
)
from foliax.regression.analysis._imputed import holding
from foliax.regression.analysis._predict import Missing
from foliax.regression.analysis._residuals import with_residuals_of
from foliax.regression.design import Design

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


MAX_CONTRASTS = 1000  # More is a mistake, such as every value of a number.
STEP = 1e-4
"""In sds of the column."""
FINER = 1000
"""A step so many times shorter tells a jump, which it does not shrink, from a slope."""


def slopes(
    fit: "Fit",
    names: str | Iterable[str] | None = None,
    by: Any = None,
    *,
    data: Any = None,
    weights: Any = None,
    kind: Literal["link", "mean"] = "mean",
    include_group_specific: bool = True,
    parameter: str | None = None,
    prob: float = 0.95,
    summary: bool = True,
    draws: int | None = None,
    seed: int | None = None,
    missing: Missing = "error",
    horizon: float | None = None,
) -> Any:
    """Average marginal effects: the prediction's derivative, averaged over the rows.

    It counts every term that a column enters. For dates it is per day.

    Args:
        names: Numeric columns. By default, all that are predictors.
        by: Averages within groups: a column's name, a list of names, or a label a row.
        data: The rows to average over. By default those fitted, with their weights.
        horizon: The mean of a survival time is that of the lesser of it and this. By
            default it is the end of the follow-up; `math.inf` gives the whole mean.
        draws: As for `loo`. The other arguments are those of `predict_summary`.
    """
    rows = Averages(
        fit,
        data,
        by,
        weights,
        kind=kind,
        groups=include_group_specific,
        parameter=parameter,
        prob=prob,
        draws=draws,
        seed=seed,
        missing=missing,
        horizon=horizon,
    )
    table = rows.table
    if names is None:
        numbers = (name for name, roles in fit._roles.items() if "number" in roles)
        names = [n for n in numbers if n in table and is_number(fit, table[n])]
    if not (names := predictors(fit, names)):
        raise InputError("No predictor is a number. For labels, use contrasts().")

    def slope(name: str) -> np.ndarray:
        if name not in table or not is_number(fit, table[name]):
            raise InputError(
                f"{name!r} serves as labels, so it has no slope. Use contrasts()."
            )
        designs, step = _either_side(
            fit, table[name], partial(_changed, fit, rows, name, moved=True)
        )
        low, high = (rows.average(each, scale=1 / step) for each in designs)
        return high - low

    return rows.result([*map(slope, names)], summary, pd.Index(names, name="column"))


def contrasts(
    fit: "Fit",
    name: str,
    values: Iterable[Any] | None = None,
    by: Any = None,
    *,
    pairwise: bool = False,
    ratio: bool = False,
    data: Any = None,
    weights: Any = None,
    kind: Literal["link", "mean"] = "mean",
    include_group_specific: bool = True,
    parameter: str | None = None,
    prob: float = 0.95,
    summary: bool = True,
    draws: int | None = None,
    seed: int | None = None,
    missing: Missing = "error",
    horizon: float | None = None,
) -> Any:
    """The average prediction if every row had one value, less that under another.

    Args:
        name: The column to set.
        values: Each is compared with the first. By default a factor's levels, or a
            number's lower and upper quartiles.
        pairwise: Compare every pair of values.
        ratio: Divide the averages, as for a relative risk.
        by: As for `slopes`, like the other arguments.
    """
    (name,) = predictors(fit, [name])
    rows = Averages(
        fit,
        data,
        by,
        weights,
        kind=kind,
        groups=include_group_specific,
        parameter=parameter,
        prob=prob,
        draws=draws,
        seed=seed,
        missing=missing,
        horizon=horizon,
    )
    if not include_group_specific and fit._roles[name] == {"group"}:
        raise InputError(f"{name!r} has no effect without the group effects.")
    column = (rows.whole if fit._rows is None else fit._rows.table)[name]
    if values is None:
        values = distinct(column)
        if is_number(fit, column) and len(values) > 2:
            quartiles = column.quantile([0.25, 0.75], interpolation="nearest")
            values = quartiles if quartiles.is_unique else values[[0, -1]]
    chosen = like(column, values).unique()
    count = (len(chosen) - 1) * (len(chosen) / 2 if pairwise else 1)
    if not 1 <= count <= MAX_CONTRASTS:
        raise InputError(
            f"The {len(chosen):,} values of {name!r} make {count:,.0f} contrasts. Give "
            f"values that make from 1 to {MAX_CONTRASTS:,}."
        )
    rows.check_room(int(count) + len(chosen))
    averages = [
        rows.average(_changed(fit, rows, name, chosen[[i]].repeat(len(rows.table))))
        for i in range(len(chosen))
    ]
    pairs = itertools.islice(itertools.combinations(range(len(chosen)), 2), int(count))
    sign, combine = ("/", np.divide) if ratio else ("-", np.subtract)
    found = {
        f"{chosen[j]} {sign} {chosen[i]}": combine(averages[j], averages[i])
        for i, j in pairs
    }
    return rows.result([*found.values()], summary, pd.Index([*found], name=name))


def _changed(
    fit: "Fit", rows: Averages, name: str, values: Any, moved: bool = False
) -> Design:
    """The rows' design with other values in one column.

    True values that are estimated stay as they are. If they are the column's own, they
    are replaced, unless they are only `moved` with it. A row that is moved keeps its
    latent residual too, which has no derivative in time.
    """
    table = rows.table.copy(deep=False)
    table[name] = values
    design = fit._design(table, groups=rows.groups)
    if moved:
        design = with_residuals_of(rows.base, design)
    return holding(design, rows.base, None if moved else name)


def _either_side(
    fit: "Fit", column: pd.Series, design: Callable[[pd.Series], Design]
) -> tuple[list[Design], np.ndarray]:
    """The designs of a central difference that is clear of any jump, and its steps."""
    ends = [_moved(fit, column, size) for size in (STEP, STEP / FINER)]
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


def _moved(fit: "Fit", column: pd.Series, size: float) -> tuple[pd.Series, pd.Series]:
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
            for loading in () if term.kriged else itertools.chain(*term.loadings[name]):
                yield from loading.values.T
            yield from (np.nan_to_num(a, posinf=0, neginf=0) for a in term.columns_read)

"""Average slopes and contrasts: how the prediction changes when a column does."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.regression.analysis._average import Averages
from foliax.regression.analysis._columns import (
    distinct,
    is_number,
    like,
    predictors,
)
from foliax.regression.analysis._comparisons import comparisons
from foliax.regression.analysis._imputed import holding
from foliax.regression.analysis._predict import Missing
from foliax.regression.analysis._ratios import link_ratio
from foliax.regression.analysis._residuals import with_residuals_of
from foliax.regression.analysis._series import has_slope, moved_design
from foliax.regression.analysis._summary import uncapitalised
from foliax.regression.design import Design

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


STEP = 1e-4
"""In sds of the column."""
DAYS = {"second": 1 / 86400, "minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7}
DAYS |= {"month": 365.25 / 12, "year": 365.25, "decade": 3652.5, "century": 36525}
FINER = 1000
"""A step so many times shorter tells a jump, which it does not shrink, from a slope."""


def slopes(
    fit: "Fit",
    names: str | Iterable[str] | None = None,
    by: Any = None,
    *,
    per: str = "day",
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

    It counts every term that a column enters, but for a series such as `ar1(t)`, in
    which each row keeps its own effect.

    Args:
        names: Numeric columns. By default, all that are predictors.
        by: Averages within groups: a column's name, a list of names, or a label a row.
        per: The unit of dates and durations, from "second" to "century".
        data: The rows to average over. By default those fitted, with their weights.
        weights: As for `average`, like `summary`.
        horizon: The mean of a survival time is that of the lesser of it and this. By
            default it is the end of the follow-up; `math.inf` gives the whole mean.
        draws: As for `loo`. The other arguments are those of `predict_summary`.
    """
    if not isinstance(per, str) or per not in DAYS:
        raise unknown("unit of time", per, DAYS)
    rows = Averages.asked_for(locals())
    table = rows.table
    if names is None:
        numbers = (name for name, roles in fit._roles.items() if "number" in roles)
        names = [
            n for n in numbers if n in table and has_slope(fit, rows.base, table[n])
        ]
    if not (names := predictors(fit, names)):
        raise InputError("No predictor is a number. For labels, use contrasts().")

    def slope(name: str) -> np.ndarray:
        if name not in table and fit._roles[name] - {"label", "group"}:
            raise InputError(f"{name!r} has no effect without the group effects.")
        if name not in table or not has_slope(fit, rows.base, table[name]):
            raise InputError(
                f"{name!r} serves as labels, so it has no slope. Use contrasts()."
            )
        designs, step = _either_side(
            fit, table[name], partial(_changed, fit, rows, name, moved=True)
        )
        unit = DAYS[per] if name in times else 1
        low, high = (rows.average(each, scale=unit / step) for each in designs)
        return high - low

    times = [name for name in names if name in table and table[name].dtype.kind in "mM"]
    label = f"Slope of {uncapitalised(rows.label)}" + f", per {per}" * (times == names)
    index = pd.Index(names, name="column")
    return rows.result([*map(slope, names)], summary, index, label=label, null=0)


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
        ratio: Divide the averages, as for a relative risk. With `kind="link"` it is
            the ratio that the link makes, such as an odds ratio.
        by: As for `slopes`, like the other arguments.
    """
    (name,) = predictors(fit, [name])
    rows = Averages.asked_for(locals())
    if not include_group_specific and fit._roles[name] == {"group"}:
        raise InputError(f"{name!r} has no effect without the group effects.")
    column = (rows.whole if fit._rows is None else fit._rows.table)[name]
    if values is None:
        values = distinct(column)
        if is_number(fit, column) and len(values) > 2:
            quartiles = column.quantile([0.25, 0.75], interpolation="nearest")
            values = quartiles if quartiles.is_unique else values[[0, -1]]
    chosen = like(column, values).unique()
    among = "pairwise" if pairwise else "control"
    compared = comparisons(chosen.rename(name), among, None, bool(ratio))
    label = link_ratio(fit, parameter) if ratio and kind == "link" else None
    rows.check_room(len(compared.labels) + len(chosen))
    averages = [
        rows.average(_changed(fit, rows, name, chosen[[i]].repeat(len(rows.table))))
        for i in range(len(chosen))
    ]
    found = compared.of(np.concatenate(averages), logarithms=label is not None)
    label = label or compared.title(rows.label)
    return rows.result(found, summary, compared.labels, label=label, null=int(ratio))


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
    if not moved:
        return holding(fit._design(table, groups=rows.groups), rows.base, name)
    design = moved_design(fit, rows.base, table, name, rows.groups)
    return holding(with_residuals_of(rows.base, design), rows.base)


def _either_side(
    fit: "Fit", column: pd.Series, design: Callable[[pd.Series], Design]
) -> tuple[list[Design], np.ndarray]:
    """The designs of a central difference that is clear of any jump, and its steps."""
    ends = [_moved(fit, column, size) for size in (STEP, STEP / FINER)]
    coarse, fine = ([design(end) for end in pair] for pair in ends)
    near, at = _jumps(coarse, fine)
    low, high = (a.mask(near, b) for a, b in zip(*ends, strict=True))
    if at.any() and column.dtype.kind == "M":
        # A change of regime falls on a day that has rows. Those take their own side.
        own = design(column)
        before = _jumps([coarse[0], own], [fine[0], own])[1]
        after = _jumps([own, coarse[1]], [own, fine[1]])[1]
        low, high = low.mask(at & before, column), high.mask(at & after, column)
        near, at = near | at, at & (low == high).to_numpy()
    if at.any():
        raise InputError(
            f"The prediction jumps at some rows' values of {column.name!r}, so it has "
            "no slope there. Use contrasts()."
        )
    distance = high - low
    if column.dtype.kind in "mM":
        distance = distance / pd.Timedelta(days=1)
    return [design(low), design(high)] if near.any() else coarse, distance.to_numpy()


def _jumps(coarse: list[Design], fine: list[Design]) -> tuple[np.ndarray, np.ndarray]:
    """Which rows have a jump within the longer step only, and which within both."""
    near, at = np.zeros((2, len(coarse[0].rows)), bool)
    for a, b, c, d in zip(*map(_columns, coarse + fine), strict=True):
        far, close, rounding = np.abs(b - a), np.abs(d - c), 1e-13 * np.abs(a).max()
        near |= far > 2 * FINER * (close + rounding)
        at |= close > 0.6 * far + rounding
    return near, at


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

"""Average slopes and contrasts: how the prediction changes when a column does."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.analysis._columns import (
    distinct,
    group_rows,
    is_number,
    like,
    predictors,
)
from foliax.regression.analysis._draws import Draws, choose_seed, in_chunks
from foliax.regression.analysis._imputed import filled, holding
from foliax.regression.analysis._predict import Missing
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.analysis._residuals import with_residuals_of
from foliax.regression.analysis._summary import moments, summary_columns, with_classes
from foliax.regression.analysis._times import (
    RestrictedMeans,
    choose_nodes,
    draws_for_curves,
    restriction,
)
from foliax.regression.data._limits import check_numbers
from foliax.regression.data._table import collected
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
    kind: Literal["link", "mean"] = "mean",
    include_group_specific: bool = True,
    parameter: str | None = None,
    prob: float = 0.95,
    draws: int | None = None,
    seed: int | None = None,
    missing: Missing = "error",
    horizon: float | None = None,
) -> pd.DataFrame:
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
    asked = _Asked(kind, bool(include_group_specific), parameter, prob, draws, seed)
    rows = _Averages(fit, by, data, missing, asked, horizon)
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
            fit, table[name], partial(rows.design, name, moved=True)
        )
        return rows.average(designs[1], 1 / step) - rows.average(designs[0], 1 / step)

    return rows.summary({name: slope(name) for name in names}, "column")


def contrasts(
    fit: "Fit",
    name: str,
    values: Iterable[Any] | None = None,
    by: Any = None,
    *,
    pairwise: bool = False,
    ratio: bool = False,
    data: Any = None,
    kind: Literal["link", "mean"] = "mean",
    include_group_specific: bool = True,
    parameter: str | None = None,
    prob: float = 0.95,
    draws: int | None = None,
    seed: int | None = None,
    missing: Missing = "error",
    horizon: float | None = None,
) -> pd.DataFrame:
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
    asked = _Asked(kind, bool(include_group_specific), parameter, prob, draws, seed)
    rows = _Averages(fit, by, data, missing, asked, horizon)
    if not include_group_specific and fit._roles[name] == {"group"}:
        raise InputError(f"{name!r} has no effect without the group effects.")
    column = (rows.table if fit._rows is None else fit._rows.table)[name]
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
        rows.average(rows.design(name, chosen[[i]].repeat(len(rows.table))))
        for i in range(len(chosen))
    ]
    pairs = itertools.islice(itertools.combinations(range(len(chosen)), 2), int(count))
    sign, combine = ("/", np.divide) if ratio else ("-", np.subtract)
    found = {
        f"{chosen[j]} {sign} {chosen[i]}": combine(averages[j], averages[i])
        for i, j in pairs
    }
    return rows.summary(found, name)


class _Asked(NamedTuple):
    kind: str
    groups: bool
    parameter: str | None
    prob: float
    draws: int | None
    seed: int | None


class _Averages:
    """Predictions for one table with a column changed, averaged within groups."""

    def __init__(
        self,
        fit: "Fit",
        by: Any,
        data: Any,
        missing: str,
        asked: _Asked,
        horizon: float | None,
    ) -> None:
        kind, groups, parameter, prob, draws, seed = asked
        if kind == "response":
            raise InputError('An average effect takes kind="link" or kind="mean".')
        self._columns, self._prob = summary_columns(prob), prob
        data = collected(data)
        base = fit._design(data, groups=groups, missing=missing)
        self.table, self._fit, self._groups = filled(base), fit, groups
        self._base = base
        self._labels, self._member = None, np.zeros(len(base.rows), int)
        if by is not None:
            self._labels, self._member = group_rows(by, base.table, data)
        totals = np.bincount(self._member, base.weights)
        self._empty = totals == 0
        self._shares = base.weights / np.where(self._empty, 1, totals)[self._member]
        chosen, seed = Draws.enough(fit.trace, draws, len(base.rows)), choose_seed(seed)

        def predictions(design: Design, chosen: Draws = chosen) -> Predictions:
            return Predictions(
                fit._recipe, design, chosen, seed, kind, parameter, groups
            )

        self._predictions: Callable[[Design], Any] = predictions
        if period := restriction(
            fit, horizon, kind == "mean" and parameter in (None, "mu")
        ):
            chosen = draws_for_curves(fit, draws, len(base.rows))
            nodes = choose_nodes(predictions(base, Draws(fit.trace, 8)), period)
            self._predictions = lambda design: RestrictedMeans(
                predictions(design, chosen), period.start, nodes
            )
            self._columns = pd.Index(self._columns, name=f"Time {period}")
        found = self._predictions(base)
        self._classes, self._shape = found.classes, (len(totals), *found.shape)
        self.check_room(3)

    def check_room(self, arrays: int) -> None:
        what = f"Averages within {self._shape[0]:,} groups"
        check_numbers(arrays * int(np.prod(self._shape)), what)

    def design(self, name: str, values: Any, moved: bool = False) -> Design:
        """True values that are estimated stay as they are. If they are the column's
        own, they are replaced, unless they are only `moved` with it. A row that is
        moved keeps its latent residual too, which has no derivative in time."""
        table = self.table.copy(deep=False)
        table[name] = values
        design = self._fit._design(table, groups=self._groups)
        if moved:
            design = with_residuals_of(self._base, design)
        return holding(design, self._base, None if moved else name)

    def average(self, design: Design, scale: np.ndarray | float = 1.0) -> np.ndarray:
        """(group, draw) or (group, class, draw), of each row's prediction × `scale`."""
        found, shares = self._predictions(design), self._shares * scale

        def sums(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            present = np.unique(self._member[rows])
            weights = (self._member[rows] == present[:, None]) * shares[rows]
            return present, np.tensordot(weights, found(rows), 1)

        total = np.zeros(self._shape)
        rows = np.flatnonzero(shares)
        rows = rows[np.argsort(self._member[rows], kind="stable")]
        for present, part in in_chunks(sums, rows, found.width):
            total[present] += part
        total[self._empty] = np.nan
        return total

    def summary(self, effects: dict[str, np.ndarray], title: str) -> pd.DataFrame:
        index = pd.Index(list(effects), name=title)
        if (by := self._labels) is not None:
            tiled = by.take(np.tile(np.arange(len(by)), len(index)))
            levels = [tiled.get_level_values(i) for i in range(by.nlevels)]
            index = pd.MultiIndex.from_arrays([index.repeat(len(by)), *levels])
        values = np.vstack([moments(each, self._prob) for each in effects.values()])
        return pd.DataFrame(values, with_classes(index, self._classes), self._columns)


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

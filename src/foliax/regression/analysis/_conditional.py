"""Predictions over a grid of some columns, with the others at typical values."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.analysis._columns import distinct, is_number, like, predictors
from foliax.regression.analysis._draws import ENOUGH, Draws
from foliax.regression.analysis._imputed import filled, holding
from foliax.regression.analysis._predict import Kind, Missing, summarise
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.design import Design
from foliax.regression.terms._basis import BasisTerm

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

MAX_POINTS = 1_000_000  # More is a mistake, and would take minutes.
FEW_LABELS = 20
"""Numbers that serve as labels, such as a field's times, stay numbers past so many."""


def conditional_effects(
    fit: "Fit",
    names: str | Iterable[str],
    *,
    at: Mapping[str, Any] | None = None,
    data: Any = None,
    points: int = 100,
    kind: Kind = "mean",
    parameter: str | None = None,
    prob: float = 0.95,
    draws: int | None = None,
    seed: int | None = None,
    missing: Missing = "error",
) -> pd.DataFrame:
    """`predict_summary` on a grid, which is the table's index.

    Other numbers are at their means, and other factors at their commonest levels;
    `attrs["typical"]` lists them. Only the grouping factors in `names` or `at` count.

    Args:
        names: The grid's columns. A factor takes every level. A number takes `points`
            values over its range if it is first, and else its 10%, 50% and 90% points.
        at: Values by column, in the place of any of those: a list for a column of the
            grid, and one value for another.
        data: The rows that set ranges and typical values. By default, those fitted.
    """
    names = predictors(fit, names)
    if not names:
        raise InputError("conditional_effects() needs the name of a column.")
    if not isinstance(points, int | np.integer) or not 2 <= points <= MAX_POINTS:
        raise InputError(f"points must be from 2 to {MAX_POINTS:,}, not {points!r}.")
    at = dict(at or {})
    predictors(fit, [name for name in at if name not in fit._roles])
    chosen = {*names, *at}
    groups = any("group" in fit._roles[name] for name in chosen)
    base = fit._design(data, groups=groups, missing=missing)
    grid, index, typical = typical_grid(fit, base, names, at, points)
    design = holding(fit._design(grid, groups=groups), None)
    some = Draws(fit.trace, ENOUGH if draws is None else draws)
    found = Predictions(fit._recipe, design, some, seed, kind, parameter, chosen)
    effects = summarise(fit, found, index, kind, prob)
    effects.attrs["typical"] = typical
    return effects


def typical_grid(
    fit: "Fit", base: Design, names: list[str], at: Mapping[str, Any], points: int
) -> tuple[pd.DataFrame, pd.Index, dict[str, Any]]:
    """Rows over a grid of the named columns, an index for them, and the values at
    which the other columns are held. Without names it is one row."""
    table = filled(base)
    axes = [
        like(table[name], at[name])
        if name in at
        else _axis(fit, table[name], points if name == names[0] else None)
        for name in names
    ]
    if (size := math.prod(map(len, axes))) > MAX_POINTS:
        raise InputError(f"The grid has {size:,} points; the limit is {MAX_POINTS:,}.")
    grid = pd.DataFrame(index=(index := pd.RangeIndex(1)))
    if names:
        grid = pd.MultiIndex.from_product(axes, names=names).to_frame(index=False)
        shown = [_shown(fit, table[n], a) for n, a in zip(names, axes, strict=True)]
        index = pd.MultiIndex.from_product(shown, names=names)
    typical = {}
    for name in map(str, table.columns.difference(names, sort=False)):
        value = at[name] if name in at else _typical(fit, table[name], base.weights)
        if len(value := like(table[name], value)) > 1:
            raise InputError(f"To vary {name!r}, add it to the names.")
        grid[name] = value.repeat(size)
        if name in at or fit._roles[name] - {"response", "group"}:
            typical[name] = value.tolist()[0]
    return grid, index if len(names) > 1 else index.get_level_values(0), typical


def smooths(design: Design) -> list[tuple[list[str], list[str]]]:
    """Of each smooth or process, the columns that it runs along, and any that picks
    its curve."""
    return [
        (_columns(term.variables), _columns(term.factors))
        for term in design.all_terms
        if isinstance(term, BasisTerm)
    ]


def _columns(nodes: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(name for node in nodes for name in node.columns()))


def _axis(fit: "Fit", column: pd.Series, points: int | None) -> pd.Index:
    values = distinct(column)
    if not is_number(fit, column) or len(values) <= 2:
        return values
    if points is None:
        return distinct(column.quantile([0.1, 0.5, 0.9], interpolation="nearest"))
    return grid_of(column, points)


def grid_of(column: pd.Series, points: int) -> pd.Index:
    """So many values, evenly over its range."""
    values = distinct(column)
    if column.dtype.kind in "mM":
        return pd.Index(pd.Series(values[[0, -1]]).quantile(np.linspace(0, 1, points)))
    return pd.Index(np.linspace(float(values[0]), float(values[-1]), points))


def _typical(fit: "Fit", column: pd.Series, weights: np.ndarray) -> Any:
    if fit._roles[str(column.name)] == {"response"}:  # Trials must stay whole.
        return column.sort_values().iloc[(column.count() - 1) // 2]
    if not is_number(fit, column):
        by = column.reset_index(drop=True)
        return pd.Series(weights).groupby(by, observed=True).sum().idxmax()
    if column.dtype.kind in "mM":
        return column.mean()
    return np.average(column.to_numpy(float), weights=weights)


def _shown(fit: "Fit", column: pd.Series, axis: pd.Index) -> pd.Index:
    """Labels as categories, so that a plot can tell them from numbers."""
    many = column.dtype.kind in "iufmM" and len(axis) > FEW_LABELS
    if many or (is_number(fit, column) and column.nunique() > 2):
        return axis
    labels = pd.Index(axis.tolist())
    return pd.CategoricalIndex(labels, labels.unique())

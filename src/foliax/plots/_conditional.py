"""Predictions against one column, with the others held still."""

from functools import partial
from typing import Any

import pandas as pd

from foliax.errors import InputError
from foliax.plots._estimates import (
    MAX_ALONG,
    as_estimates,
    draw_estimates,
    has_order,
    holding,
    is_continuous,
    split_panels,
)
from foliax.plots._figures import MAX_PANELS, Sheet, as_label, part_of
from foliax.plots._parameters import Names
from foliax.regression._fit import Fit
from foliax.regression.analysis import conditional_effects, explanatory
from foliax.regression.analysis._columns import distinct, is_number
from foliax.regression.analysis._conditional import smooths
from foliax.regression.analysis._summary import predicted

_MAX_CURVES = 50  # More would merge.
DRAWS = 1000  # Their error does not show in a band.


def conditional(
    fit: Fit, names: Names = None, *, ax: Any = None, **options: Any
) -> Sheet:
    """Of `names`, the first is along x, the next sets colours, and the rest panels.

    Classes of the response take the colours. Without names, each predictor has a panel.
    """
    options = {"draws": DRAWS} | options
    if names is None:
        if not (every := explanatory(fit)):
            raise InputError("The model has no predictor to plot an effect of.")
        tables = _by_default(fit, every, options)
        total, what = len(every), "predictors"
        panels = [("", _arranged(fit, each)) for each in tables]
    else:
        tables = [conditional_effects(fit, names, **options)]
        table = _arranged(fit, tables[0])
        panels = split_panels(table, list(range(2, table.index.nlevels)))
        total, what, panels = len(panels), "panels", panels[:MAX_PANELS]
    rows = all(_has_many_labels(table.index.unique(0)) for _, table in panels)
    sheet = draw_estimates(
        panels,
        ax,
        plotted(fit, options),
        rows=rows,
        sort=not _in_order(fit, panels[0][1].index.unique(0)),
        ordered=partial(_in_order, fit),
    )
    sheet.note(held_at(fit, tables))
    percent = 100 * options.get("prob", 0.95)
    part = part_of(len(panels), total, what)
    return sheet.titled(f"Conditional effects, with {percent:g}% intervals{part}")


def _arranged(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """Any classes come second, to take the colours, under the response's name."""
    table, (first, *rest) = as_estimates(table), table.index.names
    if not (fit._recipe.labels and rest[-1:] == ["class"]):
        return table
    table = table.reorder_levels([0, len(rest), *range(1, len(rest))])
    return table.rename_axis([first, fit._recipe.response, *rest[:-1]])


def _has_many_labels(values: pd.Index) -> bool:
    return len(values) > MAX_ALONG and not is_continuous(values)


def held_at(fit: Fit, tables: list[pd.DataFrame]) -> str:
    """What the columns are while they do not vary in these tables."""
    held = {k: v for table in tables for k, v in table.attrs["typical"].items()}
    text = holding({name: held[name] for name in fit._roles if name in held})
    counted = {*held, *tables[0].index.names}
    if left := [as_label(k, 30) for k in fit.group_columns if k not in counted]:
        text += "; effects" if text else "Effects"
        text += f" by {', '.join(left)} at zero"
    return text


def _in_order(fit: Fit, values: pd.Index) -> bool:
    """Whether a column's values, or the response's classes, have an order."""
    if values.name == fit._recipe.response and fit._recipe.labels:
        return fit._recipe.observation.family.labelling == "ordered"
    fitted = (
        values if fit._rows is None else pd.Index(fit._rows.table[values.name].head(0))
    )
    return has_order(values) or has_order(fitted)


def plotted(fit: Fit, options: dict[str, Any]) -> str:
    """What a table of conditional effects holds."""
    kind, parameter = options.get("kind", "mean"), options.get("parameter")
    return as_label(predicted(fit, kind, parameter), 60)


def _by_default(
    fit: Fit, names: list[str], options: dict[str, Any]
) -> list[pd.DataFrame]:
    """A column whose smooth varies by a factor gets a curve for each level, unless the
    response's classes need the colours. A factor of many levels is left out if there
    are other columns: its names would not fit, and its range would flatten theirs."""
    design = fit._design(
        options.get("data"), groups=False, missing=options.get("missing", "error")
    )
    at, by = dict(options.get("at") or {}), {}
    for numbers, factors in () if fit._recipe.labelled else smooths(design):
        by |= {
            name: factor for name in numbers for factor in factors if factor not in at
        }
    table, found = design.table, []
    labels = (k for k in names if k not in at and not is_number(fit, table[k]))
    many = [k for k in labels if _has_many_labels(distinct(table[k]))]
    for name in ([k for k in names if k not in many] or names)[:MAX_PANELS]:
        own = {}
        if name in by:
            own = {by[name]: distinct(table[by[name]])[:_MAX_CURVES]}
        chosen: dict[str, Any] = options | {"at": at | own}
        found.append(conditional_effects(fit, [name, *own], **chosen))
    return found

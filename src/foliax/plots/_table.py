"""A picture of any table of estimates: averages, means, contrasts or a summary."""

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError, some, unknown
from foliax.plots._estimates import (
    MAX_ALONG,
    as_estimates,
    draw_estimates,
    has_order,
    holding,
    interval_ends,
    is_continuous,
    middle_of,
    split_panels,
)
from foliax.plots._figures import MAX_PANELS, as_label, assignments, part_of
from foliax.plots._intervals import finish_axis
from foliax.plots._libraries import Figure
from foliax.plots._parameters import Names

MAX_COLOURS = 50  # More would merge.
_TERMS = "term", "column"
"""The levels of `group_coefficients` and `slopes`, whose values differ in units."""
_TABLE = ""
"""The level that tells several tables apart, which needs no title."""


def plot_table(
    table: pd.DataFrame | Mapping[str, pd.DataFrame],
    names: Names = None,
    *,
    observed: pd.Series | None = None,
    rows: bool | None = None,
    sort: bool | None = None,
    lines: bool | None = None,
    reference: float | None = None,
    log: bool | None = None,
    label: str | None = None,
    ax: Any = None,
) -> Figure:
    """Draw a table's estimates and intervals.

    Args:
        table: What `fit.average`, `means`, `contrasts`, `slopes`, `summary` and the
            like return, or some of its rows. Several in a dict are told apart by
            colour.
        names: Levels of the index: the first runs along an axis, the second takes the
            colours, and the rest make panels. By default "time" is first, or else the
            one with the most values. One with a single value goes in the title.
        observed: Values to mark with crosses, such as the raw means that pandas's
            `groupby` gives for the same columns.
        rows: Whether the first level runs down the page, or along x. By default
            numbers and dates are along x, and so are a few labels that have colours,
            unless the estimates are effects or come from several tables.
        sort: Whether rows are in the order of their means. By default they are if
            they are more than 20 and have no order of their own.
        lines: Whether lines join the means along x. By default they do if x has an
            order, or if there are colours for anything but classes.
        reference: Where to draw a line. By default at no effect, for a table of
            effects.
        log: Whether the estimates' axis is logarithmic, as by default for ratios.
        label: The name of that axis.
        ax: A Matplotlib Axes for each panel.

    Examples:
        >>> import pandas as pd
        >>> from foliax.plots import plot_table
        >>> numbers = {"mean": [0.4, 0.6], "2.5%": [0.3, 0.5], "97.5%": [0.5, 0.7]}
        >>> figure = plot_table(pd.DataFrame(numbers, ["Ohio", "Utah"]), reference=0.5)
    """
    given = list(table.values()) if isinstance(table, Mapping) else [table]
    percent, said = _probability(given), given[0].attrs
    whole = _joined(table) if isinstance(table, Mapping) else as_estimates(table)
    if whole.index.has_duplicates:
        twice = whole.index[whole.index.duplicated()]
        raise InputError(f"The table has several rows for {some(list(twice))}.")
    if observed is not None:
        whole = whole.assign(observed=_matched(observed, given[0].index, whole.index))
    whole, single, drawn = _arranged(whole, names, isinstance(table, Mapping))
    if not (reference is None or isinstance(reference, numbers.Real)):
        raise InputError(f"reference must be a number, not {reference!r}.")
    log = bool(said.get("null") == 1 if log is None else log)
    reference = said.get("null") if reference is None else reference
    if log and (
        (whole["low"] <= 0).any() or (reference is not None and reference <= 0)
    ):
        raise InputError("A logarithmic axis needs positive numbers. Give log=False.")

    first, coloured = whole.index.unique(0), drawn > 1
    many = len(first) > MAX_ALONG
    if rows is None:
        compared = "null" in said or whole.index.names[1:2] == [_TABLE]
        along = is_continuous(first) or (coloured and not many and not compared)
        rows = bool(sort) or not along
    elif sort and not rows:
        raise InputError("Only rows can be sorted. Leave out sort, or rows=False.")
    if lines is None:
        lines = has_order(first) or (coloured and whole.index.names[1] != "class")
    classes = ["class"] if said.get("ordered") else []
    every = split_panels(whole, list(range(drawn, whole.index.nlevels)))
    sheet = draw_estimates(
        every[:MAX_PANELS],
        ax,
        as_label(_label(given[0]) if label is None else label, 80),
        rows=rows,
        sort=many and not has_order(first) if sort is None else sort,
        joined=lines,
        ratios=log,
        shared=not {*whole.index.names[drawn:]} & {*_TERMS},
        ordered=lambda values: has_order(values) or values.name in classes,
    )
    for axes in sheet.grid:
        finish_axis(axes, "x" if rows else "y", reference, log)
    notes = [holding(said.get("typical", {})) if len(given) == 1 else ""]
    warnings = [each.attrs["warning"] for each in given if "warning" in each.attrs]
    notes += [f"Warning: {as_label(warnings[0], 300)}"] if warnings else []
    sheet.note("\n".join(filter(None, notes)))
    what = " or ".join(sorted({"means" if "mean" in e else "medians" for e in given}))
    title = f"{single}: {what}" if single else what.capitalize()
    part = part_of(len(sheet.grid), len(every), "panels")
    return sheet.titled(f"{title} and {percent:g}% intervals{part}").finish()


def _probability(tables: list[Any]) -> float:
    """Of their intervals, in percent."""
    found = set()
    for each in tables:
        if not isinstance(each, pd.DataFrame):
            raise InputError(
                f"plot_table takes a DataFrame, or a dict of those, not a "
                f"{type(each).__name__}."
            )
        if not middle_of(each) or len(ends := interval_ends(each)) != 2:
            raise InputError(
                'The table needs the column "mean" or "median", and two such as "2.5%" '
                f'and "97.5%". It has {some(list(each))}.'
            )
        low, high = pd.to_numeric([end[:-1] for end in ends], errors="coerce")
        found.add(round(high - low, 8))
    if not tables or any(each.empty for each in tables):
        raise InputError("The table has no rows to plot.")
    if len(found) > 1:
        raise InputError("The tables' intervals differ in prob.")
    return found.pop()


def _label(table: pd.DataFrame) -> str:
    parts = table.attrs.get("label"), table.columns.name
    return ", ".join(str(part) for part in parts if part)


def _joined(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """With the tables' names as the last level."""
    if len({tuple(each.index.names) for each in tables.values()}) > 1:
        raise InputError("The tables' indexes must have the same names, in one order.")
    parts = (
        as_estimates(each).set_index(pd.Index([str(name)] * len(each)), append=True)
        for name, each in tables.items()
    )
    whole = pd.concat(parts)
    return whole.rename_axis([*whole.index.names[:-1], _TABLE])


def _matched(observed: Any, own: pd.Index, index: pd.Index) -> np.ndarray:
    """The observed value for each row, by the levels that its own index names."""
    if not isinstance(observed, pd.Series) or observed.dtype.kind not in "biuf":
        raise InputError("observed must be a Series of numbers, indexed as the table.")
    levels: list[Any] = list(observed.index.names)
    if len(levels) == own.nlevels and not set(levels) <= {*own.names} - {None}:
        levels = list(range(own.nlevels))
    elif not set(levels) <= {*own.names}:
        raise InputError(
            f"observed is indexed by {some(levels)}, but the table by "
            f"{some(list(own.names))}."
        )
    if observed.index.has_duplicates:
        raise InputError("observed must have one value for each row of the table.")
    keys = [index.get_level_values(level) for level in levels]
    found = observed.reindex(pd.MultiIndex.from_arrays(keys) if keys[1:] else keys[0])
    if found.isna().all():
        raise InputError("observed has no label in common with the table.")
    return found.to_numpy(float, na_value=np.nan)


def _arranged(
    table: pd.DataFrame, names: Names, several: bool
) -> tuple[pd.DataFrame, str, int]:
    """With its levels in the order of the plot; those of one value, as text; and how
    many levels each panel has."""
    index, known = table.index, list(table.index.names)
    counts = [len(index.unique(i)) for i in range(index.nlevels)]
    chosen = []
    for name in dict.fromkeys([names] if isinstance(names, str) else names or ()):
        if name not in known:
            raise unknown("level of the index", name, [k for k in known if k])
        chosen.append(known.index(name))
    left = [i for i in range(index.nlevels) if i not in chosen]
    colouring = [i for i in left if known[i] == "class"]
    colouring = [index.nlevels - 1] * several + colouring
    size = [
        math.inf if k == "time" and n > 1 else n
        for k, n in zip(known, counts, strict=True)
    ]
    apart = [0] if known[0] in _TERMS and 0 in left else []
    left = sorted(left, key=lambda i: (i in colouring, i in apart, -size[i], -i))
    chosen = chosen or [left.pop(0)]
    left = sorted(left, key=lambda i: [*colouring, i].index(i))
    single = [i for i in left if counts[i] == 1 and known[i] != _TABLE]
    order = [*chosen, *(i for i in left if i not in single)]
    drawn = 1 + any(i not in apart for i in order[1:])
    if drawn > 1 and counts[order[1]] > MAX_COLOURS:
        raise InputError(
            f"{known[order[1]]!r} has {counts[order[1]]:,} values, but there are only "
            f"{MAX_COLOURS} colours. Choose some of the table's rows."
        )
    levels = [index.get_level_values(i) for i in order]
    text = assignments((known[i], index.unique(i)[0]) for i in sorted(single))
    new = pd.MultiIndex.from_arrays(levels) if levels[1:] else levels[0]
    return table.set_axis(new), text, drawn

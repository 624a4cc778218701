"""Predictions against one column, with the others held still."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.plots._figures import (
    MAX_PANELS,
    as_label,
    label_positions,
    panels,
    part_of,
    room_for_ticks,
)
from foliax.plots._libraries import Axes, Figure, dates, plt
from foliax.plots._parameters import Names
from foliax.regression._fit import Fit
from foliax.regression.analysis import conditional_effects, explanatory
from foliax.regression.analysis._columns import distinct
from foliax.regression.analysis._conditional import smooths

_MAX_COLOURS = 10  # Matplotlib's cycle
_MAX_CURVES = 50  # More would merge.
DRAWS = 1000  # Their error does not show in a band.


def conditional(fit: Fit, names: Names = None, **options: Any) -> Figure:
    """Of `names`, the first is along x, the next sets colours, and the rest panels.

    Classes of the response take the colours. Without names, each predictor has a panel.
    """
    options = {"draws": DRAWS} | options
    if names is None:
        every = explanatory(fit)
        if not every:
            raise InputError("The model has no predictor to plot an effect of.")
        total, what = len(every), "predictors"
        tables = [("", each) for each in _by_default(fit, every[:MAX_PANELS], options)]
    else:
        table = conditional_effects(fit, names, **options)
        rest = list(range(1, table.index.nlevels))
        if rest:
            rest.pop(
                -1 if fit._recipe.labels and table.index.names[-1] == "class" else 0
            )
        tables = split_panels(table, rest)
        total, what, tables = len(tables), "panels", tables[:MAX_PANELS]
    figure, grid = panels(len(tables), sharey=True)
    colours = {tuple(table.index.names[1:]) for _, table in tables}
    for axes, (title, table) in zip(grid, tables, strict=True):
        _draw(axes, table, room_for_ticks(len(tables)))
        axes.set_title(as_label(title), fontsize="medium")
        if len(colours) > 1:
            _legend(axes, axes, table.index, fontsize="x-small", title_fontsize="small")
    if len(colours) == 1:
        _legend(figure, grid[0], tables[0][1].index, loc="outside right center")
    figure.supylabel(plotted(fit, tables[0][1], options), fontsize="medium")
    percent = 100 * options.get("prob", 0.95)
    part = part_of(len(tables), total, what)
    figure.suptitle(f"Conditional effects, with {percent:g}% intervals{part}")
    return figure


def plotted(fit: Fit, table: pd.DataFrame, options: dict[str, Any]) -> str:
    """What a table of conditional effects holds."""
    recipe = fit._recipe
    name = options.get("parameter") or recipe.response
    scale = {"link": "Linear predictor of", "response": "New"}.get(
        options.get("kind", "mean"), "Probability of" if recipe.labels else "Mean"
    )
    if (labels := recipe.labels) and "class" not in table.index.names:
        name += "" if options.get("parameter") else f" = {labels[-1]}"
    return f"{scale} {as_label(name, 30)}"


def _by_default(
    fit: Fit, names: list[str], options: dict[str, Any]
) -> Iterator[pd.DataFrame]:
    """A column whose smooth varies by a factor gets a curve for each level, unless the
    response's classes need the colours."""
    design = fit._design(
        options.get("data"), groups=False, missing=options.get("missing", "error")
    )
    at, by = dict(options.get("at") or {}), {}
    for numbers, factors in () if fit._recipe.labelled else smooths(design):
        by |= {
            name: factor for name in numbers for factor in factors if factor not in at
        }
    for name in names:
        own = {}
        if name in by:
            own = {by[name]: distinct(design.table[by[name]])[:_MAX_CURVES]}
        chosen: dict[str, Any] = options | {"at": at | own}
        yield conditional_effects(fit, [name, *own], **chosen)


def split_panels(
    table: pd.DataFrame, rest: list[Any]
) -> list[tuple[str, pd.DataFrame]]:
    """A title and a table for each value of these levels of the index."""
    names = table.index.names
    if not rest:
        return [("", table)]
    keys = [table.index.get_level_values(i) for i in rest]

    def title(key: Any) -> str:
        pairs = zip(rest, key, strict=True)
        return ", ".join(f"{names[i]} = {_text(v)}" for i, v in pairs)

    parts = table.groupby(keys, observed=True, sort=False)
    return [(title(key), part.droplevel(rest)) for key, part in parts]


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _draw(axes: Axes, table: pd.DataFrame, room: int) -> None:
    parts = [table]
    if table.index.nlevels > 1:
        parts = [part for _, part in table.groupby(level=1, observed=True, sort=False)]
    for i, part in enumerate(parts):
        x = part.index.get_level_values(0)
        mean, _, low, high = part.to_numpy().T
        colour = f"C{i}"
        if len(parts) > _MAX_COLOURS:
            colour = plt.get_cmap("viridis")(i / (len(parts) - 1))
        if x.dtype.kind in "iufmM":
            x = x.to_numpy("M8[ms]") if x.dtype.kind == "M" else x.to_numpy()
            x = x / np.timedelta64(1, "D") if x.dtype.kind == "m" else x
            if len(parts) <= _MAX_COLOURS:
                axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
            axes.plot(x, mean, color=colour)
        else:
            places = np.arange(len(x)) + 0.6 * ((i + 0.5) / len(parts) - 0.5)
            few = len(x) <= room
            axes.vlines(places, low, high, color=colour, alpha=1 if few else 0.3)
            axes.plot(places, mean, "o", color=colour, markersize=5 if few else 1)
    x = parts[0].index.get_level_values(0)
    if x.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=2, maxticks=max(7, room // 3))
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif x.dtype.kind not in "iufm":
        label_positions(axes, list(map(_text, x)), room)
        axes.set_xlim(-0.6, len(x) - 0.4)
    axes.set_xlabel(as_label(x.name, 30))


def _legend(owner: Figure | Axes, axes: Axes, index: pd.Index, **style: Any) -> None:
    if index.nlevels > 1:
        values = index.get_level_values(1).unique()
        some = np.unique(np.linspace(0, len(values) - 1, _MAX_COLOURS).astype(int))
        owner.legend(
            [axes.lines[i] for i in some],
            [as_label(_text(values[i]), 20) for i in some],
            title=as_label(index.names[1], 20),
            **style,
        )

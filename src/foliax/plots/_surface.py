"""Predictions over two columns as a map, beside a map of their uncertainty."""

import math
from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.plots._conditional import DRAWS, held_at, plotted
from foliax.plots._estimates import split_panels
from foliax.plots._figures import WIDTH, Sheet, as_label, part_of
from foliax.plots._libraries import Axes, ticker
from foliax.plots._parameters import Names
from foliax.regression._fit import Fit
from foliax.regression.analysis import conditional_effects
from foliax.regression.analysis._columns import is_number, predictors
from foliax.regression.analysis._conditional import grid_of, smooths

_POINTS = 50  # A side. Contours of more look no smoother.
_MAX_ROWS = 6
_MAX_DOTS = 2000  # More would hide the surface.


def surface(fit: Fit, names: Names = None, *, ax: Any = None, **options: Any) -> Sheet:
    """Of `names`, the first two are along x and y, and the rest make rows of panels.

    Without names it shows the first smooth or process of several columns. In a single
    Axes it leaves out the uncertainty.
    """
    options = {"draws": DRAWS, "points": _POINTS} | options
    design = fit._design(
        options.get("data"), groups=False, missing=options.get("missing", "error")
    )
    if names is None:
        found = _surfaces(design)
        if not found:
            raise InputError(
                "The model has no smooth of two columns. Name two, as in names=['x', "
                "'z']."
            )
        names = found[0]
    names, rows = predictors(fit, names), design.table
    if len(names) < 2 or not all(
        n in rows and is_number(fit, rows[n]) for n in names[:2]
    ):
        raise InputError("A surface needs two numeric columns, as in names=['x', 'z'].")
    at = {n: grid_of(rows[n], options["points"]) for n in names[:2]}
    options["at"] = at | dict(options.get("at") or {})
    table = conditional_effects(fit, names, **options)
    every = split_panels(table, list(range(2, table.index.nlevels)))
    shown, percent = every[:_MAX_ROWS], 100 * options.get("prob", 0.95)
    shape = len(shown), 1 if isinstance(ax, Axes) else 2
    size = WIDTH, 1.4 + 2.8 * len(shown)
    sheet = Sheet.of(
        ax, math.prod(shape), shape=shape, size=size, sharex=True, sharey=True
    )
    grid = np.reshape(np.array(sheet.grid, object), shape)
    dots = rows.iloc[:: 1 + len(rows) // _MAX_DOTS]
    maps = (
        (plotted(fit, options), "viridis", lambda t: t.iloc[:, 0]),
        (
            f"Width of the {percent:g}% interval",
            "Oranges",
            lambda t: t.iloc[:, 3] - t.iloc[:, 2],
        ),
    )
    for column, (label, colours, read) in zip(grid.T, maps, strict=False):
        values = [read(part) for _, part in shown]
        levels = ticker.MaxNLocator(14).tick_values(np.min(values), np.max(values))
        for axes, (title, _), own in zip(column, shown, values, strict=True):
            image = _draw(axes, own, levels, colours)
            axes.plot(
                dots[names[0]],
                dots[names[1]],
                "k.",
                markersize=1.5,
                alpha=0.5,
                scalex=False,
                scaley=False,
            )
            axes.set_title(title, fontsize="medium")
            if axes is column[-1]:
                axes.figure.colorbar(
                    image,
                    ax=column,
                    label=label,
                    location="bottom",
                    aspect=30,
                    ticks=ticker.MaxNLocator(6, prune="both"),
                )
        column[-1].set_xlabel(as_label(names[0], 30))
    for axes in grid[:, 0]:
        axes.set_ylabel(as_label(names[1], 30))
    part = part_of(len(shown), len(every), "panels")
    sheet.note(held_at(fit, [table]))
    return sheet.titled(f"Conditional surface, with the rows as dots{part}")


def has_surface(fit: Fit) -> bool:
    return fit.data is not None and bool(_surfaces(fit._training))


def _surfaces(design: Any) -> list[list[str]]:
    return [numbers + factors for numbers, factors in smooths(design) if numbers[1:]]


def _draw(axes: Axes, values: pd.Series, levels: Any, colours: str) -> Any:
    x, y = (np.array(values.index.unique(i).tolist()) for i in (0, 1))
    heights = values.to_numpy().reshape(len(x), len(y)).T
    return axes.contourf(x, y, heights, levels, cmap=colours)

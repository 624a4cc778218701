"""The effects of areas, on their map."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foliax.errors import InputError, some, unknown
from foliax.plots._figures import MAX_PANELS, Sheet, as_label, evenly, part_of
from foliax.plots._groups import Effects, effects_of
from foliax.plots._libraries import Axes, collections, path
from foliax.regression._fit import Fit
from foliax.regression.analysis import varying
from foliax.regression.data._levels import match
from foliax.regression.data._maps import label_of
from foliax.regression.data._shapes import has_shapes, outlines, polygons

MAX_BORDERED = 3000
"""The borders of more areas would hide them."""


def maps_of(fit: Fit) -> dict[str, tuple[str, Mapping[str, Any]]]:
    """For each variable with an effect in each area: the areas' column, and the map."""
    states = {k: state for k, state in fit._recipe.learned.items() if "edges" in state}
    return {
        name: (key[key.find("(") + 1 : -1], state)
        for name in varying(fit)
        for key, state in states.items()
        if name.endswith(key) or f"{key}:" in name
    }


def has_outlines(fit: Fit) -> bool:
    return any("outlines" in state for _, state in maps_of(fit).values())


def on_map(
    fit: Fit, names: str | None = None, *, shapes: Any = None, ax: Any = None
) -> Sheet:
    """One term's posterior means and sds, or for space by time its means at some
    times. In a single Axes it leaves out the sds."""
    if not (known := maps_of(fit)):
        raise InputError("The model has no car(), icar() or bym2() term to map.")
    drawn = (k for k, (_, state) in known.items() if "outlines" in state)
    name = next(drawn, next(iter(known))) if names is None else names
    if not isinstance(name, str) or name not in known:
        raise unknown("term of areas", name, known)
    paths = _paths(*known[name], shapes)
    every = [part for each in effects_of(fit, name, "area") for part in _panels(each)]
    shown = [every[i] for i in evenly(len(every), MAX_PANELS)]
    with_sds = len(shown) == 1 and not isinstance(ax, Axes)
    sheet = Sheet.of(ax, len(shown) + with_sds, height=4 if len(shown) < 3 else 2.6)
    grid, figure = sheet.grid, sheet.grid[0].figure
    means = [draws.mean((0, 1)) for _, draws in shown]
    reach = np.abs(means).max()
    for axes, (title, _), mean in zip(grid, shown, means, strict=False):
        title *= len(grid) > 1 or title != name  # It would come twice.
        colours = _draw(axes, paths, mean, title, "RdBu_r")
        colours.set_clim(-reach, reach)
    bar = {"shrink": 0.7, "aspect": 30, "location": "bottom"}
    figure.colorbar(colours, ax=grid[: len(shown)], label="Posterior mean", **bar)  # pyright: ignore[reportPossiblyUnboundVariable]
    if with_sds:
        sds = _draw(grid[1], paths, shown[0][1].std((0, 1)), "Its uncertainty", "Greys")
        figure.colorbar(sds, ax=grid[1], label="Posterior sd", **bar)
    part = part_of(len(shown), len(every), "panels")
    return sheet.titled(f"{as_label(name)} on the link scale{part}")


def _panels(effects: Effects) -> list[tuple[str, np.ndarray]]:
    """Titles, and draws as (chain, draw, area)."""
    if effects.members is None:
        return [(effects.name, effects.draws)]
    which = effects.name.rpartition(")")[2]
    by_time = zip(effects.levels, np.moveaxis(effects.draws, 2, 0), strict=True)
    return [(f"{time}{which}", draws) for time, draws in by_time]


def _paths(column: str, state: Mapping[str, Any], shapes: Any) -> list[Any]:
    if shapes is None and "outlines" not in state:
        raise InputError(
            "The fit's map has no shapes. Give a GeoDataFrame as shapes=, with the "
            f"areas as its index or in the column {column!r}."
        )
    if shapes is None:
        return list(map(_path, state["outlines"]))
    if not has_shapes(shapes):
        raise InputError(f"shapes must be a GeoDataFrame, not {type(shapes).__name__}.")
    shapes = polygons(shapes, column)
    at = match(state["areas"], list(map(label_of, shapes.index)))
    if lacking := [area for area, i in zip(state["areas"], at, strict=True) if i < 0]:
        raise InputError(f"These areas have no shape: {some(lacking)}.")
    return list(map(_path, outlines(shapes.iloc[at])))


def _path(rings: Sequence[Sequence[int]]) -> Any:
    closed = (path.Path(np.reshape(ring, (-1, 2)), closed=True) for ring in rings)
    return path.Path.make_compound_path(*closed)


def _draw(axes: Axes, paths: list[Any], values: Any, title: str, colours: str) -> Any:
    width = 0.2 * (len(paths) <= MAX_BORDERED)
    areas = collections.PathCollection(
        paths, array=values, cmap=colours, edgecolor="0.5", linewidth=width
    )
    areas.set(transform=axes.transData, rasterized=True)
    axes.add_collection(areas, autolim=False)
    axes.update_datalim(np.vstack([each.vertices for each in paths]))
    axes.set(aspect="equal", xmargin=0.01, ymargin=0.01)
    axes.autoscale_view()
    axes.set_axis_off()
    axes.set_title(as_label(title), fontsize="medium")
    return areas

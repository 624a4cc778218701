"""The effects of groups, areas and times."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from foliax.errors import InputError, unknown
from foliax.inference import trace_name
from foliax.plots._figures import (
    BLUE,
    COLOURS,
    MAX_PANELS,
    Sheet,
    as_label,
    colours,
    label_positions,
    part_of,
    room_for_ticks,
)
from foliax.plots._intervals import caterpillar, height_for, mark_no_effect
from foliax.plots._libraries import Axes
from foliax.plots._parameters import Names
from foliax.regression._fit import Fit
from foliax.regression.analysis import Draws, moments, summary_columns, varying

_MAX_NAMED, _MAX_CURVES = len(COLOURS), 100
"""So many series get colours and bands, and so many are drawn at all."""
_DRAWS = 2000  # Their error does not show in an interval.


class Effects(NamedTuple):
    name: str
    levels: list[str]
    draws: np.ndarray
    """(chain, draw, level), and then any member."""
    in_time: bool
    members: list[str] | None = None
    """The groups or areas, if each has a series."""


def groups(
    fit: Fit, names: Names = None, *, prob: float = 0.95, ax: Any = None
) -> Sheet:
    summary_columns(prob)
    known = varying(fit)
    if not known:
        raise InputError("The model has no group term or field to plot.")
    chosen = []
    for name in [names] if isinstance(names, str) else names or known:
        matching = [k for k in known if k == name or k.endswith(f"|{name}")]
        if not matching:
            raise unknown("group term or field", name, known)
        chosen += matching
    every = [a for n in dict.fromkeys(chosen) for a in effects_of(fit, n, known[n])]
    shown = every[:MAX_PANELS]
    height = height_for(len(e.levels) for e in shown if not e.in_time)
    sheet = Sheet.of(ax, len(shown), height=height)
    for axes, effects in zip(sheet.grid, shown, strict=True):
        axes.set_title(as_label(effects.name), fontsize="medium")
        if effects.in_time:
            _in_time(axes, effects, prob)
            label_positions(axes, effects.levels, room_for_ticks(axes) // 2)
        else:
            caterpillar(axes, _summary(effects.draws, prob), effects.levels)
            mark_no_effect(axes, ratios=False)
    part = part_of(len(shown), len(every), "terms")
    return sheet.titled(
        f"Effects on the link scale, with {100 * prob:g}% intervals{part}"
    )


def effects_of(fit: Fit, name: str, kind: str) -> Iterator[Effects]:
    """One set of levels for each of a variable's columns and classes."""
    posterior, selection = fit.trace["posterior"], Draws(fit.trace, _DRAWS).selection
    array = posterior.dataset[trace_name(name)].isel(selection)
    field = kind != "group"
    dims = [str(dim) for dim in array.dims[2:]]
    along = dims[0] if field else next(d for d in dims if d.endswith("__factor_dim"))
    levels = array[along].values.tolist()
    if field and (slope := trace_name(f"{name}_slope")) in posterior:
        steps = xr.DataArray(np.arange(len(levels)) - (len(levels) - 1) / 2, dims=along)
        array = array + posterior.dataset[slope].isel(selection) * steps
        name += " with its slope"
    dims.remove(along)
    members = None
    if along.endswith("_time_dim"):
        members = array[dims.pop(0)].values.tolist()
    for labels in itertools.product(*(array[dim].values.tolist() for dim in dims)):
        draws = array.sel(dict(zip(dims, labels, strict=True))).values
        title = f"{name}[{', '.join(map(str, labels))}]" if labels else name
        yield Effects(title, levels, draws, kind == "time" or bool(members), members)


def _summary(draws: np.ndarray, prob: float) -> np.ndarray:
    return moments(np.moveaxis(draws, 2, 0).reshape(draws.shape[2], -1), prob)[
        :, [0, 2, 3]
    ]


def _in_time(axes: Axes, effects: Effects, prob: float) -> None:
    members = effects.members or [""]
    draws = effects.draws if effects.members else effects.draws[..., None]
    if len(members) > _MAX_NAMED:
        means = draws[..., :: -(-len(members) // _MAX_CURVES)].mean((0, 1))
        axes.plot(means, color=BLUE, alpha=0.5, linewidth=0.6)
        axes.set_ylabel(f"Means of {means.shape[1]:,} of {len(members):,} series")
    else:
        for i, colour in enumerate(colours(len(members))):
            mean, low, high = _summary(draws[..., i], prob).T
            x = np.arange(len(mean))
            axes.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0)
            axes.plot(x, mean, color=colour)
        if effects.members:
            axes.legend(
                axes.lines, [as_label(m, 20) for m in members], fontsize="small"
            )
    axes.axhline(0, color="0.6", linewidth=0.8, zorder=0)

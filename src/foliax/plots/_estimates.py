"""Tables of estimates with intervals, drawn in panels.

The first level of a table's index runs along an axis, and any second takes the colours.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from foliax.plots._figures import (
    Sheet,
    as_label,
    assignments,
    colours,
    evenly,
    key,
    label_positions,
    room_for_ticks,
    value_text,
    width_of,
    wrapped,
)
from foliax.plots._intervals import (
    caterpillar,
    height_for,
    interval_texts,
    write_columns,
)
from foliax.plots._libraries import Axes, dates, ticker

type Panels = list[tuple[str, pd.DataFrame]]
"""Titles, and tables of `mean`, `low`, `high` and perhaps `observed`."""

MAX_ALONG = 20  # labels. More are easier to read in rows.
_MAX_HELD = 20  # values, in three lines
_MAX_BANDS = 10  # More would hide each other.
_MAX_COLUMNS = 3  # of numbers, beside rows
_FEW_POINTS = 12  # A band through fewer would claim to know what lies between them.
_OBSERVED: dict[str, Any] = {"marker": "x", "markersize": 5.5, "linestyle": ""}


def interval_ends(table: pd.DataFrame) -> list[str]:
    """The names of its columns such as "2.5%"."""
    names = (name for name in table if isinstance(name, str) and name != "50%")
    return [name for name in names if name.endswith("%")]


def middle_of(table: pd.DataFrame) -> str | None:
    """The name of its column of estimates."""
    return next((name for name in ("mean", "median", "50%") if name in table), None)


def as_estimates(table: pd.DataFrame) -> pd.DataFrame:
    own = table[[middle_of(table), *interval_ends(table)]]
    return own.set_axis(["mean", "low", "high"], axis=1)


def holding(values: dict[str, Any]) -> str:
    """Such as "Held at age = 41.2, sex = f"."""
    text = f"Held at {assignments(list(values.items())[:_MAX_HELD])}" * bool(values)
    return text + f", and {len(values) - _MAX_HELD} more" * (len(values) > _MAX_HELD)


def is_continuous(index: pd.Index) -> bool:
    return index.dtype.kind in "iufmM"


def has_order(index: pd.Index) -> bool:
    return is_continuous(index) or getattr(index, "ordered", False)


def split_panels(table: pd.DataFrame, rest: list[Any]) -> Panels:
    """A title and a table for each value of these levels of the index."""
    if not rest:
        return [("", table)]
    keys, found = [table.index.get_level_values(i) for i in rest], []
    for values, part in table.groupby(keys, observed=True, sort=False):
        pairs = zip((each.name for each in keys), values, strict=True)
        found.append((assignments(pairs), part.droplevel(rest)))
    return found


def draw_estimates(
    panels: Panels,
    ax: Any,
    label: str,
    *,
    rows: bool,
    sort: bool = False,
    joined: bool = False,
    ratios: bool = False,
    shared: bool = True,
    ordered: Callable[[pd.Index], bool] = has_order,
) -> Sheet:
    """Draw the panels, with `label` on the axis of their estimates.

    Args:
        rows: Whether the first level runs down the page, or along x.
        sort: Whether rows are in the order of their estimates.
        joined: Whether lines join the estimates along x.
        ratios: Whether to write the numbers beside rows as ratios.
        shared: Whether they are on one scale.
        ordered: Whether the values that take the colours have an order.
    """
    palettes = _palettes(panels, ordered)
    if rows:
        counts = [len(table.index.unique(0)) for _, table in panels]
        series = max(map(len, palettes.values()))
        height = height_for(counts, min(0.32, 0.06 * series + 0.1), least=1.2)
        sheet = Sheet.of(ax, len(panels), height=height + 0.6, least=2, sharex=shared)
    else:
        sheet = Sheet.of(ax, len(panels), sharey=shared)
    for axes, (title, table) in zip(sheet.grid, panels, strict=True):
        palette = palettes[tuple(table.index.names[1:])]
        parts: dict[Any, Any] = {None: table}
        if table.index.nlevels > 1:
            parts = {k: table.xs(k, level=1) for k in table.index.unique(1)}
        # The fullest part knows the order of the labels, unless they have their own.
        fullest = max(parts.values(), key=len).index
        places = fullest.append(table.index.get_level_values(0)).unique()
        if has_order(places) and (len(parts) > 1 or not rows):
            places = places.sort_values()
        if rows:
            written = len(panels) == 1 and len(parts) <= _MAX_COLUMNS
            _in_rows(axes, places, parts, palette, sort, written, ratios)
        else:
            _along(axes, places, parts, palette, joined)
        axes.set_title(wrapped(title, width_of(axes), 10), fontsize="medium")
        if len(palettes) > 1:
            _legend(axes, table, palette, fontsize="x-small", title_fontsize="small")
    if len(palettes) == 1:
        below = {"loc": "outside lower center", "ncols": 5}
        below = below if rows and len(panels) == 1 else {}
        _legend(sheet, panels[0][1], *palettes.values(), **below)
    sheet.label(**{"x" if rows else "y": label})
    return sheet


def _palettes(
    panels: Panels, ordered: Callable[[pd.Index], bool]
) -> dict[tuple[Any, ...], dict[Any, Any]]:
    """By the name of the second level, its values' colours, the same in each panel."""
    levels: dict[tuple[Any, ...], list[pd.Index]] = {}
    for _, table in panels:
        index = table.index
        own = index.unique(1) if index.nlevels > 1 else pd.Index([None])
        levels.setdefault(tuple(index.names[1:]), []).append(own)
    found = {}
    for names, (first, *others) in levels.items():
        values, in_order = first.append(others).unique(), bool(names) and ordered(first)
        values = values.sort_values() if has_order(values) else values
        found[names] = dict(zip(values, colours(len(values), in_order), strict=True))
    return found


def _in_rows(
    axes: Axes,
    labels: pd.Index,
    parts: dict[Any, pd.DataFrame],
    palette: dict[Any, Any],
    sort: bool,
    written: bool,
    ratios: bool,
) -> None:
    tables = [part.reindex(labels) for part in parts.values()]
    numbers = np.array([each[["mean", "low", "high"]] for each in tables], float)
    own = [palette[value] for value in parts]
    shown, places = caterpillar(axes, numbers, list(map(value_text, labels)), sort, own)
    for table, heights, colour in zip(tables, places, own, strict=True):
        if "observed" in table:
            seen = table["observed"].to_numpy()[shown]
            axes.plot(seen, heights, color=colour if own[1:] else "k", **_OBSERVED)
    if axes.get_ylabel():  # They are too many to name.
        return
    axes.set_ylabel(as_label(labels.name or ""))
    if written:
        titles = ("" if k is None else as_label(value_text(k), 20) for k in parts)
        texts = interval_texts(numbers[:, shown].reshape(-1, 3), ratios, alike=True)
        texts = np.reshape(texts, (len(parts), -1)).tolist()
        write_columns(axes, list(zip(titles, texts, strict=True)), places.mean(0))


def _along(
    axes: Axes,
    values: pd.Index,
    parts: dict[Any, pd.DataFrame],
    palette: dict[Any, Any],
    joined: bool,
) -> None:
    room, continuous = room_for_ticks(axes), is_continuous(values)
    every = _as_numbers(values) if continuous else np.arange(len(values))
    banded = continuous and not (joined and len(values) <= _FEW_POINTS)
    gap = np.diff(np.sort(every)).min() if len(every) > 1 else 0
    for i, (value, part) in enumerate(parts.items()):
        part = part.sort_index() if continuous else part.reindex(values)
        x, colour = every[values.get_indexer(part.index)], palette[value]
        mean, low, high = (part[name].to_numpy() for name in ("mean", "low", "high"))
        if banded:
            if len(parts) <= _MAX_BANDS:
                axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
            axes.plot(x, mean, color=colour)
        else:
            spread = min(0.6, 0.15 * len(parts))
            x = x + gap * spread * ((i + 0.5) / len(parts) - 0.5)
            few, style = len(x) <= room, "o-" if joined else "o"
            axes.vlines(x, low, high, color=colour, alpha=1 if few else 0.3)
            axes.plot(x, mean, style, color=colour, markersize=5 if few else 1)
        if "observed" in part:
            shade = colour if len(parts) > 1 else "k"
            axes.plot(x, part["observed"].to_numpy(), color=shade, **_OBSERVED)
    if values.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=2, maxticks=max(7, room // 3))
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    elif not continuous:
        label_positions(axes, list(map(value_text, values)), room)
        axes.set_xlim(-0.6, len(values) - 0.4)
    elif banded:
        steps, whole = [1, 2, 5, 10], values.dtype.kind in "iu"
        locator = ticker.MaxNLocator(max(4, room // 4), steps=steps, integer=whole)
        axes.xaxis.set_major_locator(locator)
    else:
        axes.set_xticks(every, list(map(value_text, every.tolist())))
    axes.set_xlabel(wrapped(as_label(values.name or "", 80), width_of(axes), 10))


def _as_numbers(values: pd.Index) -> np.ndarray:
    """Durations are in days."""
    if values.dtype.kind == "m":
        return values.to_numpy() / np.timedelta64(1, "D")
    return values.to_numpy("M8[ms]" if values.dtype.kind == "M" else float)


def _legend(
    owner: Sheet | Axes, table: pd.DataFrame, palette: dict[Any, Any], **style: Any
) -> None:
    every = [pair for pair in palette.items() if table.index.nlevels > 1]
    some = [every[i] for i in evenly(len(every), _MAX_BANDS)]
    keys = [(key(colour), as_label(value_text(value), 30)) for value, colour in some]
    keys += [(key("k", **_OBSERVED), "Observed")] * ("observed" in table)
    if keys:
        title = as_label(table.index.names[-1] or "", 20) if some else None
        owner.legend(*zip(*keys, strict=True), title=title, **style)

"""Estimates in rows: names on the left, intervals between, numbers on the right."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from foliax.plots._figures import BLUE, as_label, evenly, value_text, width_of
from foliax.plots._libraries import Axes, plt, ticker

MAX_NAMED = 120  # levels, which fill two pages
MAX_DRAWN = 1000
"""A ranking of more is drawn from so many, evenly spaced."""
_SMALLEST = 4.5  # points. Smaller letters cannot be read in print.
_DIGIT = 0.6  # The width of a number's characters, on average, in units of their size
_NARROWEST = 2  # inches. Numbers that would leave the plot less are left out.
_GAP = 12  # points between columns
_TEXT: dict[str, Any] = {
    "textcoords": "offset points",
    "ha": "right",
    "annotation_clip": False,
}
_HEADING = dict[str, Any](_TEXT, xycoords="axes fraction", va="bottom", weight="bold")


def interval_texts(
    numbers: np.ndarray, ratios: bool = False, alike: bool = False
) -> list[str]:
    """Each row's estimate and interval, to about two digits of the interval's width.

    If they are `alike`, on one scale, they get the decimals of the median width, or
    more if far narrower. Ratios get at least two, as journals print them, and never
    read as zero.
    """
    widths = numbers[:, 2] - numbers[:, 1]
    if alike and (known := widths[np.isfinite(widths)]).size:
        widths = np.minimum(np.median(known), 5 * widths)

    def text(value: float, width: float) -> str:
        decimals = 1 - math.floor(math.log10(width)) if 0 < width < math.inf else 2
        decimals = max(decimals, 2) if ratios else decimals + (10 <= width < 50)
        if ratios and (value < 2 * 10.0**-decimals or value >= 100):
            return value_text(float(f"{value:.{2 + (value > 1)}g}"))
        if -6 < decimals < 7 and abs(value) < 1e7:
            return f"{value:z.{max(decimals, 0)}f}"
        return f"{value:.3g}"

    return [
        "{} [{}, {}]".format(*(text(x, width).replace("-", "−") for x in row))
        if not np.isnan(row[0])
        else ""
        for row, width in zip(numbers.tolist(), widths, strict=True)
    ]


def name_rows(
    axes: Axes,
    names: Sequence[str],
    columns: Mapping[str, Sequence[str]],
    *,
    heading: str = "",
    bold: Iterable[int] = (),
) -> None:
    """Row i is at height i, from the top. `columns` are by their headings."""
    size = _letter_size(axes, len(names))
    ticks = axes.set_yticks(range(len(names)), names, fontsize=size)
    for row in bold:
        ticks[row].label1.set_fontweight("bold")
    axes.set_ylim(len(names) - 0.3, -0.7)
    axes.tick_params(axis="y", length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.annotate(heading, (0, 1), (-3, 2), size=0.9 * size, **_HEADING)
    write_columns(axes, list(columns.items()), range(len(names)))


def write_columns(
    axes: Axes, columns: Sequence[tuple[str, Sequence[str]]], heights: Iterable[float]
) -> None:
    """To the right of the rows at these heights: each column's heading and texts."""
    heights = list(heights)
    size = 0.9 * _letter_size(axes, len(heights))
    beside = dict[str, Any](
        _TEXT, xycoords=axes.get_yaxis_transform(), va="center_baseline"
    )
    longest = np.array([max(map(len, [*texts, title])) for title, texts in columns])
    offsets = np.cumsum(_GAP + _DIGIT * size * longest)
    if width_of(axes) - offsets[-1] / 72 < _NARROWEST:
        return
    for (title, texts), offset in zip(columns, offsets, strict=True):
        axes.annotate(title, (1, 1), (offset, 2), size=size, **_HEADING)
        for y, text in zip(heights, texts, strict=True):
            axes.annotate(text, (1, y), (offset, 0), size=size, color="0.2", **beside)


def _letter_size(axes: Axes, rows: int) -> float:
    """In points: the usual size, or what lets so many rows fit."""
    return min(
        plt.rcParams["font.size"], 72 * axes.bbox.height / axes.figure.dpi / rows
    )


def height_for(counts: Iterable[int], each: float = 0.16, least: float = 2.8) -> float:
    """In inches, of panels that have so many levels each. A few get more room."""
    if not (named := max((n for n in counts if n <= MAX_NAMED), default=0)):
        return max(least, 2.8)
    return max(least, 0.8 + max(each * named, 0.28 * min(named, 15)))


def caterpillar(
    axes: Axes,
    numbers: np.ndarray,
    labels: Sequence[Any],
    sort: bool = True,
    palette: Sequence[Any] = (BLUE,),
) -> tuple[np.ndarray, np.ndarray]:
    """Each level's estimate and interval, (level, 3), named if the names fit. With a
    `palette` of several colours, they are (colour, level, 3), sorted by the first.

    Returns the levels that are drawn, and their heights, as (colour, level).
    """
    count, size = len(labels), _letter_size(axes, len(labels))
    named = count <= MAX_NAMED and size >= _SMALLEST
    numbers = numbers.reshape(len(palette), count, 3)
    if np.isinf(numbers).any() and (finite := numbers[np.isfinite(numbers)]).size:
        reach = 0.2 * np.ptp(finite)  # An endless interval runs past all the others.
        ends = numbers[..., 1:].clip(finite.min() - reach, finite.max() + reach)
        numbers = np.concatenate([numbers[..., :1], ends], 2)
    order = np.argsort(np.nan_to_num(numbers[0, :, 0], nan=-np.inf), kind="stable")
    order = order if sort or not named else np.arange(count)[::-1]
    shown = order[ranks := evenly(count, MAX_DRAWN)]
    shifts = 0.7 * (0.5 - (np.arange(len(palette)) + 0.5) / len(palette))
    places = ranks + 1 + shifts[:, None]
    for own, heights, colour in zip(numbers, places, palette, strict=True):
        middle, low, high = own[shown].T
        axes.hlines(heights, low, high, [colour], lw=1.4 if named else 0.6, alpha=0.7)
        axes.plot(middle, heights, "o", color=colour, markersize=4 if named else 1)
    if named:
        longest = 20 if width_of(axes) < 2.5 else 36
        texts = [as_label(labels[i], longest) for i in shown]
        axes.set_yticks(
            ranks + 1, texts, fontsize=size if count <= 15 else min(size, 8.5)
        )
        axes.set(ylim=(0.3, count + 0.7), axisbelow=True)
        axes.grid(axis="y", color="0.93", linewidth=0.6)
    else:
        axes.set_ylabel(f"Rank among {count:,} levels")
    return shown, places


def mark_no_effect(axes: Axes, ratios: bool, reach: float = math.inf) -> None:
    """A line at 0, or for ratios at 1 on a log axis. It is left out if it lies further
    from what is drawn than `reach` times the width of that."""
    low, high = (_log if ratios else np.asarray)(axes.dataLim.intervalx)
    far = max(low, -high) > reach * (high - low)
    finish_axis(axes, "x", None if far else int(ratios), log=ratios)


def finish_axis(axes: Axes, axis: str, line: float | None, log: bool) -> None:
    """Draw any line across "x" or "y", and give a log axis plain numbers."""
    ends = list(getattr(axes.dataLim, f"interval{axis}"))
    if log:
        axes.set(**{f"{axis}scale": "log"})
    if line is not None:
        draw = axes.axvline if axis == "x" else axes.axhline
        draw(line, color="0.6", linewidth=0.8, zorder=0)
        ends.append(line)
    if log:
        decades, own = np.ptp(_log(ends)), getattr(axes, f"{axis}axis")
        most = int(np.clip(1.2 * width_of(axes), 4, 7))
        each = most / max(decades, 0.1)  # ticks in a decade
        steps = (1, 2, 5) if each > 3 else (1, 3) if each > 2 else (1,)
        locator = ticker.LogLocator(subs=steps, numticks=most)
        even = ticker.MaxNLocator(most - 1, steps=[1, 2, 5, 10])
        own.set_major_locator(even if decades < 0.8 else locator)
        own.set_major_formatter("{x:g}")
        own.set_minor_locator(ticker.NullLocator())


def as_ratios(values: Any) -> np.ndarray:
    """Their exponentials, within what an axis can show. A prior's can overflow."""
    return np.exp(np.clip(values, -200, 200))


def _log(values: Any) -> np.ndarray:
    return np.log10(np.maximum(values, 1e-300))

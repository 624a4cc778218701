"""Estimates in rows: names on the left, intervals between, numbers on the right."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from foliax.plots._libraries import Axes, plt, ticker

_DIGIT = 0.6  # The width of a number's characters, on average, in units of their size
_GAP = 12  # points between columns


def interval_text(numbers: Sequence[float], decimals: int | None = None) -> str:
    """An estimate and its interval, by default to two digits of the interval's
    width."""
    middle, low, high = numbers
    if decimals is None:
        decimals = decimals_for(min(high - low, 10 * low) if low > 0 else high - low)
    form = f"z.{max(decimals, 0)}f" if -6 < decimals < 6 else ".3g"
    form = form if np.abs(numbers).max() < 1e7 else ".3g"
    text = f"{middle:{form}} [{low:{form}}, {high:{form}}]"
    return text.replace("-", "−")


def decimals_for(width: float) -> int:
    return 1 - math.floor(math.log10(width / 2)) if 0 < width < math.inf else 2


def name_rows(
    axes: Axes, names: Sequence[str], columns: Mapping[str, Sequence[str]]
) -> None:
    """Row i is at height i, from the top. `columns` are by their headings."""
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(len(names) - 0.3, -0.7)
    axes.tick_params(axis="y", length=0)
    axes.spines[["left", "top", "right"]].set_visible(False)
    size, offset = 0.9 * plt.rcParams["font.size"], 0.0
    style: dict[str, Any] = {"textcoords": "offset points", "ha": "right", "size": size}
    for heading, texts in columns.items():
        offset += _GAP + _DIGIT * size * max(map(len, [*texts, *heading.split("\n")]))
        for row, text in enumerate(texts):
            at = {"xycoords": axes.get_yaxis_transform(), "va": "center_baseline"}
            axes.annotate(text, (1, row), (offset, 0), color="0.2", **at, **style)
        at = {"xycoords": "axes fraction", "va": "bottom", "weight": "bold"}
        axes.annotate(heading, (1, 1), (offset, 2), **at, **style)


def mark_no_effect(axes: Axes, ratios: bool, always: bool = True) -> None:
    """A line at 0, or for ratios at 1 on a log axis with plain numbers. Unless it is
    `always` wanted, it is left out where it would halve the room for the rest."""
    low, high = axes.dataLim.intervalx
    if ratios:
        axes.set_xscale("log")
        low, high = np.log([low, high])
    if always or max(low, -high) < high - low:
        axes.axvline(int(ratios), color="0.6", linewidth=0.8, zorder=0)
        low, high = min(low, 0), max(high, 0)
    if ratios:
        decades = (high - low) / math.log(10)
        steps = (1, 2, 5) if decades < 2.2 else (1, 3) if decades < 3.5 else (1,)
        locator = ticker.LogLocator(subs=steps, numticks=7)
        locator = ticker.MaxNLocator(5) if decades < 0.8 else locator
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(ticker.NullLocator())

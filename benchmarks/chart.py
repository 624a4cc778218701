"""The summary and the chart of docs/speed.md, from the ratios in its tables."""

import re
import statistics
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from benchmarks.pages import rounded
from benchmarks.sections import GROUPS

_RATIO = re.compile(r"\*\*([\d.,]+)×\*\*(?: \(([\d.,]+)–([\d.,]+)\))?")
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "foliax", "font.size": 9}


class Ratio(NamedTuple):
    title: str
    median: float
    least: float
    most: float


def ratios(manual):
    """By group, but for groups with nothing measured."""
    found = {}
    for group, names in GROUPS.items():
        for title, *rest in (row for name in names for row in manual.rows(name)):
            if match := _RATIO.search(" ".join(rest)):
                numbers = [float(n.replace(",", "")) for n in match.groups(match[1])]
                found.setdefault(group, []).append(Ratio(title, *numbers))
    return found


def summary(groups):
    for group, rows in groups.items():
        medians = [row.median for row in rows]
        three = min(medians), statistics.geometric_mean(medians), max(medians)
        yield f"| {group} | {len(rows)} | {'× | '.join(map(rounded, three))}× |"


@matplotlib.rc_context(_STYLE)
def draw(groups, path):
    heights = [len(rows) + 0.5 for rows in groups.values()]
    size = 8, 0.17 * sum(heights) + 0.3 * len(groups) + 0.5
    figure = Figure(size, layout="constrained")
    panels = figure.subplots(
        len(groups), sharex=True, height_ratios=heights, squeeze=False
    )
    for axes, (group, rows) in zip(panels.flat, groups.items(), strict=True):
        titles, medians, least, most = zip(*rows, strict=True)
        places = range(len(rows))
        colours = ["C0" if median >= 1 else "C3" for median in medians]
        axes.hlines(places, least, most, colours, alpha=0.4, linewidth=3)
        axes.scatter(medians, places, 18, colours, zorder=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_yticks(places, [title.replace("`", "") for title in titles])
        axes.set(xscale="log", ylim=(len(rows) - 0.25, -0.75))
        axes.set_title(group, loc="left", fontsize="medium", fontweight="bold")
        axes.grid(axis="x", color="0.9")
        axes.tick_params(which="both", length=0)
        axes.spines[:].set_visible(False)
    low, high = axes.get_xlim()
    ticks = [x for x in (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000) if low <= x <= high]
    axes.set_xticks(ticks, [f"{x}×" for x in ticks])
    axes.set_xlabel("foliax's effective draws a second, over the best NUTS's")
    figure.savefig(path, metadata={"Date": None})

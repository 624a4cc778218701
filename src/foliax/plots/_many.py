"""Pictures of many fits: of each level, of calibration and of power."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from foliax.errors import InputError, unknown
from foliax.plots._estimates import interval_ends
from foliax.plots._figures import (
    BLUE,
    MAX_PANELS,
    RED,
    WIDTH,
    Sheet,
    as_label,
    colours,
    part_of,
)
from foliax.plots._intervals import MAX_NAMED
from foliax.plots._libraries import Axes, Figure
from foliax.regression.many._calibrate import LEVEL

if TYPE_CHECKING:
    from foliax.regression.many import Calibration, Fits, Power

USUAL_POWER = 0.8  # what protocols ask for


def plot_each(fits: "Fits", parameter: str, ax: Axes | None = None) -> Figure:
    """Intervals that exclude zero are in colour, and levels that did not simply
    converge are crosses."""
    table = fits.table
    ends = interval_ends(table)
    if "mean" not in table or len(ends) != 2 or table.index.nlevels < 2:
        raise InputError("The plot needs a table with a mean and an interval.")
    if parameter not in (names := table.index.get_level_values(-1)):
        raise unknown("parameter", parameter, names)
    own = table[names == parameter].droplevel(-1).sort_values("mean")
    named = len(own) <= MAX_NAMED
    sheet = Sheet.of(ax, size=(0.75 * WIDTH, 1.4 + 0.2 * len(own) if named else 5))
    (axes,) = sheet.grid
    places, (low, high) = np.arange(1, len(own) + 1), own[ends].to_numpy().T
    clear, sound = (low > 0) | (high < 0), (own["status"] == "converged").to_numpy()
    shades = np.where(clear, BLUE, "0.65").tolist()
    axes.hlines(places, low, high, shades, linewidth=1.5 if named else 0.5)
    means = own["mean"].to_numpy()
    axes.plot(means[sound], places[sound], "k.", markersize=6 if named else 2)
    axes.plot(means[~sound], places[~sound], "x", color=RED)
    if low.min() < 0 < high.max():
        axes.axvline(0, color="0.3", linewidth=0.8)
    by = as_label(", ".join(map(str, own.index.names)))
    if named:
        axes.set_yticks(places, [as_label(label, 30) for label in own.index])
    axes.set(xlabel=as_label(parameter), ylabel=by if named else f"{by}, by rank")
    crosses = "" if sound.all() else " (× is unconverged or recoded)"
    axes.set_title(f"{clear.sum():,} of {len(own):,} intervals exclude 0{crosses}")
    return sheet.figure


def plot_calibration(
    result: "Calibration", parameters: Any = None, ax: Any = None
) -> Figure:
    """The band is Kolmogorov's, for all points of all parameters at once."""
    table, ranks = result.table, result.ranks
    worst = table.index.isin(table["p_value"].nsmallest(MAX_PANELS).index)
    parameters = [parameters] if isinstance(parameters, str) else parameters
    names = list(parameters or table.index[worst])
    for name in set(names) - set(table.index):
        raise unknown("parameter", name, table.index)
    sheet = Sheet.of(ax, len(names), height=2.2, sharex=True, sharey=True)
    count, grid = len(ranks), np.linspace(0, 1, 201)
    reach = special.kolmogi(LEVEL / len(table)) / np.sqrt(count)
    band = np.maximum(-reach, -grid), np.minimum(reach, 1 - grid)
    for axes, name in zip(sheet.grid, names, strict=True):
        shares = np.searchsorted(np.sort(ranks[name]), grid) / count
        axes.fill_between(grid, *band, color="0.88", linewidth=0)
        axes.axhline(0, color="0.5", linewidth=0.8)
        p = table["p_value"][name]
        axes.plot(grid, shares - grid, color=RED if p < LEVEL else BLUE)
        axes.set_title(f"{as_label(name, 26)} (p = {p:.1g})", fontsize="medium")
    sheet.label(
        "Rank of the truth among the draws", "Share of ranks below, less uniform"
    )
    shown = part_of(len(names), len(table), "parameters")
    verdict = "passed" if result.passed else "failed"
    return sheet.finish(f"Calibration {verdict} in {count:,} fits{shown}")


def plot_power(result: "Power", ax: Axes | None = None) -> Figure:
    """Each hypothesis's power against the study's size. `Power.plot` calls this."""
    (axes,) = (sheet := Sheet.of(ax, size=(0.75 * WIDTH, 4.5))).grid
    parts = result.table.groupby("hypothesis", sort=False)
    for (text, own), colour in zip(parts, colours(len(parts)), strict=True):
        sizes, power = own.index.get_level_values("size"), own["power"]
        reach = np.minimum(2 * own["error"].to_numpy(), [power, 1 - power])
        style = {"marker": "o", "capsize": 3, "clip_on": False, "color": colour}
        axes.errorbar(sizes, power, reach, label=as_label(text), **style)
    axes.axhline(USUAL_POWER, color="0.6", linestyle=":", zorder=0)
    axes.set(
        ylim=(0, 1),
        xlabel=f"Levels of {as_label(result.unit)}" if result.unit else "Rows",
        ylabel=f"Chance of a probability ≥ {result.certainty:g}",
    )
    axes.xaxis.get_major_locator().set_params(integer=True)  # pyright: ignore
    axes.legend(*axes.get_legend_handles_labels())
    return sheet.figure

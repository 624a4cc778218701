"""Plots of parameters' draws: intervals, pairs, traces and ranks."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from foliax.errors import InputError, some, unknown
from foliax.inference import diagnose
from foliax.plots._figures import (
    BLUE,
    COLOURS,
    MAX_PANELS,
    WIDTH,
    Sheet,
    as_label,
    evenly,
    part_of,
    triangle,
    width_of,
)
from foliax.plots._intervals import as_ratios, interval_texts, mark_no_effect, name_rows
from foliax.plots._libraries import Axes, ticker
from foliax.regression._fit import Fit
from foliax.regression.analysis import (
    Element,
    described,
    elements,
    moments,
    of_interest,
    summary_columns,
)
from foliax.regression.analysis._ratios import ratio_variables
from foliax.regression.analysis._summary import uncapitalised

type Names = str | Iterable[str] | None

MAX_COEFFICIENTS = 40  # a page
USUAL_PAIRS, MAX_PAIRS = 5, 8  # parameters. A grid of more cannot be read.
MAX_DOTS = 2000  # More would merge.
MAX_CHAINS = 32  # More lines would hide each other, ...
MAX_STEPS = 500  # ... as would more steps than a panel has pixels.
_UNWANTED = "dummies", "basis"
_CORNER: dict[str, Any] = {
    "xycoords": "axes fraction",
    "va": "top",
    "size": "small",
    "bbox": {"color": "w", "alpha": 0.7, "pad": 1},
}


def _choose(fit: Fit, names: Names) -> list[Element]:
    """Whole variables or single elements, or by default the summary's parameters."""
    every = elements(fit, levels=names is not None)
    if names is None:
        return every
    chosen = {}
    for name in [names] if isinstance(names, str) else names:
        if not (matching := {p.name: p for p in every if name in p[:2]}):
            raise unknown("parameter", name, [n for p in every for n in p[1::-1]])
        chosen |= matching
    if not chosen:
        raise InputError("names is empty.")
    return list(chosen.values())


def highest[T](chosen: list[T], scores: Iterable[float], most: int) -> list[T]:
    """At most so many, in their own order."""
    if len(chosen) <= most:
        return chosen
    order = np.argsort(-np.fromiter(scores, float), kind="stable")
    return [chosen[i] for i in np.sort(order[:most])]


def coefficients(
    fit: Fit,
    names: Names = None,
    *,
    prob: float = 0.95,
    ratios: bool = False,
    ax: Any = None,
) -> Sheet:
    """By default the terms of interest: no intercept or sd, whose scale would hide
    them, no set of many dummies, and no part of a smooth, which means nothing alone."""
    summary_columns(prob)
    chosen, left, label = _choose(fit, names), [], ""
    if names is None:
        wanted, every = set(of_interest(fit)), described(fit)
        chosen = [p for p in chosen if p.variable in wanted]
        left = [k for k in every if every[k].role in _UNWANTED and k not in wanted]
    if ratios:
        chosen, label = _ratios_among(fit, chosen, every=names is not None)
    scores = (abs(p.draws.mean()) / max(p.draws.std(), 1e-300) for p in chosen)
    shown = highest(chosen, scores, MAX_COEFFICIENTS)
    scale = as_ratios if ratios else np.asarray
    draws = np.array([p.draws.ravel() for p in shown])
    wide = scale(moments(draws, prob)[:, [0, 2, 3]])
    if ratios:
        wide[:, 0] = scale(np.median(draws, 1))
    narrow = scale(moments(draws, 0.5 if prob > 0.5 else prob / 2)[:, 2:])
    (axes,) = (sheet := Sheet.of(ax, size=(WIDTH, 1.3 + 0.28 * len(shown)))).grid
    places = np.arange(len(shown))
    axes.hlines(places, wide[:, 1], wide[:, 2], BLUE, linewidth=1.2)
    axes.hlines(places, narrow[:, 0], narrow[:, 1], BLUE, linewidth=3.5)
    axes.plot(wide[:, 0], places, "o", color=BLUE, markerfacecolor="w", markersize=5)
    # A coefficient on a small scale is a dot beside the others, but its numbers show.
    numbers = {"": interval_texts(wide, ratios)}
    name_rows(axes, [as_label(p.name) for p in shown], numbers)
    mark_no_effect(axes, ratios)
    axes.set_xlabel(label)
    if left:
        more = f" and {len(left) - 4:,} more" * (len(left) > 4)
        listed = ", ".join(as_label(name, 30) for name in left[:4])
        sheet.note(f"Not shown: the coefficients of {listed}{more}")
    part = part_of(len(shown), len(chosen), "parameters: the furthest from 0 in sds")
    what = "Medians" if ratios else "Means"
    return sheet.titled(f"{what} and {100 * prob:g}% intervals{part}")


def _ratios_among(
    fit: Fit, chosen: list[Element], every: bool
) -> tuple[list[Element], str]:
    """Those that are logarithms of ratios, as `every` one may have to be, and the name
    of the ratios."""
    if not (known := ratio_variables(fit)):
        fit.ratios()  # It says why there are none.
    kept = [p for p in chosen if p.variable in known]
    if not kept or (every and len(kept) < len(chosen)):
        name = next(p.name for p in chosen if p.variable not in known)
        raise InputError(
            f"{name!r} is no logarithm of a ratio. These are: {some(list(known))}."
        )
    first, *others = dict.fromkeys(known[p.variable] for p in kept)
    return kept, as_label(", or ".join([first, *map(uncapitalised, others)]), 80)


def pairs(fit: Fit, names: Names = None, *, ax: Any = None) -> Sheet:
    """Each parameter's histogram, and each pair's draws with their correlation."""
    chosen = _choose(fit, names)
    if names is None:
        shown = highest(chosen, (-p.ess for p in chosen), USUAL_PAIRS)
    elif len(shown := chosen) > MAX_PAIRS:
        raise InputError(
            f"A pairs plot shows at most {MAX_PAIRS} parameters, not {len(chosen):,}."
        )
    draws = np.array([p.draws.ravel() for p in shown])
    dots = draws[:, evenly(draws.shape[1], MAX_DOTS)]
    limits = [ends_of(each) for each in draws]
    sheet, cells = triangle(ax, [as_label(p.name, 24) for p in shown])
    for i, j, axes in cells:
        if i == j:
            axes.hist(draws[i], 30, range=limits[i], color=BLUE, alpha=0.6)
            axes.set_yticks([])
        else:
            axes.plot(dots[j], dots[i], ".", color=BLUE, ms=3, mew=0, alpha=0.35)
            axes.set_ylim(limits[i])
            axes.yaxis.set_major_locator(ticker.MaxNLocator(4))
            if np.ptp(draws[[i, j]], axis=1).all():
                text = f"r = {np.corrcoef(draws[[i, j]])[0, 1]:z.2f}".replace("-", "−")
                axes.annotate(text, (0.04, 0.96), **_CORNER)
        axes.set_xlim(limits[j])
        axes.xaxis.set_major_locator(ticker.MaxNLocator(3))
    part = part_of(len(shown), len(chosen), "parameters: the lowest ESS")
    return sheet.titled(f"Draws in pairs{part}")


def ends_of(draws: np.ndarray) -> tuple[float, float]:
    """Limits for an axis, which a few far draws do not stretch."""
    low, high = np.quantile(draws, [0.001, 0.999]).tolist()
    margin = 0.08 * (high - low or abs(high) or 1)
    return low - margin, high + margin


def traces(fit: Fit, names: Names = None, *, ax: Any = None) -> Sheet:
    shown, part = _least_sampled(fit, names)
    chains, length = shown[0].draws.shape
    steps = np.arange(0, length, math.ceil(length / MAX_STEPS))
    sheet = Sheet.of(ax, len(shown), height=2, sharex=True)
    for axes, parameter in zip(sheet.grid, shown, strict=True):
        axes.set_prop_cycle(color=COLOURS)
        axes.plot(steps, parameter.draws[:MAX_CHAINS, steps].T, lw=0.5, alpha=0.7)
        name_panel(axes, parameter.name)
    part += part_of(MAX_CHAINS, chains, "chains")
    return sheet.titled(f"Each chain's draws{part}")


def ranks(fit: Fit, names: Names = None, *, ax: Any = None) -> Sheet:
    """Each chain's distribution function of its ranks among all, less the uniform's.

    The band is the Dvoretzky–Kiefer–Wolfowitz bound at 5% for all chains together, at
    a chain's own effective size. ArviZ's band takes seconds a panel with 32 chains.
    """
    from scipy.stats import rankdata

    shown, part = _least_sampled(fit, names)
    chains, length = shown[0].draws.shape
    if chains < 2 or length < 10:
        raise InputError("A rank plot needs at least 2 chains of 10 draws.")
    grid = np.linspace(0, 1, 101)
    sheet = Sheet.of(ax, len(shown), height=2, sharex=True)
    for axes, parameter in zip(sheet.grid, shown, strict=True):
        places = rankdata(parameter.draws).reshape(chains, length) / (chains * length)
        below = [np.searchsorted(each, grid, "right") for each in np.sort(places)]
        axes.set_prop_cycle(color=COLOURS)
        axes.plot(grid, np.transpose(below) / length - grid[:, None], linewidth=0.6)
        within = (places - places.mean(1, keepdims=True))[..., None]
        size = np.nan_to_num(diagnose(within).ess_bulk[0] / chains, nan=length)
        bound = math.sqrt(math.log(2 * chains / 0.05) / (2 * min(size, length)))
        axes.axhspan(-bound, bound, color="0.9", zorder=0)
        axes.locator_params(nbins=4)  # Ticks take most of the time to draw.
        name_panel(axes, parameter.name)
    return sheet.titled(f"Each chain's distribution of ranks, less the uniform{part}")


def _least_sampled(fit: Fit, names: Names) -> tuple[list[Element], str]:
    chosen = _choose(fit, names)
    shown = highest(chosen, (-p.ess for p in chosen), MAX_PANELS)
    return shown, part_of(len(shown), len(chosen), "parameters: the lowest ESS")


def name_panel(axes: Axes, name: str) -> None:
    longest = max(20, round(15 * width_of(axes)))
    axes.set_title(as_label(name, longest), fontsize="medium")

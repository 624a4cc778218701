"""Plots of parameters' draws: intervals, traces and ranks."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from foliax.errors import InputError, unknown
from foliax.inference import diagnose
from foliax.plots._figures import (
    MAX_PANELS,
    MAX_TICKS,
    WIDTH,
    as_label,
    by_arviz,
    layout,
    panels,
    part_of,
)
from foliax.plots._libraries import Figure
from foliax.regression._fit import Fit
from foliax.regression.analysis import Element, elements, moments, summary_columns

type Names = str | Iterable[str] | None

MAX_CHAINS = 32  # More lines would hide each other, ...
MAX_STEPS = 500  # ... as would more steps than a panel has pixels.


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


def _lowest(chosen: list[Element], scores: list[Any], most: int) -> list[Element]:
    return [chosen[i] for i in np.sort(np.argsort(scores, kind="stable")[:most])]


def coefficients(fit: Fit, names: Names = None, *, prob: float = 0.95) -> Figure:
    """By default the coefficients alone, since an intercept's scale would hide them."""
    summary_columns(prob)
    chosen = _choose(fit, names)
    if names is None:
        others = {"Intercept", "horseshoe_tau", "horseshoe_slab"}
        if parts := getattr(fit._recipe, "parts", None):
            others = {"nu", "rescor"} | {
                f"{name}_{each}"
                for name, part in parts.items()
                for each in (*others, *part.observation.constants)
            }
        else:
            others.update(fit._recipe.observation.constants)
        spreads = ("_Intercept", "_sigma", "_cor", "_rho")
        kept = (p for p in chosen if p.variable not in others)
        chosen = [p for p in kept if not p.variable.endswith(spreads)] or chosen
    scores = [p.draws.std() / max(abs(p.draws.mean()), 1e-300) for p in chosen]
    shown = _lowest(chosen, scores, MAX_TICKS)
    figure = by_arviz(
        "plot_forest",
        _dataset(shown, slice(None)),
        (WIDTH, 1.3 + 0.28 * len(shown)),
        combined=True,
        point_estimate="mean",
        ci_kind="eti",
        ci_probs=(min(0.5, prob / 2) if prob <= 0.5 else 0.5, prob),
    )
    # ArviZ's column of labels has a fixed width, which long names overflow.
    column, axes = figure.axes
    places = [text.get_position()[1] for text in column.texts]
    column.remove()
    axes.set_subplotspec(figure.add_gridspec()[0])
    axes.yaxis.set_visible(True)
    axes.set_yticks(places, [as_label(p.name) for p in shown])
    axes.tick_params(labelleft=True)
    axes.margins(y=0.6 / len(shown))
    # A coefficient on a small scale is a dot beside the others, but its numbers show.
    numbers = [moments(p.draws.ravel(), prob)[0] for p in shown]
    texts = [f"{mean:.3g} [{low:.3g}, {high:.3g}]" for mean, _, low, high in numbers]
    right = axes.secondary_yaxis("right")
    right.set_yticks(places, texts, fontsize="small", color="0.35")
    right.tick_params(length=0)
    right.spines["right"].set_visible(False)
    axes.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    part = part_of(len(shown), len(chosen), "parameters: the furthest from 0 in sds")
    figure.suptitle(f"Means and {100 * prob:g}% intervals{part}")
    return figure


def traces(fit: Fit, names: Names = None) -> Figure:
    shown, part = _least_sampled(fit, names)
    chains, length = shown[0].draws.shape
    steps = slice(None, None, math.ceil(length / MAX_STEPS))
    data = _dataset(shown, steps).isel(chain=slice(MAX_CHAINS))
    _, columns, size = layout(len(shown), height=2)
    style = {"trace": {"linewidth": 0.5, "alpha": 0.7}, "xlabel": False}
    figure = by_arviz("plot_trace", data, size, col_wrap=columns, visuals=style)
    _name_panels(figure, shown)
    part += part_of(data.sizes["chain"], chains, "chains")
    figure.suptitle(f"Each chain's draws{part}")
    return figure


def ranks(fit: Fit, names: Names = None) -> Figure:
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
    figure, axes_list = panels(len(shown), height=2, sharex=True)
    for axes, parameter in zip(axes_list, shown, strict=True):
        places = rankdata(parameter.draws).reshape(chains, length) / (chains * length)
        below = [np.searchsorted(each, grid, "right") for each in np.sort(places)]
        axes.plot(grid, np.transpose(below) / length - grid[:, None], linewidth=0.6)
        within = (places - places.mean(1, keepdims=True))[..., None]
        size = np.nan_to_num(diagnose(within).ess_bulk[0] / chains, nan=length)
        bound = math.sqrt(math.log(2 * chains / 0.05) / (2 * min(size, length)))
        axes.axhspan(-bound, bound, color="0.9", zorder=0)
    _name_panels(figure, shown)
    figure.suptitle(f"Each chain's distribution of ranks, less the uniform{part}")
    return figure


def _least_sampled(fit: Fit, names: Names) -> tuple[list[Element], str]:
    chosen = _choose(fit, names)
    shown = _lowest(chosen, [p.ess for p in chosen], MAX_PANELS)
    return shown, part_of(len(shown), len(chosen), "parameters: the lowest ESS")


def _name_panels(figure: Figure, shown: list[Element]) -> None:
    longest = 100 // layout(len(shown))[1]
    for axes, parameter in zip(figure.axes, shown, strict=False):
        axes.set_title(as_label(parameter.name, longest), fontsize="medium")


def _dataset(shown: list[Element], steps: slice) -> xr.Dataset:
    """Named by position, so that no user's name reaches ArviZ or Matplotlib raw."""
    chains, length = shown[0].draws.shape
    return xr.Dataset(
        {f"v{i}": (("chain", "draw"), p.draws[:, steps]) for i, p in enumerate(shown)},
        {"chain": np.arange(chains), "draw": np.arange(length)[steps]},
    )

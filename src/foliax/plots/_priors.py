"""Each parameter's prior beside its posterior."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from foliax.errors import InputError, unknown
from foliax.plots._figures import (
    BLUE,
    MAX_PANELS,
    ORANGE,
    Sheet,
    as_label,
    key,
    part_of,
    width_of,
    wrapped,
)
from foliax.plots._libraries import Axes, ticker
from foliax.plots._parameters import Names, ends_of, highest, name_panel
from foliax.regression._fit import Fit
from foliax.regression.analysis import Draws
from foliax.regression.analysis._log_prior import Seen, as_priors_see

_DRAWS, _BINS = 4000, 30
_REACH, _WIDER = 30, 5
"""A prior is shown whole if it lies within the first so many widths of the posterior,
and is at most the second so many wide. Beside a wider one the posterior is a spike."""


class Panel(NamedTuple):
    name: str
    """The summary's, or if its draws are not the summary's, the prior's with a star."""
    variable: str
    seen: Seen
    draws: np.ndarray


def priors(fit: Fit, names: Names = None, *, ax: Any = None) -> Sheet:
    """The prior's density over a histogram of the draws of what it is a prior on.

    Of too many, those are shown whose prior is highest beside their posterior.
    """
    chosen = every = list(_panels(fit))
    if names is not None:
        keys = [{p.name.rstrip("*"), p.variable, p.seen.name} for p in every]
        wanted = [names] if isinstance(names, str) else list(names)
        for name in wanted:
            if not any(name in own for own in keys):
                raise unknown(
                    "parameter with a prior", name, sorted(set().union(*keys))
                )
        chosen = [p for p, own in zip(every, keys, strict=True) if own & {*wanted}]
    if not chosen:
        raise InputError("There is no parameter with a prior of its own to plot.")
    shown = highest(chosen, map(_tightness, chosen), MAX_PANELS)
    sheet = Sheet.of(ax, len(shown), height=2.1)
    for axes, panel in zip(sheet.grid, shown, strict=True):
        _draw(axes, panel)
    drawn = "Draws from the prior" if fit.prior_only else "Posterior"
    sheet.legend([key(ORANGE), key(BLUE, 7, alpha=0.6)], ["Prior", drawn])
    if any(panel.name.endswith("*") for panel in shown):
        sheet.note("* As its prior sees it, such as with the predictors centred")
    part = part_of(len(shown), len(chosen), "parameters: the tightest priors")
    return sheet.titled(
        f"Priors and {'their draws' if fit.prior_only else 'posteriors'}{part}"
    )


def _panels(fit: Fit) -> Iterator[Panel]:
    """A prior's elements are known among the summary's rows by their draws."""
    draws, known = Draws(fit.trace, _DRAWS), {}
    rows = {name: fit._variable(name)[0] for name in fit._recipe.parameters}
    for variable, names in rows.items():
        values = draws.last(variable).reshape(-1, draws.count).astype(float)
        for name, own in zip(names, values, strict=True):
            known[own.tobytes()] = name, variable
    for seen in as_priors_see(fit, draws):
        names, count = rows.get(seen.name, [seen.name]), len(seen.values)
        if len(names) != count:
            names = [f"{seen.name}[{i + 1}]" for i in range(count)]
        for name, own in zip(names, seen.values.astype(float), strict=True):
            if np.ptp(own):
                name, variable = known.get(own.tobytes(), (f"{name}*", seen.name))
                yield Panel(name, variable, seen, own)


def _tightness(panel: Panel) -> float:
    """The prior's greatest density near the draws, in units of their sd."""
    x = _around(panel.draws, _REACH, 600)
    density = panel.seen.density(x)
    return 0 if density is None else np.nan_to_num(density).max() * panel.draws.std()


def _around(draws: np.ndarray, widths: float, points: int) -> np.ndarray:
    low, high = ends_of(draws)
    return np.linspace(
        low - widths * (high - low), high + widths * (high - low), points
    )


def _draw(axes: Axes, panel: Panel) -> None:
    name, _, seen, draws = panel
    first, last = np.clip(ends_of(draws), draws.min(), draws.max())
    edges = np.linspace(first, last, _BINS + 1)
    heights = np.histogram(draws, edges)[0] / len(draws) / np.diff(edges)
    axes.stairs(heights, edges, fill=True, color=BLUE, alpha=0.6)
    (low, high), top = _around(draws, 0.3, 2), heights.max()
    text, wide = str(seen.prior), _around(draws, _REACH, 4000)
    if (density := seen.density(wide)) is None:
        text += ", not drawn"
    else:
        mass = np.cumsum(np.nan_to_num(density, posinf=0)) * (wide[1] - wide[0])
        ends = wide[np.searchsorted(mass, np.array([0.03, 0.97]) * mass[-1])]
        if mass[-1] > 0.8 and np.ptp(ends) < _WIDER * np.ptp(edges):
            low, high = min(low, ends[0]), max(high, ends[1])
        x = np.linspace(low, high, 400)
        density: Any = seen.density(x)
        inside = np.isfinite(density) & (density > 0)
        axes.plot(x[inside], density[inside], color=ORANGE, lw=2, zorder=3)
        top = max(top, min(density[inside].max(initial=0), 2 * top))
    axes.set(yticks=[], ylim=(-0.02 * top, 1.05 * top), xmargin=0.02)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.xaxis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    text = wrapped(as_label(text, 80), width_of(axes), 9)
    axes.set_xlabel(text, fontsize="small", color="0.25")
    name_panel(axes, name)

"""A fan of new observations at future times, after the last ones seen."""

from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.plots._figures import (
    BLUE,
    MAX_PANELS,
    Sheet,
    as_label,
    label_positions,
    part_of,
    room_for_ticks,
)
from foliax.regression._fit import Fit
from foliax.regression.analysis._residuals import correlated_term
from foliax.regression.data._times import future_times

_PROBABILITIES = 0.95, 0.8, 0.5
_DRAWS = 2000
_PAST = 4
"""So many times as far back as ahead are shown."""


def forecast(
    fit: Fit,
    names: str | None = None,
    *,
    steps: int | None = None,
    data: Any = None,
    seed: int = 0,
    ax: Any = None,
) -> Sheet:
    """A panel for each group or area. Without `data`, the other columns keep the values
    of each one's last row."""
    if fit._recipe.labelled:
        raise InputError("Labels have no fan. Use predict() for their probabilities.")
    known = _series(fit._training)
    if not known:
        raise InputError("The model has no rw1(), rw2() or ar1() term to forecast.")
    name = names or max(known, key=lambda k: len(known[k].levels))
    if not isinstance(name, str) or name not in known:
        raise unknown("series", name, known)
    time, members, labels = _layout(known[name])
    if data is None:
        data = _next_rows(fit, time, members, steps)
    elif steps is not None:
        raise InputError("Give a forecast either steps or data, not both.")
    ahead, own, labels = _layout(_series(fit._design(data, groups=True))[name])
    if pd.MultiIndex.from_arrays([ahead.index, own]).has_duplicates:
        raise InputError(f"A forecast of {name} needs one row a time in each series.")
    every = np.unique(own)
    rows = np.flatnonzero(np.isin(own, shown := every[:MAX_PANELS]))
    past = correlated_term(fit._training) is not None
    draws = fit.predict(data, "response", seed=seed, draws=_DRAWS, past=past)
    draws = draws.values[..., rows]
    ends = 0.5 + np.outer(_PROBABILITIES, [-0.5, 0.5])
    fan = np.quantile(draws, [*ends.ravel(), 0.5], axis=(0, 1))

    last = len(time.levels) - 1
    first = max(0, min(ahead.index.min(), last - _PAST * (ahead.index.max() - last)))
    sheet = Sheet.of(ax, len(shown), sharex=True)
    for axes, member in zip(sheet.grid, shown, strict=True):
        seen = (members == member) & (time.index >= first)
        y = fit._training.response.values[seen]
        axes.plot(time.index[seen] - first, y, ".", color="0.25", markersize=4)
        at = np.flatnonzero(own[rows] == member)
        at = at[np.argsort(ahead.index[rows][at])]
        x = ahead.index[rows][at] - first
        x, at = (np.add(x, [-0.3, 0.3]), at.repeat(2)) if len(at) == 1 else (x, at)
        for low, high in fan[:-1, at].reshape(-1, 2, len(at)):
            axes.fill_between(x, low, high, color=BLUE, alpha=0.22, linewidth=0)
        axes.plot(x, fan[-1, at], color=BLUE)
        axes.set_title(as_label(labels[member]), fontsize="medium")
        label_positions(axes, ahead.levels[first:], room_for_ticks(axes) // 2)
    sheet.label(y=as_label(fit._recipe.outcome))
    part = part_of(len(shown), len(every), "series")
    return sheet.titled(f"Forecast, with 50%, 80% and 95% intervals{part}")


def _series(design: Any) -> dict[str, Any]:
    every = (term for each in design.predictors.values() for term in each.fields)
    return {t.variable: t for t in every if getattr(t, "time", t).along == "time"}


def _layout(term: Any) -> tuple[Any, np.ndarray, Any]:
    """Its times, each row's series, and the labels of those."""
    if term.along == "time":
        return term, np.zeros_like(term.index), [""]
    return term.time, term.member_index, term.members


def _next_rows(fit: Fit, time: Any, members: np.ndarray, steps: Any) -> pd.DataFrame:
    steps = int(np.clip(len(time.levels) // 5, 3, 50)) if steps is None else steps
    if not isinstance(steps, int | np.integer) or not 1 <= steps <= 1000:
        raise InputError(f"steps must be from 1 to 1,000, not {steps!r}.")
    table, node = fit._training.table, time.argument(time.node)
    if node.kind != "column":
        raise InputError(f"The times of {time.name} are computed, so give data=.")
    latest = pd.Series(time.index).groupby(members).idxmax().to_numpy()
    times = future_times(fit._recipe.learned[time.name], table[node.value], int(steps))
    rows = table.iloc[latest.repeat(len(times))].reset_index(drop=True)
    return rows.assign(**{node.value: times[np.arange(len(rows)) % len(times)]})

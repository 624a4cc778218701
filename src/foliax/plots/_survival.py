"""A fit's survival curves beside Kaplan and Meier's."""

from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.plots._figures import Sheet, as_label, assignments, colours, key
from foliax.regression._fit import Fit
from foliax.regression.analysis import Draws
from foliax.regression.analysis._columns import group_rows
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.analysis._spells import at_risk, entries
from foliax.regression.analysis._summary import moments, summary_columns
from foliax.regression.analysis._times import choose_period
from foliax.regression.data import Response

_MAX_CURVES = 10  # More would hide each other.
_MAX_ROWS = 1000  # Of a curve. More would not change the model's average.
_DRAWS, _STEPS = 400, 60


def survival(fit: Fit, *, by: Any = None, prob: float = 0.95, ax: Any = None) -> Sheet:
    """For each group of the rows fitted, by default each stratum.

    The model's curve is what it expects of Kaplan and Meier's: the exponential of minus
    the integral of the average hazard among the rows at risk. So the two compare even
    with late entry, or with predictors that change in time.
    """
    summary_columns(prob)
    start, design = choose_period(fit, None, None).start, fit._training
    response, weights = design.response, design.weights
    if not only_right_censored(response):
        raise InputError(
            "A Kaplan–Meier curve needs times that are seen or right-censored. "
            "fit.survival() gives the model's curves."
        )
    labels, member = pd.Index(["all"]), np.zeros(len(weights), int)
    if by is not None:
        labels, member = group_rows(by, design.table)
    elif response.strata is not None:
        labels = pd.Index(response.stratum_labels, name="Stratum")
        member = response.strata
    if len(labels) > _MAX_CURVES:
        raise InputError(
            f"There are {len(labels):,} groups, and a plot tells {_MAX_CURVES} apart. "
            "Give by= fewer labels, such as those of pandas.qcut."
        )
    found = Predictions(fit._recipe, design, Draws(fit.trace, _DRAWS), 0)
    (axes,) = (sheet := Sheet.of(ax)).grid
    keys = {"Model": key("k"), "Kaplan–Meier": key("k", 0.8)}
    palette = colours(len(labels), ordered=getattr(labels, "ordered", False))
    for i, (label, colour) in enumerate(zip(labels, palette, strict=True)):
        if not len(rows := np.flatnonzero((member == i) & (weights > 0))):
            continue
        times, curves = _expected(found, rows, start)
        mean, _, low, high = moments(curves, prob).T
        axes.fill_between(times, low, high, color=colour, alpha=0.18, linewidth=0)
        axes.plot(times, mean, color=colour, linewidth=2)
        steps = kaplan_meier(response.take(rows), weights[rows])
        axes.step(*steps, where="post", color=colour, linewidth=0.8)
        if len(labels) > 1:
            values = label if isinstance(label, tuple) else (label,)
            keys[assignments(zip(labels.names, values, strict=True))] = key(colour)
    axes.legend(keys.values(), keys, frameon=False)
    axes.set(xlabel=as_label(response.name), ylabel="Survival", ylim=(0, 1.02))
    return sheet.titled(f"Survival, with {100 * prob:g}% intervals")


def only_right_censored(response: Response) -> bool:
    """Whether all that hides a time is a late entry, or an exit before the event."""
    y = response.values
    low, high = (y, y) if response.interval is None else response.interval.T
    capped = response.bounds is not None and np.isfinite(response.bounds[:, 1]).any()
    return not capped and bool(np.all((low == high) | (high == np.inf)))


def kaplan_meier(
    response: Response, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Times from the first entry to the last exit, and the curve from each on."""
    entry, exit = entries(response), response.values
    seen = 1 if response.interval is None else np.isfinite(response.interval[:, 1])
    times, at = np.unique(exit, return_inverse=True)
    entered = np.searchsorted(times, entry, "right").clip(max=at)
    joining, leaving = (np.bincount(i, weights, len(times)) for i in (entered, at))
    exposed = np.cumsum(joining - leaving) + leaving
    curve = np.cumprod(1 - np.bincount(at, weights * seen) / exposed)
    return np.r_[entry.min(), times], np.r_[1, curve]


def _expected(
    found: Predictions, rows: np.ndarray, start: float
) -> tuple[np.ndarray, np.ndarray]:
    """Times, and the curve at them, as (time, draw)."""
    if len(rows) > _MAX_ROWS:
        rows = np.random.default_rng(0).choice(rows, _MAX_ROWS, replace=False)
    response = found.design.response
    entry, exit = entries(response), response.values
    start = max(start, entry[rows].min())
    shares = np.linspace(0, 1, _STEPS // 2)
    times = np.r_[
        np.quantile(exit[rows], shares), start + shares * (exit[rows].max() - start)
    ]
    times = np.unique(times.clip(start))
    later = at_risk(found, rows, times[1:], start)
    return times, np.pad(later, ((1, 0), (0, 0)), constant_values=1)

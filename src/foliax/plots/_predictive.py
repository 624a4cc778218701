"""Predictive checks: the observed responses beside ones that the model simulates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.plots import _checks
from foliax.plots._checks import Check
from foliax.plots._estimates import has_order
from foliax.plots._figures import (
    BLUE,
    MAX_PANELS,
    WIDTH,
    Sheet,
    as_label,
    assignments,
    evenly,
    key,
    part_of,
    value_text,
    width_of,
    wrapped,
)
from foliax.plots._intervals import MAX_DRAWN, MAX_NAMED, caterpillar, height_for
from foliax.plots._parameters import ends_of
from foliax.plots._survival import only_right_censored
from foliax.regression._fit import Fit
from foliax.regression.analysis import choose_seed, moments, predict
from foliax.regression.analysis._columns import group_rows
from foliax.regression.data import Response

_MAX_ROWS = 5000  # More would not change the picture.
_MAX_IN_ALL = 100_000  # rows of all groups, whose simulations take 160 MB
_DRAWS = 200  # five in each tail of a 95% interval
STATISTICS: dict[str, Callable[[np.ndarray], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": np.std,
    "min": np.min,
    "max": np.max,
    "zeros": lambda y: np.mean(y == 0),
}
_FILLED = ", with censored values filled in by the model"


def predictive(
    fit: Fit,
    *,
    by: Any = None,
    statistic: str | Callable[[np.ndarray], float] | None = None,
    seed: int | None = 0,
    ax: Any = None,
) -> Sheet:
    """The check that suits the response, in a panel for each group. For a `statistic`,
    or for more groups than panels their means, one panel with a line for each group."""
    design, seed = fit._training, choose_seed(seed)
    labels, member = pd.Index(["All rows"]), np.zeros(len(design.rows), int)
    if by is not None:
        labels, member = group_rows(by, design.table)
    counted = np.flatnonzero(design.weights)
    every = pd.Series(counted).groupby(member[counted]).indices
    statistic = _choose_statistic(fit, statistic, len(every))
    shown = np.array(list(every))
    shown = shown[evenly(len(shown), MAX_DRAWN)] if statistic else shown[:MAX_PANELS]

    random, most = (
        np.random.default_rng(seed),
        min(_MAX_ROWS, _MAX_IN_ALL // len(shown)),
    )
    whole = [counted[every[i]] for i in shown]
    parts = [own[_sample_rows(design.weights[own], most, random)] for own in whole]
    rows, ends = np.hstack(parts), np.cumsum(list(map(len, parts)))
    groups = np.split(np.arange(len(rows)), ends[:-1])
    response = replace(design.response.take(rows), name=fit._recipe.outcome)
    table = design.table.iloc[rows]

    def simulate(kind: Any) -> np.ndarray:
        draws = predict(fit, table, kind, seed=seed, draws=_DRAWS).values
        return draws.reshape(-1, *draws.shape[2:])

    if statistic:
        simulated = simulate("response")
        both = np.vstack([_fill_in(response, simulated, random), simulated])
        sheet = _of_statistic(statistic, response, both, groups, labels[shown], ax)
        part = part_of(len(shown), len(every), "groups")
    else:
        checks = _choose_checks(response, simulate, random, min(map(len, groups)))
        sheet = _in_panels(checks, groups, None if by is None else labels[shown], ax)
        part = part_of(len(sheet.grid), len(checks) * len(every), "panels")
    keys, names = [key("k"), key(BLUE)], ["Observed", "Simulated"]
    if len(sheet.grid) > 1:
        sheet.legend(keys, names)
    elif statistic and by is not None:
        sheet.legend(keys, names, loc="outside lower center", ncols=2)
    else:
        sheet.grid[0].legend(keys, names, frameon=False)
    if not np.array_equal(np.sort(rows), np.sort(np.hstack(whole))):
        how = (
            "in proportion to their weights" if np.ptp(design.weights) else "at random"
        )
        part += f" ({len(rows):,} rows {how})"
    source = "Prior" if fit._recipe.prior_only else "Posterior"
    return sheet.titled(f"{source} predictive check{part}")


def _choose_statistic(fit: Fit, statistic: Any, groups: int) -> Any:
    response = fit._training.response
    unordered = fit._recipe.observation.family.labelling == "unordered"
    numbers = response.parts is None and not (unordered and response.labels[2:])  # pyright: ignore[reportOptionalSubscript]
    if statistic is None:
        return "mean" if numbers and groups > MAX_PANELS else None
    if not numbers:
        raise InputError("Labels that have no order have no statistic to check.")
    if not (
        callable(statistic) or (isinstance(statistic, str) and statistic in STATISTICS)
    ):
        raise unknown("statistic", statistic, STATISTICS)
    return statistic


def _choose_checks(
    response: Response,
    simulate: Callable[[str], np.ndarray],
    random: np.random.Generator,
    fewest: int,
) -> list[Check]:
    """For shares, times, labels, 0 and 1, counts or numbers."""
    simulated, observed = simulate("response"), response.values
    name, both = as_label(response.name), np.append(simulated, observed)
    if response.parts is not None:
        return _checks.shares(response, simulated)
    if response.interval is not None and only_right_censored(response):
        return [_checks.survival(response, simulated, name)]
    if response.labels is not None and len(response.labels) > 2:
        return [_checks.counts(observed, simulated, name, response.labels)]
    if np.isin(both, (0, 1)).all():
        chance = simulate("mean").mean(0).reshape(len(observed), -1)[:, -1]
        one = as_label(response.labels[-1]) if response.labels else "1"
        return [_checks.calibration(observed, simulated, chance, f"{name} = {one}")]
    observed = _fill_in(response, simulated, random)
    name += _FILLED * (response.interval is not None)
    counts = (both == np.round(both)).all() and both.min() >= 0
    if counts and np.quantile(observed, 0.98) <= _checks.MAX_COUNTS:
        return [_checks.counts(observed, simulated, name)]
    return [_checks.densities(observed, simulated, name, fewest)]


def _in_panels(
    checks: list[Check], groups: list[np.ndarray], labels: pd.Index | None, ax: Any
) -> Sheet:
    every = [(i, check) for i in range(len(groups)) for check in checks][:MAX_PANELS]
    shape = None
    if labels is not None and labels.nlevels == 2 and len(every) == len(labels):
        down, across = (len(labels.unique(level)) for level in (0, 1))
        shape = (down, across) if down * across == len(labels) and across < 5 else None
    sheet = Sheet.of(ax, len(every), height=2.4, shape=shape, sharex=checks[0].shared)
    for axes, (i, check) in zip(sheet.grid, every, strict=True):
        check.draw(axes, groups[i])
        titles = (
            [] if labels is None else [assignments(labels.to_frame().iloc[i].items())]
        )
        title = ": ".join(filter(None, [*titles, check.title]))
        axes.set_title(wrapped(title, width_of(axes), 10), fontsize="medium")
    sheet.label(checks[0].x, checks[0].y)
    return sheet


def _of_statistic(
    statistic: Any,
    response: Response,
    both: np.ndarray,
    groups: list[np.ndarray],
    labels: pd.Index,
    ax: Any,
) -> Sheet:
    """In `both` the observed values come first. Labels in order count from 1."""
    name = as_label(response.name)
    if response.labels and response.labels[2:]:
        both, name = both + 1, f"{name}, as 1 to {len(response.labels)}"
    elif response.labels:
        name += f" = {as_label(response.labels[-1])}"
    function = statistic if callable(statistic) else STATISTICS[statistic]
    found = np.array([[function(y) for y in both[:, rows]] for rows in groups], float)
    if found.ndim != 2:
        raise InputError("A statistic must give one number for a group's responses.")
    what = as_label(getattr(statistic, "__name__", statistic))
    what = {"zeros": "share of zeros", "<lambda>": "statistic"}.get(what, what)
    label = f"The {what} of {name}{_FILLED * (response.interval is not None)}"
    if len(groups) == 1:
        return _histogram(found[0, 0], found[0, 1:], label, ax)
    height = 0.8 + height_for([len(groups)])
    (axes,) = (sheet := Sheet.of(ax, size=(0.8 * WIDTH, height))).grid
    texts = [", ".join(map(value_text, e)) for e in labels.to_frame().itertuples(False)]
    numbers = moments(found[:, 1:])[:, [0, 2, 3]]
    in_order = labels.nlevels > 1 or has_order(labels)
    shown, (places,) = caterpillar(axes, numbers, texts, sort=not in_order)
    size = 8 if len(shown) <= MAX_NAMED else 1
    axes.plot(found[shown, 0], places, "k|", markersize=size, markeredgewidth=1.8)
    axes.set_xlabel(label)
    if not axes.get_ylabel():
        axes.set_ylabel(as_label(", ".join(str(n) for n in labels.names if n)))
    outside = (found[:, 0] < numbers[:, 1]) | (found[:, 0] > numbers[:, 2])
    sheet.note(f"Outside their 95% intervals: {outside.sum():,} of {len(groups):,}")
    return sheet


def _histogram(observed: float, simulated: np.ndarray, label: str, ax: Any) -> Sheet:
    (axes,) = (sheet := Sheet.of(ax, size=(0.8 * WIDTH, 4))).grid
    if (finite := simulated[np.abs(simulated) < _checks.HUGE]).size:
        low, high = np.clip(ends_of(finite), finite.min(), finite.max())
        axes.hist(finite, 25, range=(low, high), color=BLUE, alpha=0.6)
    axes.axvline(observed, color="k", linewidth=2)
    axes.set(xlabel=label, ylabel="Simulations")
    above, below = (simulated > observed).sum(), (simulated < observed).sum()
    sheet.note(f"Of {len(simulated)} simulations: {below} below, {above} above")
    return sheet


def _sample_rows(
    weights: np.ndarray, most: int, random: np.random.Generator
) -> np.ndarray:
    """Rows in proportion to their weights. If those are equal, none comes twice."""
    order = random.permutation(len(weights))
    ends, count = np.cumsum(weights[order]), len(order)
    if np.ptp(weights) or (weights == np.round(weights)).all():
        count = max(count, round(ends[-1]))
    count = min(count, most)
    return order[np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)]


def _fill_in(
    response: Response, simulated: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """For a censored row, one of its simulated values that fall in its interval."""
    if response.interval is None:
        return response.values
    low, high = response.interval.T
    inside = (low <= simulated) & (simulated <= high)
    picks = (inside * random.random(inside.shape)).argmax(0)
    return np.clip(simulated[picks, np.arange(len(low))], low, high)

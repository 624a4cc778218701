"""Survival curves, with their medians and restricted means."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.analysis._average import merged
from foliax.regression.analysis._columns import as_table, group_rows, labels_of
from foliax.regression.analysis._draws import Draws, choose_seed, in_chunks
from foliax.regression.analysis._predict import Missing
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.analysis._spells import at_risk, chained, enter_apart, spells_of
from foliax.regression.analysis._summary import moments, summary_columns
from foliax.regression.analysis._times import (
    check_known,
    choose_nodes,
    choose_period,
    draws_for_curves,
    survival_of,
)
from foliax.regression.data._limits import check_numbers
from foliax.regression.data._table import collected
from foliax.regression.design import Design
from foliax.regression.formula._latent import LATENT

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

POINTS = 51
"""Of a curve, unless times are given."""


@dataclass(frozen=True, repr=False)
class Survival:
    """What `Fit.survival` returns.

    Attributes:
        curves: The probability of surviving beyond each time, by curve and time.
        median: The time at which each curve falls to ½: its posterior median and
            interval, which are infinite where they lie beyond the horizon.
        restricted_mean: The mean of the lesser of the survival time and the horizon.
        start: All are conditional on survival to this time.
    """

    curves: pd.DataFrame
    median: pd.DataFrame
    restricted_mean: pd.DataFrame
    start: float
    horizon: float

    def __repr__(self) -> str:
        given = f", given survival to {self.start:g}" * (self.start > 0)
        return (
            f"Survival{given}:\n{self.curves}\n\nMedian:\n{self.median}\n\n"
            f"Mean, restricted to {self.horizon:g}:\n{self.restricted_mean}"
        )


def survival(
    fit: "Fit",
    times: Any = None,
    data: Any = None,
    by: Any = None,
    *,
    subject: Any = None,
    horizon: float | None = None,
    start: float | None = None,
    include_group_specific: bool = True,
    prob: float = 0.95,
    draws: int | None = None,
    seed: int | None = None,
    missing: Missing = "error",
) -> Survival:
    """Survival curves, medians and restricted means, for any family of times.

    Args:
        times: At which to give the curves. By default 51, from start to horizon.
        data: Each of its rows gets a curve. By default there is one, the average over
            the rows fitted. If those start at different times, the hazards of the rows
            at risk are averaged, as in a Kaplan–Meier curve.
        by: Averages within groups, as for `slopes`.
        subject: A column's name or a label a row. A subject's rows are then spells of
            one curve, each from its start until the next one's. Its first spell gives
            its group and its weight.
        horizon: Where means stop, and medians are no longer looked for. By default the
            last time in the rows fitted.
        start: Curves are of those who survive to it. By default the first entry.
        draws: By default from 1,000 to 4,000, fewer for more rows. The other arguments
            are those of `predict_summary`.
    """
    columns, period = summary_columns(prob), choose_period(fit, start, horizon)
    times = np.linspace(*period, POINTS) if times is None else _read_times(times)
    check_known(fit, times.max())
    groups, data, seed = (
        bool(include_group_specific),
        as_table(collected(data)),
        choose_seed(seed),
    )
    design = fit._design(data, groups=groups, missing=missing)
    found, pilot = (
        Predictions(fit._recipe, design, chosen, seed, groups=groups)
        for chosen in (
            draws_for_curves(fit, draws, len(design.rows)),
            Draws(fit.trace, 8),
        )
    )
    nodes, weights = choose_nodes(pilot, period)
    later = times > period.start
    every = np.r_[nodes, period.horizon, times[later]]

    labels, blocks = _curves(fit, found, data, by, subject, every, period.start)
    parts = []
    for curves in blocks:
        whole, asked = np.split(curves, [len(nodes) + 1])
        shown = np.ones((len(times), *curves.shape[1:]))
        shown[later] = asked
        medians = _medians(every[: len(whole)] - period.start, whole) + period.start
        levels = 0.5 + np.array([0, -0.5, 0.5]) * prob
        parts.append(
            (
                moments(shown.swapaxes(0, 1), prob),
                np.quantile(medians, levels, 1, method="inverted_cdf").T,
                moments(period.start + np.tensordot(weights, whole[:-1], 1), prob),
            )
        )
    curves, medians, means = map(np.vstack, zip(*parts, strict=True))
    index = labels.repeat(len(times)).to_frame(index=False)
    index.insert(index.shape[1], "time", np.tile(times, len(labels)), True)
    return Survival(
        pd.DataFrame(curves, pd.MultiIndex.from_frame(index), columns),
        pd.DataFrame(medians, labels, ["50%", *columns[2:]]),
        pd.DataFrame(means, labels, columns),
        *period,
    )


def _read_times(times: Any) -> np.ndarray:
    found = np.atleast_1d(times)
    numbers = found.ndim == 1 and found.size and found.dtype.kind in "iuf"
    if not (numbers and np.all((found >= 0) & (found < np.inf))):
        raise InputError(
            "times must be finite numbers of 0 or more, in the response's units, as in "
            "fit.survival([100, 365], data)."
        )
    return found.astype(float)


def _curves(
    fit: "Fit",
    found: Predictions,
    data: Any,
    by: Any,
    subject: Any,
    times: np.ndarray,
    start: float,
) -> tuple[pd.Index, Iterable[np.ndarray]]:
    """The curves' labels, and (time, curve, draw), a few curves at a time."""
    design, width = found.design, found.width * len(times)
    labels, weights = design.rows.to_flat_index().rename("row"), design.weights
    first = np.arange(len(labels))  # Of each subject's rows.
    each = partial(survival_of, found, times=times, start=start)
    if subject is not None:
        name = labels_of(subject, design.table, data, "subject", design.positions)
        labels, codes = group_rows(name.set_axis(design.table.index), design.table)
        spells = spells_of(design, codes)
        first = np.array([own[0] for own in spells])

        def each(rows: np.ndarray) -> np.ndarray:
            return np.stack([chained(found, spells[i], times, start) for i in rows], 1)

    if by is None and data is not None:
        return labels, in_chunks(each, np.arange(len(first)), width)
    labels, member = pd.Index(["all"], name="rows"), np.zeros(len(weights), int)
    if by is not None:
        labels, member = group_rows(by, design.table, data, design.positions)
    check_numbers(width, f"A curve of {len(times):,} times")
    member, weights = member[first], weights[first]
    alike = _alike(fit, design) if subject is None else np.arange(len(first))

    def average(own: np.ndarray) -> np.ndarray:
        if data is None and subject is None and enter_apart(design):
            return at_risk(found, own, times, start)
        if not weights[own].any():
            return np.full((len(times), found.draws.count), np.nan)
        _, at, which = np.unique(alike[own], return_index=True, return_inverse=True)
        shares = np.bincount(which, weights[own]) / weights[own].sum()
        parts = in_chunks(
            lambda i: shares[i] @ each(own[at[i]]), np.arange(len(at)), width
        )
        return np.asarray(sum(parts))

    ends = np.cumsum(np.bincount(member, minlength=len(labels)))[:-1]
    groups = np.split(np.argsort(member, kind="stable"), ends)
    return labels, (average(own)[:, None] for own in groups)


def _alike(fit: "Fit", design: Design) -> np.ndarray:
    """A number for each row, which is the same for rows that have the same curve."""
    if design.imputed or fit._recipe.learned.get(
        LATENT
    ):  # Their tables do not say all.
        return np.arange(len(design.rows))
    outcome = fit._recipe.left.outcome_columns()
    unread = [name for name in outcome if fit._roles.get(name) == {"response"}]
    return merged(design.table.drop(columns=unread, errors="ignore"))[1]


def _medians(times: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Of (time, curve, draw), by interpolating log(−log S) in log time, which is exact
    for a Weibull distribution."""
    heights = np.log(np.log(curves.clip(1e-300, 1 - 1e-16)) / np.log(0.5))
    after = (heights < 0).sum(0, keepdims=True).clip(1, len(times) - 1)
    low, high = (np.take_along_axis(heights, at, 0)[0] for at in (after - 1, after))
    first, second = np.log(times[after[0] - 1]), np.log(times[after[0]])
    with np.errstate(all="ignore"):
        found = np.exp(first - low * (second - first) / (high - low))
    return np.where(heights[-1] < 0, np.inf, found)

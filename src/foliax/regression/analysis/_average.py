"""Predictions averaged over rows within each draw, as in poststratification."""

import inspect
from collections.abc import Mapping
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from scipy import sparse

from foliax.errors import InputError
from foliax.regression.analysis._columns import (
    as_table,
    group_rows,
    in_fitted_order,
    read_weights,
    rows_to_predict,
)
from foliax.regression.analysis._comparisons import Contrasts, comparisons
from foliax.regression.analysis._draws import ENOUGH, Draws, choose_seed, in_chunks
from foliax.regression.analysis._imputed import filled
from foliax.regression.analysis._predict import Missing
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.analysis._ratios import link_ratio
from foliax.regression.analysis._summary import (
    as_array,
    estimates,
    predicted,
    summary_columns,
    with_classes,
)
from foliax.regression.analysis._times import (
    RestrictedMeans,
    choose_nodes,
    draws_for_curves,
    restriction,
)
from foliax.regression.data._limits import check_numbers
from foliax.regression.data._table import collected
from foliax.regression.design import Design
from foliax.regression.formula._latent import LATENT

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

BLOCK = 2**14
"""So many rows make one design. With 500 columns it takes 65 MB, and making it takes a
few hundredths of the time that its predictions do."""


def average(
    fit: "Fit",
    data: Any = None,
    by: Any = None,
    weights: Any = None,
    *,
    contrasts: Contrasts = None,
    control: Any = None,
    ratio: bool = False,
    kind: Literal["link", "mean"] = "mean",
    include_group_specific: bool = True,
    parameter: str | None = None,
    prob: float = 0.95,
    summary: bool = True,
    draws: int | None = None,
    seed: int | None = None,
    missing: Missing = "error",
    horizon: float | None = None,
) -> Any:
    """The weighted average of the rows' predictions in each draw, Σ wᵢμᵢ / Σ wᵢ.

    With a census as `data` and its counts as `weights`, this is poststratification.
    Equal rows are predicted once, and memory does not grow with rows × draws.

    Args:
        data: The rows to average over. By default, those fitted.
        by: Averages within groups: a column's name, a list of names, a label a row, or
            a list or DataFrame of those.
        weights: A column's name or a number a row. By default new rows count alike,
            and those fitted by their own weights.
        contrasts: Compare the levels of the first column of `by`, within those of any
            others. It is as for `means`, like `control` and `ratio`.
        summary: False gives the draws.
        draws: At most so many in all. By default 4,000, so that the draws of any two
            calls line up.
        horizon: The mean of a survival time is that of the lesser of it and this. By
            default it is the end of the follow-up; `math.inf` gives the whole mean.
        kind: As for `predict_summary`, like the other arguments.

    Returns:
        A table of `mean`, `sd` and an interval, with a row for each group and any
        class. Or the draws, as an array (chain, draw, group, class).
    """
    draws = ENOUGH if draws is None else draws
    rows = Averages.asked_for(locals())
    if contrasts is None and control is None and not ratio:
        return rows.result(rows.total(), summary)
    levels, within, places = _crossing(rows.labels)
    compared = comparisons(levels, contrasts, control, ratio)
    name = link_ratio(fit, parameter) if ratio and kind == "link" else None
    total = rows.total()
    check_numbers(len(places) * total[0].size, "The groups to compare")
    total = np.concatenate([total, np.full_like(total[:1], np.nan)])[places]
    values, index = (
        compared.of(total, name is not None),
        crossed(compared.labels, within),
    )
    if not summary:
        return as_array(values, index, rows.classes, rows.draws)
    label = name or compared.title(rows.label)
    table = compared.table(fit, values, with_classes(index, rows.classes), prob, label)
    return table.rename_axis(columns=rows.heading)


def _crossing(groups: Any) -> tuple[pd.Index, pd.Index | None, np.ndarray]:
    """The first column's levels, the others', and the place among the groups of each
    pair of those, or −1 if it has no rows."""
    if groups is None:
        raise InputError("Contrasts compare the groups of by, so give that too.")
    if groups.nlevels == 1:
        return groups, None, np.arange(len(groups))
    levels, within = groups.unique(0), groups.droplevel(0).unique().sort_values()
    return levels, within, groups.get_indexer(crossed(levels, within))


class Averages:
    """Predictions for the distinct rows of a table, averaged within groups.

    Attributes:
        whole: The formula's columns in all the rows.
        table: The same in the distinct rows that have a weight.
        label: What is predicted.
        labels: Of the groups, if there are any.
    """

    def __init__(
        self,
        fit: "Fit",
        data: Any,
        by: Any,
        weights: Any,
        *,
        kind: str,
        include_group_specific: bool,
        parameter: str | None,
        prob: float,
        draws: int | None,
        seed: int | None,
        missing: str,
        horizon: float | None,
    ) -> None:
        if kind == "response":
            raise InputError('An average takes kind="link" or kind="mean".')
        if data is None:
            fit._require_all_rows("An average without a table")
        summary_columns(prob)
        self._prob, self.label = prob, predicted(fit, kind, parameter)
        self._fit, self.groups = fit, bool(include_group_specific)
        self._asked = choose_seed(seed), kind, parameter, self.groups
        self._read(as_table(collected(data)), by, weights, missing)

        count = len(self.table)
        few = self._latent or count <= BLOCK
        some = self.base if few else self._design(slice(0, count, count // 32 + 1))
        self._in_one = few or drawn_together(some)
        self.draws = Draws.enough(fit.trace, draws, count)
        is_mean = kind == "mean" and parameter in (None, "mu")
        self._period = restriction(fit, horizon, is_mean)
        if self._period:
            self.draws = draws_for_curves(fit, draws, count)
            pilot = Predictions(fit._recipe, some, Draws(fit.trace, 8), *self._asked)
            self._nodes = choose_nodes(pilot, self._period)
        found = self._predictions(some)
        self.classes, self._shape = found.classes, (len(self._empty), *found.shape)
        self.check_room(3)

    @classmethod
    def asked_for(cls, arguments: Mapping[str, Any]) -> Self:
        """From the arguments of a call, which have the same names, among others."""
        return cls(**{k: arguments[k] for k in inspect.signature(cls).parameters})

    def _read(self, data: Any, by: Any, weights: Any, missing: str) -> None:
        # With mi() or me() each row has true values of its own, so no two are equal.
        self._latent = bool(self._fit._recipe.learned.get(LATENT))
        if self._latent:
            self.base = self._fit._design(data, groups=self.groups, missing=missing)
            given, read, kept = self.base.table, [], self.base.positions
            self.whole = filled(self.base)
        else:
            given, read, kept = rows_to_predict(self._fit, data, self.groups, missing)
            self.whole = given
        given, self.whole = (in_fitted_order(self._fit, e) for e in (given, self.whole))
        whole, count = self.whole, len(self.whole)
        if weights is not None:
            weights = read_weights(weights, given, data, kept)
        elif (weights := self._fit._weights(data)) is None:
            weights = np.ones(count)
        self.labels, member = None, np.zeros(count, int)
        if by is not None:
            self.labels, member = group_rows(by, given, data, kept)
        totals = np.bincount(member, weights)
        self._empty, used = totals == 0, np.flatnonzero(weights)
        if self._latent:
            self.table, which = whole, used
        else:
            self.table, which = merged(whole[read].iloc[used])
        self._shares = sparse.csc_array(
            (weights[used] / totals[member[used]], (member[used], which)),
            (len(totals), len(self.table)),
        )

    @cached_property
    def base(self) -> Design:
        return self._design(slice(None))

    def _design(self, rows: slice) -> Design:
        return self._fit._design(self.table.iloc[rows], groups=self.groups)

    def total(self) -> np.ndarray:
        """The averages of the rows as they are."""
        if self._in_one:
            return self.average(self.base)
        blocks = (slice(i, i + BLOCK) for i in range(0, len(self.table), BLOCK))
        return reduce(np.add, (self.average(self._design(at), at) for at in blocks))

    def _predictions(self, design: Design) -> Any:
        found = Predictions(self._fit._recipe, design, self.draws, *self._asked)
        if self._period:
            return RestrictedMeans(found, self._period.start, self._nodes)
        return found

    def check_room(self, arrays: int) -> None:
        what = f"Averages within {self._shape[0]:,} groups"
        check_numbers(arrays * int(np.prod(self._shape)), what)

    def average(
        self, design: Design, rows: slice = slice(None), scale: Any = 1.0
    ) -> np.ndarray:
        """What the design of those `rows` adds to the averages of the predictions ×
        `scale`: (group, draw) or (group, class, draw)."""
        shares = self._shares[:, rows] * scale
        total = weighted_sums(self._predictions(design), sparse.csc_array(shares))
        total[self._empty] = np.nan
        return total

    def result(
        self,
        values: Any,
        summary: bool,
        effects: pd.Index | None = None,
        **attributes: Any,
    ) -> Any:
        """The table or the draws of one average, or of one for each of `effects`."""
        index = crossed(effects, self.labels)
        values = np.reshape(values, (-1, *self._shape[1:]))
        if not summary:
            return as_array(values, index, self.classes, self.draws)
        index = pd.Index(["all"], name="rows") if index is None else index
        index = with_classes(index, self.classes)
        table = estimates(self._fit, values, index, self._prob, self.label)
        table.attrs.update(**attributes)
        table.columns.name = self.heading
        return table

    @property
    def heading(self) -> str | None:
        return self._period and f"Time {self._period}"


def drawn_together(design: Design) -> bool:
    """Whether blocks of rows would each draw other effects for their new levels."""
    return any(term.drawn_together for term in design.all_terms)


def merged(table: pd.DataFrame) -> tuple[pd.DataFrame, np.ndarray]:
    """The first of each set of equal rows, and each row's position among those."""
    table = table.assign(**{"`one`": 1})  # `y ~ 1` reads no column.
    keys = [column.array for _, column in table.items()]
    sets = table.groupby(keys, sort=False, observed=True, dropna=False)
    which = sets.ngroup().to_numpy()
    return table[~pd.Index(which).duplicated()], which


def weighted_sums(found: Any, shares: Any) -> np.ndarray:
    """Sparse `shares` (group, row), held by column, times the predictions."""
    total = np.zeros((shares.shape[0], int(np.prod(found.shape))))
    used = np.flatnonzero(np.diff(shares.indptr))
    # In the order of their groups, a chunk's rows add to few of the sums.
    used = used[np.argsort(shares.indices[shares.indptr[used]], kind="stable")]
    shares, every = shares[:, used], np.arange(len(used))
    # Holding a chunk while the next is made keeps malloc from returning its pages.
    for at, values in in_chunks(lambda at: (at, found(used[at])), every, found.width):
        ends = shares.indptr[at[0] : at[-1] + 2]
        own = slice(ends[0], ends[-1])
        present, places = np.unique(shares.indices[own], return_inverse=True)
        matrix = shares.data[None, own]
        if len(present) > 1:
            matrix = sparse.csc_array((matrix[0], places, ends - ends[0]))
        total[present] += matrix @ values.reshape(len(at), -1)
    return total.reshape(-1, *found.shape)


def crossed(outer: pd.Index | None, inner: pd.Index | None) -> Any:
    """Each entry of the first with each of the second."""
    if outer is None or inner is None:
        return inner if outer is None else outer
    tiled = inner.take(np.tile(np.arange(len(inner)), len(outer)))
    both = outer.repeat(len(inner)), tiled
    return pd.MultiIndex.from_arrays(
        [each.get_level_values(i) for each in both for i in range(each.nlevels)]
    )

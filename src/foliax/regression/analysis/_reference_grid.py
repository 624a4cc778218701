"""The reference grid of marginal means, and averages over its cells."""

import functools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse

from foliax.errors import InputError, some, warn
from foliax.regression.analysis._average import (
    BLOCK,
    crossed,
    drawn_together,
    weighted_sums,
)
from foliax.regression.analysis._columns import (
    as_table,
    distinct,
    in_fitted_order,
    like,
    predictors,
)
from foliax.regression.analysis._comparisons import Comparisons
from foliax.regression.analysis._conditional import typical_grid
from foliax.regression.analysis._draws import Draws
from foliax.regression.analysis._imputed import filled, holding
from foliax.regression.analysis._nesting import find_nesting
from foliax.regression.analysis._predictions import Predictions
from foliax.regression.data._limits import check_numbers
from foliax.regression.data._table import collected
from foliax.regression.design import Design
from foliax.regression.families import Distribution

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

type Names = str | Iterable[str] | None


class ReferenceGrid:
    """The reference grid, whose rows run over `levels`, then `within`, then the rest.

    Attributes:
        levels: Of the columns that are named, or None. Likewise `within`, of `by`.
        averaged: The columns that are averaged over.
        typical: The values at which the others are held.
        nested: For each nested factor, those that it is nested in.
    """

    def __init__(
        self,
        fit: "Fit",
        names: Names,
        by: Names,
        at: Mapping[str, Any],
        data: Any,
        missing: str,
    ) -> None:
        names, by = (predictors(fit, () if e is None else e) for e in (names, by))
        for name in set(names) & set(by):
            raise InputError(f"{name!r} is both among the names and in by.")
        predictors(fit, [name for name in at if name not in fit._roles])
        self._fit, asked = fit, {*names, *by, *at}
        self._groups = asked if asked.intersection(fit.group_columns) else set()
        data = as_table(collected(data))
        self._base = fit._design(data, groups=bool(self._groups), missing=missing)
        rows = self._rows = in_fitted_order(fit, filled(self._base))
        fixed = {k for k, roles in fit._roles.items() if roles - {"response", "group"}}
        wanted = (name for name in map(str, rows) if name in asked | fixed)
        self._factors = list(filter(self._has_levels, wanted))
        for name in asked.difference(rows):
            raise InputError(f"{name!r} has no effect without the group effects.")
        own = {name: like(rows[name], values).unique() for name, values in at.items()}
        self._axes = {name: distinct(rows[name]) for name in self._factors} | own
        for name in (name for name in (*names, *by) if name not in self._axes):
            held = typical_grid(fit, self._base, [], {}, 2)[0]
            self._axes[name] = pd.Index(held[name])
        rest = [name for name in self._axes if name not in (*names, *by)]
        self.averaged = [name for name in rest if len(self._axes[name]) > 1]
        self._order, self._kept = [*names, *by, *self.averaged], len(names + by)
        self.table, _, self.typical = typical_grid(
            fit, self._base, self._order, self._axes, 2
        )
        self.levels, self.within = self._product(names), self._product(by)
        every = rows if fit._rows is None else filled(fit._training)
        self.nested = find_nesting(fit, every, self._factors)
        self._exists = {name: self._found_in(every, name) for name in self.nested}

    def _found_in(self, rows: pd.DataFrame, nested: str) -> np.ndarray:
        """Whether each cell's level of that factor belongs to its levels of the outer
        ones, with an axis for each column of the grid. A new value belongs anywhere."""
        names = [nested, *self.nested[nested]]
        seen = pd.MultiIndex.from_frame(rows[names].drop_duplicates().astype(object))
        cells = self.table[names].astype(object)
        new = ~cells.isin({k: seen.unique(k) for k in names}).to_numpy().all(1)
        found = pd.MultiIndex.from_frame(cells).isin(seen) | new
        return found.reshape(self._shape)

    @property
    def _shape(self) -> list[int]:
        return [len(self._axes[name]) for name in self._order]

    @property
    def present(self) -> np.ndarray:
        """Which means nesting allows."""
        cells = math.prod(self._exists.values(), start=np.ones(self._shape))
        return np.reshape(cells, (math.prod(self._shape[: self._kept]), -1)).any(1)

    def _has_levels(self, name: str) -> bool:
        column, roles = self._rows[name], self._fit._roles[name]
        if column.dtype.kind not in "iufmM" or "label" in roles or roles == {"group"}:
            return True
        return "response" not in roles and column.nunique() == 2

    def _product(self, names: list[str]) -> Any:
        axes = (self._axes[name].rename(name) for name in names)
        return functools.reduce(crossed, axes, None)

    @functools.cached_property
    def _counts(self) -> np.ndarray:
        """Of the rows or trials in each cell, with an axis for each column of the grid.
        A row counts at every value of a number."""
        base, shape = self._base, dict.fromkeys(self._order, 1)
        trials = 1 if base.response.trials is None else base.response.trials
        cells, weights = np.zeros(len(self._rows), int), base.weights * trials
        for name in dict.fromkeys([*self._order, *self._factors]):
            if name in self._factors:
                axis = self._axes[name].astype(object)
                places = axis.get_indexer(pd.Index(self._rows[name].astype(object)))
                cells = cells * len(axis) + places.clip(0)
                weights, shape[name] = weights * (places >= 0), len(axis)
        found = np.bincount(cells, weights, math.prod(shape.values()))
        found = found.reshape([shape[name] for name in self._order])
        return np.broadcast_to(found, self._shape)

    def shares(self, weights: str) -> tuple[sparse.csc_array, np.ndarray]:
        """Of each cell in each mean, and which means have no cell with a weight.

        A nested factor's levels divide the share of the level that they lie in.
        """
        counts, axes = self._counts, {name: i for i, name in enumerate(self._order)}

        def margin(*names: str) -> np.ndarray:
            others = tuple(i for name, i in axes.items() if name not in names)
            return counts.sum(others, keepdims=True)

        inner = [name for name in self.averaged if name in self.nested]
        crossing = [name for name in self.averaged if name not in inner]
        found = {
            "equal": 1.0,
            "proportional": margin(*crossing),
            "outer": math.prod(map(margin, crossing)),
            "cells": counts,
            "flat": counts > 0,
        }[weights]
        for name, own in self._exists.items():
            if weights in ("proportional", "outer") and name in inner:
                own = own * margin(name, *self.nested[name])
            if weights == "flat" and name in inner:
                own = own & (counts > 0)
            if weights != "cells" and name in inner:
                total = own.sum(axes[name], keepdims=True)
                own = own / np.where(total > 0, total, 1)
            found = found * own
        count = math.prod(counts.shape[: self._kept])
        found = np.broadcast_to(found, counts.shape).reshape(count, -1)
        totals, cells = found.sum(1, keepdims=True), np.arange(found.size)
        found = (found / np.where(totals > 0, totals, 1)).ravel()
        shares = sparse.csc_array((found, (cells // (len(cells) // count), cells)))
        shares.eliminate_zeros()
        return shares, totals.ravel() == 0

    def _design(self, rows: Any) -> Design:
        design = self._fit._design(self.table.iloc[rows], groups=bool(self._groups))
        return holding(design, None)

    def _blocks(self) -> Iterator[tuple[Design, slice]]:
        step = len(self.table) if drawn_together(self._base) else BLOCK
        for first in range(0, len(self.table), step):
            yield self._design(rows := slice(first, first + step)), rows

    def averages(
        self,
        shares: sparse.csc_array,
        draws: Draws,
        seed: int,
        kind: str,
        parameter: str | None,
        regrid: bool,
    ) -> tuple[np.ndarray, Any]:
        """(mean, draw) or (mean, class, draw), and the labels of any classes."""
        recipe, first = self._fit._recipe, self._design([0])
        observation, own = recipe.observation, parameter or "mu"

        def at(design: Design, kind: str, parameter: str) -> Predictions:
            return Predictions(
                recipe, design, draws, seed, kind, parameter, self._groups
            )

        def average(kind: str, parameter: str) -> np.ndarray:
            return sum(  # pyright: ignore[reportReturnType]
                weighted_sums(at(design, kind, parameter), shares[:, rows])
                for design, rows in self._blocks()
            )

        example, count = at(first, kind, own), shares.shape[0]  # pyright: ignore[reportOptionalSubscript]
        check_numbers(3 * count * example.width, f"{count:,} marginal means")
        direct = regrid or recipe.labelled or observation.family.own_limits
        if kind == "link" or direct or own not in observation.predictors:
            return average(kind, own), example.classes
        found = Distribution(
            observation,
            {name: average("link", name) for name in observation.predictors},
            {name: draws.last(name) for name in observation.constants},
            first.response.take(np.zeros(count, int)),
        )
        return np.array(found.mean() if own == "mu" else found.parameter(own)), None

    def check_estimable(
        self,
        shares: sparse.csc_array,
        compared: Comparisons | None,
        index: pd.Index | None,
        parameter: str | None,
    ) -> None:
        """Warn of each lᵀβ whose l is no combination of the rows fitted."""
        if self._counts.all() or self._fit._rows is None or self._fit.prior_only:
            return
        name, fitted = parameter or "mu", self._fit._training
        rows = fitted.predictors[name].matrix
        square = rows.T @ (rows * (fitted.weights > 0)[:, None])
        norms = np.sqrt(np.where(square.diagonal() > 0, square.diagonal(), 1))
        values, vectors = np.linalg.eigh(square / np.outer(norms, norms))
        if not (free := values < 1e-13 * len(values)).any():
            return
        parts = (shares[:, at] @ e.predictors[name].matrix for e, at in self._blocks())
        each = np.asarray(sum(parts)) / norms
        each = each if compared is None else compared.linear(each)
        lost = np.linalg.norm(each @ vectors[:, free], axis=1)
        if (lost := lost > 1e-6 * np.linalg.norm(each, axis=1) + 1e-12).any():
            which = "the mean" if index is None else some(index[lost].tolist())
            warn(
                f"The data do not determine {which}: combinations of levels that have "
                "no rows enter through their priors. To average only over those that "
                'have rows, give weights="flat" or weights="cells".'
            )

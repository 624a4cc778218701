"""One fit from those of several imputed tables.

The posterior given the values that were seen is the average of the posteriors given
each completed table. So the pooled draws are an equal number from each fit.
"""

import functools
import inspect
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from foliax.errors import InputError
from foliax.inference import trace_name
from foliax.regression._fit import Fit
from foliax.regression._joint_fit import JointFit, ResponseFit
from foliax.regression.analysis import Draws, Kept, _pooling, choose_seed
from foliax.regression.analysis._columns import are_names, keys_of, read_weights
from foliax.regression.analysis._elpd import totals
from foliax.regression.analysis._file import write
from foliax.regression.analysis._imputation_cost import imputation_cost
from foliax.regression.analysis._stored_fit import Stored, store_fit, store_trace
from foliax.regression.data._table import collected


def pool(fits: Iterable[Fit]) -> Fit:
    """Combine the fits of one model to several imputed versions of a table.

    It has converged if each of them has: the fits are not expected to agree. Each draw
    predicts with the centres, knots and imputed values of its own table.

    Raises:
        InputError: If the fits differ in their model, or in their number of rows.
    """
    fits = list(fits) if isinstance(fits, Iterable) else [fits]
    for each in fits:
        if type(each) not in (Fit, JointFit):
            raise InputError(
                "pool() takes a list of the fits that foliax.fit or foliax.load gave "
                f"for each table, not a {type(each).__name__}."
            )
    if len(fits) < 2:
        raise InputError(f"pool() needs at least two fits, not {len(fits)}.")
    _pooling.check_alike(fits)
    return _pooled(fits)


def _pooled(fits: Sequence[Fit]) -> Fit:
    first, count = fits[0], len(fits)
    traces = _pooling.equalised([each.trace for each in fits])
    trace = _pooling.pooled_trace(traces)
    seen = [each.trace.get("observed_data") for each in fits]
    if all(each is not None and each.equals(seen[0]) for each in seen):  # pyright: ignore[reportArgumentType]
        trace["observed_data"] = first.trace["observed_data"].to_dataset()
    failed = [(i, each.verdict) for i, each in enumerate(fits, 1) if each.verdict]
    verdict = None
    if failed:
        verdict = f"In {len(failed)} of {count} fits, such as fit {failed[0][0]}: "
        verdict += failed[0][1]
    trace["posterior"].attrs.update(converged=int(not failed), pooled=count)
    notes = [
        f"The draws are pooled from the fits of {count} imputed tables. R-hat is the "
        "largest within a fit, and the priors shown are the first fit's."
    ]
    recipe = first._recipe
    levels = tuple(k for k in recipe.levels if trace_name(k) in trace["posterior"])
    description = "\nNote: ".join([recipe.description, *notes])
    every = (note for each in fits for note in each.notes)
    return (PooledJointFit if isinstance(first, JointFit) else PooledFit)(
        trace,
        first.priors,
        (*dict.fromkeys(every), *notes),
        verdict,
        _pooling.pooled_diagnostics(fits, trace),
        replace(recipe, levels=levels, description=description),
        first._rows,
        fits=tuple(fits),
        _thinned=tuple(
            replace(each, trace=own) for each, own in zip(fits, traces, strict=True)
        ),
    )


@dataclass(eq=False, repr=False)
class Pooled(Fit):
    """What `foliax.pool` returns.

    Attributes:
        fits: Those that were pooled.
    """

    fits: tuple[Fit, ...] = ()
    _thinned: tuple[Fit, ...] = ()
    """With only the draws that are in the pool."""

    @property
    def data(self) -> pd.DataFrame | None:
        """The formula's columns, empty where the tables differ."""
        if self._rows is None:
            return None
        tables: Any = [each.data for each in self.fits]
        return tables[0].where(_pooling.agreeing(tables))

    def extend(self, draws: int, *, progress: bool = True) -> Fit:
        """A new pool, after each fit's chains have gone on for `draws` more draws."""
        return _pooled([each.extend(draws, progress=progress) for each in self.fits])

    def loo(
        self, draws: int | None = None, progress: bool = True, **options: Any
    ) -> Any:
        """Each row's score averaged over the fits, less what imputing from all the rows
        adds to it, and its largest Pareto k."""
        every = [each.loo(draws, progress, **options) for each in self.fits]
        return self._averaged(every, **every[0].over_tables(every))

    def kfold(
        self, k: int = 10, by: Any = None, seed: int = 0, progress: bool = True
    ) -> Any:
        """As `loo`, from k more fits of each table."""
        seed = choose_seed(seed)
        return self._averaged([each.kfold(k, by, seed, progress) for each in self.fits])

    def log_likelihood(
        self,
        data: Any = None,
        seed: int | None = None,
        draws: int | None = None,
        *,
        missing: Any = "error",
    ) -> xr.DataArray:
        """As for any fit. A draw scores the rows fitted as its own table has them."""
        chosen, seed, found = Draws(self.trace, draws), choose_seed(seed), []
        for i, each in enumerate(self._thinned[: chosen.shape[0]]):
            own = chosen.of_part(each.trace, i, len(self.fits))
            part = replace(each, trace=each.trace.isel(own.selection))
            array = part.log_likelihood(data, seed + i, missing=missing)
            found.append(array.assign_coords(chain=i + len(self.fits) * array["chain"]))
        return xr.concat(found, "chain", join="override").sortby("chain")

    def save(self, path: str | os.PathLike[str], rows: bool = True) -> None:
        """As `Fit.save`. The file holds the pooled draws, and each of the fits."""
        if isinstance(self.fits[0], ResponseFit):
            self.fits[0].save(path)  # Refuses.
        models, groups = [], store_trace(self.trace, rows)
        for i, each in enumerate(self.fits):
            model, own = store_fit(each, rows)
            models.append(model)
            groups |= {f"fit_{i}_{name}": group for name, group in own.items()}
        write(path, ({"pooled": models}, groups))

    def _averaged(self, results: list[Any], **others: Any) -> Any:
        first, counted = results[0].elpd_i, np.flatnonzero(self._training.weights)
        scores = np.array([each.elpd_i for each in results])
        cost = imputation_cost(self.fits, scores)
        elpd = scores.mean(0) - cost
        found = totals(self, counted, elpd, elpd, first.attrs["left_out"])
        found["elpd_i"] = found["elpd_i"].assign_coords(first.coords)
        found["p"] = float(np.mean([each.p for each in results]) + cost.sum())
        warning = any(each.warning for each in results)
        return replace(results[0], **found, warning=warning, **others)

    def _scored_parts(self) -> list[Fit]:
        return list(self.fits)


def _over_all_tables(function: Any) -> Any:
    """By default the rows are those of all the completed tables together."""

    @functools.wraps(function)
    def method(fit: "PooledFit", *arguments: Any, **options: Any) -> Any:
        given = inspect.signature(function).bind(fit, *arguments, **options).arguments
        if given.get("data") is None and fit._rows is not None:
            given["data"], own = fit._completed.table, fit._rows.table
            at = np.asarray(fit._completed.positions)
            by, weights = given.get("by"), given.get("weights")
            by_row = function.__name__ != "means"
            if by_row and not (by is None or are_names(by, own)):
                keys = pd.concat(keys_of(by, own), axis=1)
                given["by"] = keys.take(at).reset_index(drop=True)
            if by_row and weights is not None:
                if isinstance(weights, str):  # They may be imputed too.
                    weights = read_weights(weights, given["data"], None)
                else:
                    weights = read_weights(weights, own, None)[at]
                given["weights"] = weights / np.bincount(at)[at]
        return function(**given)

    return method


class PooledFit(Pooled):
    conditional_effects = _over_all_tables(Fit.conditional_effects)
    average = _over_all_tables(Fit.average)
    means = _over_all_tables(Fit.means)
    slopes = _over_all_tables(Fit.slopes)
    contrasts = _over_all_tables(Fit.contrasts)

    @cached_property
    def _completed(self) -> Kept:
        return _pooling.completed_rows([each._rows for each in self.fits])  # pyright: ignore[reportArgumentType]

    @cached_property
    def _training(self) -> Any:
        return self._design(None)

    def _design(self, data: Any, **options: Any) -> Any:
        data = collected(data)
        every = [(each._design(data, **options), each) for each in self._thinned]
        design = replace(every[0][0], imputed=tuple(every))
        weights = self._weights(data)
        return design if weights is None else replace(design, weights=weights)

    @property
    def _tables(self) -> list[Fit]:
        return list(self._thinned)

    def _weights(self, data: Any) -> np.ndarray | None:
        completed = data is not None and self._rows and data is self._completed.table
        return self._completed.weights if completed else None

    def _explained_shares(self, groups: bool, draws: int | None) -> np.ndarray:  # pyright: ignore[reportIncompatibleVariableOverride]
        count = Draws.enough(self.trace, draws, len(self._training.rows)).count
        each = max(count // len(self.fits), 1)
        return np.hstack([e._explained_shares(groups, each) for e in self._thinned])


class PooledJointFit(Pooled, JointFit):  # pyright: ignore[reportIncompatibleMethodOverride]
    def _view(self, response: str) -> Fit:
        return _pooled([each[response] for each in self.fits])  # pyright: ignore[reportIndexIssue]


def stored_parts(stored: Stored) -> Iterator[Stored]:
    """Of each fit in the file of a pool."""
    for i, model in enumerate(stored[0]["pooled"]):
        prefix, groups = f"fit_{i}_", stored[1].items()
        own = {k.removeprefix(prefix): v for k, v in groups if k.startswith(prefix)}
        yield model, own

"""Check that fits are of one model, and mix their draws and their rows."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from foliax.errors import InputError
from foliax.inference import Diagnostics, trace_name
from foliax.priors import parse
from foliax.regression.analysis._draws import Draws
from foliax.regression.analysis._recipe import Kept
from foliax.regression.formula._evaluate import TABLE
from foliax.regression.formula._latent import LATENT

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

_INPUTS = "lower", "edges"
"""The keys under which terms keep a known covariance and a map."""


def check_alike(fits: Sequence["Fit"]) -> None:
    """Their default priors, centres, knots and groups may differ."""
    for each in fits[0]._scored_parts() or fits[:1]:
        if each._recipe.learned.get(LATENT):
            raise InputError(
                "pool() cannot take models with mi() or me(). Model every variable "
                "that has gaps with mi(), in one fit to the table that has them."
            )
    first, *others = (dict(_model(fit)) for fit in fits)
    for number, other in enumerate(others, 2):
        for what in (key for key in first if first[key] != other.get(key)):
            raise InputError(
                f"pool() takes fits of one model, but fits 1 and {number} differ in "
                f"their {what}."
            )


def _model(fit: Any) -> Iterator[tuple[str, Any]]:
    recipe, views = fit._recipe, fit._scored_parts() or [fit]
    yield "formulas", "".join(fit.formula.split())
    yield "families or links", [_family(each._recipe.observation) for each in views]
    yield "response's labels", [each._recipe.labels for each in views]
    given = recipe.given_priors.items()
    yield "priors", {k: parse(p) if isinstance(p, str) else p for k, p in given}
    yield "use of the data: some draws are from the prior alone", recipe.prior_only
    yield "center_predictors", recipe.center_predictors
    yield "rescor", getattr(recipe, "rescor", False)
    learned = [each._recipe.learned for each in views]
    yield "weights", [each[TABLE]["weights"] for each in learned]
    inputs = [s.get(k) for each in learned for s in each.values() for k in _INPUTS]
    inputs = [each for each in inputs if isinstance(each, str | list)]
    yield "maps or matrices", json.dumps(inputs)
    names = [name for each in recipe.parameters for name in fit._variable(each)[0]]
    yield "parameters: does one table lack a level of a factor?", names
    yield "rows, or whether those were saved", [_rows(each._rows) for each in views]


def _family(observation: Any) -> dict[str, Any]:
    """But for what it learned from the rows, such as a baseline hazard's splines."""
    spec = observation.spec
    options = {k: v for k, v in spec.get("state", {}).items() if isinstance(v, bool)}
    return spec | {"state": options, "parameters": None}


def _rows(kept: Kept | None) -> Any:
    return kept and (len(kept.weights), np.asarray(kept.positions).tolist())


def equalised(traces: Sequence[xr.DataTree]) -> list[xr.DataTree]:
    """Thinned evenly to the same chains and draws, so that each counts alike."""
    shapes = [[t["posterior"].sizes[k] for k in ("chain", "draw")] for t in traces]
    chains = min(shape[0] for shape in shapes)
    length = min(shape[0] * shape[1] for shape in shapes) // chains
    index = {"chain": np.arange(chains), "draw": np.arange(length)}

    def thinned(group: xr.Dataset) -> xr.Dataset:
        count = group.sizes["chain"] * group.sizes["draw"]
        at = (np.arange(chains * length) * count // (chains * length)).reshape(
            chains, -1
        )
        arrays = {
            name: (each.dims, each.values.reshape(count, *each.shape[2:])[at])
            for name, each in group.data_vars.items()
        }
        others = {k: v for k, v in group.coords.items() if k not in index}
        return xr.Dataset(arrays, others | index, group.attrs)

    return [
        xr.DataTree.from_dict(
            {k: thinned(each[k].to_dataset()) for k in ("posterior", "sample_stats")}
        )
        for each in traces
    ]


def in_turn(parts: Sequence[Any]) -> Any:
    """Arrays or datasets whose chains take turns, so that any few are a fair mix."""
    found = xr.concat(parts, "chain", join="exact", combine_attrs="override")
    count = found.sizes["chain"]
    order = np.arange(count).reshape(len(parts), -1).T.ravel()
    return found.isel(chain=order).assign_coords(chain=np.arange(count))


def pooled_trace(traces: Sequence[xr.DataTree]) -> xr.DataTree:
    """Without the variables whose axes differ, as when a smooth has other knots."""
    groups = {}
    for group in ("posterior", "sample_stats"):
        first, *_ = every = [each[group].to_dataset() for each in traces]
        names = [
            name
            for name, array in first.data_vars.items()
            if all(name in e and e[name].coords.equals(array.coords) for e in every)
        ]
        groups[group] = in_turn([each[names] for each in every])
    return xr.DataTree.from_dict(groups)


def pooled_diagnostics(fits: Sequence["Fit"], trace: xr.DataTree) -> Diagnostics:
    """The largest R-hat, and the sum of the ESS, each times its share of draws kept."""
    posterior, found = trace["posterior"], []
    kept = posterior.sizes["chain"] * posterior.sizes["draw"] / len(fits)
    for fit in fits:
        recipe, own = fit._recipe, fit.trace["posterior"]
        count = own.sizes["chain"] * own.sizes["draw"]
        names = list(map(trace_name, recipe.parameters + recipe.levels))
        sizes = [own[name].size // count for name in names]
        shared = np.repeat([name in posterior for name in names], sizes)
        shares = np.array([[kept / count], [kept / count], [1]])
        found.append(np.array(fit._diagnostics)[:, shared] * shares)
    bulk, tail, _ = np.sum(found, 0)
    return Diagnostics(bulk, tail, np.max(found, 0)[2])


def agreeing(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Which cells are the same in all the tables."""
    first = tables[0].to_numpy(object)
    same = (each[tables[0].columns].to_numpy(object) == first for each in tables)
    return pd.DataFrame(np.all(list(same), 0), tables[0].index, tables[0].columns)


def completed_rows(every: Sequence[Kept]) -> Kept:
    """The rows of all tables, with weights that add up to one table's. A row with no
    imputed value comes once. `positions` are in a single table."""
    same = agreeing([each.table for each in every]).to_numpy().all(1)
    chosen = [np.flatnonzero(~same | (i == 0)) for i in range(len(every))]
    table = pd.concat([e.table.iloc[at] for e, at in zip(every, chosen, strict=True)])
    weights = [
        np.where(same, each.weights, each.weights / len(every))[at]
        for each, at in zip(every, chosen, strict=True)
    ]
    return Kept(table.reset_index(drop=True), np.hstack(weights), np.hstack(chosen))


@dataclass(frozen=True)
class PooledDistribution:
    """As a `Distribution`, from one for each fit's part of the `draws`."""

    parts: Sequence[Any]
    draws: Draws

    def __getattr__(self, method: str) -> Callable[..., np.ndarray]:
        def pooled(*arguments: Any) -> np.ndarray:
            return self.draws.pooled(
                [getattr(e, method)(*arguments) for e in self.parts]
            )

        return pooled

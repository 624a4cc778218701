"""Rank models by how well they predict rows that they have not seen."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from foliax.errors import InputError, some, warn
from foliax.regression._fit import Fit
from foliax.regression.analysis._elpd import UNKNOWN


def compare(
    *models: Any, method: str = "stacking", budget: float = 1.0
) -> pd.DataFrame:
    """ArviZ's table of models, the best first by expected log predictive density.

    Args:
        models: Fits, or results of their `loo` or `kfold` or of ArviZ's `loo`: one
            after another, in a list, or in a dict by name. Otherwise a fit is named by
            its formula.
        method: How the weights are found: "stacking", "BB-pseudo-BMA" or "pseudo-BMA".
        budget: For each fit's `loo`.

    Returns:
        A row for each model, with its `elpd`, its difference from the best with the
        standard error of that, and its `weight`.

    Raises:
        InputError: If the models differ in their rows, responses or weights, or if one
            gives probabilities where another gives densities.
    """
    from arviz_stats.loo.compare import compare as rank

    named = _by_name(models)
    if len(named) < 2:
        raise InputError(f"compare() needs at least two models, not {len(named)}.")
    results = {name: _result(name, model, budget) for name, model in named.items()}
    for first, second in itertools.combinations(results, 2):
        if reason := why_incomparable(results[first].elpd_i, results[second].elpd_i):
            raise InputError(f"{first!r} and {second!r} cannot be compared: {reason}")
    kinds = {name: r.elpd_i.attrs.get("scores") for name, r in results.items()}
    unknown = [name for name, kind in kinds.items() if kind == UNKNOWN]
    if 0 < len(unknown) < len(kinds):
        warn(
            f"The ranking holds only if the family of {some(unknown)} is discrete or "
            "continuous as the others are. Give it a draw function, which shows that."
        )
    if method.lower() == "stacking":
        results = _relative_to_best(results)
    try:
        return rank(results, method=method, round_to="none")
    except ValueError as error:
        raise InputError(str(error)) from None


def _result(name: Any, model: Any, budget: float) -> Any:
    """The model's cross-validation, with a score for every row."""
    from arviz_stats.utils import ELPDData, ELPDDataLOOSubsample

    if isinstance(model, Fit):
        return model.loo(budget=budget)
    if not isinstance(model, ELPDData):
        raise InputError(
            f"{name!r} must be a fit, or the result of its loo() or kfold() or of "
            f"ArviZ's loo, not {type(model).__name__}."
        )
    if model.elpd_i is None or isinstance(model, ELPDDataLOOSubsample):
        raise InputError(
            f"{name!r} lacks a score for each row. Use az.loo(trace, pointwise=True)."
        )
    if model.pareto_k is None:
        return model
    # ArviZ gives NaN where its fit of a tail failed, and would count that as good.
    return replace(model, pareto_k=model.pareto_k.fillna(np.inf))


def _relative_to_best(results: dict[Any, Any]) -> dict[Any, Any]:
    """With each row's best score taken off, which changes no difference or weight.

    ArviZ's stacking exponentiates the scores, so one row below −745 in all the models
    would otherwise leave their weights equal.
    """
    scores = [result.elpd_i.values.ravel() for result in results.values()]
    best = np.nan_to_num(np.max(scores, axis=0), neginf=0)
    return {
        name: replace(result, elpd_i=result.elpd_i - best.reshape(result.elpd_i.shape))
        for name, result in results.items()
    }


def _by_name(models: tuple[Any, ...]) -> dict[Any, Any]:
    if len(models) == 1 and isinstance(models[0], Mapping):
        return dict(models[0])
    if len(models) == 1 and isinstance(models[0], list | tuple):
        models = tuple(models[0])
    names = [m._recipe.formula if isinstance(m, Fit) else "model" for m in models]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else f"{name} ({number})": model
        for number, (name, model) in enumerate(zip(names, models, strict=True), 1)
    }


def why_incomparable(first: xr.DataArray, second: xr.DataArray) -> str | None:
    """Why two arrays of scores cannot be compared, as far as both describe theirs."""
    cure = "Fit both to one table, with its incomplete rows dropped beforehand."
    if first.size != second.size:
        return f"they were fitted to {first.size:,} and {second.size:,} rows. {cure}"
    if all("left_out" in scores.attrs for scores in (first, second)):
        ours, theirs = first["row"].values, second["row"].values
        # A saved fit has numbers in the place of any other row labels.
        alike = (ours.dtype.kind in "iu") == (theirs.dtype.kind in "iu")
        if alike and not np.array_equal(ours, theirs):
            at = np.argmax(ours != theirs)
            return (
                f"one has row {ours[at]} where the other has row {theirs[at]}. {cure}"
            )
    one, other = first.attrs, second.attrs
    if one.get("left_out", "rows") != other.get("left_out", "rows"):
        return "one leaves out rows, and the other whole groups."
    if "scores" not in one or "scores" not in other:
        return None
    if one["response"] != other["response"]:
        return (
            "their responses or weights differ. Densities of y and of log(y), say, are "
            "on different scales; the lognormal family models y itself."
        )
    if len({one["scores"], other["scores"]} - {UNKNOWN}) > 1:
        return (
            f"one gives {one['scores']}, and the other {other['scores']}. A continuous "
            "family's density depends on the response's unit, and a discrete family's "
            "probability does not. To give whole numbers probabilities under a "
            "continuous family, fit censored(y - 0.5, y + 0.5, status), with a column "
            "status that says 'interval'."
        )
    return None

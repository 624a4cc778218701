"""Rank models by how well they predict rows that they have not seen."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from foliax.errors import InputError
from foliax.regression.analysis._fitted import Fitted
from foliax.regression.analysis._loo import loo


def compare(*models: Any, method: str = "stacking") -> pd.DataFrame:
    """ArviZ's table of models, the best first by expected log predictive density.

    Args:
        models: Fits, or results of their `loo` or `kfold`: one after another, in a
            list, or in a dict by name. Otherwise a fit is named by its formula.
        method: How the weights are found: "stacking", "BB-pseudo-BMA" or "pseudo-BMA".

    Raises:
        InputError: If the models differ in their rows, responses or weights.
    """
    from arviz_stats.loo.compare import compare as rank
    from arviz_stats.utils import ELPDData

    named = _by_name(models)
    if len(named) < 2:
        raise InputError(f"compare() needs at least two models, not {len(named)}.")
    for name, model in named.items():
        ours = isinstance(model, ELPDData) and hasattr(model.elpd_i, "left_out")
        if not (ours or isinstance(model, Fitted)):
            raise InputError(
                f"{name!r} must be a fit, or the result of its loo() or kfold(), not "
                f"{type(model).__name__}."
            )
    results = {n: loo(m) if isinstance(m, Fitted) else m for n, m in named.items()}
    first, *others = results
    for name in others:
        if reason := _difference(results[first].elpd_i, results[name].elpd_i):
            raise InputError(f"{first!r} and {name!r} cannot be compared: {reason}")
    try:
        return rank(results, method=method, round_to="none")
    except ValueError as error:
        raise InputError(str(error)) from None


def _by_name(models: tuple[Any, ...]) -> dict[Any, Any]:
    if len(models) == 1 and isinstance(models[0], Mapping):
        return dict(models[0])
    if len(models) == 1 and isinstance(models[0], list | tuple):
        models = tuple(models[0])
    names = [m._recipe.formula if isinstance(m, Fitted) else "model" for m in models]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else f"{name} ({number})": model
        for number, (name, model) in enumerate(zip(names, models, strict=True), 1)
    }


def _difference(first: xr.DataArray, second: xr.DataArray) -> str | None:
    cure = "Fit both to one table, with its incomplete rows dropped beforehand."
    if len(first) != len(second):
        return f"they were fitted to {len(first):,} and {len(second):,} rows. {cure}"
    ours, theirs = first["row"].values, second["row"].values
    # A saved fit has numbers in the place of any other row labels.
    alike = (ours.dtype.kind in "iu") == (theirs.dtype.kind in "iu")
    if alike and not np.array_equal(ours, theirs):
        at = np.argmax(ours != theirs)
        return f"one has row {ours[at]} where the other has row {theirs[at]}. {cure}"
    if first.attrs["response"] != second.attrs["response"]:
        return (
            "their responses or weights differ. Densities of y and of log(y), say, are "
            "on different scales; the lognormal family models y itself."
        )
    if first.attrs["left_out"] != second.attrs["left_out"]:
        return "one leaves out rows, and the other whole groups."
    return None

"""Draws as a mean, an sd and an interval."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from foliax.errors import InputError
from foliax.regression.analysis._draws import Draws


def summary_columns(prob: float = 0.95) -> list[str]:
    if not (isinstance(prob, numbers.Real) and 0 < prob < 1):
        raise InputError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    return ["mean", "sd", *(f"{50 + 50 * side * prob:.10g}%" for side in (-1, 1))]


def moments(draws: np.ndarray, prob: float = 0.95) -> np.ndarray:
    """One row of `summary_columns` for each run of draws along the last axis.

    The quantiles are `np.quantile`'s. Sorting is quicker than its partitions.
    """
    count = draws.shape[-1]
    draws = np.array(draws, np.float64, order="C").reshape(-1, count)
    with np.errstate(invalid="ignore", over="ignore"):  # A prior's can be infinite.
        mean, sd = draws.mean(1), draws.std(1, ddof=min(1, count - 1))
        draws.sort()
        places = (count - 1) * (0.5 + np.array([-0.5, 0.5]) * prob)
        below, above = (draws[:, f(places).astype(int)] for f in (np.floor, np.ceil))
        ends = np.where(below == above, below, below + (above - below) * (places % 1))
    return np.column_stack([mean, sd, ends])


def with_classes(index: pd.Index, classes: Sequence[str] | None) -> pd.Index:
    """Each entry once for each class, if there are classes."""
    if classes is None:
        return index
    repeated = index.repeat(len(classes))
    levels = [repeated.get_level_values(i) for i in range(index.nlevels)]
    codes = np.tile(np.arange(len(classes)), len(index))
    labels = pd.Categorical.from_codes(codes, pd.Index(classes))
    return pd.MultiIndex.from_arrays([*levels, labels], names=[*index.names, "class"])


def as_array(
    values: np.ndarray,
    index: pd.Index | None,
    classes: Sequence[str] | None,
    draws: Draws,
) -> xr.DataArray:
    """From (entry, draw) or (entry, class, draw), with the chain and the draw first.

    The entries' axis is named for the index, or for its levels joined by underscores.
    """
    values = values.reshape(*values.shape[:-1], *draws.shape)
    values, axes = (
        np.moveaxis(values, (-2, -1), (0, 1)),
        xr.Coordinates(draws.coordinates),
    )
    if index is None:
        values = values[:, :, 0]
    else:
        names = ["chain", "draw", *["class"] * bool(classes)]
        for name in map(str, index.names):
            names.append(name + "_" * (name in names))
        names = names[-index.nlevels :]
        levels = [index.get_level_values(i).to_numpy() for i in range(index.nlevels)]
        own: Any = {names[0]: levels[0]}
        if names[1:]:
            index = pd.MultiIndex.from_arrays(levels, names=names)
            own = xr.Coordinates.from_pandas_multiindex(index, "_".join(names))
        axes = axes.assign(own)
    if classes:
        axes = axes.assign({"class": list(classes)})
    return xr.DataArray(values, axes, list(axes.dims))


def summary_text(summary: pd.DataFrame) -> str:
    """Each row to the digits that its sd makes meaningful."""

    def row(values: pd.Series) -> list[str]:
        mean, sd, lower, upper, bulk, tail, r_hat = values
        place = math.floor(math.log10(sd)) - 1 if 0 < sd < math.inf else -3
        if -7 < place < 7:
            shown = [f"{x:.{max(-place, 0)}f}" for x in (mean, sd, lower, upper)]
        else:
            digits = max(math.floor(math.log10(abs(mean) + sd)) - place, 1)
            shown = [f"{x:.{digits}e}" for x in (mean, sd, lower, upper)]
        return [*shown, f"{bulk:.0f}", f"{tail:.0f}", f"{r_hat:.3f}"]

    cells = [row(values) for _, values in summary.iterrows()]
    return pd.DataFrame(cells, summary.index, summary.columns).to_string()

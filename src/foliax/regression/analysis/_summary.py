"""Draws as a mean, an sd and an interval."""

import html
import math
import numbers
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from foliax.errors import InputError
from foliax.regression.analysis._draws import Draws

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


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


def estimates(
    fit: "Fit", values: np.ndarray, index: pd.Index, prob: float, label: str
) -> pd.DataFrame:
    """The table of draws that lie along the last axis. `label` says what they are."""
    table = pd.DataFrame(moments(values, prob), index, summary_columns(prob))
    return flagged(fit, table, label=label)


def ratio_estimates(
    fit: "Fit", values: np.ndarray, index: pd.Index, prob: float, label: str
) -> pd.DataFrame:
    """Likewise with the median. A ratio's mean is swayed by its tail, or infinite."""
    middle = np.median(values, axis=-1).ravel()
    found = np.column_stack([middle, moments(values, prob)[:, 2:]])
    table = pd.DataFrame(found, index, ["median", *summary_columns(prob)[2:]])
    return flagged(fit, table, label=label, null=1)


def flagged(fit: "Fit", table: pd.DataFrame, **attributes: Any) -> pd.DataFrame:
    """With those attributes, and a warning if the fit did not converge."""
    if not fit.converged:
        table, attributes["warning"] = _Unconverged(table), fit.verdict
    if "class" in table.index.names:  # A plot colours them in order.
        attributes["ordered"] = fit._recipe.observation.family.labelling == "ordered"
    table.attrs.update(**attributes)
    return table


def predicted(fit: "Fit", kind: str, parameter: str | None) -> str:
    """What a prediction is, for the axis of a plot."""
    recipe = fit._recipe
    if parameter not in (None, "mu"):
        return f"Linear predictor of {parameter}" if kind == "link" else str(parameter)
    name, family = recipe.outcome, recipe.observation.family
    if recipe.labels and not recipe.labelled:  # The second of two counts as 1.
        name += f" = {recipe.labels[-1]}"
    if kind != "mean":
        return f"{'New' if kind == 'response' else 'Linear predictor of'} {name}"
    if recipe.labelled or family.binary:
        return f"Probability of {name}"
    return f"{'Quantile of' if family.predicts_quantile else 'Mean'} {name}"


def uncapitalised(label: str) -> str:
    return label[:1].lower() + label[1:]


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


def rounded(values: Sequence[float], sd: float) -> list[str]:
    """To the second digit of `sd`. The first of the values is the estimate."""
    place = math.floor(math.log10(sd)) - 1 if 0 < sd < math.inf else -3
    if -7 < place < 7:
        return [f"{x:.{max(-place, 0)}f}" for x in values]
    digits = max(math.floor(math.log10(abs(values[0]) + sd)) - place, 1)
    return [f"{x:.{digits}e}" for x in values]


def summary_text(summary: pd.DataFrame) -> str:
    """Each row to the digits that its sd makes meaningful."""

    def row(values: pd.Series) -> list[str]:
        mean, sd, lower, upper, bulk, tail, r_hat = values
        shown = rounded([mean, sd, lower, upper], sd)
        return [*shown, f"{bulk:.0f}", f"{tail:.0f}", f"{r_hat:.3f}"]

    cells = [row(values) for _, values in summary.iterrows()]
    return pd.DataFrame(cells, summary.index, summary.columns).to_string()


class _Unconverged(pd.DataFrame):
    """A table that shows, above itself, that its draws did not converge."""

    def __repr__(self) -> str:
        warning = self.attrs.get("warning")
        return (f"WARNING: {warning}\n" if warning else "") + super().__repr__()

    def _repr_html_(self) -> str | None:
        warning, table = self.attrs.get("warning"), super()._repr_html_()  # pyright: ignore[reportAttributeAccessIssue]
        if warning and table:
            return f"<p><strong>WARNING:</strong> {html.escape(warning)}</p>{table}"
        return table

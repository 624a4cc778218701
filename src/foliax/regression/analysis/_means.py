"""Estimated marginal means (Searle, Speed and Milliken 1980), as in R's emmeans."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.regression.analysis._average import crossed
from foliax.regression.analysis._comparisons import (
    Comparisons,
    Contrasts,
    comparisons,
    nested_comparisons,
)
from foliax.regression.analysis._draws import Draws, choose_seed
from foliax.regression.analysis._predict import Missing
from foliax.regression.analysis._ratios import link_ratio
from foliax.regression.analysis._reference_grid import Names, ReferenceGrid
from foliax.regression.analysis._summary import (
    as_array,
    estimates,
    predicted,
    summary_columns,
    with_classes,
)
from foliax.regression.analysis._times import choose_period

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

WEIGHTS = ("equal", "proportional", "outer", "cells", "flat")


def means(
    fit: "Fit",
    names: Names = None,
    by: Names = None,
    *,
    contrasts: Contrasts = None,
    control: Any = None,
    ratio: bool = False,
    at: Mapping[str, Any] | None = None,
    weights: str = "equal",
    kind: Literal["link", "mean"] = "mean",
    regrid: bool = False,
    data: Any = None,
    parameter: str | None = None,
    prob: float = 0.95,
    summary: bool = True,
    draws: int | None = None,
    seed: int | None = None,
    missing: Missing = "error",
) -> Any:
    """Estimated marginal means, also called least-squares means, or their contrasts.

    The reference grid crosses the levels of all factors, and holds each number at its
    mean. A number with two values counts as a factor. The linear predictor is averaged
    over the factors that are not named, and then taken to the response's scale. Group
    effects are zero, unless their factor is named. A nested factor has only the levels
    that exist within each level of the outer one, and is averaged within that first.

    Args:
        names: The columns whose levels get a mean each. None gives one overall mean.
        by: Columns within whose levels the means are compared.
        contrasts: "control" compares each level with one, "pairwise" each with every
            earlier one, "consecutive" each with the one before, and "average" each with
            the average of all. A dict gives your own, as in
            `{"drug": {"low": 0.5, "high": 0.5, "placebo": -1}}`.
        control: The level that "control" compares with. By default the first.
        ratio: Contrasts as ratios: of the means, or with `kind="link"` as the link
            makes them, such as odds ratios.
        at: Values for some columns of the grid, one or several each.
        weights: Of the cells that are averaged. "equal"; "proportional" to their
            numbers of rows in all the data; "outer", to the product of each factor's;
            "cells", to their rows within each mean; or "flat", equal among those that
            have rows.
        kind: "mean" or "link".
        regrid: Average the cells' means, and not their linear predictors. Labelled
            responses and the Cox family always do.
        data: The rows that set the grid. By default, those fitted.
        summary: False gives the draws. The other arguments are as for `average`.

    Returns:
        A table with a row for each level or contrast, within each level of `by`.
        Contrasts also have the probability that they are above 0, or ratios above 1.
    """
    summary_columns(prob)
    if kind not in ("link", "mean"):
        raise InputError('Marginal means take kind="link" or kind="mean".')
    if not isinstance(weights, str):
        raise InputError("To give each row a weight of its own, use average().")
    if weights not in WEIGHTS:
        raise unknown("kind of weights", weights, WEIGHTS)
    if data is None:
        fit._require_all_rows("Without data, means()")
    grid = ReferenceGrid(fit, names, by, at or {}, data, missing)
    if not (present := grid.present).any():
        raise InputError(f"The factors are nested, and no row has {dict(at or {})}.")
    compared = None
    index = crossed(grid.levels, grid.within)
    if ratio or contrasts is not None or control is not None:
        compared, index = _compared(grid, contrasts, control, ratio)
    name = link_ratio(fit, parameter) if ratio and kind == "link" else None
    shares, empty = grid.shares(weights)
    chosen = Draws.enough(fit.trace, draws, len(grid.table))
    values, classes = grid.averages(
        shares, chosen, choose_seed(seed), kind, parameter, regrid
    )
    values[empty] = np.nan
    label = predicted(fit, kind, parameter)
    if compared:
        values = compared.of(values, logarithms=name is not None)
        label = name or compared.title(label)
    grid.check_estimable(shares, compared, index, parameter)
    if not (compared or present.all()):
        values, index = values[present], index[present]
    if not summary:
        return as_array(values, index, classes, chosen)

    index = pd.Index(["all"], name="rows") if index is None else index
    summarise = compared.table if compared else estimates
    table = summarise(fit, values, with_classes(index, classes), prob, label)
    if fit._recipe.observation.family.own_limits and kind == "mean":
        table.columns.name = f"Time {choose_period(fit, None, None)}"
    table.attrs.update(typical=grid.typical, averaged=grid.averaged, nested=grid.nested)
    return table


def _compared(
    grid: ReferenceGrid, kind: Contrasts, control: Any, ratio: bool
) -> tuple[Comparisons, Any]:
    """The contrasts, and an index for them within the levels of `by`."""
    if grid.levels is None or grid.present.all():
        found = comparisons(grid.levels, kind, control, ratio)
        return found, crossed(found.labels, grid.within)
    present = grid.present.reshape(len(grid.levels), -1)
    found, groups = nested_comparisons(grid.levels, present, kind, control, ratio)
    if grid.within is None:
        return found, found.labels
    within = map(grid.within[groups].get_level_values, range(grid.within.nlevels))
    return found, pd.MultiIndex.from_arrays([found.labels, *within])

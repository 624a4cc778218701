"""Move a time that a series such as `ar1(t)` also reads, as a slope must.

The series has effects only at its steps, and so no derivative. Each row keeps its own,
and the slope is that of the other terms, such as the trend in `t + ar1(t)`.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from foliax.regression.analysis._columns import is_number
from foliax.regression.design import Design
from foliax.regression.terms._temporal import Temporal

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

ONE_STEP = {"unit": "number", "first": 0, "step": 1e300, "tolerance": 0.5}
"""A grid on whose first step every time lies."""


def series_along(design: Design, name: str) -> list[Any]:
    """Its terms that are series in that column, alone or by group or area."""
    return [
        term
        for term in design.all_terms
        if isinstance(own := getattr(term, "time", term), Temporal)
        and name in own.argument(own.node).columns()
    ]


def has_slope(fit: "Fit", design: Design, column: pd.Series) -> bool:
    roles = fit._roles[name := str(column.name)]
    trend = "number" in roles and "group" not in roles and column.dtype.kind in "iufmM"
    return is_number(fit, column) or (trend and bool(series_along(design, name)))


def moved_design(
    fit: "Fit", base: Design, table: pd.DataFrame, name: str, groups: bool
) -> Design:
    """Of the rows of `base`, whose column of that name has moved to the `table`'s."""
    if not (held := series_along(base, name)):
        return fit._design(table, groups=groups)
    if base.imputed:
        every = [(moved_design(f, e, table, name, groups), f) for e, f in base.imputed]
        return replace(every[0][0], imputed=tuple(every))
    learned = dict(fit._recipe.learned)
    for key in (getattr(term, "time", term).node.text for term in held):
        learned[key] = learned[key] | ONE_STEP
    lenient = replace(fit, _recipe=replace(fit._recipe, learned=learned))
    design = lenient._design(table, groups=groups)
    for new, old in zip(series_along(design, name), held, strict=True):
        design = design.replacing([new], old)
        own = design.predictors[old.predictor]
        for trend in old.unpenalised.values():  # That of rw2 is a population column.
            for term in (each for each in own.terms if each.name == trend.name):
                own.matrix[:, term.columns] = trend.values[:, None]
    return design

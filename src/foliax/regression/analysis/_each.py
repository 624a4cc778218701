"""A method of a fit, for each of several responses to which its arguments apply."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sized
from typing import Any

import pandas as pd
import xarray as xr

from foliax.errors import InputError
from foliax.regression.analysis._columns import are_names, predictors
from foliax.regression.analysis._draws import choose_seed
from foliax.regression.analysis._series import has_slope
from foliax.regression.analysis._times import has_survival_times
from foliax.regression.data._table import collected, read_column
from foliax.regression.formula._evaluate import COLUMNS
from foliax.regression.formula._syntax import parse
from foliax.regression.terms import vocabulary

GROUPED = ("group_coefficients", "variance_shares")
BY_ROW = ("by", "weights", "subject")


def for_each(function: Callable[..., Any], join: Callable[[dict], Any]) -> Any:
    """The method of that name, with its results joined unless `response` is given."""

    @functools.wraps(function)
    def method(fit: Any, *arguments: Any, response: Any = None, **options: Any) -> Any:
        if response is not None:
            return getattr(fit[response], function.__name__)(*arguments, **options)
        every = narrowed(fit, function, *arguments, **options).items()
        return join({k: getattr(fit[k], function.__name__)(**own) for k, own in every})

    return method


def narrowed(
    fit: Any, function: Callable[..., Any], *arguments: Any, **options: Any
) -> dict[str, dict[str, Any]]:
    """By response, the arguments as they apply to it. All get one seed, so that a new
    group's effects are correlated as the model says."""
    signature = inspect.signature(function)
    _, *pairs = signature.bind(fit, *arguments, **options).arguments.items()
    given = dict(pairs)
    if "seed" in signature.parameters:
        given["seed"] = choose_seed(given.get("seed"))
    if "data" in given:
        given["data"] = collected(given["data"])
    asked = given.get("names", given.get("name"))
    columns = None if asked is None else predictors(fit, asked)
    if function.__name__ == "means" and given.get("by") is not None:
        columns = [*(columns or ()), *predictors(fit, given["by"])]
    predictors(fit, [name for name in given.get("at") or {} if name not in fit._roles])

    found = {}
    for response in fit.responses:
        view, own = fit[response], dict(given)
        known = [k for k, roles in view._roles.items() if roles != {"response"}]
        parsed = parse(view.formula, vocabulary(), view._recipe.learned[COLUMNS])
        if given.get("parameter") not in (None, "mu", *parsed.others):
            continue
        if function.__name__ == "survival" and not has_survival_times(view):
            continue
        if function.__name__ in GROUPED and not _has_groups(view, given):
            continue
        if function.__name__ == "slopes":  # Each column has a slope of its own.
            own["names"] = [k for k in columns or _numbers(view) if k in known]
            if not own["names"]:
                continue
        elif not set(columns or ()).issubset(known):
            continue
        if given.get("at"):
            own["at"] = {k: v for k, v in given["at"].items() if k in view._roles}
        for key in BY_ROW if given.get("data") is None and fit._rows else ():
            if given.get(key) is not None and function.__name__ != "means":
                own[key] = _own_groups(given[key], fit._rows.table, view._rows)
        found[response] = own
    if not found and function.__name__ in ("survival", *GROUPED):
        raise fit._recipe.needs_one()
    if not found:
        wanted = [*(columns or ()), *filter(None, [given.get("parameter")])]
        raise InputError(
            "No response's formulas have "
            + (" and ".join(map(repr, wanted)) or "a predictor that is a number")
            + "."
        )
    return found


def _has_groups(fit: Any, given: Mapping[str, Any]) -> bool:
    names = {name.rpartition("|")[2] for name in fit._recipe.levels if "|" in name}
    if given.get("group") is not None:
        return given["group"] in names
    return bool(names or given.get("population"))


def _numbers(fit: Any) -> list[str]:
    names = [name for name, roles in fit._roles.items() if "number" in roles]
    if not fit._rows:
        return names
    return [k for k in names if has_slope(fit, fit._training, fit._rows.table[k])]


def _own_groups(by: Any, table: pd.DataFrame, own: Any) -> Any:
    """For one response's rows, from labels of all the rows or the others' columns."""
    if are_names(by, table):
        names = {by} if isinstance(by, str) else {*by}
        if names <= {*own.table} or not names <= {*table}:
            return by
        by = table[by if isinstance(by, str) else list(by)]
    if isinstance(by, pd.Series | pd.DataFrame):
        return by.iloc[own.positions] if by.index.equals(table.index) else by
    if not isinstance(by, Sized) or len(by) != len(table):
        return by
    return read_column({"by": by}, "by").array[own.positions]


def stacked(tables: Mapping[str, Any]) -> Any:
    """One below the other, with the response first in the index. Draws stay apart."""
    if any(isinstance(each, xr.DataArray) for each in tables.values()):
        return dict(tables)
    if all(isinstance(each, pd.Series) for each in tables.values()):
        return pd.DataFrame(tables).T.rename_axis("response")

    def with_class(table: pd.DataFrame) -> pd.DataFrame:
        blank = pd.Index([""] * len(table), name="class")
        has = "class" in table.index.names
        return table if has else table.set_index(blank, append=True)

    if any("class" in each.index.names for each in tables.values()):
        tables = {name: with_class(each) for name, each in tables.items()}
    own = type(next(iter(tables.values())))  # It may print with a warning.
    found = own(pd.concat(tables, names=["response"]))
    for each in tables.values():
        for key, value in each.attrs.items():
            known = found.attrs.get(key, {})
            found.attrs[key] = known | value if isinstance(value, dict) else value
    if len({each.attrs.get("label") for each in tables.values()}) > 1:
        del found.attrs["label"]
    headings = {name: each.columns.name for name, each in tables.items()}
    if len({*headings.values()}) > 1:  # Such as the horizon of a survival time.
        found.columns.name = "; ".join(f"{k}: {v}" for k, v in headings.items() if v)
    return found

"""A table's columns as effects need them: checked by name, varied, and grouped by."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.regression.data._table import read_column

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


def predictors(fit: "Fit", names: str | Iterable[str]) -> list[str]:
    """The names, if each is a column on the right of a formula."""
    known = [name for name, roles in fit._roles.items() if roles != {"response"}]
    listed = [names] if isinstance(names, str) else list(names)
    listed = [str(name).strip("`") for name in listed]
    for name in listed:
        if name not in known:
            raise unknown("predictor column", name, known)
    return list(dict.fromkeys(listed))


def is_number(fit: "Fit", column: pd.Series) -> bool:
    """Whether the model has a meaning for values between the column's own."""
    labels = fit._roles[str(column.name)] & {"label", "group"}
    return column.dtype.kind in "iufmM" and not labels


def distinct(column: pd.Series) -> pd.Index:
    return pd.Index(column.drop_duplicates().sort_values())


def like(column: pd.Series, values: Any) -> pd.Index:
    """One value or several, of the column's kind."""
    index = pd.Index(list(values) if pd.api.types.is_list_like(values) else [values])
    if index.empty:
        raise InputError(f"No value is given for {column.name!r}.")
    try:
        if column.dtype.kind == "M":
            times, zone = pd.to_datetime(index, format="ISO8601"), column.dt.tz
            return times.tz_convert(zone) if times.tz else times.tz_localize(zone)
        if column.dtype.kind == "m":
            return pd.to_timedelta(index)
    except (ValueError, TypeError):
        raise InputError(f"{values!r} are not times like {column.name!r}.") from None
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.CategoricalIndex(index, index.unique())
    return index


def group_rows(
    by: Any, table: pd.DataFrame, data: Any = None
) -> tuple[pd.Index, np.ndarray]:
    """The groups that `by` makes, and each row's position among them.

    `by` is a column's name, a list of names, or one label a row. `table` holds some of
    the columns and rows of `data`.
    """
    names = isinstance(by, list | tuple) and all(isinstance(each, str) for each in by)
    names = names and (len(by) != len(table) or all(each in table for each in by))
    keys = [labels_of(each, table, data) for each in (by if names else [by])]
    if not keys:
        raise InputError("by names no column.")
    grouped = keys[0].groupby(keys, observed=True)
    return grouped.size().index, grouped.ngroup().to_numpy()


def labels_of(by: Any, table: pd.DataFrame, data: Any) -> pd.Series:
    if isinstance(by, str):
        if by not in table and data is None:
            raise InputError(
                f"{unknown('column', by, table.columns)} A fit keeps only the "
                f"formula's columns; for another, pass its values: by=data[{by!r}]."
            )
        by = (table[by] if by in table else read_column(data, by)).rename(by)
    if not isinstance(by, pd.Series):
        name = getattr(by, "name", None)
        by = read_column({"by": by}, "by").rename(name)
        if len(by) != len(table):
            raise InputError(
                f"by has {len(by):,} labels, but {len(table):,} rows are used."
            )
    elif not by.index.equals(table.index):
        if not (by.index.is_unique and table.index.isin(by.index).all()):
            raise InputError(
                "The index of by does not match the rows used. Pass by.to_numpy() to "
                "match rows by position."
            )
        by = by.loc[table.index]
    name = "by" if by.name is None else str(by.name)
    if by.isna().any():
        row = table.index[int(by.isna().argmax())]
        raise InputError(f"{name!r} is missing in row {row}, so that row has no group.")
    return by.rename(name).reset_index(drop=True)

"""A table's columns as effects need them: checked by name, varied, and grouped by."""

from collections.abc import Iterable, Mapping, Sized
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.regression.data._table import Table, read_column
from foliax.regression.design._usage import columns_to_predict
from foliax.regression.formula._evaluate import COLUMNS

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


def as_table(data: Any) -> Any:
    """A pandas row as a table of one, and a dict's single values in every row."""
    if isinstance(data, pd.Series):
        return data.to_frame().T
    if not isinstance(data, Mapping):
        return data
    single = [name for name, value in data.items() if pd.api.types.is_scalar(value)]
    many = (v for k, v in data.items() if k not in single and isinstance(v, Sized))
    count = next(map(len, many), 1)
    return {**data, **{name: [data[name]] * count for name in single}}


def check_groups(fit: "Fit", table: Table) -> None:
    for name in (name for name in fit.group_columns if name not in table.names):
        raise InputError(
            f"The new rows lack the grouping column {name!r}. Give it a new label for "
            "a new group, or leave the groups out with include_group_specific=False."
        )


def rows_to_predict(
    fit: "Fit", data: Any, groups: bool, missing: str
) -> tuple[pd.DataFrame, list[str], np.ndarray | None]:
    """The table of `fit._design(data)` without the cost of its terms, the columns on
    which a row's mean depends, and its rows' positions in `data` unless it has all."""
    recipe = fit._recipe
    wanted = columns_to_predict(recipe.formula, recipe.learned, groups)
    table = Table.of(fit._kept.table if data is None else data)
    own = recipe.observation.family.own  # Its mean may read the trials or `given()`.
    names = [
        name
        for name in fit._roles
        if name in wanted
        and (wanted[name].required or (own and table.has_values(name)))
    ]
    if data is None:
        return fit._kept.table, names, None
    if groups:
        check_groups(fit, table)
    _, rows, _, kept = table.select(names, {}, missing, skip_empty=len(table.names) > 1)
    return rows, names, kept


def in_fitted_order(fit: "Fit", table: pd.DataFrame) -> pd.DataFrame:
    """With an ordered factor's order in its column of texts, as a file has it."""
    ordered = {}
    for name, column in table.items():
        levels = fit._recipe.learned[COLUMNS].get(name, {}).get("levels", ())
        texts = [level for level in levels if isinstance(level, str)]
        if texts != sorted(texts) and isinstance(column.dtype, pd.StringDtype):
            new = sorted({*column.dropna().unique()} - {*texts})
            ordered[name] = pd.CategoricalDtype([*texts, *new], ordered=True)
    return table.astype(ordered) if ordered else table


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
    by: Any, table: pd.DataFrame, data: Any = None, kept: np.ndarray | None = None
) -> tuple[pd.Index, np.ndarray]:
    """The groups that `by` makes, and each row's position among them.

    `by` is a column's name, a list of names, one label a row, or a list or DataFrame of
    those. `table` holds some of the columns of `data`, in the rows that are `kept`.
    """
    keys = keys_of(by, table, data, kept)
    grouped = keys[0].groupby(keys, observed=True)
    return grouped.size().index, grouped.ngroup().to_numpy()


def keys_of(
    by: Any, table: pd.DataFrame, data: Any = None, kept: np.ndarray | None = None
) -> list[pd.Series]:
    """Each of the columns of labels in `by`."""
    if isinstance(by, pd.DataFrame):
        by = [column for _, column in by.items()]
    elif isinstance(by, str) or not (are_names(by, table, data) or _has_columns(by)):
        by = [by]
    if not by:
        raise InputError("by names no column.")
    return [labels_of(each, table, data, kept=kept) for each in by]


def _has_columns(by: Any) -> bool:
    """Whether it is a list of columns of labels, and perhaps names, as pandas takes."""
    listed = by if isinstance(by, list | tuple) else ()
    return any(isinstance(each, pd.Series | np.ndarray) for each in listed)


def are_names(by: Any, table: pd.DataFrame, data: Any = None) -> bool:
    """Whether it names columns, and is not a label for each row."""
    if not (isinstance(by, list | tuple) and all(isinstance(e, str) for e in by)):
        return isinstance(by, str)
    known = {*table, *(() if data is None else Table.of(data).names)}
    return len(by) < len(table) or known.issuperset(by)


def read_weights(
    weights: Any, table: pd.DataFrame, data: Any, kept: np.ndarray | None = None
) -> np.ndarray:
    """From a column's name or one number a row."""
    column = labels_of(weights, table, data, "weights", kept)
    if column.dtype.kind not in "biuf":
        raise InputError(f"The weights {column.name!r} are not all numbers.")
    values = column.to_numpy(float)
    if (wrong := (values < 0) | np.isinf(values)).any():
        raise InputError(
            f"Weights must be finite and 0 or more, but {column.name!r} is "
            f"{values[wrong][0]:g} in row {table.index[int(wrong.argmax())]}."
        )
    if not values.any():
        raise InputError(f"Every weight in {column.name!r} is zero.")
    return values


def labels_of(
    by: Any,
    table: pd.DataFrame,
    data: Any,
    what: str = "by",
    kept: np.ndarray | None = None,
) -> pd.Series:
    """A value for each row of the table, from the argument named `what`.

    If only some rows of `data` are `kept`, it may also have a value for each of all.
    """
    every = None if kept is None or data is None else Table.of(data)
    at = slice(None) if kept is None else kept
    if isinstance(by, str):
        if by not in table and data is None:
            raise InputError(
                f"{unknown('column', by, table.columns)} A fit keeps only the "
                f"formula's columns; for another, pass its values: {what}=data[{by!r}]."
            )
        by = (table[by] if by in table else read_column(data, by)).rename(by)
    if every and isinstance(by, pd.Series) and by.index.equals(every.index([])):
        by = by.iloc[at]  # Its labels may come twice.
    if not isinstance(by, pd.Series):
        name = getattr(by, "name", None)
        by = read_column({what: by}, what).rename(name)
        by = by.iloc[at] if every and len(by) == every.count else by
        if len(by) != len(table):
            raise InputError(
                f"{what} has {len(by):,} values, but {len(table):,} rows are used."
            )
    elif not by.index.equals(table.index):
        if not (by.index.is_unique and table.index.isin(by.index).all()):
            raise InputError(
                f"The index of {what} does not match the rows used. Pass "
                f"{what}.to_numpy() to match rows by position."
            )
        by = by.loc[table.index]
    name = what if by.name is None else str(by.name)
    if by.isna().any():
        row = table.index[int(by.isna().argmax())]
        raise InputError(f"{name!r} is missing in row {row}.")
    return by.rename(name).reset_index(drop=True)

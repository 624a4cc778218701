"""Users' arrays and data frames, as arrays of numbers."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from foliax.errors import InputError, unknown

type Names = tuple[str, ...] | None


def column_names(table: Any) -> Names:
    if not hasattr(table, "columns"):
        return None
    names = tuple(map(str, table.columns))
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Two columns have the name {twice!r}.")
    return names


def name_columns(columns: Sequence[int] | np.ndarray, names: Names) -> str:
    """Words for a message, such as "columns 'a', 'b'"."""
    words = [repr(names[j]) if names else str(j) for j in columns[:10]]
    more = f" and {len(columns) - 10} more" if len(columns) > 10 else ""
    return f"column{'s' * (len(columns) > 1)} {', '.join(words)}{more}"


def find_column(column: str | int, names: Names, count: int) -> int:
    """The position of a column that is given by its name or its position."""
    if names and str(column) in names:
        return names.index(str(column))
    if isinstance(column, bool | np.bool_):
        raise InputError("Give columns by name or position, not as a mask.")
    if isinstance(column, int | np.integer) and 0 <= column < count:
        return int(column)
    raise unknown("column", column, names or range(count))


def as_numbers(value: Any, what: str, names: Names = None) -> np.ndarray:
    """An array of real numbers. From a data frame it takes the columns in `names`."""
    if present := column_names(value):
        if missing := [name for name in names or () if name not in present]:
            raise InputError(f"`{what}` lacks the column {missing[0]!r}.")
        labels = dict(zip(present, value.columns, strict=True))
        columns = [as_numbers(value[labels[name]], name) for name in names or present]
        return np.stack(columns, -1)
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "biufOUS":
            raise TypeError(f"it holds {array.dtype}")
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{what}` is not an array of numbers: {error}.") from None


def as_points(
    value: Any, what: str, shape: tuple[int, ...], names: Names, dtype: Any
) -> Array:
    """An array whose last axes are `shape`. A vector counts as a single column."""
    points: Any = value if isinstance(value, Array) else as_numbers(value, what, names)
    if shape == (1,) and points.shape[-1:] != (1,) and points.ndim <= 1:
        points = points[..., None]
    if points.shape[points.ndim - len(shape) :] != shape:
        raise InputError(
            f"`{what}` has the shape {points.shape}, which does not end in {shape}."
        )
    points = points.astype(dtype)
    return points if isinstance(points, Array) else jax.device_put(points)

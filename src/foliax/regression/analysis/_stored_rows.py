"""The rows fitted, as arrays of numbers and a description that JSON can hold."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from foliax.regression.analysis._recipe import Kept
from foliax.regression.data._dates import zone_name

_STORED_AS = {"b": np.int8, "f": np.float64, "m": np.int64, "M": np.int64}


def store_rows(rows: Kept) -> tuple[xr.Dataset, list[dict[str, Any]]]:
    """Row labels are kept only if they are integers: others may say who a row is."""
    index = rows.table.index
    places = np.arange(len(index)) if rows.positions is None else rows.positions
    labels = index.to_numpy() if index.dtype.kind in "iu" else places
    arrays, columns = {"label": labels, "weight": rows.weights}, []
    arrays |= {} if rows.positions is None else {"position": places}
    for number, (name, column) in enumerate(rows.table.items()):
        arrays[f"column_{number}"], described = _store(column)
        columns.append({"name": name, **described})
    return xr.Dataset({k: ("row", values) for k, values in arrays.items()}), columns


def _store(column: pd.Series) -> tuple[np.ndarray, dict[str, Any]]:
    kind = column.dtype.kind
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        stored, described = _store(column.dt.tz_convert(None))
        return stored, described | {"zone": zone_name(column.dt.tz, column.name)}
    if kind in "biufmM":
        values = column.to_numpy()
        stored = values.astype(_STORED_AS.get(kind, values.dtype))
        return stored, {"type": values.dtype.name}
    name = "text"
    if isinstance(column.dtype, pd.CategoricalDtype):
        name = "ordered" if column.dtype.ordered else "category"
    coded = pd.Categorical(column).remove_unused_categories()
    levels = [
        level if isinstance(level, str | int | float) else str(level)
        for level in coded.categories.tolist()
    ]
    return coded.codes.astype(np.int32), {"type": name, "levels": levels}


def restore_rows(stored: xr.Dataset, columns: list[dict[str, Any]]) -> Kept:
    table = {}
    for number, column in enumerate(columns):
        values, kind = stored[f"column_{number}"].values, column["type"]
        if "levels" in column:
            levels = pd.Index(column["levels"])
            coded = pd.Categorical.from_codes(values, levels, kind == "ordered")
            values = np.asarray(coded, object) if kind == "text" else coded
        else:
            values = values.astype(kind, copy=False)
        if "zone" in column:
            values = pd.DatetimeIndex(values, tz="UTC").tz_convert(column["zone"]).array
        table[column["name"]] = values
    index = pd.Index(stored["label"].values)
    places = stored["position"].values if "position" in stored else None
    return Kept(pd.DataFrame(table, index, copy=False), stored["weight"].values, places)

"""An R data frame, from the file that `saveRDS` writes.

`rdata` parses it in Python and evaluates nothing. It calls the functions here with the
values and attributes of each object of their R class.
"""

import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import rdata
import xarray as xr

type Attributes = Mapping[str, Any]

_EPOCH = np.datetime64(0, "us")
_UNITS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


class _Labelled(NamedTuple):
    values: pd.Series
    labels: dict[Any, str]


class _DataFrame(NamedTuple):
    columns: list[tuple[str, Any]]


def read_rds(
    file: io.BytesIO, encoding: str | None
) -> tuple[pd.DataFrame, dict[str, Mapping[Any, str]]]:
    """The columns that hold one value a row, and the value labels that haven keeps."""
    found = rdata.read_rds(file, constructor_dict=_CLASSES, default_encoding=encoding)
    if isinstance(found, xr.DataArray) and found.ndim == 2:  # A matrix with dimnames.
        return pd.DataFrame(found.to_pandas()).rename_axis("").reset_index(), {}
    if not isinstance(found, _DataFrame):
        raise ValueError("it holds another kind of object. Save as.data.frame() of it.")
    columns, labels = [], {}
    for name, column in found.columns:
        if isinstance(column, _Labelled):
            column, labels[name] = column
        if hasattr(column, "shape") and column.shape[1:] in ((), (1,)):
            columns.append(_series(column).rename(name))
    return pd.concat(columns, axis=1), labels


def _series(values: Any) -> pd.Series:
    """A vector, or a matrix of one column such as `scale` returns. NA is masked."""
    if isinstance(values, pd.Series):
        return values
    return pd.Series(np.ravel(values))


def _data_frame(columns: Mapping[str, Any], attributes: Attributes) -> _DataFrame:
    """A name that is there twice stays twice, so that a formula cannot use it."""
    return _DataFrame([(str(name), columns[name]) for name in attributes["names"]])


def _factor(codes: Any, attributes: Attributes) -> pd.Series:
    """It counts as ordered too if sorting would lose the order of its levels."""
    levels = ["NA" if level is None else str(level) for level in attributes["levels"]]
    ordered = "ordered" in attributes["class"] or levels != sorted(levels)
    codes = _series(codes).fillna(0).to_numpy(int) - 1
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(levels), ordered))


def _labelled(values: Any, attributes: Attributes) -> _Labelled:
    values = _series(values)
    missing = values.isin(attributes.get("na_values", ()))
    if "na_range" in attributes:
        missing |= values.between(*attributes["na_range"])
    # rdata keeps the names of numbers, as a DataArray's coordinate, but not of texts.
    named = attributes.get("labels")
    labels = named.to_series() if isinstance(named, xr.DataArray) else {}
    return _Labelled(values.mask(missing), {c: str(s) for s, c in labels.items()})


def _time(seconds: Any, attributes: Attributes) -> pd.Series:
    times = _duration(seconds, {"units": ["secs"]}) + _EPOCH
    zone = str(attributes.get("tzone", [""])[0]) or "UTC"
    return times.dt.tz_localize("UTC").dt.tz_convert(zone)


def _date(days: Any, attributes: Attributes) -> pd.Series:
    return _duration(days, {"units": ["days"]}) + _EPOCH


def _duration(values: Any, attributes: Attributes) -> pd.Series:
    """In microseconds, since nanoseconds do not reach a date such as 9999-12-31."""
    seconds = _series(values).to_numpy(float) * _UNITS[attributes["units"][0]]
    seconds[np.isinf(seconds)] = np.nan
    return pd.Series(np.round(seconds * 1e6).astype("m8[us]"))


def _integer64(values: Any, attributes: Attributes) -> pd.Series:
    """bit64 keeps an integer's bits in a double, and the least one stands for NA."""
    whole = np.asarray(values, np.float64).view(np.int64)
    return pd.Series(pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min))


_CLASSES: Any = {
    "data.frame": _data_frame,
    "factor": _factor,
    "haven_labelled": _labelled,
    "POSIXct": _time,
    "Date": _date,
    "difftime": _duration,
    "integer64": _integer64,
}

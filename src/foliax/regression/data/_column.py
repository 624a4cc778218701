"""One column of the user's table, whatever its library, in a plain type."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from foliax.errors import InputError
from foliax.regression.data._dates import days
from foliax.regression.data._values import Factor, Numbers, Variable


def tidy(text: object) -> str:
    return unicodedata.normalize("NFC", str(text)).strip()


class Column:
    """One column as numbers, times, or categories with tidied labels."""

    def __init__(self, name: str, source: Any) -> None:
        if len(shape_of(source)) != 1:
            raise InputError(
                f"{name!r} must have one value a row, not the shape {shape_of(source)}."
            )
        self.name = name
        self.notes: list[str] = []
        self.series = _typed(name, as_series(source))
        self.declared = isinstance(self.series.dtype, pd.CategoricalDtype)
        self.order = None
        if self._ordered():
            self.order = tuple(dict.fromkeys(map(tidy, self.series.cat.categories)))
        kind = self.series.dtype.kind
        if kind in "mM":
            unit = "days since 1970-01-01" if kind == "M" else "days"
            self.notes.append(f"As a number, {name!r} is in {unit}.")
        elif kind == "c":
            raise InputError(f"Column {name!r} holds complex numbers.")
        elif kind not in "biuf":
            self.series = self._categories()

    def _categories(self) -> pd.Series:
        try:
            codes, levels = self.series.factorize(sort=self._ordered())
        except (TypeError, NotImplementedError):
            raise InputError(
                f"Column {self.name!r} must hold one number or label a row."
            ) from None
        levels = pd.Index(levels.tolist())
        if levels.inferred_type in ("string", "mixed", "mixed-integer"):
            levels = pd.Index([tidy(level) or None for level in levels.tolist()])
            if levels.dropna().has_duplicates:
                self.notes.append(
                    f"Labels of {self.name!r} that differ only by surrounding spaces "
                    "count as one."
                )
        positions, levels = levels.factorize(sort=not self._ordered())
        codes = np.append(positions, -1).astype(np.int32)[codes]
        dtype = pd.CategoricalDtype(pd.Index(levels))
        return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))

    def _ordered(self) -> bool:
        return bool(getattr(self.series.dtype, "ordered", False))

    def missing(self) -> np.ndarray:
        if self.series.dtype.kind == "f":  # a nullable column may hold NaN beside NA
            return np.isnan(self.series.to_numpy(np.float64, na_value=np.nan))
        return self.series.isna().to_numpy()

    def plain(self, keep: np.ndarray | slice, variable: Variable) -> Any:
        if isinstance(variable, Numbers):
            times = self.series.dtype.kind in "mM"
            return self.series.array[keep] if times else variable.values
        if variable.declared:
            levels = pd.Index(variable.levels)
            dtype = pd.CategoricalDtype(levels, ordered=self.order is not None)
            return pd.Categorical.from_codes(variable.codes, dtype=dtype)
        return pd.Index(variable.labels).array.take(variable.codes)

    def variable(self, keep: np.ndarray | slice, rows: pd.Index) -> Variable:
        series = self.series.iloc[keep]
        if series.hasnans and (series.dtype.kind in "biuf" or series.isna().all()):
            values = series.astype("Float64").to_numpy(np.float64, na_value=np.nan)
            return Numbers(self.name, rows, values)
        if isinstance(series.dtype, pd.CategoricalDtype):
            codes, used = pd.factorize(series.cat.codes.to_numpy(), sort=True)
            levels = series.cat.categories[used].tolist()
            codes = codes.astype(np.int32)
            return Factor(
                self.name, rows, codes, levels, self.declared, order=self.order
            )
        if isinstance(series.dtype, pd.DatetimeTZDtype):
            local = days(series.dt.tz_localize(None))
            return Numbers(self.name, rows, days(series), True, local, series.dt.tz)
        if series.dtype.kind in "mM":
            return Numbers(self.name, rows, days(series), series.dtype.kind == "M")
        dtype: Any = getattr(series.dtype, "numpy_dtype", series.dtype)
        return Numbers(self.name, rows, series.to_numpy(dtype))


def shape_of(source: Any) -> tuple[int, ...]:
    if isinstance(source, list | tuple | range | pa.Array | pa.ChunkedArray):
        return (len(source),)
    return tuple(getattr(source, "shape", ()))


def as_series(source: Any) -> pd.Series:
    if isinstance(source, pa.Array | pa.ChunkedArray):
        whole = pa.types.is_integer(source.type)
        source = source.to_pandas(types_mapper=pd.ArrowDtype if whole else None)
    elif hasattr(source, "to_pandas"):
        # Through Arrow, so that large integers stay exact beside a null.
        whole = getattr(source.dtype, "is_integer", bool)()
        if whole and hasattr(source, "to_arrow"):
            source = source.to_pandas(use_pyarrow_extension_array=True)
        else:
            source = source.to_pandas()
    elif hasattr(source, "__array__") and not hasattr(source, "isna"):
        source = np.asanyarray(source)
    return pd.Series(source, copy=False)


def _typed(name: str, series: pd.Series) -> pd.Series:
    """Give numbers, booleans and times held as objects their proper type."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind not in "biufU":
        if getattr(series.dtype.pyarrow_dtype, "ordered", False):
            return pa.array(series).to_pandas()
        series = series.astype(object)
    if series.dtype.kind == "S":
        return series.str.decode("utf-8")
    if series.dtype != object:
        return series
    try:
        match types.infer_dtype(series.dropna()):
            case "integer":
                return series.astype("Int64")
            case "floating" | "mixed-integer-float" | "decimal":
                return series.where(series.notna(), np.nan).astype(np.float64)
            case "boolean":
                return series.astype("boolean")
            case "date" | "datetime" | "datetime64":
                zones = {str(getattr(each, "tzinfo", None)) for each in series.dropna()}
                return pd.to_datetime(series, utc=len(zones) > 1)
            case "timedelta" | "timedelta64":
                return pd.to_timedelta(series)
            case "bytes":
                return series.str.decode("utf-8")
    except (OverflowError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read column {name!r}: {error}") from None
    return series

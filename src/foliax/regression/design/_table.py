"""The user's table, whatever its library: its columns by name, and its usable rows."""

import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from foliax.errors import InputError, unknown
from foliax.regression.design._values import Factor, Numbers, Variable, days


def tidy(text: object) -> str:
    return unicodedata.normalize("NFC", str(text)).strip()


class Table:
    """A pandas or polars frame or a dict of arrays. Only columns asked for are read."""

    def __init__(self, data: Any) -> None:
        if isinstance(data, Mapping):
            keys = list(data)
            self._columns = list(data.values())
        elif isinstance(data, pd.DataFrame):
            keys = list(data.columns)
            self._columns = [column for _, column in data.items()]
        elif hasattr(type(data), "get_columns"):
            keys = data.columns
            self._columns = data.get_columns()
        else:
            raise InputError(
                "The data must be a pandas or polars DataFrame or a dict of arrays, "
                f"not {type(data).__name__}."
            )
        if not keys:
            raise InputError("The data has no columns.")
        self.index = data.index if isinstance(data, pd.DataFrame) else None
        self._positions: dict[str, list[int]] = {}
        for position, key in enumerate(keys):
            self._positions.setdefault(tidy(key), []).append(position)

    @property
    def names(self) -> list[str]:
        return list(self._positions)

    def position(self, name: str) -> int:
        positions = self._positions.get(tidy(name))
        if positions is None:
            raise unknown("column", name, self._positions)
        if len(positions) > 1:
            raise InputError(
                f"The data has {len(positions)} columns named {name!r}. Rename them."
            )
        return positions[0]

    def column(self, name: str) -> "_Column":
        return _Column(name, self._columns[self.position(name)])

    def has_values(self, name: str) -> bool:
        return tidy(name) in self._positions and not self.column(name).missing().all()

    def select(
        self,
        names: Iterable[str],
        arrays: Mapping[str, Any],
        missing: str,
        either: Collection[str] = (),
        skip_empty: bool = True,
    ) -> tuple[dict[str, Variable], pd.DataFrame, list[str]]:
        """The named columns and the `arrays` in their complete rows, and notes.

        They come twice: as variables, and as a table of plain types.

        Of the columns in `either`, a complete row needs only one. With `skip_empty`,
        a wholly empty row is left out without a word.
        """
        if missing not in ("error", "drop"):
            raise unknown("value of missing:", missing, ["error", "drop"])
        sources = {name: self._columns[self.position(name)] for name in names}
        columns = {
            n: _Column(n.strip("`"), source)
            for n, source in (sources | {**arrays}).items()
        }
        first = next(iter(columns.values()), None)
        count = len(first.series if first else _series(self._columns[0]))
        for column in columns.values():
            if first and len(column.series) != count:
                raise InputError(
                    f"{column.name!r} has {len(column.series):,} values, but "
                    f"{first.name!r} has {count:,}."
                )
        rows = pd.RangeIndex(count) if self.index is None else self.index
        notes = [note for column in columns.values() for note in column.notes]

        incomplete = np.zeros(len(rows), dtype=bool)
        if either:
            incomplete |= np.all([columns[name].missing() for name in either], axis=0)
        for name, column in columns.items():
            if name not in either:
                incomplete |= column.missing()
        counted = incomplete & ~self._empty_rows(incomplete & skip_empty)
        if counted.any():
            counts = {c.name: int(c.missing()[counted].sum()) for c in columns.values()}
            listed = [f"{count:,} in {n!r}" for n, count in counts.items() if count]
            where = ", ".join(listed[:20]) + (", …" if len(listed) > 20 else "")
            share = f"{counted.sum():,} of {(counted | ~incomplete).sum():,} rows"
            if incomplete.all():
                raise InputError(f"Every row has a missing value: {where}.")
            if missing == "error":
                raise InputError(
                    f"Missing values in {share}: {where}. The first is in row "
                    f"{rows[int(counted.argmax())]}. Fill them in, or use "
                    'missing="drop" to leave those rows out.'
                )
            notes.append(f"Dropped {share} with missing values: {where}.")
        if incomplete.all():
            raise InputError("The data has no rows.")
        keep = ~incomplete if incomplete.any() else slice(None)
        rows = rows[keep]
        variables = {n: column.variable(keep, rows) for n, column in columns.items()}
        plain = {n: columns[n].plain(keep, variables[n]) for n in sources}
        return variables, pd.DataFrame(plain, rows, copy=False), notes

    def _empty_rows(self, candidates: np.ndarray) -> np.ndarray:
        """Which of the candidate rows have nothing in any column of the table."""
        empty = candidates.copy()
        for source in self._columns:
            if not empty.any():
                break
            if _shape(source) == empty.shape:
                cells = _series(source)[empty]
                empty[empty] = cells.isna() | (cells.astype(str).str.strip() == "")
        return empty


def read_column(data: Any, name: str) -> pd.Series:
    """A column of any kind of table in all its rows, with its labels tidied."""
    table = Table(data)
    series = table.column(name).series.rename(name)
    return series.set_axis(
        pd.RangeIndex(len(series)) if table.index is None else table.index
    )


def _shape(source: Any) -> tuple[int, ...]:
    if isinstance(source, list | tuple | range):
        return (len(source),)
    return tuple(getattr(source, "shape", ()))


def _series(source: Any) -> pd.Series:
    if hasattr(source, "to_pandas"):
        # Through Arrow, so that large integers stay exact beside a null.
        exact = getattr(source.dtype, "is_integer", bool)() and hasattr(
            source, "to_arrow"
        )
        source = source.to_pandas(
            **{"use_pyarrow_extension_array": True} if exact else {}
        )
    elif hasattr(source, "__array__") and not hasattr(source, "isna"):
        source = np.asanyarray(source)
    return pd.Series(source, copy=False)


class _Column:
    """One column as numbers, times, or categories with tidied labels."""

    def __init__(self, name: str, source: Any) -> None:
        if len(_shape(source)) != 1:
            raise InputError(
                f"{name!r} must have one value a row, not the shape {_shape(source)}."
            )
        self.name = name
        self.notes: list[str] = []
        self.series = _typed(name, _series(source))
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
            return Numbers(self.name, rows, days(series), True, local)
        if series.dtype.kind in "mM":
            return Numbers(self.name, rows, days(series), series.dtype.kind == "M")
        dtype: Any = getattr(series.dtype, "numpy_dtype", series.dtype)
        return Numbers(self.name, rows, series.to_numpy(dtype))


def _typed(name: str, series: pd.Series) -> pd.Series:
    """Give numbers, booleans and times held as objects their proper type."""
    if isinstance(series.dtype, pd.SparseDtype):
        series = series.sparse.to_dense()
    if isinstance(series.dtype, pd.PeriodDtype):
        return series.dt.to_timestamp()
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind not in "biufU":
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
                return pd.to_datetime(series, utc=True)
            case "timedelta" | "timedelta64":
                return pd.to_timedelta(series)
            case "bytes":
                return series.str.decode("utf-8")
    except (OverflowError, ValueError, TypeError) as error:
        raise InputError(f"Cannot read column {name!r}: {error}") from None
    return series

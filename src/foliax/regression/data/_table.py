"""The user's table, whatever its library: its columns by name, and its usable rows."""

import re
from collections.abc import Collection, Iterable, Mapping
from copy import copy
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from foliax.errors import Advice, InputError, unknown
from foliax.regression.data._column import Column, as_series, shape_of, tidy
from foliax.regression.data._values import Variable

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
"""How Arrow names the row labels of a pandas table, which are no column of the data."""


def collected(data: Any) -> Any:
    """A LazyFrame's result. Each run of its query may order the rows differently."""
    return data.collect() if type(data).__name__ == "LazyFrame" else data


class Table:
    """A pandas, polars or Arrow table, or a dict of arrays.

    Only columns asked for are read.
    """

    def __init__(self, data: Any) -> None:
        data = collected(data)
        if isinstance(data, Mapping):
            keys = list(data)
            self._columns = list(data.values())
        elif isinstance(data, pd.DataFrame):
            keys = list(data.columns)
            self._columns = [column for _, column in data.items()]
        elif isinstance(data, pa.Table | pa.RecordBatch):
            named = zip(data.column_names, data.columns, strict=True)
            kept = [pair for pair in named if not _PANDAS_INDEX.fullmatch(pair[0])]
            keys, self._columns = [key for key, _ in kept], [each for _, each in kept]
        elif hasattr(type(data), "get_columns"):
            keys = data.columns
            self._columns = data.get_columns()
        else:
            raise InputError(
                "The data must be a pandas or polars DataFrame, a pyarrow Table or a "
                f"dict of arrays, not {type(data).__name__}."
            )
        if not keys:
            raise InputError("The data has no columns.")
        self._index = data.index if isinstance(data, pd.DataFrame) else None
        self._within: np.ndarray | bool = True
        self._positions: dict[str, list[int]] = {}
        for position, key in enumerate(keys):
            self._positions.setdefault(tidy(key), []).append(position)

    @classmethod
    def of(cls, data: Any) -> "Table":
        return data if isinstance(data, Table) else cls(data)

    def aligned(self, names: Iterable[str]) -> Self:
        """With the rows in one order, whichever of these columns are read."""
        other = copy(self)
        other._index = self.index(names)
        return other

    def within(self, rows: np.ndarray) -> Self:
        """With a mask of the rows that `select` is to look at."""
        other = copy(self)
        other._within = rows
        return other

    @property
    def names(self) -> list[str]:
        return list(self._positions)

    @property
    def count(self) -> int:
        """Of its rows."""
        return len(as_series(self._columns[0]))

    def position(self, name: str) -> int:
        positions = self._positions.get(tidy(name))
        if positions is None:
            raise unknown("column", name, self._positions)
        if len(positions) > 1:
            raise InputError(
                f"The data has {len(positions)} columns named {name!r}. Rename them."
            )
        return positions[0]

    def column(self, name: str) -> Column:
        return Column(name, self._columns[self.position(name)])

    def index(self, names: Iterable[str]) -> pd.Index | None:
        """The rows' labels, if they have any. A dict's are those of the named Series.

        Series that hold the same labels in other orders are matched by label, as in
        pandas. Any other difference leaves the rows in doubt.
        """
        if self._index is not None:
            return self._index
        sources = {name: self._columns[self.position(name)] for name in names}
        found = {n: s.index for n, s in sources.items() if isinstance(s, pd.Series)}
        if not found:
            return None
        first, index = next(iter(found.items()))
        for name, other in found.items():
            by_label = len(found) == len(sources) and _is_reordered(other, index)
            if not (by_label or other.equals(index)):
                raise InputError(
                    f"The Series {first!r} and {name!r} have different indexes. Pass "
                    "pd.DataFrame(data) to match rows by label, or each column's "
                    "to_numpy() to match them by position."
                )
        return index

    def to_pandas(self) -> pd.DataFrame:
        """All columns, unchecked. It may share the user's memory."""
        places = {j: name for name, own in self._positions.items() for j in own}
        index, columns = self.index(self.names), {}
        for j, source in enumerate(self._columns):
            if len(shape := shape_of(source)) != 1 or shape != shape_of(
                self._columns[0]
            ):
                raise InputError(
                    f"{places[j]!r} must have one value a row, not the shape {shape}."
                )
            columns[j] = as_series(_in_order(source, index)).reset_index(drop=True)
        frame = pd.DataFrame(columns, copy=False).rename(columns=places)
        return frame if index is None else frame.set_axis(index)

    def has_values(self, name: str) -> bool:
        return tidy(name) in self._positions and not self.column(name).missing().all()

    def missing(self, names: Collection[str]) -> dict[str, np.ndarray]:
        """Which rows lack a value in each of these columns."""
        return {n: each.missing() for n, each in self._read(names, {})[0].items()}

    def _read(
        self, names: Collection[str], arrays: Mapping[str, Any]
    ) -> tuple[dict[str, Column], pd.Index]:
        """The columns, of one length, and their rows' labels."""
        index = self.index(names)
        sources = {n: _in_order(self._columns[self.position(n)], index) for n in names}
        given = sources | {**arrays}
        columns = {n: Column(n.strip("`"), source) for n, source in given.items()}
        first = next(iter(columns.values()), None)
        count = len(first.series) if first else self.count
        for column in columns.values():
            if first and len(column.series) != count:
                raise InputError(
                    f"{column.name!r} has {len(column.series):,} values, but "
                    f"{first.name!r} has {count:,}."
                )
        return columns, pd.RangeIndex(count) if index is None else index

    def select(
        self,
        names: Collection[str],
        arrays: Mapping[str, Any],
        missing: str,
        either: Collection[str] = (),
        skip_empty: bool = True,
        gaps: Collection[str] = (),
        cure: str = "",
    ) -> tuple[dict[str, Variable], pd.DataFrame, list[str], np.ndarray | None]:
        """The named columns and the `arrays` in their complete rows, and notes.

        They come twice: as variables, and as a table of plain types. Last come those
        rows' positions, unless they are all.

        Of the columns in `either`, a complete row needs only one. With `skip_empty`,
        a wholly empty row is left out without a word. Any row may lack those in `gaps`.
        The `cure` ends the error for missing values.
        """
        if missing not in ("error", "drop"):
            raise unknown("value of missing:", missing, ["error", "drop"])
        index, (columns, rows) = self.index(names), self._read(names, arrays)
        notes = [note for column in columns.values() for note in column.notes]

        incomplete = np.zeros(len(rows), dtype=bool)
        if either:
            incomplete |= np.all([columns[name].missing() for name in either], axis=0)
        for name, column in columns.items():
            if name not in either and name not in gaps:
                incomplete |= column.missing()
        counted = incomplete & ~self._empty_rows(incomplete & skip_empty, index)
        counted &= self._within
        incomplete |= np.logical_not(self._within)
        if counted.any():
            counts = {c.name: int(c.missing()[counted].sum()) for c in columns.values()}
            counts = {name: count for name, count in counts.items() if name not in gaps}
            listed = [f"{count:,} in {n!r}" for n, count in counts.items() if count]
            where = ", ".join(listed[:20]) + (", …" if len(listed) > 20 else "")
            share = f"{counted.sum():,} of {(counted | ~incomplete).sum():,} rows"
            if incomplete.all():
                raise InputError(f"Every row has a missing value: {where}.")
            if missing == "error":
                raise InputError(
                    f"Missing values in {share}: {where}. The first is in row "
                    f"{rows[int(counted.argmax())]}. Fill them in, or use ",
                    Advice.DROP_MISSING,
                    " to leave those rows out." + cure,
                )
            notes.append(f"Dropped {share} with missing values: {where}.")
        if incomplete.all():
            raise InputError("The data has no rows.")
        keep = ~incomplete if incomplete.any() else slice(None)
        rows = rows[keep]
        variables = {n: column.variable(keep, rows) for n, column in columns.items()}
        plain = {n: columns[n].plain(keep, variables[n]) for n in names}
        positions = None if isinstance(keep, slice) else np.flatnonzero(keep)
        return variables, pd.DataFrame(plain, rows, copy=False), notes, positions

    def _empty_rows(self, candidates: np.ndarray, index: pd.Index | None) -> np.ndarray:
        """Which of the candidate rows have nothing in any column of the table."""
        empty = candidates.copy()
        for source in self._columns:
            if not empty.any():
                break
            if shape_of(source) == empty.shape:
                cells = as_series(_in_order(source, index))[empty]
                empty[empty] = cells.isna() | (cells.astype(str).str.strip() == "")
        return empty


def _is_reordered(index: pd.Index, other: pd.Index) -> bool:
    """Whether the two hold the same labels, each once, in different orders."""
    if index.equals(other) or len(index) != len(other):
        return False
    return index.is_unique and bool(index.isin(other).all())


def _in_order(source: Any, index: pd.Index | None) -> Any:
    if index is None or not isinstance(source, pd.Series):
        return source
    return source.reindex(index) if _is_reordered(source.index, index) else source


def read_column(data: Any, name: str) -> pd.Series:
    """A column of any kind of table in all its rows, with its labels tidied."""
    table = Table(data)
    series = table.column(name).series.rename(name)
    index = table.index([name])
    return series.set_axis(pd.RangeIndex(len(series)) if index is None else index)

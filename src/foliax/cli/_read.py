"""A data file as the DataFrame that a formula needs."""

import gzip
import io
import re
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from foliax.cli._delimited import text_grid
from foliax.cli._frame import Frame
from foliax.cli._grid import Grid, is_numeric
from foliax.cli._options import FileOptions
from foliax.cli._workbook import sheet_grid
from foliax.errors import InputError
from foliax.regression.design import columns_named, columns_to_predict, columns_used

MAX_BYTES = 8_000_000_000
PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_OTHER_FORMATS = (
    ".json",
    ".jsonl",
    ".dta",
    ".sav",
    ".sas7bdat",
    ".rds",
    ".rda",
    ".zip",
)
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


def read_table(
    path: Path, formula: str, weights: str | None, options: FileOptions
) -> tuple[pd.DataFrame, list[str]]:
    """The table, indexed by row number, and notes on how it was read."""
    wanted = {*columns_named(formula), *([weights] if weights else [])}

    def used(names: list[str]) -> dict[str, bool]:
        columns = columns_used(formula, [name for name in names if name])
        return columns | ({weights: False} if weights else {})

    def labels_among(names: list[str]) -> set[str]:
        return {name for name, labels in used(names).items() if labels}

    grid = read_grid(path, wanted, labels_among, options)
    if isinstance(grid, pd.DataFrame):
        return grid, []
    frame = Frame(grid, options)
    return frame.to_pandas(used(grid.names)), frame.notes


def read_new_rows(
    path: Path,
    formula: str,
    learned: dict[str, Any],
    groups: bool,
    options: FileOptions,
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The table to predict from, the same with its labels as written, and notes."""
    columns = columns_to_predict(formula, learned, groups)
    valued = {name for name, c in columns.items() if not (c.only_labels or c.texts)}
    wanted = {name for name, column in columns.items() if column.required}
    grid = read_grid(path, wanted, lambda names: set(names) - valued, options)
    if isinstance(grid, pd.DataFrame):
        return grid, grid, []
    frame = Frame(grid, options)
    table = frame.to_pandas(
        {name: name not in valued for name in columns},
        {name: column.texts for name, column in columns.items() if column.texts},
    )
    return table, frame.as_written(table, set(columns) - valued), frame.notes


def read_grid(
    path: Path,
    wanted: set[str],
    labels_among: Callable[[list[str]], set[str]],
    options: FileOptions,
) -> Grid | pd.DataFrame:
    """The file's cells under its header, or for Parquet, which has types, its table."""
    options = _checked(options)
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"Cannot read {path}: save it as CSV, TSV, Parquet or xlsx.")
    if options.sheet is not None and suffix not in WORKBOOKS:
        raise InputError(f"--sheet is for workbooks, and {path} is not one.")
    if suffix in PARQUET:
        if options != FileOptions():
            raise InputError("The options for reading text do not apply to Parquet.")
        return _parquet(_content(path))
    if suffix in WORKBOOKS:
        grid = sheet_grid(_content(path), wanted, options)
    else:
        grid = text_grid(_content(path), wanted, labels_among, options)
    numeric = sum(map(is_numeric, grid.names))
    if wanted and numeric > len(grid.names) / 2 and not wanted & set(grid.names):
        raise InputError(
            "The file's first row holds numbers, not the formula's columns. If it has "
            "no header, give --no-header and call the columns V1, V2, …"
        )
    return grid


def _checked(options: FileOptions) -> FileOptions:
    if options.decimal not in (None, ".", ","):
        raise InputError(f"--decimal must be . or , and not {options.decimal!r}.")
    if options.date_format is not None:
        try:
            pd.to_datetime(["-"], format=options.date_format, errors="coerce")
        except (ValueError, re.error) as error:
            raise InputError(f"Cannot use that --date-format: {error}") from None
    if options.separator is None:
        return options
    separator = _SEPARATOR_NAMES.get(options.separator, options.separator)
    if len(separator) != 1 or separator in '"\r\n' or not separator.isascii():
        raise InputError(
            "--separator must be 'tab', 'space' or one ASCII character such as ';', "
            f"not {separator!r}."
        )
    return replace(options, separator=separator)


def _content(path: Path) -> bytes:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    content = io.BytesIO()
    try:
        if path.stat().st_size <= MAX_BYTES:
            if opener is open and path.is_file():
                return path.read_bytes()
            with opener(path, "rb") as file:
                while content.tell() <= MAX_BYTES:
                    if not content.write(file.read(2**24)):
                        return content.getvalue()
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}.") from None
    raise InputError(f"{path} holds more than the limit of {MAX_BYTES:,} bytes.")


def _parquet(content: bytes) -> pd.DataFrame:
    try:
        frame = pd.read_parquet(io.BytesIO(content), dtype_backend="numpy_nullable")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"The file cannot be read as Parquet: {error}") from None
    saved = [n for n in frame.index.names if n is not None and n not in frame.columns]
    if saved:
        frame = frame.reset_index(saved)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))

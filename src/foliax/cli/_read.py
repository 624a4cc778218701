"""A data file as the DataFrame that a formula needs."""

import gzip
import io
import itertools
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from foliax.cli._columns import Columns
from foliax.cli._delimited import text_grid
from foliax.cli._grid import Grid, is_numeric
from foliax.cli._options import FileOptions
from foliax.cli._typed import FORMATS, ValueLabels, read_typed
from foliax.cli._value_labels import had_labels, with_labels
from foliax.cli._workbook import sheet_grid
from foliax.errors import InputError
from foliax.regression._stated import responses_in
from foliax.regression.design import (
    columns_named,
    columns_to_predict,
    columns_used,
)
from foliax.regression.design._usage import NewColumn
from foliax.regression.families import labelling
from foliax.regression.formula._weights import split_weights

MAX_BYTES = 8_000_000_000
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_OTHER_FORMATS = (".json", ".jsonl", ".por", ".rda", ".rdata", ".zip")


def read_table(
    path: Path,
    formula: str,
    weights: str | None,
    options: FileOptions,
    families: Sequence[str] = ("gaussian",),
    by: Sequence[str] = (),
) -> tuple[pd.DataFrame, list[str]]:
    """The table, indexed by row number, and notes on how it was read."""

    def formulas(names: Sequence[str] | None) -> list[str]:
        """Of each response."""
        every = responses_in(formula, families, names).values()
        return ["; ".join(each) for each in every] or [formula]

    wanted = {name for each in formulas(None) for name in columns_named(each)}
    wanted.update(by)
    if weights:
        wanted.add(split_weights(weights, [])[0])
    found = read_file(path, wanted, options)
    header = found.cells if isinstance(found, Grid) else found[0]
    names = [name for name in map(str, header) if name]
    used, every = dict[str, bool](), formulas(names)
    for each in every:
        own = columns_used(each, names).items()
        used |= {name: labels and used.get(name, True) for name, labels in own}
    used = dict.fromkeys(by, True) | used
    if weights:
        used[split_weights(weights, names)[0]] = False
    if isinstance(found, Grid):
        return Columns(found, options).typed(used), found.notes
    pairs = zip(every, itertools.cycle(families))
    scales = [columns_named(a)[0] for a, b in pairs if labelling(b) == "ordered"]
    return with_labels(*found, used, options, scales)


def read_new_rows(
    path: Path,
    recipes: Sequence[Any],
    groups: bool,
    options: FileOptions,
    extra: Mapping[str, bool] | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """The table to predict from, the same with its labels as written, and notes.

    It serves the `recipes` of one response or of several. Of each `extra` column it is
    said whether it serves only as labels.
    """
    columns: dict[str, NewColumn] = {}
    for recipe in recipes:
        own = columns_to_predict(recipe.formula, recipe.learned, groups)
        for name, column in own.items():
            known = columns.get(name, column)
            columns[name] = NewColumn(
                known.required or column.required,
                known.only_labels and column.only_labels,
                known.texts | column.texts,
            )
    added = {k: v for k, v in (extra or {}).items() if k not in columns}
    columns |= {name: NewColumn(True, v, frozenset()) for name, v in added.items()}
    valued = {name for name, c in columns.items() if not (c.only_labels or c.texts)}
    wanted = {name for name, column in columns.items() if column.required}
    found = read_file(path, wanted, options)
    if not isinstance(found, Grid):
        table, labels = found
        # A column has its labels if it had them in the fit, and otherwise its codes.
        labels = {
            name: labels[name]
            for name, column in columns.items()
            if had_labels(labels.get(name, {}), column.texts)
            or (added.get(name) and name in labels)
        }
        table, _ = with_labels(table, labels, dict.fromkeys(columns, True), options)
        return table, table, []
    reader = Columns(found, options)
    table = reader.typed(
        {name: name not in valued for name in columns},
        {name: column.texts for name, column in columns.items()},
    )
    written = reader.text.copy(deep=False)
    for name in valued.intersection(table):
        written[name] = table[name]
    return table, written, found.notes


def read_file(
    path: Path, wanted: set[str], options: FileOptions
) -> Grid | tuple[pd.DataFrame, ValueLabels]:
    """The file's cells under its header or, if it stores types, its table."""
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS:
        raise InputError(f"Cannot read {path}: save it as CSV, xlsx, Parquet or RDS.")
    if options.sheet is not None and suffix not in WORKBOOKS:
        raise InputError(f"--sheet is for workbooks, and {path} is not one.")
    if suffix in FORMATS:
        if options != FileOptions(
            encoding=options.encoding, na=options.na, codes=options.codes
        ):
            raise InputError(f"Options for text do not apply to {FORMATS[suffix]}.")
        return read_typed(path, _content(path), options)
    if options.codes:
        raise InputError(f"--codes is for files with value labels, not for {path}.")
    try:
        pd.to_datetime(["-"], format=options.date_format or "%Y", errors="coerce")
    except (ValueError, re.error) as error:
        raise InputError(f"Cannot use that --date-format: {error}") from None
    read = sheet_grid if suffix in WORKBOOKS else text_grid
    grid = read(_content(path), wanted, options)
    names = [name for name in grid.cells.columns if name]
    if (
        wanted
        and wanted.isdisjoint(names)
        and 2 * sum(map(is_numeric, names)) > len(names)
    ):
        raise InputError(
            "The file's first row holds numbers, not the formula's columns. If it has "
            "no header, give --no-header and call the columns V1, V2, …"
        )
    return grid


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

"""A grid of text cells, and how its header is found."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from foliax.cli._options import FileOptions
from foliax.errors import InputError

TEXT = pd.StringDtype("pyarrow", np.nan)
_PADDING = pc.TrimOptions(" \t\r\n\0\u00a0\u202f\u200b\u3000\ufeff")

type Rows = list[list[str]]


@dataclass
class Grid:
    cells: pd.DataFrame
    """The rows under the header. A column with no heading is named ""."""
    separator: str | None = None
    exact: set[str] = field(default_factory=set)
    """The columns of a sheet that hold true fractions, written here with a point."""
    notes: list[str] = field(default_factory=list)


def as_cells(columns: Iterable[pa.Array]) -> pd.DataFrame:
    """Trimmed text, with rows numbered as in a spreadsheet. Short rows end in NaN."""
    texts = (pc.call_function("utf8_trim", [c], _PADDING) for c in columns)
    table = pa.table({str(j): column for j, column in enumerate(texts)})
    cells = table.to_pandas(types_mapper=lambda _: TEXT)
    return cells.set_axis(cells.index + 1)


def first_rows(cells: pd.DataFrame, options: FileOptions) -> Rows:
    """The rows that may hold the header, each as long as it was written."""
    rows = cells.head(options.head_rows).to_numpy(object).tolist()
    rows = [[cell.strip() for cell in row if isinstance(cell, str)] for row in rows]
    return [row if any(row) else [] for row in rows]


def first_cell(cells: pd.Series) -> str:
    return f"{cells.iloc[0]!r} in row {cells.index[0]}"


def is_numeric(cell: str) -> bool:
    return re.fullmatch(r"[+-]?[\d.,]+", cell) is not None


def _names(row: list[str], options: FileOptions) -> list[str]:
    if not options.header:
        return [f"V{j + 1}" for j in range(len(row))]
    return [unicodedata.normalize("NFC", " ".join(cell.splitlines())) for cell in row]


def _folded(names: Iterable[str]) -> set[str]:
    return set(map(str.casefold, names))


def find_header(head: Rows, wanted: set[str], options: FileOptions) -> tuple[int, int]:
    """How many wanted names the header has, and its place.

    It is the row with most of those names among those too full to be a title.
    """
    filled = [sum(map(bool, row)) for row in head]
    places = [i for i in range(options.skip_rows or 0, len(head)) if filled[i]]
    if not places:
        return -1, len(head)
    if not options.header or options.skip_rows is not None:
        places = places[:1]
    usual = sorted(filled[i] for i in places)[len(places) // 2]
    folded = _folded(wanted)
    found = {i: len(folded & _folded(_names(head[i], options))) for i in places}
    places = [i for i in places if filled[i] > usual / 2 or found[i] == len(folded)]
    # One match below the first full row may be a cell that says "y".
    places[1:] = [
        i for i in places[1:] if found[i] > 1 or not any(map(is_numeric, head[i]))
    ]
    start = max(places, key=lambda i: (found[i], filled[i] > usual / 2))
    return found[start], start


def header_names(head: Rows, start: int, options: FileOptions) -> tuple[list[str], int]:
    """The columns' names, and the number of rows before the data."""
    if start >= len(head):
        after = f" after row {options.skip_rows}" if options.skip_rows else ""
        raise InputError(f"The file is empty{after}.")
    return _names(head[start], options), start + options.header

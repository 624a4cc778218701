"""A table of results as CSV or JSON, to a file or to standard output."""

import io
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from foliax._files import replacing
from foliax.cli._console import printable
from foliax.cli._grid import TEXT
from foliax.cli._outputs import as_json
from foliax.cli._read import WORKBOOKS
from foliax.cli._typed import FORMATS
from foliax.errors import InputError
from foliax.regression.analysis._markup import FORMULA, NUMBER

type Writer = Callable[[pd.DataFrame], Iterator[bytes]]

_ROWS = 20_000
"""So many rows are formatted at a time, which bounds the memory."""


def is_other_format(path: Path | None) -> bool:
    """Whether it is named like a saved fit, or like data that are only read."""
    others = *FORMATS, *WORKBOOKS, ".gz", ".zip", ".tsv", ".nc"
    return path is not None and path.suffix.lower() in others


def choose_writer(path: Path | None, in_json: bool) -> Writer:
    suffix = "" if path is None else path.suffix.lower()
    if is_other_format(path):
        raise InputError(f"Tables are written as .csv or .json, not as {suffix}.")
    return _json if in_json or suffix == ".json" else _csv


def write_table(table: pd.DataFrame, writer: Writer, path: Path | None) -> None:
    """Numbers and booleans are written as they are, and all else as text."""
    texts = {n: TEXT for n, dtype in table.dtypes.items() if dtype.kind not in "biuf"}
    chunks = writer(table.astype(texts))
    if path is not None:
        with replacing(path) as partial, partial.open("wb") as file:
            file.writelines(chunks)
    elif sys.stdout.isatty():
        for chunk in chunks:
            print(printable(chunk.decode()), end="", flush=True)
    else:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()


def _json(table: pd.DataFrame) -> Iterator[bytes]:
    records = pa.table(table)
    for start in range(0, len(table), _ROWS):
        rows = map(as_json, records.slice(start, _ROWS).to_pylist())
        yield ((",\n" if start else "[\n") + ",\n".join(rows)).encode()
    yield b"\n]\n"


def _csv(table: pd.DataFrame) -> Iterator[bytes]:
    names = _inert(pd.Series(table.columns, dtype=TEXT)).tolist()
    columns = [pa.array(_inert(column)) for _, column in table.items()]
    for i, batch in enumerate(pa.table(columns, names).to_batches(_ROWS)):
        options = pyarrow.csv.WriteOptions(include_header=not i)
        pyarrow.csv.write_csv(batch, text := io.BytesIO(), options)
        yield text.getvalue()


def _inert(cells: pd.Series) -> pd.Series:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    if cells.dtype != TEXT:
        return cells
    runs = cells.str.match(f"({FORMULA})") & ~cells.str.fullmatch(NUMBER)
    return cells.mask(runs, "'" + cells)

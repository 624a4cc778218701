"""A CSV or TSV file as a grid."""

import codecs
import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.csv

from foliax.cli._cells import compute
from foliax.cli._grid import HEAD_ROWS, Grid, Rows, find_header, from_rows, header_names
from foliax.cli._options import FileOptions
from foliax.errors import InputError

_SEPARATORS = (",", "\t", ";", "|", " ")
_TEXT = pa.large_string()
_MISSING = ["", "NA", "NaN", "nan"]
_PLAIN = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


def text_grid(
    content: bytes,
    wanted: set[str],
    labels_among: Callable[[list[str]], set[str]],
    options: FileOptions,
) -> Grid:
    """The file's cells. Columns that `labels_among` picks from the names stay text."""
    try:
        text = content.decode(options.encoding).lstrip("\ufeff")
    except LookupError:
        raise InputError(f"Unknown --encoding {options.encoding!r}.") from None
    except UnicodeError as error:
        raise InputError(
            f"The file is not {options.encoding} text ({error}). Give its encoding, "
            "such as --encoding cp1252 for a Western Windows file or --encoding utf-16."
        ) from None
    if "\0" in text[:100]:
        raise InputError(
            f"The file is not {options.encoding} text: it has NUL characters. If it is "
            "UTF-16, give --encoding utf-16-le or utf-16-be."
        )
    separator, head, start = _dialect(text, wanted, options)
    names, skip = header_names(head, start, options)
    if codecs.lookup(options.encoding).name != "utf-8":
        content = text.encode(errors="replace")
    texts = [_TEXT] * len(names)
    guessed = texts
    if options.na is None and options.date_format is None and options.decimal != ",":
        labels = labels_among(names)
        sample = [row for row in head[skip:] if len(row) == len(names)]
        guessed = [
            _TEXT if name in labels else _guess_type([row[j] for row in sample])
            for j, name in enumerate(names)
        ]
    for types in [guessed] if guessed == texts else [guessed, texts]:
        if (columns := _rectangle(content, separator, skip, types)) is not None:
            return Grid(names, columns, skip + 1, separator)
    grid = from_rows(names, _records(text, separator, skip), skip)
    grid.separator = separator
    return grid


def _dialect(
    text: str, wanted: set[str], options: FileOptions
) -> tuple[str, Rows, int]:
    """The separator that shows most wanted names; the top rows; the header's place."""
    count = (options.skip_rows or 0) + HEAD_ROWS
    lines = re.finditer(r"[^\r\n]*(?:\r\n?|\n|$)", text)
    opening = [line.group() for line in itertools.islice(lines, count)]
    csv.field_size_limit(2**31 - 1)
    candidates = []
    for separator in _SEPARATORS if options.separator is None else [options.separator]:
        head = list(csv.reader(opening, delimiter=separator, skipinitialspace=True))
        found, start = find_header(head, wanted, options)
        width = len(head[start]) if start < len(head) else 0
        even = sum(len(row) == width > 1 for row in head[start:])
        # With no names to look for, spaces serve only if nothing else splits a row.
        plausible = separator != " " if wanted else even > 0 and separator != " "
        candidates.append(((found, plausible, even), (separator, head, start)))
    return max(candidates, key=lambda candidate: candidate[0])[1]


def _guess_type(cells: list[str]) -> Any:
    """Integers, or floats if a point in the cells cannot be a thousands separator."""
    cells = [cell for cell in cells if cell not in _MISSING]
    if not cells or not all(map(_PLAIN.fullmatch, cells)):
        return _TEXT
    if all(cell.lstrip("-").isdigit() for cell in cells):
        return pa.int64()
    certain = any("." in cell and not _GROUPED.fullmatch(cell) for cell in cells)
    return pa.float64() if certain else _TEXT


def _rectangle(
    content: bytes, separator: str, skip: int, types: list[Any]
) -> list[Any] | None:
    """The columns, by Arrow's fast reader, if each line is a row of these types."""
    if separator == " ":
        return None
    body = 0
    for _ in range(skip):
        body = content.find(b"\n", body) + 1
    quotes = content.find(b'"', body) >= 0
    names = [str(j) for j in range(len(types))]
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows_after_names=skip),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=quotes, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(names, types, strict=True)),
                null_values=_MISSING,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if not quotes:
        return table.columns
    # Arrow lets an unclosed quote swallow lines, and sees no quote after a space.
    lines = content.count(b"\n", body, -1) + 1
    texts = (cells for cells in table.columns if cells.type == _TEXT)
    spaced = any(compute.any(compute.starts_with(c, ' "')).as_py() for c in texts)
    return table.columns if table.num_rows == lines and not spaced else None


def _records(text: str, separator: str, skip: int) -> Iterator[list[str]]:
    """Every row after the first `skip`, whatever its width. Quotes must pair up."""
    text = re.sub(rf'" +(?={re.escape(separator)}|\r|\n|$)', '"', text.rstrip("\x1a"))
    lines = io.StringIO(text.replace("\r\r\n", "\n"), newline="")
    above = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    row = len(list(itertools.islice(above, skip)))
    try:
        for record in csv.reader(lines, above.dialect, strict=True):
            row += 1
            yield record
    except csv.Error:
        raise InputError(
            f"A quote that opens a cell in row {row + 1} does not close at a cell's "
            'end. Write a quote inside a cell twice: "5"" disk".'
        ) from None

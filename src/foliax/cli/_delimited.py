"""Delimited text as a grid, which Arrow parses. Its first lines show the separator."""

import codecs
import itertools
import re

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from foliax.cli._grid import (
    Grid,
    Rows,
    as_cells,
    find_header,
    first_rows,
    header_names,
    is_numeric,
)
from foliax.cli._options import FileOptions
from foliax.errors import InputError

_OPEN_QUOTE = rb'"(?:[^"]+|"")*+'
"""A quoted cell up to its closing quote, or else to the end of the file."""
_BLOCK_BYTES = 2**22
"""What one of Arrow's threads parses at a time. A row may be no longer."""
_MAX_PADDING = 10**7
"""The cells that short rows may be padded with, at 8 bytes each."""


def text_grid(content: bytes, wanted: set[str], options: FileOptions) -> Grid:
    """The file's cells, under the header that holds most of the `wanted` names."""
    text = _as_utf8(content, options.encoding)
    lines = itertools.islice(re.finditer(b".*\n", text), options.head_rows)
    opening = b"".join(line[0] for line in lines)
    marks = options.separator or [",", *(m for m in "\t;| " if m.encode() in opening)]
    heads = {
        mark: first_rows(_parse(_standard(opening, mark), mark), options)
        for mark in marks
    }
    separator = max(heads, key=lambda mark: _merit(heads[mark], mark, wanted, options))
    head, notes = heads[separator], []
    names, skip = header_names(head, find_header(head, wanted, options)[1], options)
    if options.row_names or _has_row_names(head[skip:], len(names), opening, separator):
        names.insert(0, "")
        notes.append("The first cell of each row has no heading, and is left out.")

    text = _standard(text, separator)
    cells = _parse(text, separator, width=max(map(len, [names, *head])))
    if b'"' in text and (text.count(b'"') % 2 or len(cells) < text.count(b"\n")):
        _check_quotes(text, separator, options.skip_rows or 0)
    names += [""] * (cells.shape[1] - len(names))
    return Grid(cells.iloc[skip:].set_axis(names, axis=1), separator, notes=notes)


def _as_utf8(content: bytes, encoding: str) -> bytes:
    r"""The text, with \n at the end of every line."""
    try:
        text = content.decode(encoding)
    except LookupError:
        raise InputError(f"Unknown --encoding {encoding!r}.") from None
    except UnicodeError as error:
        raise InputError(
            f"The file is not {encoding} text ({error}). Give its encoding, such as "
            "--encoding cp1252 for a Western Windows file or --encoding utf-16."
        ) from None
    if "\0" in text[:100]:
        raise InputError(
            f"The file is not {encoding} text: it has NUL characters. If it is "
            "UTF-16, give --encoding utf-16-le or utf-16-be."
        )
    if encoding != "utf-8":
        content = text.encode(errors="replace")
    content = content.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a")
    if b"\r" in content:
        content = re.sub(rb"\r(?!\n)(\r\n)?", b"\n", content)
    return content if content.endswith(b"\n") else content + b"\n"


def _standard(text: bytes, separator: str) -> bytes:
    r"""The text as Arrow expects it.

    R's \" becomes "". Blanks go from the start of a cell if they would hide its
    quote or count as separators.
    """
    mark = re.escape(separator.encode())
    escaped = rb'\\"' if separator == " " else rb'\\"[^"\r\n%b]' % mark
    if text.startswith(b'"') and b"\\" in text and re.search(escaped, text):
        text = text.replace(b'\\"', b'""')
    if separator == " " and b"\t" in text:
        text = re.sub(rb'("[^"\n]*")|\t', lambda found: found[1] or b" ", text)
    hidden = b'"' in text and re.search(rb'"(?<= ")', text)
    if hidden or (separator == " " and re.search(rb" (?<![^ \n] )", text)):
        blanks = rb'(?<![^%b\n])(?: *(%b"?)| +)' % (mark, _OPEN_QUOTE)
        text = re.sub(blanks, rb"\1", text)
    return text


def _parse(text: bytes, separator: str, width: int = 1) -> pd.DataFrame:
    """Every row's cells, in `width` columns or as many as the longest row needs."""
    names, longer = list(map(str, range(width))), []
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=b'"' in text,
                ignore_empty_lines=False,
                pad_short_rows=True,
                invalid_row_handler=lambda r: longer.append(r.actual_columns) or "skip",
            ),
            pyarrow.csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
            ),
        )
    except pa.ArrowInvalid:
        _check_quotes(text, separator, 0)
        raise InputError(f"A row is longer than {_BLOCK_BYTES:,} bytes.") from None
    if not longer:
        return as_cells(table.columns)
    if max(longer) * (len(table) + len(longer)) > len(text) + _MAX_PADDING:
        raise InputError(f"A row has {max(longer):,} cells, far more than the others.")
    return _parse(text, separator, max(longer))


def _merit(
    head: Rows, separator: str, wanted: set[str], options: FileOptions
) -> tuple[int, bool, int, float]:
    """How well a separator splits the first lines, by criteria in order of weight."""
    found, start = find_header(head, wanted, options)
    rows = head[start:]
    even = sum(len(row) > 1 and 0 <= len(row) - len(rows[0]) <= 1 for row in rows)
    # Labels hold spaces, so these serve only if they show more names than any other
    # separator or, with no names to look for, if nothing else splits a row.
    plausible = separator != " " and bool(wanted or even)
    numeric = [is_numeric(cell) for row in rows for cell in row[:100]]
    return found, plausible, even, sum(numeric) / max(len(numeric), 1)


def _has_row_names(rows: Rows, width: int, opening: bytes, separator: str) -> bool:
    """Whether each row starts with a name of its own, as R's `write.table` writes it.

    Without quotes, a comma too many may as well lie inside a number or a label.
    """
    rows = [row[:-1] if row[-1:] == [""] and separator == " " else row for row in rows]
    rows = [row for row in rows if len(row) > 1]
    names = {row[0] for row in rows}
    quoted = all(f'"{name}"{separator}'.encode() in opening for name in names)
    numbers = any(is_numeric(name) and not name.isdigit() for name in names)
    return (
        {len(row) for row in rows} == {width + 1}
        and any(row[-1] for row in rows)
        and len(names - {""}) == len(rows)
        and (quoted or not (separator == "," or numbers))
    )


def _check_quotes(text: bytes, separator: str, skip: int) -> None:
    """Refuse a stray quote below row `skip`, which would swallow the rows after it."""
    inside, breaks = rb"[^%b\n]" % re.escape(separator.encode()), 0
    for cell in re.finditer(rb'(?<!%b)%b"?(%b*)' % (inside, _OPEN_QUOTE, inside), text):
        if cell[0].count(b'"') % 2 or (b"\n" in cell[0] and cell[1].strip()):
            row = text.count(b"\n", 0, cell.start()) - breaks + 1
            if row > skip:
                raise InputError(
                    f"A quote that opens a cell in row {row} does not close at a "
                    'cell\'s end. Write a quote inside a cell twice: "5"" disk".'
                )
        breaks += cell[0].count(b"\n")

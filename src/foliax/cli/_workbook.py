"""A workbook's sheet as a grid."""

import io
from collections.abc import Iterable, Iterator, Sequence

from foliax.cli._grid import HEAD_ROWS, Grid, find_header, from_rows, header_names
from foliax.cli._options import FileOptions
from foliax.errors import InputError, unknown


def sheet_grid(content: bytes, wanted: set[str], options: FileOptions) -> Grid:
    """The sheet asked for, or else the first that has most of the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    best = None
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise unknown("sheet", options.sheet, book.sheet_names)
        for name in book.sheet_names if options.sheet is None else [options.sheet]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            head = list(_texts(cells[: (options.skip_rows or 0) + HEAD_ROWS]))
            found, start = find_header(head, wanted, options)
            if best is None or found > best[0]:
                best = found, name, cells, head, start
            if found == len(wanted):
                break
    except CalamineError as error:
        raise InputError(f"The file cannot be read as a workbook: {error}.") from None
    if best is None:
        raise InputError("The workbook has no sheets.")
    _, name, cells, head, start = best
    names, skip = header_names(head, start, options)
    grid = from_rows(names, _texts(cells[skip:]), skip)
    grid.exact = {
        j
        for j, column in enumerate(zip(*cells[skip:], strict=True))
        if any(isinstance(cell, float) and not cell.is_integer() for cell in column)
    }
    if options.sheet is None and len(book.sheet_names) > 1:
        grid.notes.append(f"Read the sheet {name!r}; --sheet chooses another.")
    return grid


def _texts(rows: Iterable[Sequence[object]]) -> Iterator[list[str]]:
    for row in rows:
        yield [
            str(cell).removesuffix(".0")
            if type(cell) is float
            else str(getattr(cell, "value", cell))  # an error's value is like "#REF!"
            for cell in row
        ]

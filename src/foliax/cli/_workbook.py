"""A workbook's sheet as a grid."""

import io

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from foliax.cli._grid import Grid, as_cells, find_header, first_rows, header_names
from foliax.cli._options import FileOptions
from foliax.errors import InputError, unknown


def sheet_grid(content: bytes, wanted: set[str], options: FileOptions) -> Grid:
    """The sheet asked for, or else the first that has most of the wanted columns."""
    best = None
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if options.sheet is not None and options.sheet not in book.sheet_names:
            raise unknown("sheet", options.sheet, book.sheet_names)
        for name in book.sheet_names if options.sheet is None else [options.sheet]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            cells = as_cells(pa.array(map(_text, c)) for c in zip(*rows, strict=True))
            found, start = find_header(first_rows(cells, options), wanted, options)
            if best is None or found > best[0]:
                best = found, name, rows, cells, start
            if found == len(wanted):
                break
    except CalamineError as error:
        raise InputError(f"The file cannot be read as a workbook: {error}.") from None
    if best is None:
        raise InputError("The workbook has no sheets.")
    _, name, rows, cells, start = best
    names, skip = header_names(first_rows(cells, options), start, options)
    grid = Grid(cells.iloc[skip:].set_axis(names, axis=1))
    for heading, column in zip(names, zip(*rows[skip:], strict=True), strict=False):
        if any(isinstance(cell, float) and not cell.is_integer() for cell in column):
            grid.exact.add(heading)
    if options.sheet is None and len(book.sheet_names) > 1:
        grid.notes.append(f"Read the sheet {name!r}; --sheet chooses another.")
    return grid


def _text(cell: object) -> str:
    if type(cell) is float:
        return str(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell))  # an error's value is like "#REF!"

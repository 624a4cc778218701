"""A grid of text as a DataFrame: which rows are data, and what each column holds."""

import itertools
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from foliax.cli import _cells
from foliax.cli._cells import SAMPLE, compute
from foliax.cli._grid import Grid
from foliax.cli._options import FileOptions
from foliax.errors import InputError

_TAIL_ROWS = 20
_PADDING = " \t\r\n\0\u00a0\u202f\u200b\u3000\ufeff"
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|totale|totaal|average|mean|median)"
    r"\s*(:|\(.*\))?",
    re.IGNORECASE,
)
_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}


class Frame:
    """Rows keep the numbers that a spreadsheet would show, for messages."""

    def __init__(self, grid: Grid, options: FileOptions) -> None:
        self.grid, self.options = grid, options
        self.notes = list(grid.notes)
        self.columns = grid.columns
        self.rows = np.arange(len(self.columns[0])) + grid.first_row
        self._keep(~self._all(lambda j, cells: _blank(cells)))
        if options.header:
            self._keep(~self._all(self._repeats_header))
        self._drop_footer()
        self._check_widths()

    def _all(self, test: Any) -> np.ndarray:
        """The rows in which every cell passes `test(column's place, cells)`."""
        places = np.flatnonzero(_mask(test(0, self.columns[0])))
        for j, cells in enumerate(self.columns[1:], 1):
            if len(places):
                places = places[_mask(test(j, cells.take(places)))]
        chosen = np.zeros(len(self.rows), dtype=bool)
        chosen[places] = True
        return chosen

    def _repeats_header(self, j: int, cells: Any) -> Any:
        name = self.grid.names[j] if j < len(self.grid.names) else ""
        if not _is_text(cells):
            return pa.array(np.zeros(len(cells), dtype=bool))
        return compute.equal(compute.utf8_trim(cells.fill_null(""), _PADDING), name)

    def _keep(self, chosen: np.ndarray) -> None:
        if not chosen.all():
            self.columns = [cells.filter(pa.array(chosen)) for cells in self.columns]
            self.rows = self.rows[chosen]

    def _drop_footer(self) -> None:
        count = self.options.skip_footer
        if count is None:
            count = self._footer_rows()
            if count:
                first = self.rows[-count]
                self.notes.append(
                    f"Left out the text below the table, from row {first}."
                )
        end = max(len(self.rows) - count, 0)
        self.columns = [cells[:end] for cells in self.columns]
        self.rows = self.rows[:end]

    def _footer_rows(self) -> int:
        """How many of the last rows are remarks. A row of totals stops the reading."""
        ends = (cells[-_TAIL_ROWS:].cast(pa.large_string()) for cells in self.columns)
        tail = zip(*(cells.to_pylist() for cells in ends), strict=True)
        rows = [[(cell or "").strip(_PADDING) for cell in row] for row in tail][::-1]
        count = len(list(itertools.takewhile(self._is_remark, rows)))
        for back, row in reversed(list(enumerate(rows[: count + 3], 1))):
            j = next(j for j, cell in enumerate(row) if cell)
            if _TOTAL.fullmatch(row[j]) and self._occurs_once(j, row[j]):
                raise InputError(
                    f"Row {self.rows[-back]} starts with {row[j]!r}, like a summary of "
                    f"the rows above. Give --skip-footer {max(back, count)} to leave "
                    "it out, or --skip-footer 0 if it is data."
                )
        return count

    def _is_remark(self, row: list[str]) -> bool:
        """Whether the row is a comment, or a phrase alone in the first column."""
        if len(self.grid.names) == 1 or row[-1]:
            return False
        phrase = re.search(r"[^\W\d]", row[0]) and re.search(r"\W", row[0])
        alone = bool(phrase) and not any(row[1:])
        return row[0].startswith("# ") or (alone and self._occurs_once(0, row[0]))

    def _occurs_once(self, j: int, text: str) -> bool:
        cells = compute.utf8_trim(self.columns[j].cast(pa.large_string()), _PADDING)
        return compute.sum(compute.equal(cells, text)).as_py() == 1

    def _check_widths(self) -> None:
        width = len(self.grid.names)
        named = max(j for j, name in enumerate(self.grid.names) if name) + 1
        beyond = self.columns[width if self.grid.separator is None else named :]
        for cells in beyond:
            if (long := ~_mask(_blank(cells))).any():
                raise InputError(
                    f"Row {self.rows[long.argmax()]} has more cells than the header's "
                    f"{named}. A cell that holds the separator {self.grid.separator!r} "
                    "needs quotes, and each column needs a name. See also --separator, "
                    "--skip-rows and --skip-footer."
                )
        short = _mask(self.columns[named - 1].is_null())
        if _is_text(self.columns[named - 1]) and short.any():
            self.notes.append(
                f"Rows with fewer cells than the header ({short.sum():,}, the first is "
                f"row {self.rows[short.argmax()]}) are taken to lack their last cells."
            )

    def to_pandas(self, used: Mapping[str, bool]) -> pd.DataFrame:
        """Columns not in `used` stay text. It says which of the rest are labels."""
        places = [j for j, name in enumerate(self.grid.names) if name]
        series = {}
        for j in places:
            name, cells = self.grid.names[j], self.columns[j]
            if name in used and _is_text(cells):
                cells = self._convert(j, labels=used[name])
            if not isinstance(cells, pd.Series):
                nullable = _NULLABLE.get if cells.null_count else None
                cells = cells.to_pandas(types_mapper=nullable)
            series[j] = cells
        frame = pd.DataFrame(series, copy=False)
        frame.columns = pd.Index([self.grid.names[j] for j in places])
        frame.index = pd.Index(self.rows)
        return frame

    def _tidied(self, cells: Any) -> Any:
        cells = compute.utf8_trim(cells, _PADDING)
        return _cells.without(cells, ["", *(self.options.na or ())])

    def _convert(self, j: int, labels: bool) -> Any:
        name, cells = self.grid.names[j], self.columns[j]
        if not labels and self.options.na is None:
            values = self._unambiguous(j, cells)
            if values is not None:
                return values
        cells = self._tidied(cells)
        present = _cells.without_missing_numbers(cells)
        try:
            values = (
                self._typed(j, present) if present.null_count < len(cells) else None
            )
        except InputError:
            if not labels:
                raise
            values = None
        # As labels, "1.1" and "1.10" are two, and so are "07" and "7".
        if values is not None and (
            not labels or _distinct(values) == _distinct(present)
        ):
            return values
        if self.options.na is None and (found := _cells.missing_labels(name, cells)):
            self.notes.append(
                f"In {name!r}, {' and '.join(map(repr, found))} is read as a missing "
                "value; --na '' keeps it as a label."
            )
            cells = _cells.without(cells, found)
        return cells

    def _unambiguous(self, j: int, cells: Any) -> Any | None:
        """Plain numbers, unless a point in them may be something else."""
        values = _cells.plain_numbers(cells)
        if values is None or values.type == pa.int64() or j in self.grid.exact:
            return values
        if self.options.decimal == ",":
            return None
        grouped = compute.all(_cells.spelt_with(cells[:SAMPLE], ","), min_count=0)
        return None if grouped.as_py() else values

    def _typed(self, j: int, cells: Any) -> Any | None:
        name = self.grid.names[j]

        def where(chosen: Any) -> str:
            place = int(_mask(chosen).argmax())
            return f"{cells[place].as_py()!r} in row {self.rows[place]}"

        if j in self.grid.exact:
            return _cells.plain_numbers(compute.replace_substring(cells, "−", "-"))
        if (values := self._unambiguous(j, cells)) is not None:
            return values
        if (values := _cells.booleans(cells)) is not None:
            return values
        marks, decimal = _cells.decimal_marks(cells), self.options.decimal
        if not marks:
            return _cells.dates(name, cells, self.options.date_format, where)
        if decimal is not None and decimal not in marks:
            bad = compute.invert(_cells.spelt_with(cells, decimal))
            raise InputError(
                f"Column {name!r} has {where(bad)}, which is not a number with "
                f"--decimal {decimal!r}."
            )
        marked = compute.match_substring_regex(cells, "[.,]")
        if decimal is None and len(marks) == 2 and compute.any(marked).as_py():
            commas = compute.any(compute.match_substring(cells, ",")).as_py()
            if len(self._marks_in_use) == 1:
                (decimal,) = self._marks_in_use
            elif commas or self._marks_in_use or self.grid.separator == ";":
                raise InputError(
                    f"In column {name!r}, {where(marked)} may have a decimal mark or a "
                    "thousands separator. Give --decimal . or --decimal , to say which "
                    "mark is the decimal one."
                )
        return _cells.numbers(cells, decimal or marks[0])

    @cached_property
    def _marks_in_use(self) -> set[str]:
        """The decimal marks of the columns that can be read in only one way."""
        samples = [
            _cells.without_missing_numbers(self._tidied(cells[:SAMPLE]))
            for j, cells in enumerate(self.columns)
            if j not in self.grid.exact and _is_text(cells)
        ]
        marks = list(map(_cells.decimal_marks, samples))
        marks += [["."] for cells in self.columns if cells.type == pa.float64()]
        return {possible[0] for possible in marks if len(possible) == 1}


def _is_text(cells: Any) -> bool:
    return cells.type == pa.large_string()


def _blank(cells: Any) -> Any:
    if not _is_text(cells):
        return cells.is_null()
    return compute.equal(compute.utf8_trim(cells, _PADDING), "").fill_null(True)


def _mask(flags: Any) -> np.ndarray:
    return np.asarray(flags.fill_null(False), dtype=bool)


def _distinct(values: Any) -> int:
    if isinstance(values, pd.Series):
        return values.nunique()
    return compute.count_distinct(values).as_py()

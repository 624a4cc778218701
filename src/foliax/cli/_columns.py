"""Each column of a grid as numbers, booleans, dates or labels."""

from collections.abc import Collection, Mapping
from functools import cached_property

import pandas as pd

from foliax.cli._dates import dates, look_like_dates, respelt
from foliax.cli._grid import Grid, first_cell
from foliax.cli._numbers import (
    SAMPLE,
    decimal_marks,
    numbers,
    plain_numbers,
    spelt_with,
)
from foliax.cli._options import FileOptions
from foliax.cli._rows import check_last_is_no_sum, data_rows
from foliax.errors import InputError

_MISSING_LABELS = ("na", "n/a", "#n/a", "n.a.", "nan", "null", "<na>", "\\n", "?", ".")
_MISSING_NUMBERS = (*_MISSING_LABELS, "none", "nil", "missing", "-", "--", "–", "—")


class Columns:
    """A column's type may rest on the others, as its decimal mark does."""

    def __init__(self, grid: Grid, options: FileOptions) -> None:
        self.grid, self.options = grid, options
        self.text = data_rows(grid, options)

    def typed(
        self, used: Mapping[str, bool], known: Mapping[str, Collection[str]] = {}
    ) -> pd.DataFrame:
        """`used` says which columns are labels. Others stay text, or plain numbers.

        A column with `known` labels stays text, and none of those counts as missing.
        """
        names, columns = list(map(str, self.text)), {}
        for j, name in enumerate(names):
            cells = self.text.iloc[:, j]
            if name in used:
                columns[j] = self._convert(cells, used[name], known.get(name, ()))
            else:
                columns[j] = _unused(cells)
        table = pd.DataFrame(columns, copy=False).set_axis(names, axis=1)
        if self.options.skip_footer is None:
            check_last_is_no_sum(table)
        for name, values in zip(names, columns.values(), strict=True):
            if used.get(name) is False and look_like_dates(values.head(SAMPLE)):
                self.grid.notes.append(
                    f"{name!r} is read as numbers. If it holds dates, give "
                    "--date-format %Y%m%d."
                )
        return table

    def _convert(
        self, cells: pd.Series, labels: bool, known: Collection[str]
    ) -> pd.Series:
        """Plain numbers at once, and otherwise each distinct text once."""
        special = labels or known or self.options.na or self.options.date_format
        if not special and (values := self._unambiguous(cells)) is not None:
            return values
        codes = cells.factorize(use_na_sentinel=False)[0]
        distinct = cells[~pd.Index(codes).duplicated()]
        present = self._without_missing(distinct, _MISSING_NUMBERS)
        try:
            values = None if known or present.empty else self._values(present)
        except InputError:
            if not labels:
                raise
            values = None
        # As labels, "1.1" and "1.10" are two, and so are "07" and "7".
        if values is None or (labels and not values.is_unique):
            values = self._labels(self._without_missing(distinct), known)
        return values.reindex(distinct.index).take(codes).set_axis(cells.index)

    def _without_missing(
        self, cells: pd.Series, also: Collection[str] = ()
    ) -> pd.Series:
        given = cells.isin(["", *(self.options.na or ())])
        return cells[~(given | cells.str.lower().isin(also))].dropna()

    def _labels(self, labels: pd.Series, known: Collection[str]) -> pd.Series:
        """Without the usual spellings of a missing value, unless --na lists them."""
        missing = labels.str.lower().isin(_MISSING_LABELS) & ~labels.isin(known)
        if self.options.na or not missing.any():
            return labels
        found, labels = labels[missing].tolist(), labels[~missing]
        words = labels[labels.str.isalpha()]
        codes = words[words.str.isupper() & (words.str.len() > 1)]
        names = words[words.str.istitle()]
        for label, alike in (("NA", codes), ("Na", names), ("Nan", names)):
            if label in found and len(alike):
                raise InputError(
                    f"In column {labels.name!r}, {label!r} may be a missing value or a "
                    f"label like {alike.iloc[0]!r}. Give --na {label} if it is "
                    "missing, or --na '' if not."
                )
        self.grid.notes.append(
            f"In {labels.name!r}, {' and '.join(map(repr, found))} is read as a "
            "missing value; --na '' keeps it as a label."
        )
        return labels

    def _unambiguous(self, cells: pd.Series) -> pd.Series | None:
        """Plain numbers, unless a point in them may separate thousands."""
        values = plain_numbers(cells)
        if values is None or values.dtype.kind == "i" or cells.name in self.grid.exact:
            return values
        grouped = spelt_with(cells.head(SAMPLE).dropna(), ",").all()
        return None if grouped or self.options.decimal == "," else values

    def _values(self, cells: pd.Series) -> pd.Series | None:
        """Numbers, booleans or dates, from cells of which none is missing."""
        form = self.options.date_format
        if form and respelt(cells.iloc[0], form) == cells.iloc[0]:  # such as 20240131
            return dates(cells, form)
        if cells.name in self.grid.exact:
            return plain_numbers(cells.str.replace("−", "-"))
        if (values := self._unambiguous(cells)) is not None:
            return values
        if (lower := cells.str.lower()).isin(["true", "false"]).all():
            return lower.eq("true").astype("boolean")
        if marks := decimal_marks(cells):
            return numbers(cells, self._decimal_mark(cells, marks))
        return dates(cells, form)

    def _decimal_mark(self, cells: pd.Series, marks: list[str]) -> str:
        """Which of the `marks` that can read the column is meant."""
        given = self.options.decimal
        if given and given not in marks:
            bad = first_cell(cells[~spelt_with(cells, given)])
            raise InputError(
                f"Column {cells.name!r} has {bad}, which is not a number with "
                f"--decimal {given!r}."
            )
        if (
            given
            or len(marks) == 1
            or (marked := cells[cells.str.contains("[.,]")]).empty
        ):
            return given or marks[0]
        if len(self._marks_in_use) == 1:
            return min(self._marks_in_use)
        commas = self.grid.separator == ";" or marked.str.contains(",").any()
        # No program writes fractions as both "12.500" and "567".
        mixed = len(marked) < len(cells) and marked.str.contains(r"\.\d\d0$").any()
        if commas or mixed or self._marks_in_use:
            raise InputError(
                f"In column {cells.name!r}, {first_cell(marked)} may have a decimal "
                "mark or a thousands separator. Give --decimal . or --decimal , to say "
                "which mark is the decimal one."
            )
        return "."

    @cached_property
    def _marks_in_use(self) -> set[str]:
        """The decimal marks of the columns that can be read in only one way."""
        marks = (
            decimal_marks(self._without_missing(cells, _MISSING_NUMBERS))
            for name, cells in self.text.head(SAMPLE).items()
            if name not in self.grid.exact
        )
        return {possible[0] for possible in marks if len(possible) == 1}


def _unused(cells: pd.Series) -> pd.Series:
    """Numbers if it is easy, since those can show that the last row is a total."""
    if (values := plain_numbers(cells)) is None:
        values = plain_numbers(cells.mask(cells.isin(["", "NA"])))
    return cells if values is None else values

"""Which rows of a grid are data."""

import itertools
import re

import numpy as np
import pandas as pd

from foliax.cli._grid import Grid
from foliax.cli._options import FileOptions
from foliax.errors import InputError

_MAX_REMARKS = 20
_TOTAL = re.compile(
    r"((grand )?totals?|sum|summe|gesamt|totale|totaal|average|mean|median)"
    r"\s*(:|\(.*\))?",
    re.IGNORECASE,
)


def data_rows(grid: Grid, options: FileOptions) -> pd.DataFrame:
    """The named columns, without empty rows, repeats of the header, or the footer."""
    cells, names = grid.cells, list(grid.cells.columns)
    width = max(j for j, name in enumerate(names) if name) + 1
    if (suspects := cells.iloc[:, 0].isin(["", names[0]])).any():
        some = cells[suspects].fillna("")
        empty, header = some.eq("").all(axis=1), some.eq(names).all(axis=1)
        cells = cells.drop(some.index[empty | header])
    footer = options.skip_footer
    if footer is None and (footer := _footer_rows(cells, width)):
        first = cells.index[-footer]
        grid.notes.append(f"Left out the text below the table, from row {first}.")
    cells = cells.iloc[: -footer or None]

    extra = cells.iloc[:, width:].fillna("").ne("").any(axis=1)
    if grid.separator and extra.any():
        raise InputError(
            f"Row {extra.idxmax()} has more cells than the header's {width}. A cell "
            f"that holds the separator {grid.separator!r} needs quotes, and each "
            "column needs a name. If rows start with names that have no heading, as R "
            "writes them, give --row-names. See also --separator, --skip-rows and "
            "--skip-footer."
        )
    short = cells.iloc[:, width - 1].isna()
    if short.any() and not options.pad_rows:
        raise InputError(
            f"Row {short.idxmax()} has fewer cells than the header's {width}. If such "
            "rows lack only their last cells, give --pad-rows. See also --skip-footer."
        )
    return cells.loc[:, cells.columns != ""]


def _footer_rows(cells: pd.DataFrame, width: int) -> int:
    """How many of the last rows are remarks. A row of totals stops the reading."""

    def occurs_once(j: int, text: str) -> bool:
        return cells.iloc[:, j].eq(text).sum() == 1

    def is_remark(row: list[str]) -> bool:
        """Whether the row is a comment, or a phrase alone in the first column."""
        if any(row[width - 1 :]):
            return False
        phrase = re.search(r"[^\W\d]", row[0]) and re.search(r"\W", row[0])
        alone = bool(phrase) and not any(row[1:])
        return row[0].startswith("# ") or (alone and occurs_once(0, row[0]))

    if (subtotal := cells.iloc[:, 0].str.match("sub-?total", case=False)).any():
        raise InputError(
            f"Row {subtotal.idxmax()} looks like a subtotal. Remove such rows, or "
            "give --skip-footer 0 if they are data."
        )
    rows = cells.tail(_MAX_REMARKS).to_numpy(object, na_value="").tolist()[::-1]
    count = len(list(itertools.takewhile(is_remark, rows)))
    # Above the remarks there may be a few summaries, such as total, mean and median.
    for back, row in reversed(list(enumerate(rows[: count + 3], 1))):
        j = next(j for j, cell in enumerate(row) if cell)
        if _TOTAL.fullmatch(row[j]) and occurs_once(j, row[j]):
            raise InputError(
                f"Row {cells.index[-back]} starts with {row[j]!r}, like a summary of "
                f"the rows above. Give --skip-footer {max(back, count)} to leave it "
                "out, or --skip-footer 0 if it is data."
            )
    return count


def check_last_is_no_sum(frame: pd.DataFrame) -> None:
    """Refuse a last row that adds up the rows above, whatever it is called."""
    sums = []
    for name, column in frame.items():
        if column.dtype.kind in "if" and len(column) > 3:
            values = column.to_numpy(np.float64, na_value=0.0)
            above, last = values[:-1], values[-1]
            with np.errstate(all="ignore"):
                if last > above.max() > 0 and abs(above.sum() / last - 1) < 1e-9:
                    sums.append(name)
    if len(sums) > (len(frame) <= 10):  # in a few rows, one column may do so by chance
        raise InputError(
            f"Row {frame.index[-1]} holds the sum of the rows above in {sums[0]!r}. "
            "Give --skip-footer to leave out the last rows, or --skip-footer 0 if it "
            "is data."
        )

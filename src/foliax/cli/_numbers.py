"""Text as numbers, with a decimal point or comma and with grouped thousands."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

SAMPLE = 1000
"""So many cells are tried first, which spares most columns a test of them all."""

_GROUPED = r"[1-9]\d{0,2}((G\d{3})+|(G\d\d)+G\d{3})"
_SPELLING = rf"[+\-−]?(({_GROUPED}|\d+)(D\d*)?|D\d+)([eE][+\-−]?\d+)?"
_GROUP_MARKS = {".": "[,'’ \u00a0\u202f\u2009]", ",": "[.'’ \u00a0\u202f\u2009]"}


def plain_numbers(cells: pd.Series) -> pd.Series | None:
    """The cells as integers or floats, if all are written as a program would."""
    texts = pa.array(cells)
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            texts[:SAMPLE].cast(kind)  # a failing cast is slow, so fail on a few
            values = texts.cast(kind)
            if kind == pa.int64():  # pandas' own stay exact beside a missing value
                values = values.to_pandas(types_mapper=lambda _: pd.Int64Dtype())
                return values.set_axis(cells.index)
            return pd.Series(np.array(values), cells.index, copy=False)
    return None


def spelt_with(cells: pd.Series, decimal: str) -> pd.Series:
    """Whether each cell is a number with this decimal mark, grouped or not."""
    pattern = _SPELLING.replace("G", _GROUP_MARKS[decimal]).replace("D", f"[{decimal}]")
    return cells.str.fullmatch(pattern)


def decimal_marks(cells: pd.Series) -> list[str]:
    """The decimal marks under which every cell is a number."""
    parts = cells.head(SAMPLE), cells
    return [mark for mark in ".," if all(spelt_with(p, mark).all() for p in parts)]


def numbers(cells: pd.Series, decimal: str) -> pd.Series | None:
    cells = cells.str.replace(rf"{_GROUP_MARKS[decimal]}|^\+", "", regex=True)
    return plain_numbers(cells.str.replace("−", "-").str.replace(",", "."))

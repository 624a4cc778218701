"""A column of text cells as numbers, booleans, dates or labels."""

import itertools
from collections.abc import Callable, Collection, Iterable
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute

from foliax.errors import InputError

compute: Any = pyarrow.compute  # its functions are generated, and have no types

SAMPLE = 1000
_MISSING_LABELS = ("na", "n/a", "#n/a", "n.a.", "nan", "null", "<na>", "\\n", "?", ".")
_MISSING_NUMBERS = (*_MISSING_LABELS, "none", "nil", "missing", "-", "--", "–", "—")

_GROUPED = r"[1-9]\d{0,2}((G\d{3})+|(G\d\d)+G\d{3})"
_SPELLING = rf"^[+\-−]?(({_GROUPED}|\d+)(D\d*)?|D\d+)([eE][+\-−]?\d+)?$"
_GROUP_MARKS = {".": "[,'’ \u00a0\u202f\u2009]", ",": "[.'’ \u00a0\u202f\u2009]"}

_DATES = (
    "%Y/%m/%d|%Y.%m.%d|%Y-%m-%d|%d.%m.%Y|%d/%m/%Y|%m/%d/%Y|%d-%m-%Y|%m-%d-%Y|%d %b %Y|"
    "%d %B %Y|%d-%b-%Y|%d%b%Y|%b %d, %Y|%B %d, %Y|%b %d %Y|%B %d %Y"
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def without(cells: Any, spellings: Iterable[str], any_case: bool = False) -> Any:
    """The cells, with null for those spelt as one of `spellings`."""
    texts = compute.utf8_lower(cells) if any_case else cells
    found = compute.is_in(texts, pa.array(list(spellings), pa.large_string()))
    return compute.if_else(found, None, cells) if compute.any(found).as_py() else cells


def without_missing_numbers(cells: Any) -> Any:
    return without(cells, _MISSING_NUMBERS, any_case=True)


def missing_labels(name: str, cells: Any, known: Collection[str]) -> list[str]:
    """The spellings of a missing value that a column holds, unless they are `known`."""
    labels = compute.unique(cells).drop_null().to_pylist()
    found = [label for label in labels if label.lower() in _MISSING_LABELS]
    found = [label for label in found if label not in known]
    for label in found:
        alike = (
            other
            for other in labels
            if other not in found
            and other.isalpha()
            and (
                (label == "NA" and other.isupper() and len(other) > 1)
                or (label in ("Na", "Nan") and other.istitle())
            )
        )
        if other := next(alike, None):
            raise InputError(
                f"In column {name!r}, {label!r} may be a missing value or a label like "
                f"{other!r}. Give --na {label} if it is missing, or --na '' if not."
            )
    return found


def plain_numbers(cells: Any) -> Any | None:
    """The cells as integers or floats, if all are written as a program would."""
    for kind in (pa.int64(), pa.float64()):
        try:
            cells[:SAMPLE].cast(kind)  # a failing cast is slow, so fail on a few
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def spelt_with(cells: Any, decimal: str) -> Any:
    """Whether each cell is a number with this decimal mark, grouped or not."""
    pattern = _SPELLING.replace("G", _GROUP_MARKS[decimal]).replace("D", f"[{decimal}]")
    return compute.match_substring_regex(cells, pattern)


def decimal_marks(cells: Any) -> list[str]:
    """The decimal marks under which every cell is a number."""
    return [
        mark
        for mark in ".,"
        if all(
            compute.all(spelt_with(part, mark), min_count=0).as_py()
            for part in (cells[:SAMPLE], cells)
        )
    ]


def numbers(cells: Any, decimal: str) -> Any:
    cells = compute.replace_substring_regex(cells, f"{_GROUP_MARKS[decimal]}|^\\+", "")
    cells = compute.replace_substring(cells, "−", "-")
    return plain_numbers(compute.replace_substring(cells, ",", "."))


def booleans(cells: Any) -> Any | None:
    words = pa.array(["true", "false"], pa.large_string())
    for part in (cells[:SAMPLE], cells):
        lower = compute.utf8_lower(part)
        if not compute.all(
            compute.is_in(lower.drop_null(), words), min_count=0
        ).as_py():
            return None
    return compute.equal(compute.utf8_lower(cells), "true")


def dates(
    name: str, cells: Any, given: str | None, where: Callable[[Any], str]
) -> pd.Series | None:
    """The cells as times, if one format reads them all and no other disagrees."""
    first = cells.drop_null()[0].as_py()
    forms = [d + t for d, t in itertools.product(_DATES.split("|"), _TIMES)]
    forms += [form.replace("%Y", "%y") for form in forms if not form.startswith("%Y")]
    forms = [form for form in forms if _reads(first, form)]
    if given is not None and _reads(first, given):
        forms = [given]
    elif len(first) >= 10 and _reads(first[:10], "%Y-%m-%d"):
        forms = ["ISO8601", *forms]
    if not forms:
        return None
    codes, texts = cells.to_pandas().factorize()
    readings = {
        form: pd.to_datetime(texts, format=form, errors="coerce", utc=True)
        for form in forms
    }
    complete = [form for form in forms if not readings[form].hasnans]
    if not complete:
        form = min(forms, key=lambda form: readings[form].isna().sum())
        bad = pa.array(np.append(readings[form].isna(), False)[codes])
        raise InputError(
            f"Column {name!r} holds dates such as {first!r}, but also {where(bad)}. "
            "Correct or empty that cell, or give --date-format."
        )
    form, times = complete[0], readings[complete[0]]
    rivals = [other for other in complete if not readings[other].equals(times)]
    if rivals or ("%y" in form and form != given):
        cause = "day or month first" if rivals else "in one century or another"
        choices = " or ".join(f"--date-format {f!r}" for f in (form, *rivals))
        century = " (%y reads years as 1969 to 2068)" if "%y" in form else ""
        raise InputError(
            f"The dates in column {name!r}, such as {where(cells.is_valid())}, can be "
            f"read {cause}. Give {choices}{century}."
        )
    return pd.Series(times.tz_convert(None).array.take(codes, allow_fill=True))


def spelt_exactly(cells: Any, form: str) -> bool:
    """Whether the first cell is a date in this format, to the character."""
    first = cells.drop_null()[0].as_py()
    return (
        _reads(first, form) and datetime.strptime(first, form).strftime(form) == first
    )


def look_like_dates(integers: pd.Series) -> bool:
    """Whether the first values are all like 20240131."""
    texts = integers.iloc[:SAMPLE].dropna().astype(str)
    return len(texts) > 0 and bool(
        texts.str.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d").all()
    )


def _reads(text: str, form: str) -> bool:
    try:
        datetime.strptime(text, form)
    except ValueError:
        return False
    return True

"""Text as dates and times."""

import itertools
import re
from datetime import datetime

import pandas as pd

from foliax.cli._grid import first_cell
from foliax.errors import InputError

_DATES = (
    "%Y/%m/%d|%Y.%m.%d|%Y-%m-%d|%d.%m.%Y|%d/%m/%Y|%m/%d/%Y|%d-%m-%Y|%m-%d-%Y|%d %b %Y|"
    "%d %B %Y|%d-%b-%Y|%d%b%Y|%b %d, %Y|%B %d, %Y|%b %d %Y|%B %d %Y"
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


def dates(cells: pd.Series, given: str | None) -> pd.Series | None:
    """The cells as times, if one format reads them all and no other disagrees."""
    first = cells.iloc[0]
    forms = [d + t for d, t in itertools.product(_DATES.split("|"), _TIMES)]
    forms += [form.replace("%Y", "%y") for form in forms if not form.startswith("%Y")]
    # Each format tried compiles a pattern, and labels seldom have digits.
    forms = [form for form in forms if re.search(r"\d", first) and respelt(first, form)]
    if given is not None and respelt(first, given):
        forms = [given]
    elif len(first) >= 10 and respelt(first[:10], "%Y-%m-%d"):
        forms = ["ISO8601", *forms]
    if not forms:
        return None
    readings = {
        form: pd.to_datetime(cells, format=form, errors="coerce", utc=True)
        for form in forms
    }
    form = max(forms, key=lambda form: readings[form].count())
    times = readings[form]
    if times.hasnans:
        raise InputError(
            f"Column {cells.name!r} holds dates such as {first!r}, but also "
            f"{first_cell(cells[times.isna()])}. Correct or empty that cell, or give "
            "--date-format."
        )
    rivals = [f for f, t in readings.items() if not (t.hasnans or t.equals(times))]
    if rivals or ("%y" in form and form != given):
        cause = "day or month first" if rivals else "in one century or another"
        choices = " or ".join(f"--date-format {f!r}" for f in (form, *rivals))
        century = " (%y reads years as 1969 to 2068)" if "%y" in form else ""
        raise InputError(
            f"The dates in column {cells.name!r}, such as {first_cell(cells)}, can be "
            f"read {cause}. Give {choices}{century}."
        )
    return times.dt.tz_convert(None)


def respelt(text: str, form: str) -> str | None:
    """The date as this format would write it, if the format can read it."""
    try:
        return datetime.strptime(text, form).strftime(form)
    except ValueError:
        return None


def look_like_dates(values: pd.Series) -> bool:
    """Whether the values are all integers like 20240131."""
    texts = values.dropna().astype(str) if values.dtype.kind == "i" else []
    dated = [re.fullmatch(r"(19|20)\d\d[01]\d[0-3]\d", text) for text in texts]
    return bool(dated) and all(dated)

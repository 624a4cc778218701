"""Checks that a column of texts is a factor, and not numbers or dates gone wrong."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any

import numpy as np

from foliax.errors import Advice, InputError
from foliax.regression.data._values import Factor, Numbers

FEW_LEVELS = 20
"""Up to this many distinct texts such as "1", "3+" or "10 mg" are taken for labels."""

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_FORMATTED = re.compile(r"\(?[+\-−]?[$€£¥]?\s?[+\-−]?\d[\d.,'’\s]*[%$€£¥]?\)?-?")
_AND_MORE = re.compile(r"\d+\+")
_NUMBERED_GRADE = re.compile(r"0?\d|1[0-3]")
_NAMED_GRADE = re.compile(
    r"(p|t|j|s|pre[- ]?)?k|kg|kn|(pre[- ]?)?kinder(garten)?|pre[- ]?school|nursery"
    r"|reception",
    re.IGNORECASE,
)
_OTHER_WIDTH = re.compile("[\\u3000\\uff00-\\uffef]")
"""The ideographic space, and Unicode's block of halfwidth and fullwidth forms."""
_WITH_UNIT = re.compile(r"([A-Z]{3}\s)?[+\-−]?\d[\d.,]*\s?[^\d\s]{0,5}")
_DATE = re.compile(
    r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d\d(\d\d)?"
    r"|\d\d?[- ][^\W\d]{3,9}\.?[- ]\d\d(\d\d)?|[^\W\d]{3,9}\.? \d\d?, \d{4})([T ].*)?"
)


def _matching(factor: Factor, pattern: re.Pattern[str]) -> np.ndarray:
    return np.array([pattern.fullmatch(label) is not None for label in factor.labels])


def spelt_as_numbers(factor: Factor) -> np.ndarray:
    return _matching(factor, NUMBER)


def are_school_grades(factor: Factor) -> bool:
    """Whether the labels are such as K, 1, 2, 3, where the text is no stray."""
    named = _matching(factor, _NAMED_GRADE)
    return bool(named.any() and (named | _matching(factor, _NUMBERED_GRADE)).all())


def _is_most(factor: Factor, chosen: np.ndarray) -> bool:
    """Whether the chosen are most of the levels, or at least two and most rows."""
    if chosen.mean() > 0.5:
        return True
    return bool(chosen.sum() > 1 and chosen[factor.codes].mean() > 0.5)


def check_not_numbers(factor: Factor, response: bool = False) -> None:
    """Refuse texts that would be numbers or dates but for their spelling."""
    name, many = factor.name, len(factor.levels) > FEW_LEVELS
    cure = "" if response else f" If its values are labels, write C({name})."
    plain = spelt_as_numbers(factor)
    if (plain | _matching(factor, _AND_MORE)).all() and not (many or response):
        return
    if are_school_grades(factor):
        return
    if _is_most(factor, dates := _matching(factor, _DATE)):
        if not dates.all():
            raise InputError(
                f"Column {name!r} holds dates, but also "
                f"{factor.cell(int(np.argmin(dates)))}. Correct or empty it.{cure}"
            )
        raise InputError(
            f"Column {name!r} holds dates as text, such as {factor.cell(0)}. ",
            Advice.CONVERT_TO_DATES,
            cure,
        )
    numeric = plain | _matching(factor, _FORMATTED)
    if many:
        numeric |= _matching(factor, _WITH_UNIT)
    if not _is_most(factor, numeric):
        return
    if plain.all() or (numeric.all() and not _is_most(factor, plain)):
        raise InputError(
            f"Column {name!r} holds numbers as text, such as "
            f"{factor.cell(int(np.argmin(plain)))}. ",
            Advice.CONVERT_TO_NUMBERS,
            cure,
        )
    stray = ~plain if numeric.all() else ~numeric
    count = int(stray[factor.codes].sum())
    cells = "1 cell is" if count == 1 else f"{count:,} cells are"
    raise InputError(
        f"Column {name!r} holds numbers, but {cells} text, such as "
        f"{factor.cell(int(np.argmax(stray)))}. ",
        Advice.CORRECT_CELLS,
        cure,
    )


def fold(label: str) -> str:
    """A label without its case, the width of its characters, or a final full stop.

    >>> fold("Ｙｅｓ．")
    'yes'
    """
    narrowed = _OTHER_WIDTH.sub(lambda m: unicodedata.normalize("NFKC", m[0]), label)
    folded = unicodedata.normalize("NFC", narrowed).casefold()
    return folded[:-1] if folded.endswith((".", "。")) else folded


def check_spellings(factor: Factor, key: Callable[[str], str] = fold) -> None:
    """Refuse "Male" beside "male": only the user knows that "Aa" and "aa" differ."""
    seen: dict[str, int] = {}
    for position, label in enumerate(factor.labels):
        first = seen.setdefault(key(label), position)
        if first != position:
            name, how = factor.name, "by a final full stop or in character width"
            if label.casefold() == factor.labels[first].casefold():
                how = "in case"
            raise InputError(
                f"Column {name!r} has labels that differ only {how}: "
                f"{factor.cell(first)} and {factor.cell(position)}. Write "
                f"lower({name}) to merge them, or C({name}) to keep them apart."
            )


def floats(value: Any) -> np.ndarray:
    """One float a row, or a single one for a constant."""
    if isinstance(value, Numbers) and value.values.ndim == 1:
        return value.floats
    if isinstance(value, int | float):
        return np.asarray(value, dtype=np.float64)
    if not isinstance(value, Factor):
        shown = value.name if isinstance(value, Numbers) else repr(value)
        raise InputError(f"Expected one number a row, not {shown}.")
    position = int(np.argmin(spelt_as_numbers(value)))
    raise InputError(
        f"{value.name!r} must be numeric, but holds labels or text, such as "
        f"{value.cell(position)}."
    )

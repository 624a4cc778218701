"""Responses known only to lie in an interval, or recorded only inside bounds."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.data._levels import number
from foliax.regression.data._values import Factor, Response, as_factor
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._syntax import Node

_LEFT, _NONE, _RIGHT, _INTERVAL = _CODES = (-1, 0, 1, 2)
_WORDS = {"left": _LEFT, "none": _NONE, "right": _RIGHT, "interval": _INTERVAL}
_BOOLEANS = {"false": 0, "true": 1}
_SPELLINGS = _WORDS | _BOOLEANS
_SURVIVAL = "`Surv`"

_EVENT = re.compile(
    "event|dead|death|died|deceas|mortal|status|stat$|outcome|delta|fail|relaps|recur"
    "|progress|arrest|churn|occur|observed|seen|uncens|evt|default|attrit|readmi"
    "|infect|recid|conver|cancel|^(os|pfs|dfs|rfs|efs)$"
)
"""Names of columns in which 1 usually marks an event that was seen…"""
_NO_EVENT = re.compile(
    r"(?<!un|li)cens(?!us)|^(no|not|non)[\W_]|unobserved|unseen|free$"
)
"""…unless the name says otherwise."""


def censor(
    value: Node, upper: Node | None, codes: np.ndarray, evaluator: Evaluator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's finite value, and the ends between which its true value lies."""
    rows, between = evaluator.rows, codes == _INTERVAL
    if upper is None:
        if between.any():
            raise InputError(
                f"Row {rows[int(between.argmax())]} is interval-censored, which needs "
                "both ends: censored(lower, upper, status). If 2 marks an event that "
                "was seen, as in R, write Surv(time, status)."
            )
        first = second = evaluator.floats(value)
    else:
        first, second = evaluator.bounds(value), evaluator.bounds(upper)
        first = np.where((codes == _LEFT) & ~np.isfinite(first), second, first)
        second = np.where(between, second, first)
    values = np.where(np.isfinite(second), second, first)
    wrong = ~(first <= second) | ~np.isfinite(values)
    if wrong.any():
        i = int(wrong.argmax())
        if between[i]:
            raise InputError(
                f"Row {rows[i]} is censored from {first[i]:.15g} to {second[i]:.15g}. "
                "An interval needs both ends, the lower first, and one finite."
            )
        raise InputError(f"{value.text!r} is missing or infinite in row {rows[i]}.")
    low = np.where(codes == _LEFT, -np.inf, first)
    high = np.where(codes == _RIGHT, np.inf, second)
    return values, np.column_stack([low, high])


def read_statuses(node: Node, time: str, evaluator: Evaluator) -> np.ndarray:
    """The code of each row under `censored()`, where 1 is right-censored."""
    factor, meanings = _meanings(node, _SPELLINGS, evaluator)
    for position, meaning in enumerate(meanings):
        if meaning not in _CODES:
            raise InputError(
                f"The status {node.text!r} has {factor.cell(position)}. It must be "
                "left, none, right or interval; or -1, 0, 1 or 2 for those; or True "
                "for right-censored."
            )
    in_words = any(label.casefold() in _WORDS for label in factor.labels)
    binary = set(meanings) in ({_RIGHT}, {_NONE, _RIGHT}) and not in_words
    if evaluator.training and binary and _names_an_event(node):
        one = factor.levels[meanings.index(_RIGHT)]
        raise InputError(
            f"Does {one!r} in {node.text!r} mark an event that was seen, as in R, or a "
            f"censored row? For an event, write Surv({time}, {node.text}). For a "
            f"censored row, write censored({time}, {node.text} == {one!r})."
        )
    return _noted(factor, meanings, evaluator)


def _names_an_event(node: Node) -> bool:
    name = node.text.casefold()
    is_event = _EVENT.search(name) and not _NO_EVENT.search(name)
    return node.kind == "column" and bool(is_event)


def read_events(node: Node, unseen: str, evaluator: Evaluator) -> np.ndarray:
    """The code of each row under `Surv()`, where the greater value is an event.

    As in R, the values are 1 and 2 if any training row has 2, and otherwise 0 and 1.
    """
    factor, values = _meanings(node, _BOOLEANS, evaluator)
    seen = evaluator.state(_SURVIVAL).setdefault("seen", 2 if 2 in values else 1)
    codes = {seen: _NONE, seen - 1: _WORDS[unseen]}
    for position, value in enumerate(values):
        if value not in codes:
            raise InputError(
                f"The event {node.text!r} has {factor.cell(position)}. In Surv() it "
                "must be False and True, 0 and 1, or 1 and 2, of which the second is "
                "an event that was seen. Otherwise say which value is, as in "
                f"{node.text} == {factor.levels[-1]!r}."
            )
    return _noted(factor, [codes[value] for value in values], evaluator)


def _meanings(
    node: Node, words: dict[str, int], evaluator: Evaluator
) -> tuple[Factor, list[Any]]:
    """A variable as a factor, and the number that each level stands for, or None."""
    factor = replace(as_factor(evaluator.variable(node)), name=node.text)
    return factor, [words.get(s.casefold(), number(s)) for s in factor.labels]


def _noted(factor: Factor, meanings: list[Any], evaluator: Evaluator) -> np.ndarray:
    codes = np.array(meanings, dtype=np.int8)[factor.codes]
    counts = [
        f"{count:,} {word}-censored ({factor.labels[meanings.index(code)]!r})"
        for word, code in _WORDS.items()
        if code != _NONE and (count := int(np.sum(codes == code)))
    ]
    evaluator.notes.append(
        f"By {factor.name!r}, the {len(codes):,} rows include "
        f"{', '.join(counts) or 'none that is censored'}."
    )
    return codes


def read_bounds(
    lower: Node | None, upper: Node | None, evaluator: Evaluator
) -> np.ndarray:
    bounds = np.tile([-np.inf, np.inf], (len(evaluator.rows), 1))
    for side, node in enumerate((lower, upper)):
        if node is not None:
            bounds[:, side] = evaluator.bounds(node)
    empty = ~(bounds[:, 0] < bounds[:, 1])
    if empty.any():
        i = int(empty.argmax())
        raise InputError(
            f"In truncated(), lb must be below ub, but row {evaluator.rows[i]} has "
            f"{bounds[i, 0]:.15g} and {bounds[i, 1]:.15g}."
        )
    return bounds


def check_within(response: Response, rows: pd.Index) -> Response:
    """Refuse a value outside its bounds, and cut censored rows' intervals to them."""
    assert response.bounds is not None
    y, (low, high) = response.values, response.bounds.T
    outside = (y < low) | (y > high)
    if outside.any():
        i = int(outside.argmax())
        raise InputError(
            f"{response.name!r} is {y[i]:.15g} in row {rows[i]}, outside its bounds of "
            f"{low[i]:.15g} and {high[i]:.15g} ({outside.sum():,} of {len(y):,} rows "
            "are outside)."
        )
    if response.interval is None:
        return response
    interval = np.clip(response.interval, low[:, None], high[:, None])
    return replace(response, interval=interval)

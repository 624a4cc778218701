"""Responses known only to lie in an interval, or recorded only inside bounds."""

from dataclasses import replace

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.design._design import Response
from foliax.regression.design._evaluate import Evaluator
from foliax.regression.design._functions import as_factor
from foliax.regression.design._levels import number
from foliax.regression.design._syntax import Node

_LEFT, _NONE, _RIGHT, _INTERVAL = _CODES = (-1, 0, 1, 2)
_WORDS = {"left": _LEFT, "none": _NONE, "right": _RIGHT, "interval": _INTERVAL}
_SPELLINGS = _WORDS | {"false": _NONE, "true": _RIGHT}


def censor(
    value: Node, upper: Node | None, status: Node, evaluator: Evaluator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's finite value, and the ends between which its true value lies."""
    codes, rows = _statuses(status, evaluator), evaluator.rows
    between = codes == _INTERVAL
    if upper is None:
        if between.any():
            raise InputError(
                f"Row {rows[int(between.argmax())]} is interval-censored, which needs "
                "both ends: censored(lower, upper, status)."
            )
        first = second = evaluator.floats(value)
    else:
        first, second = evaluator.ends(value), evaluator.ends(upper)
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


def _statuses(node: Node, evaluator: Evaluator) -> np.ndarray:
    factor = as_factor(evaluator.variable(node))
    meanings = [_SPELLINGS.get(s.casefold(), number(s)) for s in factor.labels]
    for position, meaning in enumerate(meanings):
        if meaning not in _CODES:
            raise InputError(
                f"The status {node.text!r} has {factor.cell(position)}. It must be "
                "left, none, right or interval; or -1, 0, 1 or 2 for those; or True "
                "for right-censored."
            )
    codes = np.array(meanings, dtype=np.int8)[factor.codes]
    counts = [
        f"{count:,} {word}-censored ({factor.labels[meanings.index(code)]!r})"
        for word, code in _WORDS.items()
        if code != _NONE and (count := int(np.sum(codes == code)))
    ]
    evaluator.notes.append(
        f"By {node.text!r}, the {len(codes):,} rows include "
        f"{', '.join(counts) or 'none that is censored'}."
    )
    return codes


def read_bounds(
    lower: Node | None, upper: Node | None, evaluator: Evaluator
) -> np.ndarray:
    bounds = np.tile([-np.inf, np.inf], (len(evaluator.rows), 1))
    for side, node in enumerate((lower, upper)):
        if node is not None:
            bounds[:, side] = evaluator.ends(node)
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

"""Weights: what the user gave, and how many observations the rows then count as."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.data._column import tidy
from foliax.regression.formula._calls import WEIGHT_KINDS, bind
from foliax.regression.formula._evaluate import TABLE, Evaluator
from foliax.regression.formula._syntax import Node

ARRAY = "`weights`"
"""The column that an array stands in for. No formula can name one with a backtick."""
_SURVEY = "`survey`"
_CALL = re.compile(rf"\s*({'|'.join(WEIGHT_KINDS)})\((.+)\)\s*")

MAX_FRACTIONAL_MEAN = 2
"""Fractional weights with a greater mean may well be the people that each row of a
survey stands for. Normalised weights average 1, well below it."""


class Weights(NamedTuple):
    node: Node
    kind: str | None = None
    """One of `WEIGHT_KINDS`, if the user has said which."""


def read_weights(node: Node) -> Weights:
    """From the second argument of `weighted()`."""
    if node.calls(*WEIGHT_KINDS):
        return Weights(bind(node, lambda weights: None).args[0], node.value)
    return Weights(node)


def split_weights(given: Any, columns: Collection[str]) -> tuple[Any, str | None]:
    """The `weights` argument as a column's name or an array, and its kind.

    >>> split_weights("survey(w)", ["y", "w"])
    ('w', 'survey')
    """
    if isinstance(given, Mapping):
        if len(given) != 1 or (kind := next(iter(given))) not in WEIGHT_KINDS:
            raise InputError(
                "As a dict, weights must be {'survey': …} or {'frequency': …}, with a "
                "column's name or an array."
            )
        return given[kind], kind
    is_call = isinstance(given, str) and tidy(given) not in columns
    if is_call and (call := _CALL.fullmatch(given)):
        return call[2].strip().strip("`"), call[1]
    return given, None


def check_aligned(weights: Any, index: pd.Index | None) -> None:
    """Some expect a match by label and others by position, so both must agree."""
    if not isinstance(weights, pd.Series) or index is None:
        return
    if len(weights) == len(index) and not weights.index.equals(index):
        raise InputError(
            "The weights' index is not the data's. Reindex them, or pass "
            "weights.to_numpy() to match rows by position."
        )


def build_weights(given: Weights | None, evaluator: Evaluator) -> np.ndarray:
    """What multiplies each row's log-likelihood.

    Survey weights w are scaled to sum to Kish's effective number of rows,
    (Σw)² / Σw², which gives a weighted mean its sampling variance.
    """
    if given is None:
        return np.ones(len(evaluator.rows))
    weights, name = evaluator.floats(given.node), given.node.text
    if (weights < 0).any():
        first = int(np.argmax(weights < 0))
        raise InputError(
            f"Weights cannot be negative, but {name!r} is {weights[first]:g} in "
            f"row {evaluator.rows[first]}."
        )
    if not evaluator.training:
        return weights * evaluator.learned.get(_SURVEY, {}).get("scale", 1)
    if not weights.any():
        raise InputError(f"Every weight in {name!r} is zero.")
    across = evaluator.across
    rows, total = across.total(len(weights)), across.total(weights.sum())
    mean, remark = total / across.total(np.count_nonzero(weights)), ""
    if given.kind == "survey":
        scale = float(1 / (total * across.total(np.sum((weights / total) ** 2))))
        evaluator.state(_SURVEY)["scale"] = scale
        weights, total = weights * scale, total * scale
        remark = " That is their effective number as a survey."
    elif given.kind is None and mean > MAX_FRACTIONAL_MEAN:
        survey, frequency = (_spelling(given.node, k, evaluator) for k in WEIGHT_KINDS)
        if not across.every(np.allclose(weights, weights.round(), rtol=1e-12, atol=0)):
            raise InputError(
                f"The weights {name!r} are fractions that average {mean:,.1f}, so the "
                f"{rows:,} rows would count as {total:,.0f} observations. Are they "
                f"survey weights or frequencies? Write {survey} to scale them to the "
                f"effective number of rows, or {frequency} to count each row so often."
            )
        remark = f" If they are survey weights, write {survey}."
    counted = f"{total:,.0f}" if total >= 100 else f"{total:.3g}"
    evaluator.notes.append(
        f"With the weights {name!r}, the {rows:,} rows count as {counted} "
        f"observations.{remark}"
    )
    return weights


def _spelling(node: Node, kind: str, evaluator: Evaluator) -> str:
    """How to give the kind, in the place where the user gave the weights."""
    if node.value == ARRAY:
        return f"weights={{{kind!r}: weights}}"
    if evaluator.learned[TABLE]["weights"] is None:
        return f"weighted(…, {kind}({node.text}))"
    return f'weights="{kind}({node.text})"'

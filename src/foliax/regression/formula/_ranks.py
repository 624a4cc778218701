"""`mo(x)` as a column: how many steps each row's level lies above the lowest."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from foliax.errors import InputError, prefixed
from foliax.regression.data._values import Factor, Numbers, Variable
from foliax.regression.formula._calls import bind
from foliax.regression.formula._syntax import Node

if TYPE_CHECKING:
    from foliax.regression.formula._evaluate import Evaluator

MAX_LEVELS = 100
"""Each step has a share. With more levels, s(x) is the better model."""


def ranks(node: Node, evaluator: "Evaluator") -> Numbers:
    """The levels are those of an ordered factor that occur, or as in brms every whole
    number from the least to the greatest. Their labels are kept as "steps"."""
    (x,) = bind(node, lambda x: None).args
    value, state = evaluator.variable(x), evaluator.state(node.text)
    with prefixed(f"In {node.text}: "):
        if evaluator.training:
            state["steps"] = _levels(value, evaluator)
        if isinstance(value, Factor):
            labels, codes = list(value.labels), value.codes
        else:
            codes, distinct = pd.factorize(value.floats + 0.0)  # −0 becomes 0.
            labels = [f"{each:.15g}" for each in distinct]
        found = pd.Index(state["steps"]).get_indexer(pd.Index(labels))[codes]
        if (found < 0).any():
            first = int(found.argmin())
            raise InputError(
                f"row {value.rows[first]} has {labels[codes[first]]!r}, which is not "
                f"among the levels fitted: {', '.join(state['steps'])}."
            )
    return Numbers(node.text, value.rows, found, across=evaluator.across)


def _levels(value: Variable, evaluator: "Evaluator") -> list[str]:
    if isinstance(value, Factor):
        if value.order is None:
            raise InputError(
                f"the labels of {value.name!r} have no order. Give them one, lowest "
                f"first: mo(C({value.name}, levels=[...])), or an ordered categorical."
            )
        levels = [label for label in value.order if label in value.labels]
    else:
        if value.values.ndim > 1 or value.dates or np.any(value.floats % 1):
            raise InputError(
                f"{value.name!r} must hold whole numbers or ordered labels. For a "
                f"curve in any number, write s({value.name})."
            )
        seen = evaluator.across.unique(value.floats)
        levels = range(int(seen[0]), int(seen[-1]) + 1)[: MAX_LEVELS + 1]
    if not 3 <= len(levels) <= MAX_LEVELS:
        cure = value.name if len(levels) < 3 else f"s({value.name})"
        raise InputError(f"it takes 3 to {MAX_LEVELS} levels. Write {cure} instead.")
    return list(map(str, levels))

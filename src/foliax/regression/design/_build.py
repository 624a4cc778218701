"""`build_design`: the steps from a formula and a table to a `Design`."""

from typing import Any

import numpy as np
import pandas as pd

from foliax.errors import InputError
from foliax.regression.design._algebra import expand
from foliax.regression.design._coding import fill, plan
from foliax.regression.design._design import Design
from foliax.regression.design._evaluate import Evaluator, bind, check_functions
from foliax.regression.design._groups import fill_groups, plan_groups
from foliax.regression.design._limits import check_size
from foliax.regression.design._response import build_response, split_weights
from foliax.regression.design._syntax import Node, parse
from foliax.regression.design._table import Table

_WEIGHTS_ARRAY = "`weights`"
"""No formula can name a column with a backtick."""


def build_design(
    formula: str, data: Any, *, weights: Any = None, missing: str = "error"
) -> Design:
    """Turn a formula and a table into the arrays of a regression.

    `data` is a pandas or polars DataFrame or a dict of arrays. `weights`, a column's
    name or one number a row, multiply the rows' log-likelihoods. A missing value in a
    column that is used is an error, unless `missing="drop"`.

    >>> design = build_design("y ~ g", {"y": [1.5, 2.0, 0.5], "g": ["a", "b", "a"]})
    >>> [name for term in design.terms for name in term.column_names]
    ['Intercept', 'g[b]']
    """
    left, right = parse(formula)
    check_functions(left)
    check_functions(right)
    table = Table(data)
    for name in (*left.columns(), *right.columns()):
        table.position(name)
    left, weighting = split_weights(left)
    arrays = {}
    if weights is not None:
        if weighting is not None:
            raise InputError(
                "Give weights either in weighted() or as weights, not both."
            )
        if not isinstance(weights, str):
            _check_aligned(weights, table.index)
            arrays[_WEIGHTS_ARRAY], weights = weights, _WEIGHTS_ARRAY
        weighting = Node("column", weights.strip("`"), weights)

    taken = dict.fromkeys(left.columns())
    if not taken:
        raise InputError(f"The response {left.text} does not depend on any column.")
    taken |= dict.fromkeys(weighting.columns() if weighting else ())
    predictors = expand(right, [name for name in table.names if name not in taken])
    if (left,) in predictors.terms:
        raise InputError(f"{left.text!r} is both the response and a predictor.")
    used = [n for n in taken | dict.fromkeys(predictors.columns()) if n not in arrays]
    columns, notes = table.select(used, arrays, missing)

    evaluator = Evaluator(columns)
    response = build_response(left, evaluator)
    population = plan(predictors.terms, evaluator, set(), intercept="Intercept")
    groups = plan_groups(predictors.groupings, evaluator)
    blocks = [*population, *(block for group in groups for block in group.blocks)]
    if not blocks:
        raise InputError(f"The formula {formula!r} has no term to estimate.")
    widest = max(blocks, key=lambda block: block.width)
    check_size(len(evaluator.rows), sum(block.width for block in blocks), widest.name)

    offset = np.zeros(len(evaluator.rows))
    for node in predictors.offsets:
        offset += evaluator.floats(bind(node, lambda x: None).args[0])
    terms, matrix = fill(population, evaluator)
    return Design(
        formula=formula,
        response=response,
        terms=terms,
        matrix=matrix,
        groups=fill_groups(groups, evaluator),
        offset=offset,
        weights=_weights(weighting, evaluator),
        rows=evaluator.rows,
        notes=(*notes, *evaluator.notes),
        learned=evaluator.learned,
    )


def _check_aligned(weights: Any, index: pd.Index | None) -> None:
    """Some expect a match by label and others by position, so both must agree."""
    if not isinstance(weights, pd.Series) or index is None:
        return
    if len(weights) == len(index) and not weights.index.equals(index):
        raise InputError(
            "The weights' index is not the data's. Reindex them, or pass "
            "weights.to_numpy() to match rows by position."
        )


def _weights(node: Node | None, evaluator: Evaluator) -> np.ndarray:
    if node is None:
        return np.ones(len(evaluator.rows))
    weights = evaluator.floats(node)
    if (weights < 0).any():
        first = int(np.argmax(weights < 0))
        raise InputError(
            f"Weights cannot be negative, but {node.text!r} is {weights[first]:g} in "
            f"row {evaluator.rows[first]}."
        )
    if not weights.any():
        raise InputError(f"Every weight in {node.text!r} is zero.")
    return weights

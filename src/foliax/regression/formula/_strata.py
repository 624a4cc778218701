"""`strata(g)`: a factor whose levels each have a baseline hazard of their own.

As a predictor it gives each baseline its level, and the family gives it its shape.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from foliax.errors import InputError
from foliax.regression.data._levels import extend
from foliax.regression.data._values import Factor, Response, as_factor
from foliax.regression.formula._algebra import Product
from foliax.regression.formula._syntax import Node

if TYPE_CHECKING:
    from foliax.regression.formula._evaluate import Evaluator


def strata(node: Node, evaluator: "Evaluator") -> Factor:
    """The combinations of its arguments' levels that occur."""
    if node.keywords or not node.arguments:
        raise InputError(f"In {node.text}: strata() takes columns, as in strata(a, b).")
    factors = list(map(evaluator.factor, node.arguments))
    sizes = [len(each.levels) for each in factors]
    cells = np.ravel_multi_index([each.codes for each in factors], sizes)
    codes, used = evaluator.across.factorize(np.asarray(cells))
    labels = [
        ":".join(each.labels[i] for each, i in zip(factors, cell, strict=True))
        for cell in np.transpose(np.unravel_index(used, sizes))
    ]
    found = Factor(node.text, evaluator.rows, codes, labels)
    if evaluator.training:
        return found
    return extend(found, evaluator.learned[node.text] | {"type": "categories"})


def with_strata(
    response: Response, terms: Sequence[Product], evaluator: "Evaluator"
) -> Response:
    """With each row's stratum, if the population `terms` have a `strata()`."""
    calls = list(dict.fromkeys(n for term in terms for n in term if n.calls("strata")))
    if not calls:
        return response
    if len(calls) > 1:
        raise InputError("Give all the strata in one term, as in strata(a, b).")
    if (calls[0],) not in terms:
        raise InputError(f"{calls[0].text} must also be a term of its own.")
    factor = as_factor(evaluator.predictor(calls[0]))
    return replace(response, strata=factor.codes, stratum_labels=factor.labels)

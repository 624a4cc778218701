"""Calls in a formula: which functions exist, and how arguments are matched to them."""

import inspect
from collections.abc import Callable
from typing import Any

from foliax.errors import InputError, unknown
from foliax.regression.formula._foreign import check_foreign
from foliax.regression.formula._functions import FUNCTIONS
from foliax.regression.formula._syntax import Node, Vocabulary

PROPORTIONS = ("p", "prop", "proportion")
WEIGHT_KINDS = ("survey", "frequency")
ONLY_WHOLE = {
    "offset": "a term of its own on the right of ~",
    **dict.fromkeys(
        (*PROPORTIONS, "cbind", "se", "weighted", "censored", "Surv", "truncated"),
        "the whole left side of ~",
    ),
    **dict.fromkeys(WEIGHT_KINDS, "the weights, as in weighted(y, survey(w))"),
}
"""Functions that have no value, and where each may stand."""


def bind(
    node: Node, function: Callable[..., Any], skip: int = 0
) -> inspect.BoundArguments:
    """Match a call's arguments to the function's parameters, less the first `skip`."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    keywords = dict(node.keywords)
    if len(keywords) < len(node.keywords):
        raise InputError(f"In {node.text}: an argument is given twice.")
    names = [parameter.name for parameter in parameters]
    for keyword in keywords:
        if keyword not in names:
            raise unknown(f"argument of {node.value}():", keyword, names, "argument")
    try:
        return inspect.Signature(parameters).bind(*node.arguments, **keywords)
    except TypeError as error:
        raise InputError(f"In {node.text}: {error}.") from None


def check_functions(node: Node, vocabulary: Vocabulary) -> None:
    """Refuse a call to anything but the listed functions, before any data is read."""
    check_foreign(node)
    whole = ONLY_WHOLE | vocabulary.places
    if node.kind == "call" and node.value not in FUNCTIONS | whole:
        prefixed = node.value.startswith("np.")
        names = [name for name in FUNCTIONS if name.startswith("np.") == prefixed]
        raise unknown("function", node.value, [*names, *whole], "term")
    for child in (*node.arguments, *dict(node.keywords).values()):
        check_functions(child, vocabulary)

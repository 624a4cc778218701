"""Calls in a formula: which functions exist, and how arguments are matched to them.

Formulas from R, brms and Bambi that mean nothing here get foliax's spelling. Functions
that foliax lacks by name are in `foliax.errors`, with the other spellings.
"""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from foliax.errors import Advice, InputError, unknown
from foliax.regression.formula._functions import FUNCTIONS, OF_TRAINING
from foliax.regression.formula._syntax import Node, Vocabulary

PROPORTIONS = ("p", "prop", "proportion")
WEIGHT_KINDS = ("survey", "frequency")
ONLY_WHOLE = {
    "offset": "a term of its own on the right of ~",
    "mo": "a term or part of an interaction, outside any function",
    **dict.fromkeys(
        (
            *PROPORTIONS,
            "cbind",
            "given",
            "se",
            "weighted",
            "censored",
            "Surv",
            "truncated",
        ),
        "the whole left side of ~",
    ),
    **dict.fromkeys(WEIGHT_KINDS, "the weights, as in weighted(y, survey(w))"),
}
"""Functions that have no value, and where each may stand."""
_ADDITIONS = {
    "trials": "Write p(successes, trials).",
    "weights": "Write weighted(y, w).",
    "se": "Write se(y, standard_error).",
    "cens": "Write censored(y, status).",
    "trunc": "Write truncated(y, lb, ub).",
    "thres": "Declare the levels instead, as in C(y, levels=[1, 2, 3, 4, 5]).",
    "bhaz": "For a baseline hazard in each level, add strata(g) to the terms.",
    "mi": "Write mi(y), or with known standard errors mi(y, error).",
    **dict.fromkeys(("vint", "vreal"), "Write given(y, column), with a foliax.Family."),
    "subset": "Select the rows of the data instead.",
} | dict.fromkeys(("rate", "cat", "dec", "index"), "")
"""What follows the bar in brms's `y | trials(n)`."""

_NAMES = {
    "T": "For R's T, write True.",
    "F": "For R's F, write False.",
    "NULL": "For R's NULL, write None.",
    "Inf": "To leave an end of truncated() open, give no bound for it.",
}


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
    _check_additions(node)
    whole = ONLY_WHOLE | vocabulary.places
    functions = [*FUNCTIONS, *OF_TRAINING]
    if node.kind == "call" and not node.calls(*functions, *whole):
        prefixed = node.value.startswith("np.")
        names = [name for name in functions if name.startswith("np.") == prefixed]
        raise unknown("function", node.value, [*names, *whole], "term")
    for child in node.children:
        check_functions(child, vocabulary)


def _check_additions(node: Node) -> None:
    if node.chains("|"):
        for added in (node.arguments[1], *node.arguments[1].arguments):
            if added.calls(*_ADDITIONS) and node.arguments[0].kind != "literal":
                advice = _ADDITIONS[added.value]
                raise InputError(f"{node.text} is not supported. {advice}".strip())


def check_foreign_columns(used: Collection[str], present: Collection[str]) -> None:
    if "Intercept" in used and "Intercept" not in present:
        raise InputError(
            "Unknown column 'Intercept'. For brms's 0 + Intercept, give ",
            Advice.DO_NOT_CENTER,
            " instead.",
        )
    for name, advice in _NAMES.items():
        if name in used and name not in present:
            raise InputError(f"Unknown column {name!r}. {advice}")

"""Formulas from R, brms and Bambi that are well formed, but mean nothing here.

Functions that foliax lacks by name are in `foliax.errors`, with the other spellings.
"""

from collections.abc import Collection

from foliax.errors import Advice, InputError
from foliax.regression.formula._syntax import Node

_ADDITIONS = {
    "trials": "Write p(successes, trials).",
    "weights": "Write weighted(y, w).",
    "se": "Write se(y, standard_error).",
    "cens": "Write censored(y, status).",
    "trunc": "Write truncated(y, lb, ub).",
    "thres": "Declare the levels instead, as in C(y, levels=[1, 2, 3, 4, 5]).",
    "subset": "Select the rows of the data instead.",
} | dict.fromkeys(("mi", "rate", "cat", "dec", "index", "vint", "vreal", "bhaz"), "")
"""What follows the bar in brms's `y | trials(n)`."""

_NAMES = {
    "T": "For R's T, write True.",
    "F": "For R's F, write False.",
    "NULL": "For R's NULL, write None.",
    "Inf": "To leave an end of truncated() open, give no bound for it.",
}


def check_foreign(node: Node) -> None:
    """Refuse one piece of a formula, with foliax's spelling of it if there is one."""
    if (advice := _advice(node)) is not None:
        raise InputError(f"{node.text} is not supported. {advice}".strip())


def _advice(node: Node) -> str | None:
    if node.kind == "chain" and node.value == ("|",):
        for added in (node.arguments[1], *node.arguments[1].arguments):
            if added.calls(*_ADDITIONS) and node.arguments[0].kind != "literal":
                return _ADDITIONS[added.value]
    return None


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

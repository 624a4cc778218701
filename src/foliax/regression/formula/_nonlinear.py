"""Find the nonlinear formulas: those that use names which have formulas of their own.

Each becomes `0 + curve(…)`, a term whose arguments are the parts that are data. So the
rest of the design reads its columns as it does those of any term.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from foliax.errors import InputError, unknown
from foliax.regression.data._column import tidy
from foliax.regression.formula._expression import Expression, translate
from foliax.regression.formula._syntax import PI, Node

CURVE = "`curve`"
"""No function that a formula can spell."""


def with_curves(
    rights: Mapping[str, Node], columns: Collection[str], residual: Collection[str]
) -> dict[str, Node]:
    """The right sides by their predictors, of which the first is the mean's."""

    def is_column(name: str) -> bool:
        return name in columns or tidy(name) in columns

    parameters = [name for name in list(rights)[1:] if not is_column(name)]
    used = {k: set(parameters) & set(v.columns()) for k, v in rights.items()}
    try:
        TopologicalSorter(used).prepare()
    except CycleError as error:
        raise InputError(
            f"The formula for {error.args[1][0]!r} depends on itself."
        ) from None

    def leaf(node: Node) -> Expression | None:
        if node.kind != "column" or is_column(node.value):
            return None
        if node.value in parameters:
            return "predictor", node.value
        if node.value in PI:
            return "number", math.pi
        nearest = unknown("name", node.value, [*parameters, *columns])
        raise InputError(
            f"{node.value!r} is neither a column nor a parameter. A parameter has a "
            f"formula of its own, such as '{node.text} ~ 1'."
            + str(nearest).removeprefix(f"Unknown name {node.value!r}.")
        )

    def curve(right: Node) -> Node:
        added = right.arguments[-1:] if right.value[-1:] == ("+",) else ()
        if added := tuple(each for each in added if each.calls(*residual)):
            rest = replace(
                right, value=right.value[:-1], arguments=right.arguments[:-1]
            )
            right = rest if rest.value else rest.arguments[0]
        _check_arithmetic(right)
        data: list[Node] = []
        expression = Node("literal", right.text, translate(right, leaf, data))
        call = Node("call", right.text, CURVE, (expression, *data))
        terms = Node("literal", "0", 0), call, *added
        return replace(
            right, kind="chain", value=("+",) * len(terms[1:]), arguments=terms
        )

    return {k: curve(right) if used[k] else right for k, right in rights.items()}


def is_curve(right: Node) -> bool:
    return any(each.calls(CURVE) for each in right.arguments)


def _check_arithmetic(node: Node) -> None:
    """Outside a call a bar or a colon is meant as a term, so it is no "or"."""
    if node.kind == "dot" or node.has_bar or node.factors[1:]:
        raise InputError(
            f"A nonlinear formula is arithmetic, and cannot hold the term {node.text}. "
            "Put that in the formula of a parameter."
        )
    for child in () if node.kind == "call" else node.arguments:
        _check_arithmetic(child)

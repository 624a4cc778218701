"""Arithmetic on predictors and columns, as plain data that NumPy and JAX both run.

An expression is a tuple: an operation's name and its operands, or else a leaf, which is
("predictor", key), ("column", number) or ("number", value). Only the operations listed
here are ever run.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from foliax._arrays import Array, special, xp
from foliax.errors import InputError
from foliax.regression.formula._syntax import COMPARISONS, Node

type Expression = tuple[Any, ...]
type Slopes = dict[Any, Array]
"""Derivatives, by the keys of the predictors."""

MAX_OPERATIONS = 300
"""An expression is walked by recursion, of which Python allows 1,000 levels."""
_LEAVES = "predictor", "column", "number"


def _logit(p: Array) -> Array:
    """A probability that has rounded to 0 or 1 keeps a finite logit."""
    return xp.log(p + 1e-300) - xp.log(1 - p + 1e-16)


def _indicator(relation: Callable[..., Array]) -> Callable[..., Array]:
    return lambda a, b: 1.0 * relation(a, b)


OPERATIONS: dict[str, tuple[Callable[..., Array], Callable[..., Any]]] = {
    "+": (operator.add, lambda y, a, b: (1, 1)),
    "-": (operator.sub, lambda y, a, b: (1, -1)),
    "*": (operator.mul, lambda y, a, b: (b, a)),
    "/": (xp.divide, lambda y, a, b: (1 / b, -y / b)),
    "power": (xp.power, lambda y, a, b: (b * xp.power(a, b - 1), y * xp.log(a))),
    "exp": (xp.exp, lambda y, x: (y,)),
    "exp2": (xp.exp2, lambda y, x: (y * math.log(2),)),
    "expm1": (xp.expm1, lambda y, x: (y + 1,)),
    "log": (xp.log, lambda y, x: (1 / x,)),
    "log2": (xp.log2, lambda y, x: (1 / (x * math.log(2)),)),
    "log10": (xp.log10, lambda y, x: (1 / (x * math.log(10)),)),
    "log1p": (xp.log1p, lambda y, x: (1 / (1 + x),)),
    "sqrt": (xp.sqrt, lambda y, x: (0.5 / y,)),
    "square": (xp.square, lambda y, x: (2 * x,)),
    "abs": (xp.abs, lambda y, x: (xp.sign(x),)),
    "sin": (xp.sin, lambda y, x: (xp.cos(x),)),
    "cos": (xp.cos, lambda y, x: (-xp.sin(x),)),
    "tan": (xp.tan, lambda y, x: (1 + y**2,)),
    "tanh": (xp.tanh, lambda y, x: (1 - y**2,)),
    "inv_logit": (special.expit, lambda y, x: (y * (1 - y),)),
    "logit": (_logit, lambda y, p: (1 / ((p + 1e-300) * (1 - p + 1e-16)),)),
    "Phi": (special.ndtr, lambda y, x: (xp.exp(-(x**2) / 2) / math.sqrt(math.tau),)),
    "minimum": (xp.minimum, lambda y, a, b: (a <= b, a > b)),
    "maximum": (xp.maximum, lambda y, a, b: (a >= b, a < b)),
    "ifelse": (
        lambda test, a, b: xp.where(test != 0, a, b),
        lambda y, test, a, b: (0, test != 0, test == 0),
    ),
} | {
    symbol: (_indicator(relation), lambda y, a, b: (0, 0))
    for symbol, relation in COMPARISONS.items()
}
"""Each one's value y, and from y and its operands its derivatives in those."""


def translate(
    node: Node, leaf: Callable[[Node], Expression | None], columns: list[Node]
) -> Expression:
    """The expression of a part of a formula.

    Args:
        leaf: What stands for a node that is unknown, and None for any other.
        columns: Gets the largest parts that hold nothing unknown, which are data.
    """
    count = 0

    def is_data(node: Node) -> bool:
        return leaf(node) is None and all(map(is_data, node.children))

    def applied(name: str, *operands: Expression) -> Expression:
        nonlocal count
        if (count := count + 1) > MAX_OPERATIONS:
            raise InputError(f"A formula can hold {MAX_OPERATIONS} operations at most.")
        name = "power" if name in ("**", "^") else name.removeprefix("np.")
        if name not in OPERATIONS:
            functions = ", ".join(filter(str.isidentifier, OPERATIONS))
            raise InputError(
                f"In {node.text}: {name!r} cannot be applied to what is estimated. "
                f"That takes + - * / **, comparisons, and {functions}."
            )
        if len(operands) != (wanted := OPERATIONS[name][1].__code__.co_argcount - 1):
            raise InputError(
                f"In {node.text}: {name}() takes {wanted} "
                f"argument{'s' * (wanted > 1)}, without keywords."
            )
        return name, *operands

    def walk(node: Node) -> Expression:
        if node.kind == "literal" and type(node.value) in (int, float):
            return "number", float(node.value)
        if is_data(node):
            columns.extend([] if node in columns else [node])
            return "column", columns.index(node)
        if found := leaf(node):
            return found
        first, *rest = [*map(walk, node.arguments)] or [()]
        if node.kind == "brackets" or (node.calls("I") and not rest):
            return first
        if node.kind == "sign":
            return applied(node.value, ("number", 0.0), first)
        if node.kind != "chain":
            name = node.value if node.kind == "call" else "[ ]"
            return applied(name, *(() if node.keywords else (first, *rest)))
        if len(rest) > 1 and node.value[0] in COMPARISONS:
            raise InputError(f"Write {node.text!r} as a product of two comparisons.")
        for symbol, operand in zip(node.value, rest, strict=True):
            first = applied(symbol, first, operand)
        return first

    return walk(node)


def predictors_in(expression: Expression) -> Iterator[Any]:
    name, *operands = expression
    if name == "predictor":
        yield operands[0]
    for each in () if name in _LEAVES else operands:
        yield from predictors_in(each)


def mapped(expression: Expression, change: Callable[[Expression], Any]) -> Expression:
    """With each predictor and each column changed."""
    name, *operands = expression
    if name in _LEAVES:
        return expression if name == "number" else change(expression)
    return name, *(mapped(each, change) for each in operands)


def evaluate(
    expression: Expression,
    predictors: Any,
    columns: Sequence[Array],
    slopes: Any = None,
) -> tuple[Array, Slopes]:
    """Its value, and its derivatives if the `Slopes` of each predictor are given.

    A derivative that does not exist counts as 0, as for (dose / ed50) ** hill where the
    dose is 0. Derivatives only shape coordinates and proposals.
    """
    match expression:
        case "predictor", key:
            return predictors[key], {} if slopes is None else slopes[key]
        case "column", number:
            return columns[number], {}
        case "number", number:
            return np.float64(number), {}
    function, derivatives = OPERATIONS[expression[0]]
    operands, inner = zip(
        *(evaluate(each, predictors, columns, slopes) for each in expression[1:]),
        strict=True,
    )
    value, found = function(*operands), {}
    if any(inner):
        for outer, own in zip(derivatives(value, *operands), inner, strict=True):
            for key, slope in own.items():
                slope = xp.where(xp.isfinite(chained := outer * slope), chained, 0.0)
                found[key] = found[key] + slope if key in found else slope
    return value, found

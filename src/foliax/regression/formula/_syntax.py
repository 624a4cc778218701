"""The text of a formula as a tree. Nothing here looks at data or runs anything."""

import math
import operator
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from foliax.errors import InputError
from foliax.regression.data._limits import MAX_NESTING

Kind = Literal["column", "dot", "literal", "call", "level", "chain", "sign", "brackets"]


@dataclass(frozen=True)
class Node:
    """One piece of a formula.

    `value` is a column's or function's name, a literal, a level, a sign, or the
    operators of a chain. A chain such as `a + b - c` is one node however long it is, so
    the tree is only as deep as the brackets.
    """

    kind: Kind
    text: str = field(compare=False)
    """The spelling that names a term: Bambi's spacing, without backticks."""
    value: Any = None
    arguments: tuple["Node", ...] = ()
    keywords: tuple[tuple[str, "Node"], ...] = ()

    @property
    def children(self) -> tuple["Node", ...]:
        return *self.arguments, *(node for _, node in self.keywords)

    @property
    def has_bar(self) -> bool:
        """Whether it is `a | b` or `a || b`."""
        return self.kind == "chain" and self.value[0] in _BARS

    def columns(self) -> Iterator[str]:
        if self.kind == "column":
            yield self.value
        for child in self.children:
            yield from child.columns()

    def calls(self, *functions: str) -> bool:
        return self.kind == "call" and self.value in functions

    def chains(self, *operators: str) -> bool:
        """Whether it is a chain of exactly these."""
        return self.kind == "chain" and self.value == operators

    @property
    def factors(self) -> tuple["Node", ...]:
        """Those of `a:b:c`, or else itself."""
        crossed = self.kind == "chain" and set(self.value) == {":"}
        return self.arguments if crossed else (self,)


class Vocabulary(NamedTuple):
    """What the kinds of term add to the language."""

    terms: Mapping[str, str]
    """The functions that make a term of their own, each with a noun for messages."""
    factors: Collection[str]
    """Those that stand for a grouping factor, on the right of a bar."""
    reserving: Collection[str]
    """Those whose columns a dot does not stand for."""
    naming: Collection[str]
    """The keywords whose value names something other than a column."""
    residual: Collection[str] = ()
    """The terms that describe residuals, which a nonlinear formula can add too."""
    pairs: Collection[set[str]] = ()
    """Those of the `terms` whose product is a term too."""

    @property
    def places(self) -> dict[str, str]:
        """Where each function may stand."""
        own = dict.fromkeys(self.terms, "a term of its own on the right of ~")
        return own | dict.fromkeys(self.factors, "the whole right side of a bar")


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


# A name is anything but white space and ASCII punctuation, so every script works.
_LETTER = r"[^\s!-\-/:-@\[-^`{-~]"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?(?!{_LETTER}))
    |(?P<name>{_LETTER}+)
    |(?P<quoted>`[^`]*`)
    |(?P<string>'[^']*'|"[^"]*")
    |(?P<symbol>\*\*|//|\|\||[=!<>]=|\S)""",
    re.VERBOSE,
)
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_BARS = ("|", "||")
_LOOSEST_FIRST = (
    _BARS,
    ("&",),
    COMPARISONS,
    ("+", "-"),
    ("*", "/", "//", "%"),
    (":",),
)
_CONSTANTS = {"True": True, "False": False, "None": None, "TRUE": True, "FALSE": False}
PI = ("pi", "np.pi")
_R_OPERATORS = {
    "%in%": "Write a:b for a nested in b, or comparisons joined by | inside I().",
    "%/%": "Write //.",
    "%%": "Write %.",
    "&&": "Write &.",
    "::": "Write the function's name without its package.",
    "$": "Write the column's name alone, in backticks if it holds a $.",
}


@dataclass(frozen=True)
class Formula:
    """`response ~ terms`, and any further `parameter ~ terms`."""

    text: str
    left: Node
    right: Node
    others: dict[str, Node]

    @property
    def sides(self) -> tuple[Node, ...]:
        return (self.left, self.right, *self.others.values())

    def columns(self) -> list[str]:
        return list(dict.fromkeys(n for side in self.sides for n in side.columns()))


def parse(
    formula: str | Sequence[str], vocabulary: Vocabulary, columns: Collection[str] = ()
) -> Formula:
    """Read formulas that are separated by semicolons, or are the items of a list.

    Inside a call `pi` is the number, unless it is one of the `columns`. Given those, a
    nonlinear formula becomes a term.
    """
    first, *rest = formulas_in(formula) or [""]
    left, right = sides_of(first, vocabulary, columns)
    others = {}
    for text in rest:
        parameter, terms = sides_of(text, vocabulary, columns)
        if parameter.kind != "column":
            raise InputError(
                f"A further formula has a parameter on its left, as in 'sigma ~ x', "
                f"not {parameter.text!r}."
            )
        if others.setdefault(parameter.value, terms) is not terms:
            raise InputError(f"There are two formulas for {parameter.text!r}.")
    if others and columns:
        from foliax.regression.formula._nonlinear import with_curves  # It needs nodes.

        others = with_curves({"": right} | others, columns, vocabulary.residual)
        right = others.pop("")
    return Formula("; ".join([first, *rest]), left, right, others)


def formulas_in(given: Any) -> list[str]:
    """They may come in a list, and between semicolons."""
    items = given if isinstance(given, list | tuple) else [given]
    return [text for item in items for text in _split(item)]


def _split(formula: Any) -> list[str]:
    if not isinstance(formula, str):
        raise InputError(
            f"The formula must be a text such as 'y ~ x', not {type(formula).__name__}."
        )
    cuts = [match.start() for match in _TOKEN.finditer(formula) if match[0] == ";"]
    spans = zip([-1, *cuts], [*cuts, len(formula)], strict=True)
    return [text for start, end in spans if (text := formula[start + 1 : end].strip())]


def wrapped(formula: str | Sequence[str], function: str) -> list[str]:
    """The formulas, with that function of the first one's right side."""
    first, *rest = formulas_in(formula)
    cut = next(match.end() for match in _TOKEN.finditer(first) if match[0] == "~")
    return [f"{first[:cut]} {function}({first[cut:].strip()})", *rest]


def sides_of(
    formula: str, vocabulary: Vocabulary, columns: Collection[str]
) -> tuple[Node, Node]:
    if "~" not in formula or formula.lstrip().startswith("~"):
        raise InputError(
            f"The formula {formula!r} needs a response and a ~, as in 'y ~ x'."
        )
    parser = _Parser(unicodedata.normalize("NFC", formula), vocabulary, columns)
    kept = "symbol", "name"
    unquoted = "".join(t.text if t.kind in kept else " " for t in parser.tokens)
    for symbol, advice in _R_OPERATORS.items():
        if symbol in unquoted:
            raise InputError(f"R's {symbol} is not supported in a formula. {advice}")
    response = parser.expression()
    parser.expect("~")
    terms = parser.expression()
    parser.expect("")
    return response, terms


class _Parser:
    def __init__(
        self, formula: str, vocabulary: Vocabulary, columns: Collection[str]
    ) -> None:
        self.formula, self.columns, self.naming = formula, columns, vocabulary.naming
        self.tokens = [
            _Token(str(match.lastgroup), match.group(), match.start())
            for match in _TOKEN.finditer(formula)
        ]
        self.tokens.append(_Token("end", "", len(formula)))
        self.position = self.depth = self.open_calls = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self, *texts: str) -> str | None:
        if self.next.text not in texts:
            return None
        self.position += 1
        return self.tokens[self.position - 1].text

    def expect(self, text: str) -> None:
        if self.take(text) is None:
            raise self.error(f"an operator or {text!r}" if text else "an operator")

    def error(self, wanted: str) -> InputError:
        token = self.next
        before = self.formula[max(0, token.start - 30) : token.start].strip()
        found = repr(token.text) if token.text else "the end"
        hint = ""
        if token.text in ("`", "'", '"'):
            hint = " That quote is never closed."
        elif token.text == "!":
            hint = " For R's !x, write I(x == False)."
        elif token.text and token.text not in "~()[]{}+-*|,":
            hint = " Put a name with spaces or punctuation in backticks: `my column`."
        return InputError(
            f"Cannot read the formula after {before!r}: expected {wanted}, "
            f"found {found}.{hint}"
        )

    def expression(self, level: int = 0) -> Node:
        if level == len(_LOOSEST_FIRST):
            return self.signed()
        operands, operators = [self.expression(level + 1)], []
        while symbol := self.take(*_LOOSEST_FIRST[level]):
            operators.append(symbol)
            operands.append(self.expression(level + 1))
        if operators == ["|", "|"] and not self.open_calls:
            operands[1] = _as_name(operands[1])
        return _chain(operands, operators)

    def signed(self) -> Node:
        """A power with an optional sign: `-x ** 2` is `-(x ** 2)`."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise InputError(f"The formula is nested more than {MAX_NESTING} deep.")
        if sign := self.take("+", "-"):
            operand = self.signed()
            node = Node("sign", sign + operand.text, sign, (operand,))
        else:
            node = self.atom()
            if power := self.take("**", "^"):
                node = _chain([node, self.signed()], [power])
        self.depth -= 1
        return node

    def atom(self) -> Node:
        if self.take("("):
            inner = self.expression()
            self.expect(")")
            return Node("brackets", f"({inner.text})", None, (inner,))
        if self.take("{"):
            return self.call("I", "}")
        if self.take("["):
            items = self.call("c", "]")
            return replace(items, text=f"[{items.text[2:-1]}]")
        kind, text, _ = self.next
        if kind in ("symbol", "end"):
            raise self.error("a term")
        self.position += 1
        if kind == "number":
            whole = text.isdigit() and len(text) < 19
            return Node("literal", text, int(text) if whole else float(text))
        if kind == "string":
            return Node("literal", text, text[1:-1])
        if text in _CONSTANTS:
            return Node("literal", text, _CONSTANTS[text])
        if text == ".":
            return Node("dot", text)
        if kind == "name" and self.take("("):
            return self.call(text, ")")
        if text in PI and self.open_calls and text not in self.columns:
            return Node("literal", text, math.pi)
        name = text.strip("`")
        column = Node("column", name, name)
        if not self.take("["):
            return column
        level = self.atom()
        self.expect("]")
        value = level.value if level.kind == "literal" else level.text
        return Node("level", f"{name}[{value}]", value, (column,))

    def call(self, function: str, closing: str) -> Node:
        arguments, keywords = [], []
        self.open_calls += 1
        while not self.take(closing):
            if self.next.kind == "name" and self.tokens[self.position + 1].text == "=":
                keyword = self.next.text
                self.position += 2
                value = self.expression()
                named = keyword in self.naming
                keywords.append((keyword, _as_name(value) if named else value))
            else:
                arguments.append(self.expression())
            if not self.take(","):
                self.expect(closing)
                break
        self.open_calls -= 1
        if function == "C":
            arguments[1:2] = map(_contrast, arguments[1:2])
            keywords = [
                (k, _contrast(v) if k == "contrast" else v) for k, v in keywords
            ]
        texts = [node.text for node in arguments]
        texts += [f"{keyword}={node.text}" for keyword, node in keywords]
        text = f"{function}({', '.join(texts)})"
        return Node("call", text, function, tuple(arguments), tuple(keywords))


def add(first: Node, second: Node) -> Node:
    """first + second, in which b + (a - b) is just a."""
    difference = second.chains("-")
    if difference and second.arguments[1] == first:
        return second.arguments[0]
    return _chain([first, second], ["+"])


def _chain(operands: list[Node], operators: list[str]) -> Node:
    if not operators:
        return operands[0]
    pairs = zip(operators, operands[1:], strict=True)
    text = operands[0].text + "".join(f" {o} {node.text}" for o, node in pairs)
    return Node("chain", text, tuple(operators), tuple(operands))


def _as_name(node: Node) -> Node:
    return replace(node, kind="literal") if node.kind == "column" else node


def _contrast(node: Node) -> Node:
    """In `C(x, Sum)` the bare name stands for `Sum()`, even if a column shares it."""
    return replace(node, kind="call") if node.kind == "column" else node

"""Wilkinson's algebra: the right side of a formula, multiplied out into terms."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from foliax.errors import InputError
from foliax.regression.data._limits import check_term_count
from foliax.regression.formula._syntax import Node, Vocabulary

type Product = tuple[Node, ...]
"""The variables that a term multiplies. The intercept is the empty product."""


@dataclass(frozen=True)
class Grouping:
    """`(terms | factor)`, or `(terms | tag | factor)`."""

    terms: tuple[Product, ...]
    factor: Product
    correlated: bool
    tag: tuple[str, str] | None = None
    """The tag, and all that is written to the right of it."""

    def columns(self) -> Iterator[str]:
        for product in (*self.terms, self.factor):
            for variable in product:
                yield from variable.columns()


@dataclass(frozen=True)
class Right:
    """The right side of a formula, multiplied out."""

    terms: tuple[Product, ...]
    """The population terms."""
    offsets: tuple[Node, ...]
    groupings: tuple[Grouping, ...]
    calls: tuple[Node, ...]
    """To the functions of the vocabulary's `terms`."""

    def columns(self) -> Iterator[str]:
        variables = (variable for product in self.terms for variable in product)
        for each in (*variables, *self.offsets, *self.calls, *self.groupings):
            yield from each.columns()


def product_name(product: Product) -> str:
    return ":".join(variable.text for variable in product)


def expand(right: Node, others: Sequence[str], vocabulary: Vocabulary) -> Right:
    """The terms in the order written, the intercept first.

    A dot stands for `others`, less the columns of offsets, of grouping factors and of
    the vocabulary's `reserving` functions.
    """
    if right.has_bar:
        raise InputError("A group term needs brackets, as in y ~ x + (1 | g).")
    reserved = set(_reserved_columns(right, ("offset", *vocabulary.reserving)))
    dot = [(Node("column", name, name),) for name in others if name not in reserved]
    total = _expand(right, dot)
    offsets = _extract(total, {"offset": "An offset"})
    calls = _extract(total, vocabulary.terms, vocabulary.pairs)
    return Right(total.with_intercept(), offsets, tuple(total.groupings), calls)


def _extract(
    total: "_Sum", nouns: Mapping[str, str], pairs: Collection[set[str]] = ()
) -> tuple[Node, ...]:
    """Remove and return the calls to some functions, which must be whole terms."""

    def noun(product: Product) -> str | None:
        return next((nouns[node.value] for node in product if node.calls(*nouns)), None)

    for grouping in total.groupings:
        for product in filter(noun, (*grouping.terms, grouping.factor)):
            raise InputError(
                f"{noun(product)} cannot be in a group term: {product_name(product)} "
                "must be a term of its own."
            )
    found = []
    for product in filter(noun, list(total.products.values())):
        if (
            len(product) == 2
            and {n.value for n in product if n.kind == "call"} in pairs
        ):
            del total.products[frozenset(product)]
            found.append(Node("chain", product_name(product), (":",), product))
            continue
        if len(product) > 1:
            raise InputError(
                f"{noun(product)} cannot be in an interaction: {product_name(product)}."
            )
        found += total.products.pop(frozenset(product))
    return tuple(found)


def _reserved_columns(node: Node, functions: Sequence[str]) -> Iterator[str]:
    if node.calls(*functions):
        yield from node.columns()
    elif node.has_bar:
        yield from node.arguments[-1].columns()
    elif node.kind != "call":
        for child in node.arguments:
            yield from _reserved_columns(child, functions)


@dataclass
class _Sum:
    """Ordered sets of terms, in which `a:b` and `b:a` are the same."""

    products: dict[frozenset[Node], Product] = field(default_factory=dict)
    groupings: dict[Grouping, None] = field(default_factory=dict)
    intercept: bool | None = None
    """None until a 0 or a 1 is written."""

    def include(self, products: Iterable[Product]) -> "_Sum":
        for product in products:
            self.products.setdefault(frozenset(product), tuple(dict.fromkeys(product)))
            check_term_count(len(self.products))
        return self

    def add(self, other: "_Sum") -> None:
        self.include(other.products.values())
        self.groupings |= other.groupings
        if other.intercept is not None:
            self.intercept = other.intercept

    def remove(self, other: "_Sum") -> None:
        for key in other.products:
            self.products.pop(key, None)
        for grouping in other.groupings:
            self.groupings.pop(grouping, None)
        if other.intercept is not None:
            self.intercept = not other.intercept

    def with_intercept(self) -> tuple[Product, ...]:
        products = tuple(self.products.values())
        return products if self.intercept is False else ((), *products)


def _expand(node: Node, dot: list[Product]) -> _Sum:
    match node.kind:
        case "column" | "call" | "level":
            return _Sum().include([(node,)])
        case "dot":
            return _Sum().include(dot)
        case "brackets":
            return _expand(node.arguments[0], dot)
        case "literal" if node.text in ("0", "1"):
            return _Sum(intercept=node.text == "1")
        case "sign":
            return _signed_sum([node.value], node.arguments, dot)
        case "chain" if node.value[0] in ("+", "-"):
            return _signed_sum(["+", *node.value], node.arguments, dot)
        case "chain" if node.value in (("|",), ("||",), ("|", "|")):
            return _grouped(node, dot)
        case "chain" if node.value[0] in ("**", "^"):
            return _power(node, dot)
        case "chain" if set(node.value) <= {"*", "/", ":"}:
            return _crossed(node, dot)
    if node.kind == "literal" and isinstance(node.value, str):
        raise InputError(f"{node.text} is a text. Write a column as `{node.value}`.")
    if node.kind == "literal":
        raise InputError(
            f"{node.text} is not a term. Put arithmetic inside I(), as in I(2 * x), "
            f"and a column of that name in backticks: `{node.text}`."
        )
    raise InputError(f"{node.text!r} is not a term. Put arithmetic inside I().")


def _signed_sum(signs: list[str], nodes: Sequence[Node], dot: list[Product]) -> _Sum:
    total = _Sum()
    for sign, node in zip(signs, nodes, strict=True):
        (total.add if sign == "+" else total.remove)(_expand(node, dot))
    return total


def _plain(node: Node, whole: Node, dot: list[Product]) -> list[Product]:
    """The terms of an operand that may hold neither an intercept nor a group term."""
    total = _expand(node, dot)
    if total.groupings or total.intercept is not None:
        raise InputError(
            f"Cannot use {node.text} in {whole.text!r}: intercepts and group terms can "
            "only be added. Put arithmetic inside I()."
        )
    return list(total.products.values())


def _crossed(node: Node, dot: list[Product]) -> _Sum:
    total = _Sum().include(_plain(node.arguments[0], node, dot))
    for operator, operand in zip(node.value, node.arguments[1:], strict=True):
        left, right = list(total.products.values()), _plain(operand, node, dot)
        if operator == ":":
            total = _Sum()
        elif operator == "*":
            total.include(right)
        else:
            left = [tuple(variable for product in left for variable in product)]
        total.include(a + b for a in left for b in right)
    return total


def _power(node: Node, dot: list[Product]) -> _Sum:
    base, exponent = node.arguments
    products = _plain(base, node, dot)
    if type(exponent.value) is not int or exponent.value < 1 or len(products) < 2:
        raise InputError(
            f"Outside I(), a power crosses terms, as in (a + b + c) ** 2. For "
            f"arithmetic write I({node.text})."
        )
    total = _Sum().include(products)
    done = 0
    for _ in range(min(exponent.value, len(products)) - 1):
        newest = list(total.products.values())[done:]
        done = len(total.products)
        total.include(a + b for a in newest for b in products)
    return total


def _grouped(node: Node, dot: list[Product]) -> _Sum:
    varying = _expand(node.arguments[0], dot)
    terms = varying.with_intercept()
    if varying.groupings:
        raise InputError(
            f"Cannot read {node.text!r}. Give each group term brackets of its own, as "
            "in y ~ x + (1 | a) + (1 | b)."
        )
    if not terms:
        raise InputError(f"The group term ({node.text}) has nothing that varies.")
    _, *middle, right = node.arguments
    if middle and middle[0].kind != "literal":
        raise InputError(f"In ({node.text}): a tag is one word, as in (1 | p | g).")
    tag = (middle[0].text, right.text) if middle else None
    factors, correlated = _plain(right, node, dot), node.value[0] == "|"
    return _Sum(groupings={Grouping(terms, f, correlated, tag): None for f in factors})

"""Which columns a formula needs, for readers that must decide before there is data."""

from collections.abc import Iterator, Sequence

from foliax.regression.design._algebra import expand
from foliax.regression.design._syntax import Node, parse


def columns_named(formula: str) -> list[str]:
    """The columns that the formula spells out."""
    left, right = parse(formula)
    return list(dict.fromkeys((*left.columns(), *right.columns())))


def columns_used(formula: str, names: Sequence[str]) -> dict[str, bool]:
    """Each column that the model reads, and whether it serves only as labels.

    `names` are the table's columns, which a dot stands for.
    """
    left, right = parse(formula)
    response = set(left.columns())
    predictors = expand(right, [name for name in names if name not in response])
    variables = [left, *predictors.offsets]
    variables += [node for product in predictors.terms for node in product]
    for grouping in predictors.groupings:
        variables += [node for product in grouping.terms for node in product]
        variables += [node for node in grouping.factor if node.kind != "column"]
    valued = {name for node in variables for name in _valued(node)}
    return {n: n not in valued for n in (*left.columns(), *predictors.columns())}


def _valued(node: Node) -> Iterator[str]:
    converts = node.calls("C", "T", "S", "factor", "lower")
    if not (converts and node.arguments and node.arguments[0].kind == "column"):
        yield from node.columns()

"""Which columns a formula needs and what for, without reading any data."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from foliax.regression.data._values import State
from foliax.regression.formula._algebra import expand
from foliax.regression.formula._evaluate import COLUMNS, TABLE
from foliax.regression.formula._latent import read_latent
from foliax.regression.formula._response import read_left
from foliax.regression.formula._syntax import Formula, Node, parse
from foliax.regression.terms import kind_of, vocabulary, without_groups

ROLES = "number", "offset", "label", "occasion", "group"
"""The order of `Fit.predictors`, within one formula."""


class _Use(NamedTuple):
    column: str
    role: str
    as_text: bool
    """Whether any spelling serves, so that "07" need not be read as a number."""


def columns_named(formula: str) -> list[str]:
    """The columns that the formula spells out, the response's first."""
    return parse(formula, vocabulary()).columns()


def columns_used(formula: str, names: Sequence[str]) -> dict[str, bool]:
    """Each column that the model reads, and whether it serves only as labels.

    `names` are the table's columns, which a dot stands for.
    """
    parsed, used = parse(formula, vocabulary(), names), {}
    response = set(parsed.left.columns())
    for use in _uses(parsed, [name for name in names if name not in response]):
        used[use.column] = used.get(use.column, True) and use.as_text
    return used


def column_roles(formula: str, learned: dict[str, State]) -> dict[str, set[str]]:
    """What each column of a design is for.

    The roles are "response" (anywhere on the left), "offset", "group", "label" (in
    `C()` and the like, or a field's area or time) and, for any other use, "number".
    """
    roles: dict[str, set[str]] = {}
    for use in _uses(
        parse(formula, vocabulary(), learned[COLUMNS]), learned[TABLE]["dot"]
    ):
        roles.setdefault(use.column, set()).add(use.role)
    # The time of correlated residuals is a number or a label as its other uses say.
    return {name: own - {"occasion"} or {"group"} for name, own in roles.items()}


class NewColumn(NamedTuple):
    """How a reader of files should treat a column of new rows."""

    required: bool
    only_labels: bool
    texts: frozenset[str]
    """The labels that it held as text in the training rows, if any."""


def columns_to_predict(
    formula: str, learned: dict[str, State], groups: bool = True
) -> dict[str, NewColumn]:
    """The columns that `redesign` reads when it does not read the response."""
    parsed = parse(formula, vocabulary(), learned[COLUMNS])
    uses = list(_uses(parsed, learned[TABLE]["dot"]))
    required = set()
    for side in parsed.sides[1:]:
        right = expand(side, learned[TABLE]["dot"], vocabulary())
        required.update((right if groups else without_groups(right)).columns())
    known = read_left(parsed.left).known.values()
    valued = {use.column for use in uses if not use.as_text}
    return {
        name: NewColumn(
            name in required,
            name not in valued,
            frozenset(
                level
                for level in learned[COLUMNS][name].get("levels", ())
                if isinstance(level, str)
            ),
        )
        for name in required.union(*(node.columns() for node in known))
    }


def _uses(formula: Formula, dot: Sequence[str]) -> Iterator[_Use]:
    yield from _walk(formula.left, "response")
    for side in formula.sides[1:]:
        right = expand(side, dot, vocabulary())
        uses = [(node, "number", False) for product in right.terms for node in product]
        uses += [(node, "offset", False) for node in right.offsets]
        for piece in (*right.groupings, *right.calls):
            uses += kind_of(piece).uses(piece)
        for use in sorted(uses, key=lambda use: ROLES.index(use[1])):
            yield from _walk(*use)


def _walk(node: Node, role: str, as_text: bool = False) -> Iterator[_Use]:
    if node.kind == "column":
        yield _Use(node.value, role, as_text)
    if node.calls("me"):  # The errors have no effect of their own.
        value, error = read_latent(node)
        yield from (*_walk(value, role), *_walk(error or value, "offset"))
        return
    converts = node.calls("C", "T", "S", "factor", "relevel", "lower", "strata")
    picks = node.kind == "level" or node.calls("B", "binary", "mo")
    if role == "number" and (converts or picks):
        role = "label"
    for child in node.children:
        yield from _walk(child, role, converts)

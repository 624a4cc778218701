"""The steps from a formula and a table to a `Design`, for training rows or new ones."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.regression.data import ALONE, AllReduce
from foliax.regression.data._limits import MAX_COLUMNS, check_room, check_size
from foliax.regression.data._table import Table
from foliax.regression.data._values import State
from foliax.regression.design._latent import (
    MODEL_THEM,
    describe_latents,
    gap_columns,
    link_rows,
    with_measured,
    with_response,
)
from foliax.regression.formula._algebra import Right, expand
from foliax.regression.formula._calls import (
    bind,
    check_foreign_columns,
    check_functions,
)
from foliax.regression.formula._coding import fill, plan, single_column
from foliax.regression.formula._evaluate import COLUMNS, TABLE, Evaluator
from foliax.regression.formula._labels import Labelling
from foliax.regression.formula._latent import LATENT
from foliax.regression.formula._response import Left, build_response, read_left
from foliax.regression.formula._strata import with_strata
from foliax.regression.formula._syntax import Formula, Node, parse
from foliax.regression.formula._weights import (
    ARRAY,
    Weights,
    build_weights,
    check_aligned,
    split_weights,
)
from foliax.regression.terms import (
    JOINS,
    KINDS,
    Design,
    Piece,
    Population,
    Predictor,
    Site,
    kind_of,
    shapes_of,
    vocabulary,
    without_groups,
)
from foliax.regression.terms._latent import with_latents

SECTIONS = "groups", "fields", "smooths", "residuals"


class Beside(NamedTuple):
    """What a response's design must know of all the responses' formulas."""

    columns: Collection[str]
    """Those on the left, which a dot does not stand for."""
    pieces: Sequence[Piece]
    """Those that may use a map or a matrix."""
    latents: Mapping[str, State]
    """Of the responses whose true values are parameters."""


def build_design(
    formula: str | Sequence[str],
    data: Any,
    *,
    weights: Any = None,
    missing: str = "error",
    labelled: Labelling = False,
    adjacency: Any = None,
    matrices: Any = None,
    across: AllReduce = ALONE,
    beside: Beside | None = None,
) -> Design:
    """Turn a formula and a table into the arrays of a regression.

    Args:
        formula: `"y ~ x"`, with any further formulas such as `"sigma ~ z"` after
            semicolons or in a list.
        data: A pandas, polars or pyarrow table, or a dict of arrays.
        weights: A column's name or one number a row. They multiply the rows'
            log-likelihoods. `"survey(w)"` or `{"survey": array}` scales them to the
            effective number of rows, and "frequency" says that they need no scaling.
        missing: "drop" leaves out rows that lack a value in a column that is used.
        labelled: "ordered" or "unordered" codes any response as labels 0, 1, 2, …
        adjacency: The map of car(), icar() and bym2(): an edge list, a dict of
            neighbours or a matrix; or a dict of those by the column's name.
        matrices: The labelled matrices that `gr(g, cov=A)` and `prec=` name.
        across: The processes that share the rows, if `data` is one share.
        beside: The rest of the model, if it has several responses.

    >>> design = build_design("y ~ g", {"y": [1.5, 2.0, 0.5], "g": ["a", "b", "a"]})
    >>> [name for term in design.terms for name in term.column_names]
    ['Intercept', 'g[b]']
    """
    if labelled not in (False, "ordered", "unordered"):
        raise unknown("value of labelled:", labelled, ["ordered", "unordered"])
    table = Table.of(data)
    parsed = parse(formula, vocabulary(), table.names)
    for side in parsed.sides:
        check_functions(side, vocabulary())
    left, arrays = read_left(parsed.left), {}
    if not left.outcome_columns():
        raise InputError(f"The response {left.name} does not depend on any column.")
    if weights is not None:
        if left.weights is not None:
            raise InputError(
                "Give weights either in weighted() or as weights, not both."
            )
        weights, kind = split_weights(weights, table.names)
        if not isinstance(weights, str):
            arrays[ARRAY], weights = weights, ARRAY
        node = Node("column", weights.strip("`"), weights)
        left = replace(left, weights=Weights(node, kind))

    taken = set(beside.columns if beside else left.columns())
    dot = [name for name in table.names if name not in taken]
    rights = [expand(side, dot, vocabulary()) for side in parsed.sides[1:]]
    pieces = [each for right in rights for each in (*right.groupings, *right.calls)]
    pieces = beside.pieces if beside else pieces
    given = {"adjacency": adjacency, "matrices": matrices}
    inputs = {
        kind: kind.prepare([each for each in pieces if kind_of(each) is kind], given)
        for kind in KINDS
    }
    check_foreign_columns(parsed.columns(), table.names)
    for name in parsed.columns():
        table.position(name)
    for right, text in zip(rights, ("", *parsed.others), strict=True):
        if (left.value,) in right.terms:
            raise InputError(f"{left.name!r} is both the response and a predictor.")
        if not (right.terms or right.groupings or right.calls):
            which = f"for {text}" if text else repr(parsed.text)
            raise InputError(f"The formula {which} has no term to estimate.")
    names, either = _columns(left, rights)
    used = [name for name in names if name not in arrays]
    across.agree("their formula and columns", (parsed.text, names))
    across.agree("the kind of their weights", left.weights and left.weights.kind)
    check_aligned(arrays.get(ARRAY), table.index(used))
    alone = {left.name: left}, {left.name: rights}, table, ()
    latents, left_out = beside.latents if beside else describe_latents(*alone), []
    if left.modelled and not (beside or latents):
        table, left_out = with_response(table, left.name)
    gaps = gap_columns(left, rights, latents)
    columns, frame, notes, positions = table.select(
        used, arrays, missing, either, gaps=gaps, cure=MODEL_THEM
    )

    evaluator = Evaluator(columns, frame.index, vocabulary=vocabulary(), across=across)
    evaluator.state(TABLE).update(
        dot=[name for name in dot if name in columns],
        weights=None if arrays else weights,
    )
    for name in (name for name in latents if name in columns):
        evaluator.state(LATENT)[name] = dict(latents[name])
    design = _assemble(parsed, left, rights, evaluator, frame, labelled, inputs)
    design = link_rows(design, design.measured) if design.measured else design
    for kind in KINDS:
        design = kind.revise(design, evaluator, labelled != "unordered")
    across.check_shares(design.table)
    notes = tuple(dict.fromkeys([*left_out, *notes, *evaluator.notes]))
    return replace(design, notes=notes, positions=positions)


def redesign(
    formula: str | Sequence[str],
    learned: dict[str, State],
    data: Any,
    *,
    response: bool = False,
    groups: bool = True,
    missing: str = "error",
) -> Design:
    """The design of new rows, with the training columns, centres, knots and levels.

    The levels of a group term or of a field of times are the training levels followed
    by the new ones. A new level of anything else is an error.

    Args:
        formula: The training design's.
        learned: The training design's.
        data: The new rows.
        response: Whether to read the response, and weights if their column is there.
            Otherwise its values are NaN. Trials, standard errors and bounds are then
            read if their columns are there.
        groups: Whether to keep the group terms.
        missing: As for `build_design`.

    >>> trained = build_design("y ~ center(x)", {"y": [1, 2], "x": [10, 20]})
    >>> redesign(trained.formula, trained.learned, {"x": [18]}).matrix
    array([[1., 3.]])
    """
    parsed, table = parse(formula, vocabulary(), learned[COLUMNS]), Table.of(data)
    left = read_left(parsed.left)
    if (weights := learned[TABLE]["weights"]) is not None:
        left = replace(left, weights=Weights(Node("column", weights, weights)))

    def present(*nodes: Node) -> bool:
        return all(table.has_values(n) for node in nodes for n in node.columns())

    if not (response and left.weights and present(left.weights.node)):
        left = replace(left, weights=None)
    if not response:
        known = left.known if present(*left.known.values()) else {}
        left = Left(left.name, None, known=known)
    rights = [
        expand(side, learned[TABLE]["dot"], vocabulary()) for side in parsed.sides[1:]
    ]
    if not groups:
        rights = list(map(without_groups, rights))
    names, either = _columns(left, rights)
    gaps = gap_columns(left, rights, learned.get(LATENT, ()))
    # In a table of one column, a row that looks empty is a missing value.
    columns, frame, notes, positions = table.select(
        names, {}, missing, either, skip_empty=len(table.names) > 1, gaps=gaps
    )
    evaluator = Evaluator(columns, frame.index, learned, vocabulary=vocabulary())
    design = _assemble(parsed, left, rights, evaluator, frame)
    return replace(design, notes=tuple(notes), positions=positions)


def _columns(left: Left, rights: list[Right]) -> tuple[list[str], set[str]]:
    """The columns to read, and those of which a row needs only one."""
    predictors = [name for right in rights for name in right.columns()]
    names = list(dict.fromkeys([*left.columns(), *predictors]))
    return names, left.end_columns() - set(predictors)


def _assemble(
    parsed: Formula,
    left: Left,
    rights: list[Right],
    evaluator: Evaluator,
    frame: pd.DataFrame,
    labelled: Labelling = False,
    inputs: Mapping[Any, Any] | None = None,
) -> Design:
    response = build_response(left, evaluator, labelled)
    copies = len(response.labels or ()) - 1 if labelled == "unordered" else 1
    mean, *others = (
        _predictor(right, Site(name, evaluator), inputs or {}, copies)
        for name, right in zip(("mu", *parsed.others), rights, strict=True)
    )
    read = {*parsed.left.columns(), *(n for right in rights for n in right.columns())}
    weights = build_weights(left.weights, evaluator)
    design = Design(
        **vars(mean),
        formula=parsed.text,
        response=with_strata(response, rights[0].terms, evaluator),
        weights=weights
        if response.noise is None
        else weights * (response.noise < np.inf),
        rows=evaluator.rows,
        table=frame.filter([name for name in frame.columns if name in read]),
        others=dict(zip(parsed.others, others, strict=True)),
        learned=evaluator.learned,
    )
    for join in JOINS:
        design = join(design)
    build = partial(_predictor, site=Site("mu", evaluator), inputs={}, copies=1)
    return with_measured(design, rights, evaluator, build)


def _predictor(
    right: Right, site: Site, inputs: Mapping[Any, Any], copies: int
) -> Predictor:
    """So many `copies` of it will be fitted, as for each label of a response."""
    implied = (g for e in right.calls for g in kind_of(e).implied(e, right, site))
    pieces = [*dict.fromkeys([*right.groupings, *implied]), *right.calls]
    built, evaluator = {}, site.evaluator
    for kind in dict.fromkeys(map(kind_of, pieces)):
        own = [each for each in pieces if kind_of(each) is kind]
        built |= kind.build(own, site._replace(inputs=inputs.get(kind)))
    effects = [built[each] for each in pieces if each in built]
    effects.sort(key=lambda term: SECTIONS.index(term.section))

    free = [pair for term in effects for pair in term.unpenalised.items()]
    products = dict.fromkeys([*right.terms, *(p for p, given in free if given is None)])
    plans = plan(list(products), evaluator, set(), intercept="Intercept")
    plans += [
        single_column(given) for p, given in dict(free).items() if p not in products
    ]
    rows, width = len(evaluator.rows), sum(each.width for each in plans)
    if evaluator.training and width <= MAX_COLUMNS:
        indexed = (a for term in effects for a in term.loadings[site.predictor].indexed)
        check_room(rows, width, sum(each.values.shape[1] for each in indexed), copies)
    if plans:
        check_size(rows, width, max(plans, key=lambda each: each.width).name)

    offset = np.zeros(rows)
    for node in right.offsets:
        offset += evaluator.floats(bind(node, lambda x: None).args[0])
    terms, matrix = fill(plans, evaluator)
    population = Population(name=site.predictor, terms=terms, matrix=matrix)
    effects += shapes_of(population, right, evaluator)
    others = with_latents(effects, right, plans, population, site)
    return Predictor(population=population, effects=others, offset=offset)

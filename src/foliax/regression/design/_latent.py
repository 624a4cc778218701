"""The rows and the models of variables in `mi()` and `me()`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from foliax.errors import InputError, prefixed
from foliax.regression.data._table import Table
from foliax.regression.data._texts import floats
from foliax.regression.data._values import Response, State
from foliax.regression.formula._algebra import Grouping, Product, Right, product_name
from foliax.regression.formula._evaluate import Evaluator
from foliax.regression.formula._latent import LATENT, latents_in, noise_of, read_latent
from foliax.regression.formula._response import Left
from foliax.regression.formula._syntax import Node
from foliax.regression.terms import Design, Predictor, kind_of
from foliax.regression.terms._group_coding import index_levels
from foliax.regression.terms._latent import Departures

MODEL_THEM = (
    " That can bias the results. To model a column's missing values, write mi(x), and "
    "give it a formula such as 'mi(x) ~ z'. For tables that were imputed elsewhere, "
    "join their fits with foliax.pool."
)


def _nodes(right: Right) -> list[Node]:
    groups = (v for g in right.groupings for each in (*g.terms, g.factor) for v in each)
    population = (variable for product in right.terms for variable in product)
    return [*population, *right.offsets, *right.calls, *groups]


def calls_in(rights: Sequence[Right], function: str) -> dict[str, Node]:
    """To "mi" or to "me", by the names of their variables."""
    found: dict[str, Node] = {}
    for call in latents_in(*(node for right in rights for node in _nodes(right))):
        name = read_latent(call)[0].text
        if call.calls(function) and found.setdefault(name, call) != call:
            raise InputError(f"{name!r} is in both {found[name].text} and {call.text}.")
    return found


def gap_columns(
    left: Left, rights: Sequence[Right], latent: Collection[str]
) -> set[str]:
    """Those that may lack values, since only `mi()` reads them."""

    def plain(node: Node) -> set[str]:
        children = () if node.calls("mi") else node.children
        own = {node.value} if node.kind == "column" else set()
        return own.union(*map(plain, children))

    found = set(calls_in(rights, "mi"))
    for name in found - set(latent):
        raise InputError(
            f"mi({name}) needs a model of {name!r}. Add a formula for it to the list, "
            f"such as 'mi({name}) ~ 1'."
        )
    if left.value and left.name in latent:
        found |= {left.name, *(left.noise.columns() if left.noise else ())}
    return found.difference(*(plain(n) for right in rights for n in _nodes(right)))


def with_response(table: Table, name: str) -> tuple[Table, list[str]]:
    """The rows that have it, and a note. The rest say nothing of the parameters."""
    gaps = table.missing([name])[name]
    note = (
        f"{name!r} is missing in {gaps.sum():,} of {len(gaps):,} rows, which add "
        "nothing to the posterior. Predictions for those rows impute it."
    )
    return table.within(~gaps), [note] * bool(gaps.any())


def describe_latents(
    lefts: Mapping[str, Left],
    rights: Mapping[str, Sequence[Right]],
    table: Table,
    positive: Collection[str],
) -> dict[str, State]:
    """Of the responses in `mi()` that a formula reads or that have errors. Each comes
    before those whose formulas read it."""
    read = {name: set(calls_in(own, "mi")) for name, own in rights.items()}
    wanted = set().union(*read.values())
    names = [k for k, e in lefts.items() if e.modelled and (k in wanted or e.noise)]
    graph = {
        k: {c for r in own for c in r.columns()} & (lefts.keys() - {k}) | read[k]
        for k, own in rights.items()
    }
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise InputError(
            f"The formulas for {' and '.join(dict.fromkeys(error.args[1]))} read one "
            "another, so they make no joint model. Leave one of those terms out: "
            "a response informs its predictors through its own formula."
        ) from None
    found = {}
    for name in (name for name in order if name in names):
        column = table.column(name)
        seen = ~column.missing()
        if not seen.any():
            raise InputError(
                f"{name!r} has no values, so nothing can be learned of it."
            )
        with prefixed(f"In mi({name}): "):
            values = floats(column.variable(seen, np.flatnonzero(seen)))  # pyright: ignore[reportArgumentType]
        log = name in positive
        usable = values[np.isfinite(values) & (values > (0 if log else -np.inf))]
        centre = (np.log(usable) if log else usable).sum() / max(len(usable), 1)
        found[name] = {
            "centre": float(np.exp(centre) if log else centre),
            "log": log,
            "errors": lefts[name].noise is not None,
        }
    return found


def modelled_rows(model: Design, table: Table) -> np.ndarray:
    """The rows in which its response's true value is known or is a parameter."""
    name = model.response.name
    found = ~table.missing([name])[name] & (not model.learned[LATENT][name]["errors"])
    found[model.places] = True
    return found


def link_rows(design: Design, models: Mapping[str, Design]) -> Design:
    """The training rows' design, once it has learned where its unknown values are among
    those of their `models`."""
    for name in {term.name for term in departures(design)}:
        model = models[name]
        assert model.response.noise is not None
        unknown = model.places[model.response.noise > 0]
        _, rows, levels = np.intersect1d(design.places, unknown, True, True)
        design.learned[LATENT][name] |= {
            "rows": rows.tolist(),
            "levels": levels.tolist(),
        }
    return as_fitted(design)


def departures(design: Design) -> list[Departures]:
    return [term for term in design.all_terms if isinstance(term, Departures)]


def with_departures(
    design: Design, change: Callable[[Departures], Departures]
) -> Design:
    """With each changed, in the models of what is measured too."""
    for term in departures(design):
        design = design.replacing([term], change(term))
    if not design.measured:
        return design
    own = {k: with_departures(each, change) for k, each in design.measured.items()}
    return replace(design, measured=own)


def as_fitted(design: Design, first: int = 0) -> Design:
    """Its rows are the training rows from the `first` on, whose true values a trace
    holds."""

    def fitted(term: Departures) -> Departures:
        state = design.learned[LATENT][term.name]
        rows, levels = (np.array(state[key], int) for key in ("rows", "levels"))
        inside = (rows >= first) & (rows < first + len(design.rows))
        return term.within(rows[inside] - first, levels[inside])

    return with_departures(design, fitted)


def with_measured(
    design: Design,
    rights: Sequence[Right],
    evaluator: Evaluator,
    build: Callable[[Right], Predictor],
) -> Design:
    """With a model of the true values of each variable in `me()`.

    They are normal given the formulas' other population terms, the columns that smooths
    and nonlinear formulas read, the variables in `me()` before them, and intercepts by
    the grouping factors. Left out, any of those that is correlated with them would keep
    a share of their effect.
    """
    calls, found = calls_in(rights, "me"), {}
    every = (
        each for right in rights for each in right.terms if not any(latents_in(*each))
    )
    terms = list(dict.fromkeys([(), *every])) if calls else []
    for name, call in calls.items():
        value, error = read_latent(call)
        noise, values = noise_of(value, error, evaluator), evaluator.floats(call)
        own = set(value.columns())
        kept = [t for t in terms if not any(own & set(v.columns()) for v in t)]
        factors = dict.fromkeys(g.factor for right in rights for g in right.groupings)
        state = evaluator.state(LATENT)[name]
        if evaluator.training:
            varying = (f for f in factors if _varies_within(values, f, evaluator))
            state["groups"] = list(map(product_name, varying))
            state["slopes"] = _curved_columns(rights, terms, design.table)
        kept += [(Node("column", each, each),) for each in state.get("slopes", ())]
        groups = (
            Grouping(((),), f, True)
            for f in factors
            if product_name(f) in state["groups"]
        )
        found[name] = replace(
            design,
            **vars(build(Right(tuple(kept), (), tuple(groups), ()))),
            response=Response(name, values, noise=noise),
            weights=np.ones(len(values)),
            others={},
        )
        terms.append((call,))
    return replace(design, measured=found) if found else design


def _curved_columns(
    rights: Sequence[Right], terms: Sequence[Product], table: pd.DataFrame
) -> list[str]:
    """Those that vary, and that smooths and the like read but no `terms` do."""
    calls = (c for e in rights for c in e.calls if kind_of(c).section == "smooths")
    uses = (use for call in calls for use in kind_of(call).uses(call))
    read = (name for v, role, _ in uses if role == "number" for name in v.columns())
    others = (*calls_in(rights, "me").values(), *(v for each in terms for v in each))
    taken = {name for node in others for name in node.columns()}
    return [
        name
        for name in dict.fromkeys(read)
        if name in table and name not in taken
        if table[name].dtype.kind not in "mM" and table[name].nunique() > 1
    ]


def _varies_within(
    values: np.ndarray, factor: Sequence[Node], evaluator: Evaluator
) -> bool:
    """Whether it is a plain factor, within whose levels the values have a scatter."""
    if any(node.kind != "column" for node in factor):
        return False
    index = index_levels(tuple(factor), evaluator)[1]
    example = np.empty(index.max() + 1)
    example[index] = values
    return 2 * len(example) <= len(index) and bool(np.any(values != example[index]))

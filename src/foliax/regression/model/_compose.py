"""Give a likelihood the terms that are functions of its predictors."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from foliax.errors import InputError, listed
from foliax.regression.families._composition import Composition
from foliax.regression.formula._expression import Expression, mapped
from foliax.regression.model._regression import Likelihood, Rows, loadings_of
from foliax.regression.terms import Design, ModelTerm, prefix_of
from foliax.regression.terms._composite import composites


def composed(data: Likelihood, design: Design, terms: list[ModelTerm]) -> Likelihood:
    """`data` has the rows of every predictor that has a formula."""
    if not (found := composites(design.all_terms)):
        return data
    if data.observation.family.copies:
        raise InputError(
            f"The {data.observation.name} family has a predictor for each label, so it "
            f"cannot take {found[0].name}."
        )
    rows, sources = dict(data.rows), {name: name for name in data.rows}
    for term in found:
        for name, matrix in term.helpers.items():
            rows[name] = _helper(name, matrix, design, term.predictor, terms)
            sources[name] = term.predictor
    names = list(dict.fromkeys([*data.predictors, *rows]))
    places: Mapping[str, int] = {name: place for place, name in enumerate(names)}
    steps, columns = [], []

    def numbered(leaf: Expression) -> Expression:
        kind, key = leaf
        return kind, len(columns) + key if kind == "column" else places[key]

    for term in found:
        steps.append((places[term.predictor], mapped(term.expression, numbered)))
        columns += term.columns
    composition = Composition(tuple(steps), tuple(places[sources[n]] for n in names))
    return replace(
        data,
        observation=replace(data.observation, composition=composition),
        predictors=tuple(names),
        rows=rows,
        statistic=(data.statistic, tuple(columns)),
    )


def _helper(
    name: str, matrix: np.ndarray, design: Design, source: str, terms: list[ModelTerm]
) -> Rows:
    """`matrix` has all the population columns of the `source` predictor."""
    (own,) = (t.coefficients for t in terms if t.coefficients and t.name == source)
    every = [
        prefix_of(source) + column
        for term in design.predictors[source].terms
        for column in term.column_names
    ]
    free = np.isin(every, own.names)
    if others := np.compress(~free & matrix.any(0), every).tolist():
        raise InputError(
            f"{listed(others)} cannot be fixed, or shrunk with other coefficients. "
            "Give each a prior of its own, such as Normal(0, 1)."
        )
    loadings = loadings_of(terms, name)
    return Rows(matrix[:, free], np.zeros(len(matrix)), *loadings)

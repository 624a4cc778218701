"""The variables of a trace, and where the sampler puts each one's numbers.

A predictor's numbers come as: coefficients, the family's parameters (in the first),
each factor's sds and correlations, each process's scalars, each factor's effects, each
process's, and a horseshoe's scales, coefficients and local scales.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from foliax.errors import InputError
from foliax.inference import Variable
from foliax.regression._linear import Linear
from foliax.regression.design import Response, Term
from foliax.regression.families import Categorical, Cumulative, Likelihood


class Placed(NamedTuple):
    variable: Variable
    places: np.ndarray
    shown: bool
    """Summaries show it without being asked for levels."""


def place_variables(
    likelihood: Likelihood, linears: Sequence[Linear], response: Response
) -> list[Placed]:
    """In the order of a trace: those that are shown come first."""
    parts, first = [], 0
    for i, linear in enumerate(linears):
        fixed = [] if i else [parameter.name for parameter in likelihood.fixed]
        parts.append(list(_of_predictor(linear, fixed, first)))
        first += sum(each.places.size for each in parts[-1])
    labels = response.labels or ()
    if isinstance(likelihood.law, Categorical):
        axis = {f"{response.name}_reduced_dim": labels[1:]}
        parts = [[_stacked(same, axis) for same in zip(*parts, strict=True)]]
    found = [each for part in parts for each in part]
    if isinstance(likelihood.law, Cumulative):
        gaps = [parameter.name for parameter in likelihood.fixed]
        first = len(linears[0].terms)
        cuts = np.hstack([p.places for p in found[:1] + found[first:][: len(gaps)]])
        between = [f"{a}|{b}" for a, b in pairwise(labels)]
        threshold = Placed(
            Variable("threshold", {"threshold_dim": between}), cuts, True
        )
        found = [threshold, *found[1:first], *found[first + len(gaps) :]]
    _check_names([each.variable for each in found])
    return sorted(found, key=lambda each: not each.shown)


def _of_predictor(linear: Linear, fixed: list[str], first: int) -> Iterator[Placed]:
    prefix, shrinkage = linear.prefix, linear.shrinkage

    def take(count: int) -> np.ndarray:
        nonlocal first
        first += count
        return np.arange(first - count, first)

    def place(name: str, axes: dict[str, Any], shown: bool = True) -> Placed:
        variable = Variable(prefix + name, {prefix + k: v for k, v in axes.items()})
        return Placed(variable, take(variable.size), shown)

    def axis(term: Term, name: str) -> dict[str, Any]:
        return {} if term.labels is None else {name: term.labels}

    names = list(linear.table.coefficients)
    coefficients = np.empty(len(names), int)
    shrunk = [] if shrinkage is None else shrinkage.places
    coefficients[np.delete(np.arange(len(names)), shrunk)] = take(len(linear.priors))
    rest, levels = [place(name, {}) for name in fixed], []
    for factor in linear.factors:
        for term in factor.terms:
            columns = axis(term, f"{term.name}__expr_dim")
            rest.append(place(f"{term.name}_sigma", columns))
            levels.append(
                (term.name, columns | {f"{factor.name}__factor_dim": factor.levels})
            )
        if factor.pairs:
            name = f"{factor.name}_cor"
            rest.append(place(name, {f"{name}_dim": factor.pairs}))
    for process in linear.processes:
        rest += [place(name, {}) for name in process.scalars]
        whole = [process.name] + [f"{process.name}_spatial"] * (process.kind == "bym2")
        levels += [(name, {f"{process.name}_dim": process.labels}) for name in whole]
    rest += [place(name, axes, shown=False) for name, axes in levels]
    if shrinkage is not None:
        rest += [place("horseshoe_tau", {}), place("horseshoe_slab", {})]
        coefficients[shrunk] = take(len(shrunk))
        axes = {"horseshoe_dim": [names[i] for i in shrunk]}
        rest.append(place("horseshoe_lambda", axes, shown=False))
    for term in linear.terms:
        name = prefix + term.name
        variable = Variable(name, axis(term, f"{name}_dim"))
        yield Placed(variable, coefficients[term.columns], True)
    yield from rest


def _stacked(same: Sequence[Placed], axis: dict[str, Any]) -> Placed:
    variable, _, shown = same[0]
    places = np.column_stack([each.places for each in same]).ravel()
    return Placed(Variable(variable.name, {**variable.axes, **axis}), places, shown)


def _check_names(variables: list[Variable]) -> None:
    if not variables:
        raise InputError("The model has no parameters: its formula has no terms.")
    axes = {"chain", "draw", *(axis for v in variables for axis in v.axes)}
    for name, count in Counter([*axes, *(v.name for v in variables)]).items():
        if count > 1:
            raise InputError(
                f"The results would hold two things named {name!r}. Rename the "
                "column, or do not repeat the term."
            )

"""Each group's own coefficients."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.regression.analysis._average import crossed
from foliax.regression.analysis._draws import Draws, in_chunks
from foliax.regression.analysis._linear import TermDraws
from foliax.regression.analysis._summary import (
    flagged,
    moments,
    summary_columns,
    with_classes,
)
from foliax.regression.design import Design
from foliax.regression.terms import prefix_of

if TYPE_CHECKING:
    from foliax.regression._fit import Fit


def group_coefficients(
    fit: "Fit", group: str | None = None, prob: float = 0.95, draws: int | None = None
) -> pd.DataFrame:
    """Each level's intercept and slopes: the population's plus its own, in each draw.

    They are those of lme4's `coef()`, on the scale of the link. Predictors that do not
    vary by the group are at 0, or at their reference levels.

    Args:
        group: The grouping factor, as in "school" or "school:class", if there are
            several.
        prob: The interval's probability.
        draws: As for `slopes`.

    Returns:
        A table of `mean`, `sd` and an interval, indexed by the term and the level.
    """
    columns, parts = summary_columns(prob), fit._tables
    terms = [_terms(each._training, group) for each in parts]
    first = terms[0]
    if any(each[0].levels != first[0].levels for each in terms):
        raise InputError(f"The pooled fits differ in their levels of {group!r}.")
    names = [
        prefix_of(c.predictor) + ("Intercept" if c.term == "1" else c.term) + c.label
        for term in first
        for c in term.columns
    ]
    levels, copies = first[0].levels, fit._recipe.observation.family.copies
    most = Draws.enough(fit.trace, draws, len(names) * len(levels)).count
    lookups = []
    for each, own in zip(parts, terms, strict=True):
        some = TermDraws(Draws(each.trace, max(most // len(parts), 1)), copies)
        common = np.vstack([_population(each._training, term, some) for term in own])
        lookups.append((common, [term.effects(some) for term in own]))

    def summarise(at: np.ndarray) -> np.ndarray:
        shape = len(at), len(names), copies or 1, -1
        every = [
            (common + np.hstack([lookup(at) for lookup in own])).reshape(shape)
            for common, own in lookups
        ]
        return moments(np.concatenate(every, -1), prob).reshape(shape)

    width = len(names) * most * (copies or 1)
    found = np.vstack([*in_chunks(summarise, np.arange(len(levels)), width)])
    index = crossed(pd.Index(names, name="term"), pd.Index(levels, name=first[0].name))
    index = with_classes(index, fit._recipe.labels[1:] if copies else None)  # pyright: ignore[reportOptionalSubscript]
    values = found.swapaxes(0, 1).reshape(len(index), -1)
    return flagged(fit, pd.DataFrame(values, index, columns), label="Coefficient")


def _terms(design: Design, group: str | None) -> list[Any]:
    every = [term for term in design.all_terms if term.section == "groups"]
    names = list(dict.fromkeys(term.name for term in every))
    if not names:
        raise InputError("The model has no group term, such as (1 | g).")
    if group is None and names[1:]:
        raise InputError(f"Name one of the grouping factors: {', '.join(names)}.")
    if group not in (None, *names):
        raise unknown("grouping factor", group, names)
    return [term for term in every if term.name == (group or names[0])]


def _population(design: Design, term: Any, draws: TermDraws) -> np.ndarray:
    """The population's part of each column that varies: (column, draw)."""
    found = np.zeros((len(term.columns), draws.width))
    for name in dict.fromkeys(column.predictor for column in term.columns):
        places = [j for j, each in enumerate(term.columns) if each.predictor == name]
        varying = np.column_stack([term.columns[j].values for j in places])
        population = design.predictors[name].population
        effects = population.effects(draws)
        for j, combination in _spanned(population.matrix, varying):
            found[places] += combination[:, None] * effects(np.array([j]))[0]
    return found


def _spanned(fixed: np.ndarray, varying: np.ndarray) -> Iterator[tuple[int, Any]]:
    """Each fixed column that is a combination of the varying ones, with that. So the
    two may be coded differently, as in `f + (0 + f | g)` or `scale(x) + (x | g)`.

    A constant may be left over, as in `scale(x) + (0 + x | g)`: it changes no slope.
    """
    bases = varying, np.column_stack([varying, np.ones(len(varying))])
    inverses = [np.linalg.pinv(basis) for basis in bases]
    for j, column in enumerate(fixed.T):
        if (same := (varying == column[:, None]).all(0)).any():
            yield j, np.eye(len(same))[same.argmax()]
            continue
        for basis, inverse in zip(bases, inverses, strict=True):
            found = inverse @ column
            if abs(basis @ found - column).max() <= 1e-8 * abs(column).max():
                yield j, found[: len(same)]
                break

"""What a formula and a table become: the arrays of a regression, with their names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from foliax.regression.data import Response
from foliax.regression.formula._coding import Columns
from foliax.regression.terms._population import Population
from foliax.regression.terms._term import Term


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """The right side of a formula. Every number is a finite float64."""

    population: Population
    effects: tuple[Term, ...]
    """The other terms. One that feeds several predictors is in each."""
    offset: np.ndarray

    @property
    def terms(self) -> tuple[Columns, ...]:
        return self.population.terms

    @property
    def matrix(self) -> np.ndarray:
        return self.population.matrix

    @property
    def groups(self) -> tuple[Any, ...]:
        """Each `(… | g)` of its formula."""
        every: Any = (term for term in self.effects if term.section == "groups")
        name = self.population.name
        return tuple(b for term in every for b in term.brackets if b.predictor == name)

    @property
    def fields(self) -> tuple[Any, ...]:
        return tuple(term for term in self.effects if term.section == "fields")

    @property
    def smooths(self) -> tuple[Any, ...]:
        return tuple(term for term in self.effects if term.section == "smooths")


@dataclass(frozen=True, kw_only=True)
class Design(Predictor):
    """The rows of a regression, and the predictor of the response's mean."""

    formula: str
    response: Response
    weights: np.ndarray
    full_weights: np.ndarray | None = None
    """Those of the fit whose priors a refit with other `weights` is to keep."""
    rows: pd.Index
    """Each row's label in the user's table, for messages."""
    positions: np.ndarray | None = None
    """Each row's place in that table, unless all its rows are here."""
    table: pd.DataFrame
    """The formula's columns in these rows, tidied. It may share the user's memory."""
    others: dict[str, Predictor] = field(default_factory=dict)
    """The predictors of other parameters, as in `sigma ~ x`, by the parameter."""
    measured: "dict[str, Design]" = field(default_factory=dict)
    """The model of the true values of each variable in `me()`, by its name."""
    located: Any = None
    """The start and the location of the mean's `Context`, if they are not to come from
    this response."""
    notes: tuple[str, ...] = ()
    """What the user should be told, such as how many rows were dropped."""
    imputed: tuple[tuple["Design", Any], ...] = ()
    """For a pooled fit: these rows as each of its fits sees them, with that fit."""
    learned: dict[str, dict[str, Any]]
    """What each variable took from these rows (levels, centres, scales, knots), by its
    name, as plain data that JSON can hold. Keys in backticks, which no variable can
    have, are for the rest of what `redesign` needs."""

    @property
    def predictors(self) -> Mapping[str, Predictor]:
        return {"mu": self} | self.others

    @property
    def places(self) -> np.ndarray:
        """Its `positions`, even if all the table's rows are here."""
        return np.arange(len(self.rows)) if self.positions is None else self.positions

    @property
    def in_full(self) -> Self:
        """With the weights that default priors are scaled to."""
        if self.full_weights is None:
            return self
        return replace(self, weights=self.full_weights, full_weights=None)

    @property
    def all_terms(self) -> list[Term]:
        """Each once, predictor by predictor."""
        every = (
            term
            for each in self.predictors.values()
            for term in (each.population, *each.effects)
        )
        return list({id(term): term for term in every}.values())

    def replacing(self, old: Sequence[Term], new: Term) -> Self:
        """With `new` in the place of the first of the `old` in each predictor."""

        def changed[T: Predictor](predictor: T) -> T:
            every = (new if id(t) in map(id, old) else t for t in predictor.effects)
            return replace(predictor, effects=tuple({id(t): t for t in every}.values()))

        others = {name: changed(each) for name, each in self.others.items()}
        return replace(changed(self), others=others)

"""Terms that add a function of other predictors to their own."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

import numpy as np

from foliax.regression.blocks import Loadings
from foliax.regression.formula._expression import Expression, evaluate, predictors_in
from foliax.regression.terms._context import Context
from foliax.regression.terms._term import Draws, Lookup, ModelTerm, Term, TermPrior


@dataclass(frozen=True, kw_only=True)
class Composite(Term):
    """It adds its `expression` to its `predictor`.

    The expression reads predictors by name: those that have formulas, and the term's
    own `helpers`.
    """

    predictor: str
    expression: Expression
    columns: tuple[np.ndarray, ...]
    """Those that the expression reads."""
    helpers: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Each is a matrix times the population coefficients of `predictor`, plus whatever
    `loadings` any term has under its name."""

    section = "smooths"

    @property
    def loadings(self) -> Mapping[str, Loadings]:
        return {self.predictor: Loadings()}

    @property
    def columns_read(self) -> tuple[np.ndarray, ...]:
        return self.columns

    def specify(self, contexts: Mapping[str, Context]) -> ModelTerm:
        return ModelTerm(
            name=self.name,
            predictors=(self.predictor,),
            priors={},
            parameters={},
            prior=TermPrior(),
        )

    def effects(self, draws: Draws) -> Lookup:
        return lambda levels: np.zeros((len(levels), 0, draws.width))

    @np.errstate(all="ignore")
    def value(
        self, predictors: Mapping[str, np.ndarray], rows: np.ndarray
    ) -> np.ndarray:
        """In some rows, from the predictors there: (row, draw)."""
        columns = [column[rows, None] for column in self.columns]
        return evaluate(self.expression, predictors, columns)[0]


def composites(terms: Iterable[Term]) -> list[Composite]:
    """Each comes after those that add to the predictors which it reads."""
    found = [term for term in terms if isinstance(term, Composite)]
    order = TopologicalSorter[str]()
    for term in found:
        order.add(term.predictor, *predictors_in(term.expression))
    ranks = list(order.static_order())
    return sorted(found, key=lambda term: ranks.index(term.predictor))

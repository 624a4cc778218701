"""What a fit holds beside its draws: its model as data, and the rows fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from foliax.priors import Prior
from foliax.regression.data import ALONE, AllReduce
from foliax.regression.data._chunks import chunks
from foliax.regression.design import Design, redesign
from foliax.regression.design._latent import as_fitted
from foliax.regression.families import Family, ObservationModel
from foliax.regression.formula._evaluate import COLUMNS
from foliax.regression.formula._response import Left, read_left
from foliax.regression.formula._syntax import parse
from foliax.regression.model import Regression, specify
from foliax.regression.terms import vocabulary


@dataclass(frozen=True)
class Recipe:
    """A model without its rows: enough to predict, to print it and to fit it again."""

    formula: str
    learned: dict[str, Any]
    observation: ObservationModel
    response: str
    labels: tuple[str, ...] | None
    """The response's labels, in the order of their codes."""
    given_family: str | Family
    given_priors: dict[str, Prior | str]
    center_predictors: bool
    prior_only: bool
    description: str
    parameters: tuple[str, ...]
    """The variables that a summary shows, ..."""
    levels: tuple[str, ...]
    """... and those that it adds on request."""
    method: Any = "auto"
    """A name, a `Method`, or in a loaded fit a `StoredMethod`."""
    center_slopes: bool = True
    """Whether `center_predictors` reaches group terms, as in all new fits."""
    constants_as_offsets: bool = True
    """Whether default priors, and the unit of those that shrink, allow for what a
    `Constant` coefficient adds, as in all new fits."""

    @property
    def labelled(self) -> bool:
        """Whether the response is one of several labels, and so has no mean."""
        return bool(self.observation.family.labelling)

    @property
    def left(self) -> Left:
        """The left side of its formula, taken apart."""
        return read_left(parse(self.formula, vocabulary(), self.learned[COLUMNS]).left)

    @property
    def outcome(self) -> str:
        """The response's name for a reader: of a binomial, that of its successes."""
        left = self.left
        if left.value and "trials" in left.known and not self.labelled:
            return left.value.text.strip("`")
        return self.response

    @property
    def identity(self) -> tuple[Any, ...]:
        """What tells its model from another, but for the priors and the rows."""
        return self.formula, self.learned, self.observation.spec, self.labels

    def named(self, what: str) -> Any:
        """The family's "name" or "link"."""
        return getattr(self.observation, what)

    def specify(self, design: Design, across: AllReduce = ALONE) -> Regression:
        """The model again, for its rows or for those with other weights."""
        return specify(
            design,
            self.given_family,
            self.observation.link,
            self.given_priors,
            centred=self.center_predictors,
            centred_slopes=self.center_slopes,
            across=across,
            constants_as_offsets=self.constants_as_offsets,
        )


@dataclass(frozen=True)
class Kept:
    """The fit's own copy of the formula's columns, in the rows that were used."""

    table: pd.DataFrame
    weights: np.ndarray
    positions: np.ndarray | None = None
    """Among the rows of all responses, if there are several."""

    def designs(self, recipe: Recipe) -> Iterator[Design]:
        """Chunk by chunk, with the response and the weights."""
        for chunk in chunks(len(self.weights)):
            table = self.table.iloc[chunk]
            design = redesign(recipe.formula, recipe.learned, table, response=True)
            yield replace(as_fitted(design, chunk.start), weights=self.weights[chunk])

    def copy(self) -> "Kept":
        """Column by column, since a table's own copy briefly takes twice as much."""
        columns = {name: column.array.copy() for name, column in self.table.items()}
        index = self.table.index.copy(deep=True)
        return replace(self, table=pd.DataFrame(columns, index, copy=False))

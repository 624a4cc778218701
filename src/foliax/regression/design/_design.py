"""What a formula and a table become: the arrays of a regression, with their names."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Response:
    """The left side of a formula, as numbers."""

    name: str
    values: np.ndarray
    """One float a row. Labels are coded 0, 1, 2, … A censored row has a finite end
    of its interval, the upper if both are."""
    labels: tuple[str, ...] | None = None
    """The labels in the order of their codes, if the response is not a number."""
    trials: np.ndarray | None = None
    """From `p(successes, trials)`."""
    standard_errors: np.ndarray | None = None
    """From `se(estimate, standard_error)`."""
    interval: np.ndarray | None = None
    """From `censored()`: (rows, 2), the ends between which each true value lies. Both
    are the value itself if it was seen, and an open end is infinite."""
    bounds: np.ndarray | None = None
    """From `truncated()`: (rows, 2), the ends outside which a row would have gone
    unrecorded. Both are inclusive, and an open end is infinite."""

    def take(self, rows: np.ndarray | slice) -> "Response":
        """The response in some rows, chosen by positions, a mask or a slice."""
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **{name: array[rows] for name, array in arrays.items()})


@dataclass(frozen=True)
class Term:
    """A run of neighbouring columns of a design matrix, under Bambi's name for it."""

    name: str
    columns: slice
    labels: tuple[str, ...] | None = None
    """One label a column, or None for a term that is a single number."""

    @property
    def column_names(self) -> list[str]:
        if self.labels is None:
            return [self.name]
        return [f"{self.name}[{label}]" for label in self.labels]


@dataclass(frozen=True)
class GroupTerm:
    """Effects that vary by the levels of one factor, as in `(1 + x | g)`."""

    factor: str
    levels: tuple[str, ...]
    index: np.ndarray
    """Each row's position in `levels`."""
    terms: tuple[Term, ...]
    """The varying terms; the intercept is named "1"."""
    matrix: np.ndarray
    """Rows × varying columns."""
    correlated: bool


@dataclass(frozen=True)
class Field:
    """One effect for each area or time, tied to its neighbours', as in `bym2(area)`."""

    name: str
    kind: Literal["car", "icar", "bym2", "rw1", "rw2", "ar1"]
    levels: tuple[str, ...]
    """Every area of the map, or every step from the first time to the last, whether or
    not it has rows."""
    index: np.ndarray
    """Each row's position in `levels`."""
    edges: np.ndarray
    """(edges, 2): each pair of neighbours once. Times neighbour the next."""


@dataclass(frozen=True)
class Smooth:
    """The wiggly part of `s(x)`. Its straight part is among the population terms."""

    name: str
    matrix: np.ndarray
    """Rows × columns, under which the roughness penalty is the sum of the squared
    coefficients. On the training rows the columns are orthogonal to 1 and x, and a
    row's sum of squares is 1 on average."""


@dataclass(frozen=True, kw_only=True)
class Predictor:
    """The right side of a formula. Every number is a finite float64."""

    terms: tuple[Term, ...]
    """The population terms. "Intercept", if there is one, comes first."""
    matrix: np.ndarray
    """Rows × population columns, on the scale of the user's data."""
    groups: tuple[GroupTerm, ...]
    offset: np.ndarray
    fields: tuple[Field, ...] = ()
    smooths: tuple[Smooth, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Design(Predictor):
    """The rows of a regression, and the predictor of the response's mean."""

    formula: str
    response: Response
    weights: np.ndarray
    rows: pd.Index
    """Each row's label in the user's table, for messages."""
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The formula's columns in these rows, tidied. It may share the user's memory."""
    others: dict[str, Predictor] = field(default_factory=dict)
    """The predictors of other parameters, as in `sigma ~ x`, by the parameter."""
    notes: tuple[str, ...] = ()
    """What the user should be told, such as how many rows were dropped."""
    learned: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each variable took from these rows (levels, centres, scales, knots), by its
    name, as plain data that JSON can hold. Keys in backticks, which no variable can
    have, are for the rest of what `redesign` needs."""

    @property
    def predictors(self) -> dict[str, Predictor]:
        """The mean's and then the others, by the prefix of their variables' names."""
        return {"": self} | {f"{name}_": each for name, each in self.others.items()}

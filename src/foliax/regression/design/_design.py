"""What a formula and a table become: the arrays of a regression, with their names."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Response:
    """The left side of a formula, as numbers."""

    name: str
    values: np.ndarray
    """One float a row. Two labels are coded 0 and 1."""
    labels: tuple[str, str] | None = None
    """The labels that count as 0 and as 1, when the column was not numeric."""
    trials: np.ndarray | None = None
    """From `p(successes, trials)`."""
    standard_errors: np.ndarray | None = None
    """From `se(estimate, standard_error)`."""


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
class Design:
    """The rows of a regression. Every number is a finite float64."""

    formula: str
    response: Response
    terms: tuple[Term, ...]
    """The population terms. "Intercept", if there is one, comes first."""
    matrix: np.ndarray
    """Rows × population columns, on the scale of the user's data."""
    groups: tuple[GroupTerm, ...]
    offset: np.ndarray
    weights: np.ndarray
    rows: pd.Index
    """Each row's label in the user's table, for messages."""
    notes: tuple[str, ...] = ()
    """What the user should be told, such as how many rows were dropped."""
    learned: dict[str, dict[str, Any]] = field(default_factory=dict)
    """What each variable took from these rows (levels, centres, scales, knots), by its
    name, as plain data that JSON can hold."""

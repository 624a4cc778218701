"""What a piece of a formula evaluates to: numbers, a factor or a response."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.regression.data._all_reduce import ALONE, AllReduce
from foliax.regression.data._dates import date_labels

type State = dict[str, Any]
"""What was learned from the training rows, as plain data that JSON can hold."""


@dataclass(frozen=True)
class Contrast:
    """How a factor with k levels becomes k - 1 columns."""

    kind: Literal["treatment", "sum"] = "treatment"
    omitted: Any = None
    """The level with no column. By default the first, or for sum coding the last."""


@dataclass(frozen=True)
class Factor:
    name: str
    rows: pd.Index
    codes: np.ndarray
    levels: Sequence[Any]
    """Each occurs in `codes`, or occurred in the training rows."""
    declared: bool = True
    """False for a column of plain texts, which may be numbers or labels gone wrong."""
    contrast: Contrast = Contrast()
    order: tuple[str, ...] | None = None
    """If the user has put the labels in order, all of them, used or not."""

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(str, self.levels))

    def find(self, level: Any) -> int | None:
        if level in self.levels:
            return self.levels.index(level)
        return self.labels.index(str(level)) if str(level) in self.labels else None

    def position(self, level: Any) -> int:
        if (found := self.find(level)) is None:
            raise unknown(f"level of {self.name}:", level, self.labels)
        return found

    def cell(self, position: int) -> str:
        """A level and the first row that has it, for a message."""
        found = self.codes == position
        where = f"row {self.rows[int(found.argmax())]}"
        return f"{self.labels[position]!r} in {where if found.any() else 'training'}"

    def reordered(self, positions: list[int]) -> "Factor":
        levels = [self.levels[i] for i in positions]
        return replace(self, codes=np.argsort(positions)[self.codes], levels=levels)

    def relabelled(self, labels: Sequence[str]) -> "Factor":
        """With one new label a level. Levels that get the same label are merged."""
        positions, levels = pd.Index(labels).factorize(sort=True)
        codes = positions[self.codes]
        return replace(self, codes=codes, levels=levels.tolist(), order=None)


@dataclass(frozen=True)
class Numbers:
    name: str
    rows: pd.Index
    values: np.ndarray
    """One entry a row, or for a basis one row a row. Integers and booleans keep their
    type, so that they label levels exactly."""
    dates: bool = False
    """Whether the values are days since 1970."""
    local: np.ndarray | None = None
    """For dates with a time zone, the days since 1970 by the local clock."""
    zone: tzinfo | str | None = None
    """The time zone in which dates are labelled and compared."""
    across: AllReduce = ALONE
    """The processes whose values of this variable all count as its levels."""

    @property
    def naive(self) -> bool:
        """Whether these are dates without a time zone."""
        return self.dates and self.local is None

    @property
    def floats(self) -> np.ndarray:
        return self.values.astype(np.float64, copy=False)

    def check_finite(self) -> "Numbers":
        finite = np.isfinite(self.values)
        if finite.all():
            return self
        bad = np.flatnonzero(~finite.reshape(len(finite), -1).all(axis=1))
        kind = "not a number" if np.isnan(self.values[bad[0]]).any() else "infinite"
        more = f" ({len(bad):,} rows are not finite)" if len(bad) > 1 else ""
        raise InputError(f"{self.name!r} is {kind} in row {self.rows[bad[0]]}{more}.")

    def as_factor(self) -> Factor:
        if self.values.ndim > 1:
            raise InputError(f"{self.name} has several columns and cannot be a factor.")
        codes, levels = self.across.factorize(self.values)
        labels = date_labels(levels, self.zone) if self.dates else levels.tolist()
        return Factor(self.name, self.rows, codes, labels)


type Variable = Numbers | Factor


def as_factor(value: Any) -> Factor:
    if isinstance(value, Numbers):
        return value.as_factor()
    if not isinstance(value, Factor):
        raise InputError(f"Expected a column, not {value!r}.")
    return value


@dataclass(frozen=True)
class Response:
    """The left side of a formula, as numbers."""

    name: str
    values: np.ndarray
    """One float a row. Labels are coded 0, 1, 2, … A censored row has a finite bound
    of its interval, the upper if both are."""
    labels: tuple[str, ...] | None = None
    """The labels in the order of their codes, if the response is not a number."""
    trials: np.ndarray | None = None
    """From `p(successes, trials)`."""
    standard_errors: np.ndarray | None = None
    """From `se(estimate, standard_error)`."""
    interval: np.ndarray | None = None
    """From `censored()`: (rows, 2), the bounds between which each true value lies. Both
    are the value itself if it was seen, and an open end is infinite."""
    bounds: np.ndarray | None = None
    """From `truncated()`: (rows, 2), the bounds outside which a row would have gone
    unrecorded. Both are inclusive, and an open end is infinite."""
    parts: np.ndarray | None = None
    """From `cbind()`, for a family of labels: (rows, labels). The values are then the
    codes of each row's largest."""
    given: np.ndarray | None = None
    """From `given()`: a structured array, with a field for each column."""
    strata: np.ndarray | None = None
    """From `strata()`: each row's position among the `stratum_labels`."""
    stratum_labels: tuple[str, ...] = ()
    specific: np.ndarray | None = None
    """From `cs()`: the design's columns of the `specific_terms`."""
    specific_terms: tuple[Any, ...] = ()
    noise: np.ndarray | None = None
    """From `mi()`: each value's standard error, which is ∞ if it only fills a gap."""

    def take(self, rows: np.ndarray | slice) -> "Response":
        """The response in some rows, chosen by positions, a mask or a slice."""
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **{name: array[rows] for name, array in arrays.items()})

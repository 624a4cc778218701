"""What a piece of a formula evaluates to: numbers or a factor, one entry a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from foliax.errors import InputError, unknown
from foliax.regression import _pool as pool

SECONDS_A_DAY = 86_400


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

    def position(self, level: Any) -> int:
        if level in self.levels:
            return self.levels.index(level)
        if str(level) in self.labels:
            return self.labels.index(str(level))
        raise unknown(f"level of {self.name}:", level, self.labels)

    def cell(self, position: int) -> str:
        """A level and the first row that has it, for a message."""
        found = self.codes == position
        where = f"row {self.rows[int(found.argmax())]}"
        return f"{self.labels[position]!r} in {where if found.any() else 'training'}"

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
        codes, levels = pool.factorize(self.values)
        if self.dates:
            seconds = pd.to_datetime(levels * SECONDS_A_DAY, unit="s")
            levels = seconds.round("ms").astype(str)
        return Factor(self.name, self.rows, codes, levels.tolist())


type Variable = Numbers | Factor


def days(times: pd.Series) -> np.ndarray:
    """Dates as days since 1970-01-01 in UTC, and durations as days."""
    if isinstance(times.dtype, pd.DatetimeTZDtype):
        times = times.dt.tz_convert(None)
    values = times.to_numpy()
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    return values / np.timedelta64(SECONDS_A_DAY, "s")

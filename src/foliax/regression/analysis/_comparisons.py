"""Contrasts among levels: their labels, and their coefficients."""

import itertools
import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from foliax.errors import InputError, unknown
from foliax.regression.analysis._summary import (
    estimates,
    ratio_estimates,
    uncapitalised,
)
from foliax.regression.data._limits import check_numbers

if TYPE_CHECKING:
    from foliax.regression._fit import Fit

MAX_CONTRASTS = 1000  # More is a mistake, such as every value of a number.
KINDS = ("control", "pairwise", "consecutive", "average")

type Contrasts = str | Mapping[str, Any] | None


class Comparisons(NamedTuple):
    labels: pd.Index
    matrix: sparse.csr_array
    """(contrast, level)"""
    ratio: bool

    def linear(self, values: np.ndarray) -> np.ndarray:
        """From a first axis of levels × groups, to one of contrasts × groups."""
        count, levels = self.matrix.shape  # pyright: ignore[reportGeneralTypeIssues]
        check_numbers(3 * count * values.size // levels, f"{count:,} contrasts")
        found = self.matrix @ values.reshape(levels, -1)
        return found.reshape(-1, *values.shape[1:])

    def of(self, values: np.ndarray, logarithms: bool = False) -> np.ndarray:
        """Σ cᵢ vᵢ, or as a ratio Π vᵢ^cᵢ. The values may be `logarithms` already."""
        if not self.ratio:
            return self.linear(values)
        if logarithms:
            return np.exp(self.linear(values))
        if not (values < 0).any():
            with np.errstate(divide="ignore", invalid="ignore"):
                return np.exp(self.linear(np.log(values)))
        if (self.matrix.data % 1).any():
            raise InputError("Some means are negative, so they have no geometric mean.")
        signs = 1 - 2 * (self.linear((values < 0).astype(float)) % 2)
        return signs * self.of(abs(values))

    def table(
        self, fit: "Fit", values: np.ndarray, index: pd.Index, prob: float, label: str
    ) -> pd.DataFrame:
        """Of contrasts' draws, with the probability that each is above no effect."""
        null, summarise = (1, ratio_estimates) if self.ratio else (0, estimates)
        table = summarise(fit, values, index, prob, label)
        above = np.where(np.isnan(values), np.nan, values > null).mean(-1)
        table[f"P(>{null})"], table.attrs["null"] = above.ravel(), null
        return table

    def title(self, label: str) -> str:
        """For an axis, from that of the values."""
        start = "Ratio of" if self.ratio else "Difference in"
        return f"{start} {uncapitalised(label)}"


def comparisons(
    levels: pd.Index | None, kind: Contrasts, control: Any, ratio: bool
) -> Comparisons:
    """One of the `KINDS`, by default the first, or coefficients by their names."""
    kind = "control" if kind is None else kind
    if levels is None:
        raise InputError("Contrasts need the name of a column whose levels to compare.")
    name, texts = ", ".join(map(str, levels.names)), list(map(_text, levels))
    count, sign = len(levels), "/" if ratio else "-"
    if control is not None and kind != "control":
        raise InputError('A control applies only to contrasts="control".')
    if isinstance(kind, Mapping) and kind:
        rows = [_coefficients(levels, label, own) for label, own in kind.items()]
        labels = pd.Index(list(map(str, kind)), name=name)
        return Comparisons(labels, sparse.csr_array(np.array(rows)), ratio)
    if not isinstance(kind, str) or kind not in KINDS:
        raise unknown("kind of contrasts", kind, KINDS)
    total = (count - 1) * (count / 2 if kind == "pairwise" else 1)
    if not 1 <= total <= MAX_CONTRASTS:
        raise InputError(
            f"The {count:,} values of {name!r} make {total:,.0f} contrasts. Give "
            f"values that make from 1 to {MAX_CONTRASTS:,}."
        )
    if kind == "average":
        labels = [f"{text} {sign} average" for text in texts]
        matrix = np.eye(count) - 1 / count
    else:
        first = 0 if control is None else _position(levels, control)
        pairs = {
            "control": ((first, j) for j in range(count) if j != first),
            "pairwise": itertools.combinations(range(count), 2),
            "consecutive": itertools.pairwise(range(count)),
        }[kind]
        earlier, later = np.array(list(pairs)).T
        both = zip(earlier, later, strict=True)
        labels = [f"{texts[j]} {sign} {texts[i]}" for i, j in both]
        matrix = np.eye(count)[later] - np.eye(count)[earlier]
    return Comparisons(pd.Index(labels, name=name), sparse.csr_array(matrix), ratio)


def nested_comparisons(
    levels: pd.Index, present: np.ndarray, kind: Contrasts, control: Any, ratio: bool
) -> tuple[Comparisons, np.ndarray]:
    """Within each group, among the levels that are `present` there, (level, group).

    The matrix has a column for each level in each group. Each row's group comes too.
    """
    parts, count = [], present.shape[1]
    for group, own in enumerate(present.T):
        at = np.flatnonzero(own)
        if isinstance(kind, Mapping) or control is not None:
            labels, matrix, _ = comparisons(levels, kind, control, ratio)
            whole = np.flatnonzero(abs(matrix) @ ~own == 0)
            labels, matrix = labels[whole], matrix[whole][:, at]
        elif len(at) > 1:
            labels, matrix, _ = comparisons(levels[at], kind, None, ratio)
        else:
            continue
        places = sparse.csr_array(sparse.eye_array(present.size))[at * count + group]
        parts.append((labels, matrix @ places, np.full(len(labels), group)))
    if not any(len(each[0]) for each in parts):
        raise InputError(
            "The factors are nested, and no level of by has the levels of "
            f"{', '.join(map(str, levels.names))!r} that the contrasts need."
        )
    (first, *others), matrices, groups = zip(*parts, strict=True)
    matrix = sparse.csr_array(sparse.vstack(matrices))
    return Comparisons(first.append(others), matrix, ratio), np.hstack(groups)


def _text(level: Any) -> str:
    parts = level if isinstance(level, tuple | list) else [level]
    return ", ".join(map(str, parts))


def _position(levels: pd.Index, level: Any) -> int:
    """A level may be given as its text."""
    values, texts = levels.tolist(), list(map(_text, levels))
    if level in values:
        return values.index(level)
    if _text(level) not in texts:
        raise unknown("level", _text(level), texts)
    return texts.index(_text(level))


def _coefficients(levels: pd.Index, label: str, given: Any) -> np.ndarray:
    """From a dict by level, or from one number for each."""
    if isinstance(given, Mapping | pd.Series):
        own = {_position(levels, level): value for level, value in given.items()}
        given = [own.get(i, 0) for i in range(len(levels))]
    found = list(given) if pd.api.types.is_list_like(given) else []
    finite = all(isinstance(x, numbers.Real) and math.isfinite(x) for x in found)
    if len(found) != len(levels) or not finite or not any(found):
        raise InputError(
            f"The contrast {label!r} needs a number for each of the {len(levels):,} "
            "levels, or a dict of numbers by level, and not all may be 0."
        )
    return np.array(found, float)

"""Refuse a model whose posterior is improper."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from foliax import priors
from foliax.errors import InputError
from foliax.regression import _families as families
from foliax.regression._columns import Columns, listed, spans_last, study
from foliax.regression._factors import Factor
from foliax.regression._prior_table import PriorTable
from foliax.regression._rows import Rows, triangle

HEAVY = (
    priors.Flat
    | priors.Cauchy
    | priors.StudentT
    | priors.HalfCauchy
    | priors.HalfStudentT
)


@dataclass(frozen=True)
class Evidence:
    """The data's rows before merging, and what is known of their columns."""

    family: families.Family
    rows: Rows
    y: np.ndarray
    ideal: np.ndarray
    """What the terms would add up to in an exact fit of a continuous response."""
    triangle: np.ndarray
    """Of the matrix with `ideal` beside it."""
    columns: Columns

    @classmethod
    def of(cls, family: families.Family, rows: Rows, y: np.ndarray) -> "Evidence":
        ideal = -rows.offset
        if family.continuous and family.link != "identity":
            ideal = ideal + families.LINKS[family.link](y)
        factor = triangle(rows.matrix, ideal, rows.weight)
        return cls(family, rows, y, ideal, factor, study(factor[:, :-1]))

    @property
    def side(self) -> np.ndarray:
        """+1 where a row's likelihood always rises with η, −1 if it falls, else 0."""
        if self.family.continuous or self.family.link == "identity":
            return np.zeros(len(self.y))
        ceiling = 1 if isinstance(self.family, families.Binomial) else np.inf
        return (self.y == ceiling).astype(float) - (self.y == 0)


def check_proper(
    evidence: Evidence,
    table: PriorTable,
    factors: tuple[Factor, ...],
    means: np.ndarray,
) -> None:
    """`means` were taken off the columns of the rows' matrix."""
    chosen = table.coefficients
    flat = np.array([isinstance(p, priors.Flat) for p in chosen.values()], bool)
    free = evidence.rows.matrix[:, flat]
    if flat.any():
        if not (table.centred or flat[0]):
            free += means[flat]
        _check_coefficients(evidence, free, np.compress(flat, list(chosen)), table)
    for factor, index, sds in zip(
        factors, evidence.rows.indices, table.sds, strict=True
    ):
        if names := [name for name, p in sds.items() if isinstance(p, priors.Flat)]:
            _check_levels(evidence, free, factor, index, names)
    _check_auxiliary(evidence, table, int(flat.sum()))
    if evidence.family.continuous:
        name, prior = next(iter(table.auxiliary.items()))
        if name == "sigma" or isinstance(prior, HEAVY):
            _check_scatter(evidence, factors, name)


def _check_coefficients(
    evidence: Evidence, free: np.ndarray, names: np.ndarray, table: PriorTable
) -> None:
    factor = triangle(free, evidence.ideal, evidence.rows.weight)
    if (loose := study(factor[:, :-1]).dependent).any():
        raise _improper(names[loose], "the data cannot tell their columns apart")
    if (side := evidence.side).any():
        positive = np.array([table.coefficients[name].positive for name in names])
        if (loose := _separating(free, side, positive)).any():
            cause = "they predict some responses perfectly, however large they grow"
            raise _improper(names[loose], cause)


def _check_levels(
    evidence: Evidence,
    free: np.ndarray,
    factor: Factor,
    index: np.ndarray,
    names: list[str],
) -> None:
    """As an sd grows, each level that bounds its effect on both sides divides the
    likelihood by it, and each flat coefficient that replaces a level undoes one."""
    side = evidence.side
    bounding = np.intersect1d(index[side >= 0], index[side <= 0])
    standing_in = np.sum(~_within(free, index).any(axis=0))
    if len(bounding) - standing_in <= 1:
        raise _improper(names, f"too few levels of {factor.name!r} bound it")


def _check_auxiliary(evidence: Evidence, table: PriorTable, flat: int) -> None:
    rows = evidence.rows
    for name, prior in table.auxiliary.items():
        if isinstance(prior, priors.Flat):
            saturated = any(len(np.unique(i)) == len(i) for i in rows.indices)
            saturated |= evidence.columns.rank == len(evidence.y)
            counts = isinstance(evidence.family, families.NegativeBinomial)
            if name == "nu" or counts or (saturated and name != "sigma"):
                raise _improper([name], "the likelihood levels off as it grows")
            if rows.weight.sum() - flat <= 1:
                raise _improper([name], "there are too few rows")


def _check_scatter(evidence: Evidence, factors: tuple[Factor, ...], name: str) -> None:
    """A continuous likelihood has no bound where spare rows are fitted exactly."""
    rows, rank = evidence.rows, evidence.columns.rank
    total = rows.weight.sum()
    end = (
        f", so {name} has no proper posterior. Is the response, or a column made from "
        "it, among the predictors?"
    )
    if total > len(evidence.y):
        end += " Weights count as so many equal rows; for means, use se()."
    if total >= rank + 1 and spans_last(evidence.triangle, rank):
        raise InputError(
            f"The response is constant, or the predictors give it exactly{end}"
        )
    for factor, index in zip(factors, rows.indices, strict=True):
        inside = triangle(
            _within(rows.matrix, index), _within(evidence.ideal, index), rows.weight
        )
        own = study(inside[:, :-1]).rank
        if total >= own + len(np.unique(index)) + 1 and spans_last(inside, own):
            raise InputError(
                f"The response is constant within each level of {factor.name!r}, or "
                f"the predictors give it exactly there{end}"
            )
    if isinstance(evidence.family, families.StudentT) and rank:
        values, which = np.unique(evidence.ideal, return_inverse=True)
        tied = np.bincount(which, rows.weight)
        if tied.max() - rank > max((total - tied.max()) / 2, 1):
            raise InputError(
                f"{tied.max() / total:.0%} of the responses equal "
                f"{values[tied.argmax()] + 0:.15g}. The t family would fit those "
                "exactly, so sigma has no proper posterior."
            )


def _within(values: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Each row less one row of its own level."""
    example = np.zeros(index.max() + 1, int)
    example[index] = np.arange(len(index))
    return values - values[example[index]]


def _separating(
    matrix: np.ndarray, side: np.ndarray, positive: np.ndarray
) -> np.ndarray:
    """The columns of a direction along which no row's likelihood ever falls.

    `side` is +1 for rows whose likelihood rises for ever with the predictor, −1 where
    it falls, and 0 where it has a peak. A linear program looks for the direction in a
    few rows, and the rows that contradict it are added until none does.
    """
    from scipy.optimize import linprog  # Slow to import, and seldom needed.

    matrix = matrix / np.abs(matrix).max(axis=0)
    signed = np.vstack([matrix[side >= 0], -matrix[side <= 0]])
    bounds = [(0 if each else -1, 1) for each in positive]
    gain, active = signed.sum(axis=0), np.zeros(len(signed), bool)
    while True:
        limits = np.zeros(active.sum())
        direction = linprog(-gain, -signed[active], limits, bounds=bounds).x
        margins = signed @ direction
        worst = np.argsort(np.where(active, 0, margins))[: 100 + 10 * len(bounds)]
        worst = worst[(margins[worst] < -1e-9) & ~active[worst]]
        if not len(worst):
            return (np.abs(direction) > 1e-6) & (margins.max() > 1e-6)
        active[worst] = True


def _improper(names: Iterable[str], cause: str) -> InputError:
    return InputError(
        f"A flat prior on {listed(names)} leaves the posterior improper: {cause}. "
        "Use a proper prior, such as the default."
    )

"""Refuse a model whose posterior is improper."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from foliax import priors
from foliax.errors import InputError
from foliax.regression import _pool as pool
from foliax.regression._columns import listed, spans_last, study
from foliax.regression._factors import Factor
from foliax.regression._linear import Linear
from foliax.regression._rows import Observations, Rows, pooled_triangle
from foliax.regression.families import LINKS, Likelihood

HEAVY = (
    priors.Flat
    | priors.Cauchy
    | priors.StudentT
    | priors.HalfCauchy
    | priors.HalfStudentT
)


@dataclass(frozen=True)
class Evidence:
    """The data's rows before merging."""

    likelihood: Likelihood
    linear: Linear
    rows: Rows
    weight: np.ndarray
    y: np.ndarray

    @cached_property
    def ideal(self) -> np.ndarray:
        """What the terms would add up to in an exact fit of a continuous response."""
        law = self.likelihood.law
        if law.continuous and not law.residual:
            return LINKS[law.link](self.y) - self.rows.offset
        return -self.rows.offset

    @cached_property
    def side(self) -> np.ndarray:
        """+1 where a row's likelihood always rises with η, −1 if it falls, else 0."""
        if not self.likelihood.law.discrete:
            return np.zeros(len(self.y))
        ceiling = np.inf if self.likelihood.link == "log" else 1
        return (self.y == ceiling).astype(float) - (self.y == 0)


def check_proper(
    likelihood: Likelihood,
    linears: Sequence[Linear],
    auxiliary: Mapping[str, priors.Prior],
    data: Observations,
    y: np.ndarray,
) -> None:
    linear, table = linears[0], linears[0].table
    evidence = Evidence(likelihood, linear, data.parts[0], data.weight, y)
    _check_known(likelihood, linears, auxiliary)
    flat = np.array([isinstance(p, priors.Flat) for p in linear.priors], bool)
    free = evidence.rows.matrix[:, flat]
    if flat.any():
        if not (table.centred or flat[0]):
            free += linear.scales.means[flat]
        _check_coefficients(evidence, free, _flat(table.coefficients))
    for factor, index, sds in zip(
        linear.factors, evidence.rows.indices, table.sds, strict=True
    ):
        if names := _flat(sds):
            _check_levels(evidence, free, factor, index, names)
    _check_auxiliary(evidence, auxiliary, int(flat.sum()))
    if likelihood.law.continuous and not any(likelihood.censored):
        name = likelihood.law.parameters[0].name
        if name in auxiliary and (
            name == "sigma" or isinstance(auxiliary[name], HEAVY)
        ):
            _check_scatter(evidence, name)


def _flat(chosen: Mapping[str, priors.Prior]) -> list[str]:
    return [name for name, prior in chosen.items() if isinstance(prior, priors.Flat)]


def _check_known(
    likelihood: Likelihood,
    linears: Sequence[Linear],
    auxiliary: Mapping[str, priors.Prior],
) -> None:
    """Refuse a flat prior where there is no telling what it does."""
    names = [name for each in linears[0].table.processes for name in _flat(each)]
    if not (likelihood.plain and likelihood.law.concave) or pool.shared():
        names = _flat(auxiliary) + [
            each.prefix + name
            for each in linears
            for name in _flat(each.table.coefficients | each.table.scalars)
        ]
    if names:
        raise InputError(
            f"A flat prior on {listed(dict.fromkeys(names))} may leave this model's "
            "posterior improper"
            + ", which cannot be checked across processes" * pool.shared()
            + ". Use a proper prior, such as the default."
        )


def _check_coefficients(evidence: Evidence, free: np.ndarray, names: list[str]) -> None:
    factor = pooled_triangle(free, evidence.ideal, evidence.weight)
    if (loose := study(factor[:, :-1]).dependent).any():
        cause = "the data cannot tell their columns apart"
        raise _improper(np.compress(loose, names), cause)
    if (side := evidence.side).any():
        chosen = evidence.linear.table.coefficients
        positive = np.array([chosen[name].positive for name in names])
        if (loose := _separating(free, side, positive)).any():
            cause = "they predict some responses perfectly, however large they grow"
            raise _improper(np.compress(loose, names), cause)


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
    standing_in = np.sum(~_within(free, index, len(factor.levels)).any(axis=0))
    if len(bounding) - standing_in <= 1:
        raise _improper(names, f"too few levels of {factor.name!r} bound it")


def _check_auxiliary(
    evidence: Evidence, auxiliary: Mapping[str, priors.Prior], flat: int
) -> None:
    rows = evidence.rows
    for name in _flat(auxiliary):
        saturated = any(len(np.unique(i)) == len(i) for i in rows.indices)
        saturated |= evidence.linear.columns.rank == len(evidence.y)
        saturated |= bool(rows.penalised)
        counts = evidence.likelihood.law.discrete
        if name == "nu" or counts or (saturated and name != "sigma"):
            raise _improper([name], "the likelihood levels off as it grows")
        if evidence.weight.sum() - flat <= 1:
            raise _improper([name], "there are too few rows")


def _check_scatter(evidence: Evidence, name: str) -> None:
    """A continuous likelihood has no bound where spare rows are fitted exactly."""
    rows, weight, rank = evidence.rows, evidence.weight, evidence.linear.columns.rank
    matrix, total = rows.matrix, pool.total(weight.sum())
    if evidence.linear.shrinkage is not None:
        matrix = np.hstack([matrix, rows.penalised[-1]])
    end = (
        f", so {name} has no proper posterior. Is the response, or a column made from "
        "it, among the predictors?"
    )
    if total > pool.total(len(evidence.y)):
        end += " Weights count as so many equal rows; for means, use se()."
    whole = pooled_triangle(matrix, evidence.ideal, weight)
    if total >= rank + 1 and spans_last(whole, rank):
        raise InputError(
            f"The response is constant, or the predictors give it exactly{end}"
        )
    linear = evidence.linear
    terms = [
        *zip(linear.factors, rows.indices, strict=True),
        *zip(linear.processes, rows.penalised, strict=False),
    ]
    for factor, index in (pair for pair in terms if pair[1].ndim == 1):
        levels = pool.unique(index)
        within = (_within(a, index, levels[-1] + 1) for a in (matrix, evidence.ideal))
        inside = pooled_triangle(*within, weight=weight)
        own = study(inside[:, :-1]).rank
        if total >= own + len(levels) + 1 and spans_last(inside, own):
            raise InputError(
                f"The response is constant within each level of {factor.name!r}, or "
                f"the predictors give it exactly there{end}"
            )
    if evidence.likelihood.name == "t" and rank:
        values, which = np.unique(evidence.ideal, return_inverse=True)
        # What over a third of all rows hold is among some process's two commonest.
        values = pool.unique(values[np.argsort(np.bincount(which, weight))[-2:]])
        tied = pool.total(np.array([weight @ (evidence.ideal == v) for v in values]))
        if tied.max() - rank > max((total - tied.max()) / 2, 1):
            raise InputError(
                f"{tied.max() / total:.0%} of the responses equal "
                f"{values[tied.argmax()] + 0:.15g}. The t family would fit those "
                "exactly, so sigma has no proper posterior."
            )


def _within(values: np.ndarray, index: np.ndarray, levels: int) -> np.ndarray:
    """Each row less one row of its own level."""
    return values - pool.examples(values, index, levels)[index]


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

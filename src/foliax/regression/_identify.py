"""What the data cannot settle: noted if the prior does, refused if nothing does."""

from collections.abc import Iterable

import numpy as np
from scipy import linalg

from foliax.errors import InputError
from foliax.priors import Flat
from foliax.regression import _families as families
from foliax.regression._factors import Factor
from foliax.regression._prior_table import PriorTable
from foliax.regression._rows import Rows, triangle

DEPENDENT = 1e-10
"""A unit column this close to the span of the others counts as inside it."""


def check_identified(
    family: families.Family,
    rows: Rows,
    y: np.ndarray,
    table: PriorTable,
    factors: tuple[Factor, ...],
) -> list[str]:
    """Refuse an improper posterior. Returns notes on columns that only priors settle.

    `rows` are those of the data, unmerged, and `y` is their response.
    """
    names = np.array(list(table.coefficients), object)
    flat = np.array([isinstance(p, Flat) for p in table.coefficients.values()], bool)
    fitted = -rows.offset
    if family.continuous and family.link != "identity":
        fitted = fitted + families.LINKS[family.link](y)
    factor = triangle(rows.matrix, fitted, rows.weight)

    if (loose := _dependent(factor[:, :-1][:, flat])[1]).any():
        raise _improper(names[flat][loose], "the data cannot tell their columns apart")
    if flat.any() and not family.continuous and family.link != "identity":
        ceiling = 1 if isinstance(family, families.Binomial) else np.inf
        side = (y == ceiling).astype(float) - (y == 0)
        positive = np.array([p.positive for p in table.coefficients.values()])
        if (loose := _separating(rows.matrix[:, flat], side, positive[flat])).any():
            cause = "they predict some responses perfectly, however large they grow"
            raise _improper(names[flat][loose], cause)
    _check_scales(family, table, factors, rows.weight.sum() - flat.sum())

    rank, loose = _dependent(factor[:, :-1])
    if family.continuous and rank < len(y) - 1 and _fits_exactly(factor, rank):
        raise InputError(
            "The predictors give the response exactly, or it is constant, so "
            f"{family.auxiliary[0]} has no proper posterior. Is the response, or a "
            "column made from it, among the predictors?"
        )
    for each, index in zip(factors, rows.indices, strict=True):
        example = np.zeros(len(each.levels))
        example[index] = fitted
        repeated = len(y) > len(each.levels) + 1
        if family.continuous and repeated and np.array_equal(example[index], fitted):
            raise InputError(
                f"The response is constant within each level of {each.name!r}, so "
                f"{family.auxiliary[0]} has no proper posterior. Keep one row a level, "
                "and drop the group term."
            )
    return _notes(names, factor[:, :-1], loose, len(y))


def _notes(
    names: np.ndarray, factor: np.ndarray, loose: np.ndarray, count: int
) -> list[str]:
    constant = ~factor.any(axis=0)
    cause = "Each of these columns follows from the others"
    if len(names) > count:
        cause = f"There are more columns ({len(names):,}) than rows ({count:,})"
    return [
        f"{what}, so the prior settles what the data cannot: {_listed(names[which])}."
        for what, which in (
            ("These columns are constant", constant),
            (cause, loose & ~constant),
        )
        if which.any()
    ]


def _check_scales(
    family: families.Family,
    table: PriorTable,
    factors: tuple[Factor, ...],
    spare: float,
) -> None:
    """`spare` is the number of rows less that of the coefficients with flat priors."""
    for name, prior in table.auxiliary.items():
        if isinstance(prior, Flat):
            if name == "nu" or isinstance(family, families.NegativeBinomial):
                raise _improper([name], "the likelihood levels off as it grows")
            if spare <= (1 if name == "sigma" else 0):
                raise _improper([name], "there are too few rows")
    for factor, sds in zip(factors, table.sds, strict=True):
        flat = [name for name, prior in sds.items() if isinstance(prior, Flat)]
        if flat and len(factor.levels) <= 1 + factor.width:
            raise _improper(flat, f"{factor.name!r} has too few levels")


def _dependent(matrix: np.ndarray) -> tuple[int, np.ndarray]:
    """The rank, and which columns take part in a linear dependence."""
    involved = np.zeros(matrix.shape[1], bool)
    if not matrix.size:
        return 0, involved
    norms = np.linalg.norm(matrix, axis=0)
    unit = matrix / np.where(norms > 0, norms, 1)
    r, order = map(np.asarray, linalg.qr(unit, mode="r", pivoting=True))
    rank = int(np.sum(np.abs(np.diag(r)) > DEPENDENT))
    combinations = linalg.solve_triangular(r[:rank, :rank], r[:rank, rank:])
    involved[order[rank:]] = True
    involved[order[:rank]] = np.any(np.abs(combinations) > 1e-6, axis=1)
    return rank, involved


def _fits_exactly(factor: np.ndarray, rank: int) -> bool:
    """Whether the last column lies in the span of the others, but for rounding."""
    last, rest = factor[:, -1], factor[:, :-1]
    size = np.linalg.norm(last)
    if rank:
        norms = np.linalg.norm(rest, axis=0)
        basis = linalg.qr(rest / np.where(norms > 0, norms, 1), pivoting=True)[0]
        last = last @ np.asarray(basis)[:, rank:]
    return bool(np.linalg.norm(last) <= 1e-13 * size)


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
        f"A flat prior on {_listed(names)} leaves the posterior improper: {cause}. "
        "Use a proper prior, such as the default."
    )


def _listed(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return ", ".join(names[:12]) + more

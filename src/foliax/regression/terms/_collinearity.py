"""How far each column of the design follows from the others."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from foliax.errors import listed

DEPENDENT = 1e-10
"""A unit column this close to the span of the others counts as inside it."""


@dataclass(frozen=True)
class Collinearity:
    rank: int
    constant: np.ndarray
    """Which columns are zero, as centring leaves a constant one."""
    dependent: np.ndarray
    """Which take part in a linear dependence."""
    inflation: np.ndarray
    """Each other column's length over that of its part that the rest do not explain."""
    root: np.ndarray
    """(columns, rank), of the inverse Gram matrix of as many independent columns."""

    @property
    def widening(self) -> np.ndarray:
        return widening(self.inflation)

    def residuals(self) -> np.ndarray:
        """The matrix times this is each column's part that the rest do not explain.

        A dependent column has no such part, and is left whole.
        """
        inverse = self.root @ self.root.T
        inverse[:, self.dependent] = np.eye(len(inverse))[:, self.dependent]
        return inverse / np.diag(inverse)

    def notes(self, names: list[str], rows: int) -> tuple[str, ...]:
        cause = "Each of these columns follows from the others"
        if len(names) > rows:
            cause = f"There are more columns ({len(names):,}) than rows ({rows:,})"
        settled = ", so the prior settles what the data cannot"
        cases = {
            "These columns are constant" + settled: self.constant,
            cause + settled: self.dependent & ~self.constant,
            "These columns nearly follow from the others, which their default priors "
            "allow for": self.widening > 10,
        }
        return tuple(
            f"{what}: {listed(np.compress(which, names))}."
            for what, which in cases.items()
            if which.any()
        )


def widening(inflation: np.ndarray) -> np.ndarray:
    """How much wider than its size suggests a column's default prior must be.

    A product with an uncentred predictor, such as year × group, has a huge sd, yet its
    coefficient acts only through the small part that is its own. Up to an inflation of
    4, the default is wide enough as it is.
    """
    return np.maximum(inflation - 3, 1)


def study(matrix: np.ndarray) -> Collinearity:
    """`matrix` may be any with the design's Gram matrix, such as its QR triangle."""
    count = matrix.shape[1]
    dependent, inflation = np.zeros(count, bool), np.ones(count)
    if not count:
        return Collinearity(0, dependent, dependent, inflation, np.empty((0, 0)))
    r, order = map(np.asarray, linalg.qr(_unit(matrix), mode="r", pivoting=True))
    rank = int(np.sum(np.abs(np.diag(r)) > DEPENDENT))
    inverse = linalg.solve_triangular(r[:rank, :rank], np.eye(rank))
    dependent[order[rank:]] = True
    dependent[order[:rank]] = np.any(np.abs(inverse @ r[:rank, rank:]) > 1e-6, axis=1)
    inflation[order[:rank]] = np.linalg.norm(inverse, axis=1)
    inflation[dependent] = 1
    root = np.zeros((count, rank))
    root[order[:rank]] = inverse / np.linalg.norm(matrix, axis=0)[order[:rank], None]
    return Collinearity(rank, ~matrix.any(axis=0), dependent, inflation, root)


def spans_last(matrix: np.ndarray, rank: int) -> bool:
    """Whether the others, of that rank, span the last column but for rounding."""
    last = left = matrix[:, -1]
    if rank:
        basis = np.asarray(linalg.qr(_unit(matrix[:, :-1]), pivoting=True)[0])
        left = last @ basis[:, rank:]
    return bool(np.linalg.norm(left) <= 1e-13 * np.linalg.norm(last))


def _unit(matrix: np.ndarray) -> np.ndarray:
    norms = np.linalg.norm(matrix, axis=0)
    return matrix / np.where(norms > 0, norms, 1)

"""Approximations M of a precision's inverse, from which N(0, M) can be drawn."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from foliax.gaussian._factors import DenseFactor, positive_diagonal
from foliax.gaussian._inputs import Matrix, narrow, times

_COARSEST = 400  # a level this small is factorised
_STRONG = 0.3  # a link is strong from this share of its row's strongest


class Preconditioner(Protocol):
    name: str
    scale: Any  # the root of the precision's diagonal, or 1 if that is not known
    thread_safe: bool

    def apply(self, batch: ndarray) -> ndarray:
        """M times each row, as a new array."""
        ...

    def draw(self, rng: np.random.Generator) -> ndarray:
        """One draw from N(0, M)."""
        ...


def _scale(matrix: Matrix) -> ndarray:
    if isinstance(matrix, LinearOperator):
        return np.ones(matrix.shape[0])
    return np.sqrt(positive_diagonal(matrix))


class Diagonal:
    name, thread_safe = "diagonal", True

    def __init__(self, matrix: Matrix) -> None:
        self.scale = _scale(matrix)
        self.inverse = self.scale**-2

    def apply(self, batch: ndarray) -> ndarray:
        return batch * self.inverse

    def draw(self, rng: np.random.Generator) -> ndarray:
        return rng.standard_normal(len(self.scale)) / self.scale


class TwoSided:
    """M = UUᵀ, for a U that brings UᵀQU near the identity."""

    name, thread_safe = "given preconditioner", False

    def __init__(self, matrix: Matrix, root: Matrix) -> None:
        self.scale, self.root = _scale(matrix), root

    def apply(self, batch: ndarray) -> ndarray:
        return times(self.root, times(self.root.T, batch))

    def draw(self, rng: np.random.Generator) -> ndarray:
        return times(self.root, rng.standard_normal((1, len(self.scale))))[0]


class _Level(NamedTuple):
    matrix: Any
    upper: Any  # its strict upper triangle
    scale: ndarray
    interpolation: Any  # from the next level


class Multigrid:
    """A V-cycle of smoothed aggregation, with one Gauss-Seidel sweep down and one up.

    With S the lower triangle of Q, D its diagonal and E = I − S⁻ᵀQ, the cycle is
    M = S⁻ᵀDS⁻¹ + E P M_coarse Pᵀ Eᵀ. So the way up alone draws from N(0, M), if each
    sweep is given N(0, D) for its right-hand side.
    """

    name, thread_safe = "multigrid", True

    def __init__(self, matrix: Any) -> None:
        from pyamg.relaxation.relaxation import gauss_seidel  # Slow to import.

        self._relax = gauss_seidel
        self.scale, self.levels = _scale(matrix), []
        while matrix.shape[0] > _COARSEST:
            scale, interpolation = _scale(matrix), _interpolation(matrix)
            upper = sparse.triu(matrix, 1, format="csr")
            self.levels.append(_Level(matrix, upper, scale, interpolation))
            matrix = narrow(interpolation.T.tocsr() @ (matrix @ interpolation))
            matrix.sort_indices()
        coarse = matrix.toarray()
        # Interpolation may have dependent columns, which are no fault of Q's.
        coarse += np.diag(coarse.diagonal() * 1e-12) if len(coarse) else 0
        self.coarse = DenseFactor(coarse) if len(coarse) else None

    def apply(self, batch: ndarray) -> ndarray:
        return np.array([self._cycle(row, 0) for row in batch])

    def _cycle(self, right: ndarray, depth: int) -> ndarray:
        if depth == len(self.levels):
            return self.coarse.solve(right[None])[0] if self.coarse else right
        matrix, upper, _, interpolation = self.levels[depth]
        x = np.zeros_like(right)
        self._relax(matrix, x, right, sweep="forward")
        # After a sweep from zero, the residual is minus the upper triangle's product.
        x -= interpolation @ self._cycle(interpolation.T @ (upper @ x), depth + 1)
        self._relax(matrix, x, right, sweep="backward")
        return x

    def draw(self, rng: np.random.Generator) -> ndarray:
        x = self.coarse.draw(rng, 1)[0] if self.coarse else np.zeros(0)
        for matrix, _, scale, interpolation in reversed(self.levels):
            x, noise = interpolation @ x, rng.standard_normal(len(scale))
            self._relax(matrix, x, scale * noise, sweep="backward")
        return x


def hubs(matrix: Any) -> ndarray:
    """Marks the rows, such as an intercept's, that are far longer than the rest."""
    lengths = np.diff(matrix.indptr)
    return lengths > 20 * lengths.mean()


def _interpolation(matrix: Any) -> Any:
    """Indicators of groups of strongly linked rows, smoothed by one Jacobi step.

    The step follows strong links only, with the others moved to the diagonal, and
    leaves hubs out. Otherwise one long row would make the next level dense.
    """
    from pyamg.aggregation import standard_aggregation

    size, starts, hub = matrix.shape[0], matrix.indptr[:-1], hubs(matrix)
    row, column = np.repeat(np.arange(size), np.diff(matrix.indptr)), matrix.indices
    own = row == column
    strength = np.where(own | hub[row] | hub[column], 0, abs(matrix.data))
    strong = strength > _STRONG * np.maximum.reduceat(strength, starts)[row]
    if not strong.any():
        return sparse.csr_array((size, 0))
    step = matrix.copy()
    step.data *= strong | own
    step.data[own] += np.add.reduceat(matrix.data - step.data, starts)
    total = np.maximum(np.add.reduceat(abs(step.data), starts), matrix.diagonal())
    step.data *= (-4 / 3 / total)[row]
    step.data[own] += 1
    step.eliminate_zeros()
    groups = standard_aggregation(step)[0]
    return narrow(step @ groups.astype(float))

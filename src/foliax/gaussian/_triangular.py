"""A sparse precision as P = LDLᵀ, for those who need the factor itself.

W = L⁻ᵀD^(−½) has WᵀPW = I. Its column j is the smoothest bump that is 0 at the levels
eliminated after j, so the columns are much like wavelets.
"""

from collections.abc import Sequence
from copy import copy
from typing import Any, Self

import numpy as np
from numpy import ndarray
from scipy import linalg, sparse
from scipy.sparse.linalg import splu, spsolve_triangular

from foliax.gaussian._factors import SuperLuFactor

STEP = 1e-20
"""Of complex-step derivatives, which subtract nothing and so lose no digits."""
RIDGES = 1e-14, 1e-11, 1e-8
"""Of the diagonal. The first that leaves no pivot to rounding is added to a singular
P."""
PIECE = 64
"""Dense algebra takes about so many levels at a time: it outweighs Python's loop."""
WIDEST = 32
"""So many generations of the elimination tree are solved at once. More would fill the
inverse of their block."""


def minimum_degree(matrix: Any) -> ndarray:
    """An order of elimination that keeps the factor sparse."""
    pattern = sparse.csr_array(abs(matrix))
    dominant = sparse.diags_array(2 * pattern.sum(1) + 1) - pattern
    return np.argsort(SuperLuFactor(sparse.csr_array(dominant)).lu.perm_c)


def cyclic_reduction(size: int, width: int) -> ndarray:
    """An order for a band: every other run of `width` levels, and so on with the rest.

    Its elimination tree is log₂(size) runs deep, where the natural order's is a chain.
    """
    run = np.arange(size)[::-1] // width + 1
    return (size - 1 - np.argsort(run & -run, kind="stable")).astype(np.intp)


class Triangular:
    """Arrays are (levels, ·), in the matrix's own order.

    Attributes:
        forms: (levels, parts), the diagonal of WᵀMW for each matrix M of `parts`. That
            is the derivative of log D along M.
    """

    def __init__(self, matrix: Any, order: ndarray, parts: Sequence[Any] = ()) -> None:
        def permuted(each: Any) -> Any:
            return sparse.csr_array(each)[order][:, order].T

        matrix, forms = permuted(matrix), []
        lu, pivots = _factorise(matrix) if not parts else (None, None)
        diagonal = matrix.diagonal()
        for part in map(permuted, parts):
            step = STEP / (np.max(abs(part.diagonal()) / diagonal) or 1)
            lu, pivots = _factorise(matrix + 1j * step * part)
            forms.append(pivots.imag / pivots.real / step)
        assert lu is not None and pivots is not None
        self.order = order[np.argsort(lu.perm_c)]
        self._place = np.argsort(self.order)
        self._lower: Any = sparse.csc_array(lu.L.real, copy=True)
        self._lower.sort_indices()
        self.pivots = pivots.real[self._place, None]
        self.forms = np.reshape(forms, (-1, len(order))).T[self._place]

    def backward(self, x: ndarray) -> ndarray:
        """L⁻ᵀx"""
        return self._solve(self._lower.T, x, lower=False)

    def forward(self, x: ndarray) -> ndarray:
        """L⁻¹x"""
        return self._solve(self._lower, x, lower=True)

    def innovations(self, x: ndarray) -> ndarray:
        """Lᵀx"""
        return (self._lower.T @ x[self.order])[self._place]

    def pruned(self, sds: ndarray, least: float) -> Self:
        """Without the entries that move a level by under `least` of its conditional
        sd, when the levels have these `sds`."""
        found, entries = copy(self), self._lower.tocoo()
        moves = entries.data * sds[self.order][entries.row]
        moves *= np.sqrt(self.pivots[self.order, 0])[entries.col]
        kept = (abs(moves) > least) | (entries.row == entries.col)
        at = entries.row[kept], entries.col[kept]
        found._lower = sparse.csc_array((entries.data[kept], at), entries.shape)
        return found

    def stages(self) -> list[Any]:
        """Strictly upper triangular E₁, E₂, … with L⁻ᵀ = … (I + E₂)(I + E₁), in the
        order of elimination.

        Each solves for some generations of the elimination tree at once (Alvarado and
        Schreiber 1993), so a few dozen products replace a recursion.
        """
        upper: Any = sparse.csr_array(sparse.triu(self._lower.T, 1))
        heights = np.zeros(upper.shape[0], int)
        for level, later in enumerate(np.split(upper.indices, upper.indptr[1:-1])):
            heights[later] = np.maximum(heights[later], heights[level] + 1)
        found, low = [], 0
        while low <= heights.max():
            high = low + int(np.clip(low // 3, 1, WIDEST))
            within = (low <= heights) & (heights < high)
            own = sparse.diags_array(within.astype(float), format="csr")
            stage = -(own @ upper)
            power = stage @ own
            while power.nnz:  # (I − N)⁻¹ = … (I + N⁴)(I + N²)(I + N)
                stage, power = stage + power @ stage, power @ power
            found, low = [sparse.csr_array(stage), *found], high
        return [stage for stage in found if stage.nnz]

    def variances(self) -> ndarray:
        """The diagonal of P⁻¹, by Takahashi's recursion down the elimination tree.

        Each piece of the tree needs only the covariance of its boundary: the later
        levels that its last one is tied to.
        """
        lower, pivots = self._lower, self.pivots[self.order]
        members, children = _pieces(lower)
        found = np.empty(len(pivots))
        waiting = [(head, np.zeros((0, 0))) for head in children.get(-1, [])]

        def boundary(head: int) -> ndarray:
            return lower.indices[lower.indptr[head] + 1 : lower.indptr[head + 1]]

        while waiting:
            head, outer = waiting.pop()
            own, count = members[head], len(members[head])
            front, entries = np.append(own, boundary(head)), lower[:, own].tocoo()
            block = np.zeros((len(front), count))
            block[front.searchsorted(entries.row), entries.col] = entries.data
            inverse = linalg.solve_triangular(block[:count], np.eye(count), lower=True)
            gain = -block[count:] @ inverse
            cross = outer @ gain
            inner = inverse.T @ (inverse / pivots[own]) + gain.T @ cross
            found[own], whole = (
                inner.diagonal(),
                np.block([[inner, cross.T], [cross, outer]]),
            )
            for child in children.get(head, []):
                at = front.searchsorted(boundary(child))
                waiting.append((child, whole[np.ix_(at, at)]))
        return found[self._place]

    def _solve(self, matrix: Any, x: ndarray, *, lower: bool) -> ndarray:
        # With a unit diagonal, "overwriting" only writes those ones again.
        found = spsolve_triangular(
            matrix, x[self.order], lower, overwrite_A=True, unit_diagonal=True
        )
        return found[self._place]


def _factorise(matrix: Any) -> tuple[Any, Any]:
    """SuperLU's factors with no pivoting, and D."""
    diagonal = sparse.diags_array(matrix.diagonal().real)
    if np.isfinite(matrix.data).all():
        for ridge in RIDGES:
            raised = sparse.csc_array(matrix + ridge * diagonal)
            try:
                lu = splu(raised, "NATURAL", diag_pivot_thresh=0)
            except RuntimeError:
                continue
            if (pivots := lu.U.diagonal()).real.min() > 0:
                return lu, pivots
    raise np.linalg.LinAlgError("The precision is not positive definite.")


def _pieces(lower: Any) -> tuple[dict[int, list[int]], dict[int, list[int]]]:
    """Connected pieces of the elimination tree, each known by its last level: their
    levels, and the pieces right below them. The roots are below −1."""
    size, starts = lower.shape[0], lower.indptr[:-1]
    seconds = lower.indices[np.minimum(starts + 1, lower.nnz - 1)]
    parents = np.where(np.diff(lower.indptr) > 1, seconds, -1).tolist()
    counts, heads = [1] * size, list(range(size))
    joins = [False] * size
    for level, parent in enumerate(parents):
        if parent >= 0 and counts[parent] + counts[level] <= PIECE:
            counts[parent] += counts[level]
            joins[level] = True
    members, children = {}, {}
    for level, parent in reversed(list(enumerate(parents))):
        if joins[level]:
            heads[level] = heads[parent]
        else:
            children.setdefault(heads[parent] if parent >= 0 else -1, []).append(level)
        members.setdefault(heads[level], []).insert(0, level)
    return members, children

"""The choice between a factor and a Krylov method, by counting work.

The unit of work is one entry of a sparse matrix in its product with a vector.
"""

import contextlib
import math
from typing import Any

import numpy as np
from numpy import ndarray
from scipy import sparse
from scipy.sparse import csgraph

from foliax.gaussian import _factors
from foliax.gaussian._factors import Solver, factorise
from foliax.gaussian._inputs import MAX_DENSE, Matrix
from foliax.gaussian._krylov import Krylov, NoConvergenceError
from foliax.gaussian._preconditioners import Diagonal, Multigrid, TwoSided, hubs

_SMALL = 1000  # up to this many rows, any factor is cheap
_FACTOR_BYTES = 3e9  # what an ordinary machine's memory can spare
_DENSE_FLOP = 1 / 40  # dense algebra runs from the cache, in vectors
# The work of a flop, of an entry of the factor, and of an entry in a draw; its bytes.
_CHOLMOD = _DENSE_FLOP, 60, 1, 12
_SUPERLU = 1 / 2, 150, 5, 56
# For each entry of the matrix: METIS, building multigrid, and an iteration with it.
_METIS, _BUILD, _CYCLE = 1200, 300, 9
_FEW_CYCLES = 20  # what multigrid takes when it suits the matrix
_MANY_DIAGONAL = 120  # more iterations than this cost more than multigrid would


def choose(
    matrix: Matrix,
    root: Matrix | None,
    *,
    draws: int,
    may_factor: bool,
    tolerance: float,
    limit: int,
) -> Solver:
    """A Krylov method gives way to the factor once its trial solve shows it dearer."""
    size, solves = matrix.shape[0], draws + 2
    if may_factor and (size <= _SMALL or isinstance(matrix, ndarray)):
        return factorise(matrix)
    is_sparse = sparse.issparse(matrix)
    product = matrix.nnz if is_sparse else 20 * size  # a guess, for a function
    direct, order = math.inf, "default"
    if may_factor and is_sparse:
        direct = _sparse_work(matrix, draws)
        if direct < 4 * _METIS * product:  # its ordering would not repay its cost
            order = "amd"
        if direct < 2 * product * (_BUILD + solves * _FEW_CYCLES * _CYCLE):
            return factorise(matrix, order)
    elif may_factor and size <= MAX_DENSE:
        direct = size * product + (size / 3 + draws) * size**2 * _DENSE_FLOP

    def attempt(preconditioner: Any, work: float, most: float = math.inf) -> Solver:
        affordable = min(direct / (solves * (work + 6 * size)), most)
        return Krylov(matrix, preconditioner, tolerance, limit, affordable)

    try:
        if root is not None:
            return attempt(TwoSided(matrix, root), 3 * product)
        if not is_sparse:
            return attempt(Diagonal(matrix), product)
        with contextlib.suppress(NoConvergenceError):
            return attempt(Diagonal(matrix), product, _MANY_DIAGONAL)
        return attempt(Multigrid(matrix), _CYCLE * product)
    except NoConvergenceError:
        if direct == math.inf:
            raise
    return factorise(matrix, order)


def _sparse_work(matrix: Any, draws: int) -> float:
    """The work of a sparse factor and its draws, or infinity if it would not fit."""
    if _factors.narrow_band(matrix) is not None:
        return 0
    flop, entry, drawn, size = _CHOLMOD if _factors.cholmod() else _SUPERLU
    flops, fill = estimate_factor(matrix)
    if fill * size > _FACTOR_BYTES:
        return math.inf
    return flops * flop + fill * (entry + draws * drawn)


def estimate_factor(matrix: Any) -> tuple[float, float]:
    """The flops and entries of a Cholesky factor, roughly, without ordering the rows.

    The levels of a breadth-first search are separators, and one of w rows costs about
    w³ flops and w² entries. Nested dissection pays that once for each stretch of levels
    as long as the graph is thick, which we take as the depth at which w is half grown.
    """
    hub, graph = hubs(matrix), matrix
    if hub.any():
        graph = matrix[~hub][:, ~hub]
    size = graph.shape[0]
    order = csgraph.breadth_first_order(graph, 0, return_predecessors=False)
    if 2 * len(order) < size:
        labels = csgraph.connected_components(graph, connection="strong")[1]
        start = np.argmax(labels == np.bincount(labels).argmax())
        order = csgraph.breadth_first_order(graph, start, return_predecessors=False)
    order, parent = csgraph.breadth_first_order(graph, order[-1])
    widths = _widths(order, parent)
    stretch = max(1, int(np.argmax(2 * widths >= widths.max())))
    # A tree has wide levels, but separators of one row: each cycle adds one at most.
    cycles = (np.diff(graph.indptr)[order].sum() - len(order)) / 2 - len(order) + 1
    widths, copies = np.minimum(widths, cycles + 1.0), size / len(order) / stretch
    copies *= np.log2(1 + widths.max())  # for the smaller separators below each
    fill = 2.5 * copies * (widths**2).sum() + matrix.nnz + hub.sum() * size
    return 1.5 * copies * (widths**3).sum() + hub.sum() * fill, fill


def _widths(order: ndarray, parent: ndarray) -> ndarray:
    """The size of each level of a search: the children of the level before."""
    reached = np.bincount(parent[order[1:]], minlength=len(parent))[order].cumsum() + 1
    ends = [0, 1]
    while ends[-1] < len(order):
        ends.append(reached[ends[-1] - 1])
    return np.diff(ends)
